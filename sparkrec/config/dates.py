"""Dates and times in settings, paths and row filters, including those that move with a run's date.

A job's template says which dates move. In any other text, all that looks like a date is taken to move.
"""

import re
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import NamedTuple

from sparkrec.config.values import time_zone
from sparkrec.errors import ConfigError

TimeLike = str | date | float

# What a number means as a time, in a log's rows and in a setting alike.
# A day such as 20260901, perhaps with its hour, minute, second and millisecond.
COMPACT = r"^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(([01]\d|2[0-3])([0-5]\d([0-5]\d(\d{3})?)?)?)?$"
# Any other is an epoch, whose size tells its unit: 1e11 seconds is the year 5138. These are the microseconds in
# the unit of a number below each limit. Larger numbers are nanoseconds.
EPOCH_UNITS = {10**11: 1_000_000, 10**14: 1_000, 10**17: 1}

_NUMBER = re.compile(r"-?\d+([.]\d+)?(e[-+]?\d\d?)?")
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_PLACEHOLDER = re.compile(r"\{\s*as_of[^{}]*\}")
_RELATIVE = re.compile(r"\{\s*as_of\s*(?:([-+])\s*(\d{1,5})\s*([dw]))?\s*(?::([^{}]+))?\}")
_SECONDS_IN = {"w": 604_800, "d": 86_400, "h": 3_600, "m": 60, "s": 1}

# Stands for a date that moves from night to night.
DATE = "DATE"

_YEAR = r"(?:19|20)\d\d"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_CLOCK = r"(?:[ T_]?\d\d(?::?\d\d){0,2}(?:[.]\d+)?(?:Z|[+-]\d\d:?\d\d)?)?"
_PLAIN_PARTS = ("year", "month", "week", "day")
_YEAR_NAME = re.compile(r"(?:\w+_)?(?:year|yyyy|yy|yr|y)")
# Beside a year, these are parts of its date too. Alone, mm could be a length and d anything.
_SHORT_PART = re.compile(r"(?:\w+_)?(?:month|mon|mm|m|week|weekofyear|wk|ww|day|dayofmonth|dayofyear|dd|d)")
_HOUR = re.compile(r"(?:\w+_)?(?:hour|hh|hr|h)")
_DIGITS = re.compile(r"\d+")
_JOINT = re.compile(r"\b(?:and|or)\b", re.IGNORECASE)
_COLUMN = re.compile(r"\b(?!(?:as|between|cast|date|in|not|timestamp)\b)[a-z_]\w*\b(?!\()", re.IGNORECASE)
_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"")
_PLACEHOLDER_PARTS = re.compile(r"\{\s*as_of([^{}:]*)(:[^{}]+)?\}")
# A day has 23 hours when the clocks change, and a window may end a second before midnight.
_SHORTEST_DAY = timedelta(hours=22.5)
_DATES = re.compile(
    rf"""(?<![0-9]) (?:
        (?P<padded> {_YEAR} (?P<mark>[-/._]?) (?:0[1-9]|1[0-2]) (?P=mark) [0-3]\d {_CLOCK} )
      | (?P<loose> {_YEAR} [-/.] \d\d? [-/.] \d\d? | (?<=date\() {_YEAR} ,[ ]? \d\d? ,[ ]? \d\d? )
      | {_YEAR} (?: [-/.] \d\d? | -?W\d\d (?:-\d)? )
      | \d\d? [-/.] \d\d? [-/.] {_YEAR} {_CLOCK}
      | \d\d? [- ]? {_MONTH} [- ]? (?:{_YEAR}|\d\d)
      | \b {_MONTH} [ ] \d\d? ,? [ ] {_YEAR}
      | {_YEAR} [-/ ] {_MONTH} [-/ ] \d\d?
      | (?P<epoch> [12]\d{{9}} ) (?:\d{{3}})* (?=\s*(?:$|\)|and\b|or\b|[Ll]\b))
    ) (?![0-9])""",
    re.VERBOSE | re.IGNORECASE,
)
# A column that may hold a part of a date, and the numbers that it is compared with, as in dd = '01' or /month=9/.
_PART = re.compile(
    r"""\b (?P<name>[a-z_]\w*) (?:\([\w.]+\))? `? \s*
    (?: (?P<sign>[<=>]+) \s* ['"]? \d+ (?![-.:\d])
      | \s between \s ['"]?\d+['"]? \s and \s ['"]?\d+ (?![-.:\d])
      | \s in \s? \( [\d'", ]+ \) )""",
    re.VERBOSE | re.IGNORECASE,
)


class Filled(str):
    """A text whose dates have been filled in, with the `template` that it was before."""

    template: str


class _Dated(NamedTuple):
    """A date in a filter, the `column` that it is compared with, and its `moment` if that can be told."""

    found: re.Match[str]
    column: str
    moment: datetime | None


def parse_date(name: str, value: TimeLike | None) -> date:
    """Reads a date. Without a value, it is today in UTC."""
    if value is None:
        return datetime.now(timezone.utc).date()
    try:
        return datetime.strptime(re.split("[ T]", str(value))[0], "%Y-%m-%d").date()
    except ValueError:
        raise ConfigError(f"{name} must be a date like 2026-09-01, not {value!r}.") from None


def expand(text: str, as_of: date) -> str:
    """Fills in `{as_of}`, `{as_of-7d}` and `{as_of-1d:%Y/%m/%d}`."""

    def filled(placeholder: re.Match[str]) -> str:
        found = _RELATIVE.fullmatch(placeholder[0])
        if not found:
            raise ConfigError(f"{placeholder[0]} is not like {{as_of}}, {{as_of-7d}} or {{as_of-1w:%Y/%m/%d}}.")
        sign, count, unit, form = found.groups()
        days = int(sign + count) * (7 if unit == "w" else 1) if count else 0
        return (as_of + timedelta(days=days)).strftime(form or "%Y-%m-%d")

    return _PLACEHOLDER.sub(filled, text)


def parse_micros(name: str, value: TimeLike, zone: str) -> int:
    """Reads a time as microseconds since 1970. A date is its midnight, and a time without an offset is in `zone`."""
    text = str(value)
    try:
        is_number = _NUMBER.fullmatch(text)
        moment = _from_number(Decimal(text)) if is_number else datetime.fromisoformat(re.sub("Z$", "+00:00", text))
    except (ValueError, OverflowError):
        raise ConfigError(
            f"{name} must be a time like 2026-09-01 or 2026-09-01 14:30, or an epoch like 1788220800, not {value!r}."
        ) from None
    return (moment.replace(tzinfo=moment.tzinfo or time_zone(zone)) - _EPOCH) // timedelta(microseconds=1)


def as_time(name: str, value: TimeLike | None, zone: str) -> TimeLike | None:
    """Turns a number into the time that it stands for, as a clock in `zone` shows it. Other values stay as they are."""
    if value is None or not _NUMBER.fullmatch(str(value)):
        return value
    moment = from_micros(parse_micros(name, value, zone), zone)
    # When the clocks go back, only the offset tells the repeated hour from the first.
    return str(moment) if moment.fold else show_clock(moment.replace(tzinfo=None))


def show_clock(moment: datetime) -> str:
    return str(moment.date() if moment.time() == time() else moment)


def from_micros(micros: float, zone: str) -> datetime:
    return (_EPOCH + timedelta(microseconds=micros)).astimezone(time_zone(zone))


def show_micros(micros: float, zone: str) -> str:
    moment = from_micros(micros, zone)
    return moment.strftime("%Y-%m-%d" if moment.time() == time() else "%Y-%m-%d %H:%M:%S")


def parse_duration(name: str, value: object) -> timedelta:
    """Reads a timedelta, or text such as 90s, 30m, 2h, 14d or 1w."""
    found = re.fullmatch(r"(\d{1,7}(?:[.]\d+)?) ?([wdhms])", str(value).strip())
    length = timedelta(seconds=float(found[1]) * _SECONDS_IN[found[2]]) if found else value
    if not isinstance(length, timedelta) or length <= timedelta():
        raise ConfigError(f"{name} must be a length of time above 0, like 90s, 30m, 2h, 14d or 1w, not {value!r}.")
    return length


def show_duration(length: timedelta) -> str:
    """Writes a length in the greatest of days, hours, minutes and seconds that it is a whole number of."""
    seconds = length.total_seconds()
    unit = next((unit for unit in "dhm" if seconds % _SECONDS_IN[unit] == 0), "s")
    return f"{seconds / _SECONDS_IN[unit]:.12g}{unit}"


def filled(template: str, as_of: date) -> str:
    """Fills in a template as `expand` does. A text that had an `{as_of}` comes back as a `Filled`."""
    text = Filled(expand(template, as_of))
    text.template = template
    return template if text == template else text


def with_offsets(template: str) -> str:
    """Writes each `{as_of}` of a template in days, so that {as_of-1w} and {as_of-7d} read alike."""
    some_day = date(2000, 1, 1)

    def in_days(placeholder: re.Match[str]) -> str:
        days = (date.fromisoformat(expand(f"{{as_of{placeholder[1]}}}", some_day)) - some_day).days
        return f"{{as_of{days:+}d{placeholder[2] or ''}}}".replace("+0d", "").replace(":%Y-%m-%d}", "}")

    return " ".join(_PLACEHOLDER_PARTS.sub(in_days, template).split())


def path_without_dates(path: str) -> str:
    return _without_parts(_DATES.sub(DATE, " ".join(path.split())))


def without_dates(row_filter: str | None) -> str | None:
    """Writes DATE for a column's earliest date in a filter, and such as DATE+28d for later ones, with plain spacing."""
    if row_filter is None:
        return None
    text = " ".join(row_filter.split())
    dates = list(_dates_in(text))
    for found, column, moment in reversed(dates):
        moments = [each.moment for each in dates if each.column == column and each.moment]
        later_by = _shown(moment - min(moments)) if moment else ""
        text = f"{text[: found.start()]}{DATE}{later_by}{text[found.end() :]}"
    return _without_parts(text)


def _from_number(number: Decimal) -> datetime:
    digits = str(int(number))
    if re.match(COMPACT, digits):
        full = digits.ljust(17, "0")
        return datetime.strptime(f"{full[:8]} {full[8:]}", "%Y%m%d %H%M%S%f")
    micros = next((number * unit for limit, unit in EPOCH_UNITS.items() if abs(number) < limit), number / 1000)
    return _EPOCH + timedelta(microseconds=int(micros))


def _dates_in(text: str) -> Iterator[_Dated]:
    """Finds the dates with their columns, since one column's may move while another's stands still."""
    joints = [0, *(joint.end() for joint in _JOINT.finditer(text))]
    column = ""
    for start, end in zip(joints, [*joints[1:], len(text)], strict=True):
        condition = _DATES.sub("", _QUOTED.sub("", _JOINT.sub("", text[start:end])))
        # The far end of a BETWEEN names no column.
        column = " ".join(_COLUMN.findall(condition.lower())) or column
        yield from (_Dated(found, column, _moment(found)) for found in _DATES.finditer(text, start, end))


def _moment(found: re.Match[str]) -> datetime | None:
    """Reads a date whose year comes first. Any other gives None, since 01/09/2026 can be read in two ways."""
    if found["epoch"]:
        return datetime(1970, 1, 1) + timedelta(seconds=int(found["epoch"]))
    if found["padded"]:
        digits = re.sub(r"\D", "", found["padded"]).ljust(12, "0")
        year, month, day, hour, minute = int(digits[:4]), *(int(digits[i : i + 2]) for i in range(4, 12, 2))
    elif found["loose"]:
        year, month, day, hour, minute = *map(int, _DIGITS.findall(found["loose"])), 0, 0
    else:
        return None
    try:
        return datetime(year, month, day) + timedelta(hours=hour, minutes=minute)
    except ValueError:
        return None


def _shown(length: timedelta) -> str:
    unit, letter = (timedelta(days=1), "d") if length >= _SHORTEST_DAY else (timedelta(hours=1), "h")
    return f"+{round(length / unit)}{letter}" if round(length / unit) else ""


def _without_parts(text: str) -> str:
    """Masks a part of a date that is set to one value or held between two. A lone limit, as in hour < 6, stays."""
    parts = list(_PART.finditer(text))
    names = [part["name"].lower() for part in parts]
    has_year = any(_YEAR_NAME.fullmatch(name) and re.search(_YEAR, p[0]) for name, p in zip(names, parts, strict=True))
    has_date = DATE in text or has_year or "day" in names
    for part, name in reversed(list(zip(parts, names, strict=True))):
        is_set = part["sign"] in ("=", "==")
        is_part = name in _PLAIN_PARTS or (has_year and _SHORT_PART.fullmatch(name))
        # Beside a date, one hour is that of an hourly partition, and one year is that of a month.
        is_beside = (has_date and _HOUR.fullmatch(name)) or (has_year and len(parts) > 1 and _YEAR_NAME.fullmatch(name))
        numbers = [int(n) for p, other in zip(parts, names, strict=True) if other == name for n in _values(p)]
        if (is_set and (is_part or is_beside)) or (is_part and name != "year" and len(numbers) > 1):
            # Values that are set may lie on both sides of a month's end, so no distance is kept between them.
            first = int(_values(part)[0]) if is_set else min(numbers)
            text = text[: part.start()] + _counted_from(part, first) + text[part.end() :]
    return text


def _values(part: re.Match[str]) -> list[str]:
    return re.findall(r"\b\d+\b", part[0])


def _counted_from(part: re.Match[str], first: int) -> str:
    return re.sub(r"\b\d+\b", lambda number: f"{DATE}+{int(number[0]) - first}".removesuffix("+0"), part[0])
