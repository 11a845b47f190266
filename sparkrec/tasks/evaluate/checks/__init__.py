"""Counts who and what was scored, and refuses input whose scores would mislead."""
