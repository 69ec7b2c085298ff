"""Turns what a command was given into sources."""
