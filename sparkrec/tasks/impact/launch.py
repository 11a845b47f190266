"""Allows for how weeks differ, when the time after a launch is set against the time before it.

All users share the season and the sales, so more users do not average them out. A measure is taken to drift like a
random walk, whose steps are seen between the weeks within each side.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import fmean

from sparkrec.stats.two_sides import Spread, TwoSides

# A measure's value in each week of one side; None where it has none.
Weekly = Sequence[float | None]


def with_drift(by_users: TwoSides, before: Weekly, after: Weekly) -> TwoSides:
    """With under two weeks on each side, nothing shows how weeks differ, and there is no test."""
    steps = [*_relative_steps(before), *_relative_steps(after)]
    if len(steps) < 2 or not by_users.spreads:
        return replace(by_users, spreads=())
    weeks = len(after)
    # The variance of the gap between two neighbouring means of so many steps' walk, half of it for each side.
    half = fmean(step * step for step in steps) * (2 * weeks * weeks + 1) / (6 * weeks)
    ours, theirs = (half * (side.value or 0.0) ** 2 for side in (by_users.ours, by_users.theirs))
    return replace(by_users, spreads=(*by_users.spreads, Spread(ours, theirs, 0.0, len(steps))))


def _relative_steps(weekly: Weekly) -> list[float]:
    """As shares of the side's level, since a week's revenue per user is not on the scale of a month's."""
    level = fmean([abs(value) for value in weekly if value is not None] or [0])
    return [(b - a) / (level or 1) for a, b in pairwise(weekly) if a is not None and b is not None]
