"""Measures business effect from an event log."""
