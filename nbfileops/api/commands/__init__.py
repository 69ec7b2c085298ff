"""The public functions, one module for each magic: options in, DataFrame out."""
