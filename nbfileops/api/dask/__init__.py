"""Runs the file steps of an operation on Dask workers."""
