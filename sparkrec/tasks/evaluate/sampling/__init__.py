"""Draws candidates: the relevant items, and some negatives."""
