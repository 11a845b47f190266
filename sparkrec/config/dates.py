"""Dates and times in settings, and those written relative to a run's date."""

import re
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal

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
    text = str(value)
    try:
        is_number = _NUMBER.fullmatch(text)
        moment = _from_number(Decimal(text)) if is_number else datetime.fromisoformat(re.sub("Z$", "+00:00", text))
    except (ValueError, OverflowError):
        raise ConfigError(
            f"{name} must be a time like 2026-09-01 or 2026-09-01 14:30, or an epoch like 1788220800, not {value!r}."
        ) from None
    return (moment.replace(tzinfo=moment.tzinfo or time_zone(zone)) - _EPOCH) // timedelta(microseconds=1)


def _from_number(number: Decimal) -> datetime:
    digits = str(int(number))
    if re.match(COMPACT, digits):
        full = digits.ljust(17, "0")
        return datetime.strptime(f"{full[:8]} {full[8:]}", "%Y%m%d %H%M%S%f")
    micros = next((number * unit for limit, unit in EPOCH_UNITS.items() if abs(number) < limit), number / 1000)
    return _EPOCH + timedelta(microseconds=int(micros))


def as_time(name: str, value: TimeLike | None, zone: str) -> TimeLike | None:
    """A number becomes the time that it stands for, as a clock in `zone` shows it. Other values stay as they are."""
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
