"""Dates and times in settings, and those written relative to a run's date."""

import re
from datetime import date, datetime, time, timedelta, timezone

from sparkrec.errors import ConfigError
from sparkrec.spec.values import time_zone

TimeLike = str | date

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_PLACEHOLDER = re.compile(r"\{\s*as_of[^{}]*\}")
_RELATIVE = re.compile(r"\{\s*as_of\s*(?:([-+])\s*(\d{1,5})\s*([dw]))?\s*(?::([^{}]+))?\}")


def parse_date(name: str, value: TimeLike | None) -> date:
    """Today in UTC, where there is no value."""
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
    """Microseconds since 1970. A date is its midnight, and a time without an offset is taken in `zone`."""
    try:
        moment = datetime.fromisoformat(re.sub("Z$", "+00:00", str(value)))
    except ValueError:
        raise ConfigError(f"{name} must be a time like 2026-09-01 or 2026-09-01 14:30, not {value!r}.") from None
    return (moment.replace(tzinfo=moment.tzinfo or time_zone(zone)) - _EPOCH) // timedelta(microseconds=1)


def from_micros(micros: float, zone: str) -> datetime:
    return (_EPOCH + timedelta(microseconds=micros)).astimezone(time_zone(zone))


def show_micros(micros: float, zone: str) -> str:
    moment = from_micros(micros, zone)
    return moment.strftime("%Y-%m-%d" if moment.time() == time() else "%Y-%m-%d %H:%M:%S")


_SECONDS_IN = {"w": 604_800, "d": 86_400, "h": 3_600, "m": 60, "s": 1}


def parse_duration(name: str, value: object) -> timedelta:
    """A timedelta, or text such as 90s, 30m, 2h, 14d or 1w."""
    found = re.fullmatch(r"(\d{1,7}(?:[.]\d+)?) ?([wdhms])", str(value).strip())
    length = timedelta(seconds=float(found[1]) * _SECONDS_IN[found[2]]) if found else value
    if not isinstance(length, timedelta) or length <= timedelta():
        raise ConfigError(f"{name} must be a length of time above 0, like 90s, 30m, 2h, 14d or 1w, not {value!r}.")
    return length


def show_duration(length: timedelta) -> str:
    """In the greatest of days, hours, minutes and seconds that it is a whole number of."""
    seconds = length.total_seconds()
    unit = next((unit for unit in "dhm" if seconds % _SECONDS_IN[unit] == 0), "s")
    return f"{seconds / _SECONDS_IN[unit]:.12g}{unit}"
