"""Where an event log begins and ends. A few stray events, as from a wrong clock, move neither end."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from itertools import accumulate, pairwise
from statistics import median, median_high, median_low
from typing import NamedTuple

from sparkrec.data.times import MICROS_PER_DAY

# A day with less than this share of a usual day's users or events has only stragglers.
_THIN = 0.1
_SECONDS_PER_DAY = 86_400


def day_sql(time: str) -> str:
    return f"{time} DIV {MICROS_PER_DAY}L"


def end_of_log(days: Iterable[tuple[int, int]]) -> int | None:
    """Returns the time of a log's last event, strays apart. `days` has each day's last time and its event count."""
    in_order = sorted(days)
    kept = _count_until_strays(in_order, usual_pause=30 * MICROS_PER_DAY, stray_share=0.02)
    return in_order[kept - 1][0] if kept else None


def _count_until_strays(days: Sequence[tuple[int, int]], usual_pause: int, stray_share: float) -> int:
    """Returns how many of the `days` come before the strays at their end. Each day is a time and a size.

    Strays are a small share of the log, after a pause that is longer than usual and twice as long as any before it.
    """
    total = remaining = sum(size for _, size in days)
    longest = 0
    for place, (time, size) in enumerate(days):
        pause = abs(time - days[place - 1][0]) if place else 0
        are_few = remaining <= 1 + stray_share * total and 10 * remaining < total
        if are_few and pause > max(usual_pause, 2 * longest):
            return place
        # A stray event long before the log is no pause within it.
        longest = max(longest, pause) if 10 * (total - remaining) > total else 0
        remaining -= size
    return len(days)


class Day(NamedTuple):
    """One day's events in one arm, or in none. `earliest` and `latest` are seconds since its midnight.

    Where distinct users were not counted, `users` is the same as `events`.
    """

    day: date
    arm: str | None
    users: int
    events: int
    purchases: int
    earliest: int
    latest: int


def merged(days: Iterable[Day]) -> list[Day]:
    """Returns one entry for each day, whatever the arm, in order."""
    by_day = defaultdict(list)
    for entry in days:
        by_day[entry.day].append(entry)
    return [
        Day(
            day,
            None,
            sum(part.users for part in parts),
            sum(part.events for part in parts),
            sum(part.purchases for part in parts),
            min(part.earliest for part in parts),
            max(part.latest for part in parts),
        )
        for day, parts in sorted(by_day.items())
    ]


def busy_days(days: Sequence[Day]) -> list[Day]:
    """Leaves out the days that have only stragglers."""
    usual = _usual_days(days)
    users, events = median_high(day.users for day in usual), median_high(day.events for day in usual)
    return [day for day in days if day.users >= _THIN * users and day.events >= _THIN * events]


def covered_days(days: Sequence[Day]) -> list[Day]:
    """Returns the busy days, without the strays at either end. A test is short, so a week's pause is already long."""
    busy = busy_days(days)
    sizes = [(day.day.toordinal(), day.users) for day in busy]
    to_last, from_first = (_count_until_strays(sizes[::step], usual_pause=7, stray_share=0.05) for step in (1, -1))
    return busy[len(busy) - from_first : to_last]


def logged_days(days: Iterable[Day]) -> list[Day]:
    """Returns the days from the first to the last that has a usual number of events, or of purchases."""
    whole = merged(days)
    sales = [day._replace(users=day.purchases, events=day.purchases) for day in whole if day.purchases]
    covered = [day.day for kind in (whole, sales) if kind for day in covered_days(kind)]
    first, last = min(covered, default=date.max), max(covered, default=date.min)
    return [day for day in whole if first <= day.day <= last]


def long_gaps(days: Sequence[Day]) -> list[tuple[date, date]]:
    """Returns the days on either side of each gap that is far longer than this log's usual one."""
    longest = max(7, 3 * median_low([(b.day - a.day).days for a, b in pairwise(days)] or [1]))
    return [(a.day, b.day) for a, b in pairwise(days) if (b.day - a.day).days > longest]


def share_logged(days: Sequence[Day], *, last: bool) -> float:
    """Returns how much of the first or the last day the log has: 1, unless that day was clearly cut short."""
    edge, others = (days[-1], days[:-1]) if last else (days[0], days[1:])
    if not others:
        return 1.0
    usual = median(day.events for day in others)
    missing_seconds = (
        min(day.latest for day in others) - edge.latest if last else edge.earliest - max(day.earliest for day in others)
    )
    # Chance alone can leave a few times the usual wait between two events.
    is_short = missing_seconds > max(5 * _SECONDS_PER_DAY / usual, 300)
    # Only a week of other days says how quiet a whole day can be.
    quietest = min(day.events for day in others)
    is_light = len(others) >= 7 and edge.events < 0.75 * quietest - 2 * quietest**0.5
    # A day that was cut short is not whole, even if it was busy.
    return min(edge.events / usual, 0.99) if is_short or is_light else 1.0


def _usual_days(days: Sequence[Day]) -> list[Day]:
    """Returns the busiest days, which hold 90% of the users. It takes three at least, so that no peak is the norm."""
    busiest = sorted(days, key=lambda day: -day.users)
    # A day of one or two rows says nothing about what is usual, unless the whole log is about that sparse.
    busiest = [day for day in busiest if day.events > 2 or day.events >= _THIN * busiest[0].events]
    sums = list(accumulate(day.users for day in busiest))
    return busiest[: max(3, sum(total < 0.9 * sums[-1] for total in sums) + 1)]
