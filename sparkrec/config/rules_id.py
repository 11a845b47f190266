"""`rules_id`: a hash of whatever changes a score without the model changing."""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

from sparkrec.config.dates import parse_micros
from sparkrec.config.moving_dates import Filled, path_without_dates, with_offsets, without_dates
from sparkrec.tasks.split.config import TIMES

_OFFSET = r"[+-]\d\d:\d\d$"
_MICROS_PER_HOUR = 3_600_000_000


def hash_of(rules: Mapping[str, object]) -> str:
    """Only the rules in force count, so that a rule added to sparkrec leaves old hashes alone."""
    in_force = {name: value for name, value in rules.items() if value is not None and value is not False}
    return hashlib.sha256(json.dumps(in_force, sort_keys=True).encode()).hexdigest()[:12]


def row_filter_rule(record: Mapping[str, Any]) -> str | None:
    """A source's row filter as it is every night, from what a run stores about the source."""
    template = record["template"].get("where")
    return with_offsets(template) if template else without_dates(record["where"])


def source_rule(record: Mapping[str, Any]) -> list[str | None]:
    """A source's name and its row filter as they are every night."""
    template = record["template"].get("data")
    return [with_offsets(template) if template else path_without_dates(record["data"]), row_filter_rule(record)]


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
