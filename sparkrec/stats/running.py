"""Intervals and p-values that stay valid however often one looks, as the users of a test come in.

They are those of a normal mixture (a confidence sequence), which is at its tightest near the planned number of users.
"""

import math
from typing import NamedTuple

from sparkrec.stats.distribution import ALPHA

_TUNING = -2 * math.log(ALPHA) + math.log(1 - 2 * math.log(ALPHA))


class Running(NamedTuple):
    """A test that has so many `users` now, and is `planned` for so many."""

    users: float
    planned: int

    def critical(self, alpha: float = ALPHA) -> float:
        """How many standard errors an interval reaches to either side."""
        return math.sqrt(2 * (1 + 1 / self._progress) * math.log(math.sqrt(1 + self._progress) / alpha))

    def p_value(self, z: float) -> float:
        progress = self._progress
        return min(1.0, math.sqrt(1 + progress) * math.exp(-z * z * progress / (2 * (1 + progress))))

    @property
    def _progress(self) -> float:
        return self.users / self.planned * _TUNING
