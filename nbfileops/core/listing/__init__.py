"""Finds the files that a location or pattern stands for."""
