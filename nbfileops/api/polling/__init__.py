"""Runs one poll, in the foreground or as a watch."""
