"""Projects when the extra profit will have paid for the set-up."""

import math
from datetime import date, timedelta
from typing import NamedTuple

from sparkrec.stats.contrasts import Figure
from sparkrec.tasks.impact.config import Costs

_HORIZON_DAYS = 36_500


class BreakEven(NamedTuple):
    """The days that it takes and the date, with the intervals that the extra revenue's gives. None is never."""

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
    if days.value is None:
        note = "never: the extra profit does not cover the costs" + ("" if days.low is None else ", though it may")
    else:
        may_never_come = days.high is None and extra_per_day.low is not None
        note = f"counted from {start}" + ("; it may never come" if may_never_come else "")
    on, earliest, latest = (None if n is None else start + timedelta(days=math.ceil(round(n, 9))) for n in days)
    return BreakEven(days, on, earliest, latest, note)
