"""`rules_id`: a hash of whatever changes a score without the model changing."""

import hashlib
import json
import re
from collections.abc import Mapping

from sparkrec.spec.dates import parse_micros
from sparkrec.spec.split import TIMES

_YEAR = r"(?:19|20)\d\d"
_CLOCK = r"(?:[ T_]?\d\d(?::?\d\d){0,2}(?:[.]\d+)?(?:Z|[+-]\d\d:?\d\d)?)?"
_DATES = re.compile(
    rf"""(?<![0-9]) (?:
        {_YEAR} (?P<mark>[-/._]?) (?:0[1-9]|1[0-2]) (?P=mark) [0-3]\d {_CLOCK}
      | {_YEAR} [-/.] \d\d? (?:[-/.]\d\d?)?
      | \d\d? [-/.] \d\d? [-/.] {_YEAR} {_CLOCK}
      | [12]\d{{9}} (?:\d{{3}})* (?=\s*(?:$|\)|and\b|or\b|[Ll]\b))
    ) (?![0-9])""",
    re.VERBOSE | re.IGNORECASE,
)
# Partition columns, as in year=2026/month=09/day=01.
_PARTS_OF_DATES = re.compile(r"\b(year|month|week|day|hour)(\s*[<=>]+\s*'?)\d+", re.IGNORECASE)
_OFFSET = r"[+-]\d\d:\d\d$"
_MICROS_PER_HOUR = 3_600_000_000


def hash_of(rules: Mapping[str, object]) -> str:
    """Only the rules in force count, so that a rule added to sparkrec leaves old hashes alone."""
    in_force = {name: value for name, value in rules.items() if value is not None and value is not False}
    return hashlib.sha256(json.dumps(in_force, sort_keys=True).encode()).hexdigest()[:12]


def without_dates(text: str | None) -> str | None:
    """A path or a row filter as it is every night: without its dates, and whatever its spacing."""
    if text is None:
        return None
    return " ".join(_PARTS_OF_DATES.sub(r"\1\2DATE", _DATES.sub("DATE", text)).split())


def source_rule(record: Mapping[str, object]) -> list[str | None]:
    """A source by its name and its filter, from what a run stores about it."""
    return [without_dates(None if record[key] is None else str(record[key])) for key in ("data", "where")]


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
    return rule | {"by_time": bool(start)}
