"""The public functions, and what they need of a notebook."""
