"""Keeps runs as rows of Delta tables.

`attempt.py` stores a run: `guards.py` checks the `location.py`, `commits.py` writes one table at a time, and the run's
row in `runs.py` comes last. `load.py` reads a run back, and `history.py` and `past_runs.py` read many.
"""
