"""A data lake and an inbox to try things on."""
