"""Runs one copy, move or delete, in the foreground or as a job."""
