"""Evaluates at several cuts of an event log, and pools the folds."""
