"""Estimates how often each slot of a list is looked at, from a log whose order was shuffled."""
