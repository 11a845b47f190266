"""When the extra profit has paid for the set-up."""

import math
from datetime import date, timedelta

from sparkrec.analysis.stats import Estimate
from sparkrec.records import Record
from sparkrec.spec.impact import Costs

_HORIZON_DAYS = 36_500


def break_even(extra_per_day: Estimate, costs: Costs, start: date) -> Record:
    """The days and the date, with the interval that the extra revenue's gives. NULL is never."""

    def days(extra: float | None) -> float | None:
        profit = 0 if extra is None else costs.margin * extra - costs.per_day
        return costs.setup / profit if profit > 0 and costs.setup / profit <= _HORIZON_DAYS else None

    def day(extra: float | None) -> date | None:
        needed = days(extra)
        return None if needed is None else start + timedelta(days=math.ceil(round(needed, 9)))

    low, high = extra_per_day.interval()
    if days(extra_per_day.value) is None:
        note = "never: the extra profit does not cover the costs" + (", though it may" if days(high) else "")
    else:
        note = f"counted from {start}" + ("" if days(low) is not None else "; it may never come")
    return {
        "value": days(extra_per_day.value),
        "ci_low": days(high),
        "ci_high": days(low),
        "break_even_date": day(extra_per_day.value),
        "earliest_date": day(high),
        "latest_date": day(low),
        "note": note,
    }
