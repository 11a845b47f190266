"""Estimates what other policies would have earned, from a log with propensities."""
