"""Holds a run to its job's earlier runs."""
