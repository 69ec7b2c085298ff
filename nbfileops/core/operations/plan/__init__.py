"""Decides what an operation will do. `make_plan` in make.py is the way in."""
