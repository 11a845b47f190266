"""Judges a run against the past runs of its job."""
