"""Projects when the extra profit will have paid for the set-up."""

import math
from datetime import date, timedelta
from typing import NamedTuple

from sparkrec.stats.contrasts import Figure
from sparkrec.tasks.impact.config import Costs

_HORIZON_DAYS = 36_500


class BreakEven(NamedTuple):
    """The days that it takes and the date, with the intervals that the extra revenue's gives.

    There are none unless even the low end of the extra revenue covers the daily cost.
    """

    days: Figure
    on: date | None
    earliest: date | None
    latest: date | None
    note: str


def break_even(extra_per_day: Figure, costs: Costs, start: date) -> BreakEven:
    def days_at(extra: float | None) -> float | None:
        profit = 0 if extra is None else costs.margin * extra - costs.per_day
        return costs.setup / profit if profit > 0 and costs.setup / profit <= _HORIZON_DAYS else None

    days = Figure(days_at(extra_per_day.value), days_at(extra_per_day.high), days_at(extra_per_day.low))
    if days.high is not None:
        note = f"counted from {start}"
    elif extra_per_day.low is None:
        days, note = Figure(), "unknown, since the extra revenue has no interval"
    elif days.low is None:
        days, note = Figure(), "never, since the extra profit does not cover the costs"
    else:
        days, note = Figure(), "unknown, since it is not proven that the extra profit covers the costs"
    on, earliest, latest = (None if n is None else start + timedelta(days=math.ceil(round(n, 9))) for n in days)
    return BreakEven(days, on, earliest, latest, note)
