"""Carries out a plan. `Runner` orders the steps, and `Transfer.run` moves one file."""
