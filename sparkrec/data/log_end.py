"""Where an event log begins and ends. A few stray events, as from a wrong clock, move neither end."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from itertools import accumulate, pairwise
from statistics import median, median_high, median_low
from typing import NamedTuple

from sparkrec.data.times import MICROS_PER_DAY

# No pause in a log is taken for its end unless it is longer than this, and twice as long as any before it.
_LONGEST_USUAL_PAUSE = 30 * MICROS_PER_DAY
_MOST_STRAYS, _STRAY_SHARE = 1, 0.02
# A day with less than this share of a usual day's users or events has only stragglers.
_THIN = 0.1
# Days beyond a long gap are strays if together they have less than this share of the log.
_FAR_OFF = 0.05
_SECONDS_PER_DAY = 86_400


def day_sql(time: str) -> str:
    return f"{time} DIV {MICROS_PER_DAY}L"


def end_of_log(days: Iterable[tuple[int, int]]) -> int | None:
    """`days` has, for each day with events, the time of its last event and the number of its events."""
    in_order = sorted(days)
    total = remaining = sum(events for _, events in in_order)
    end, longest = None, 0
    for last_time, events in in_order:
        pause = 0 if end is None else last_time - end
        are_few = remaining <= _MOST_STRAYS + _STRAY_SHARE * total and 10 * remaining < total
        if are_few and pause > max(_LONGEST_USUAL_PAUSE, 2 * longest):
            break
        # A stray event long before the log is no pause within it.
        longest = max(longest, pause) if 10 * (total - remaining) > total else 0
        end, remaining = last_time, remaining - events
    return end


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
    """One entry per day, whatever the arm, in order."""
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
    """Without the days that have only stragglers."""
    usual = _usual_days(days)
    users, events = median_high(day.users for day in usual), median_high(day.events for day in usual)
    return [day for day in days if day.users >= _THIN * users and day.events >= _THIN * events]


def covered_days(days: Sequence[Day]) -> list[Day]:
    """The busy days, without the few at either end that lie far off from the rest."""
    busy = busy_days(days)
    before = list(accumulate(day.users for day in busy))
    first, last, longest = 0, len(busy), _longest_usual_gap(busy)
    for i, (earlier, later) in enumerate(pairwise(busy)):
        if (later.day - earlier.day).days > longest:
            first = i + 1 if before[i] < _FAR_OFF * before[-1] else first
            last = min(last, i + 1) if before[i] > (1 - _FAR_OFF) * before[-1] else last
    return busy[first:last]


def logged_days(days: Iterable[Day]) -> list[Day]:
    """From the first day that the log covers to the last. A day counts if it has the usual events or purchases."""
    whole = merged(days)
    sales = [day._replace(users=day.purchases, events=day.purchases) for day in whole if day.purchases]
    covered = [day.day for kind in (whole, sales) if kind for day in covered_days(kind)]
    first, last = min(covered, default=date.max), max(covered, default=date.min)
    return [day for day in whole if first <= day.day <= last]


def long_gaps(days: Sequence[Day]) -> list[tuple[date, date]]:
    """The days on either side of each gap that is far longer than this log's usual one."""
    longest = _longest_usual_gap(days)
    return [(a.day, b.day) for a, b in pairwise(days) if (b.day - a.day).days > longest]


def share_logged(days: Sequence[Day], *, last: bool) -> float:
    """How much of the first or the last day the log has: 1, unless that day was clearly cut short."""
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
    """The busiest days, which have nine tenths of the users. At least three, so that one peak is not the norm."""
    busiest = sorted(days, key=lambda day: -day.users)
    # A day of one or two rows says nothing about what is usual, unless the whole log is about that sparse.
    busiest = [day for day in busiest if day.events > 2 or day.events >= _THIN * busiest[0].events]
    sums = list(accumulate(day.users for day in busiest))
    return busiest[: max(3, sum(total < 0.9 * sums[-1] for total in sums) + 1)]


def _longest_usual_gap(days: Sequence[Day]) -> int:
    gaps = [(b.day - a.day).days for a, b in pairwise(days)]
    return max(7, 3 * median_low(gaps or [1]))
