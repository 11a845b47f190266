"""What `rules_id` takes from a split."""

import re
from collections.abc import Mapping

from sparkrec.config.dates import parse_micros
from sparkrec.config.moving_dates import Filled, with_offsets
from sparkrec.tasks.split.config import TIMES

_OFFSET = r"[+-]\d\d:\d\d$"
_MICROS_PER_HOUR = 3_600_000_000


def split_rule(plan: Mapping[str, object] | None) -> dict[str, object] | None:
    """A split's method and settings, with the length of its test window in place of its dates."""
    if plan is None:
        return None
    rule = {key: value for key, value in plan.items() if value and key not in (*TIMES, "grace_days")}
    start = plan["cut"] or plan.get("train_until")
    if start and plan["end"]:
        # In UTC a day has 24 hours, also in the week in which the clocks change.
        first, end = (parse_micros("cut", re.sub(_OFFSET, "", str(time)), "UTC") for time in (start, plan["end"]))
        rule["window_hours"] = (end - first) / _MICROS_PER_HOUR
    elif isinstance(start, Filled):
        # Without an end, the window reaches to where the log stops, which moves with the run's date.
        rule["starts"] = with_offsets(start.template)
    return rule | {"by_time": bool(start)}
