"""Scores lists and predictions against the truth."""
