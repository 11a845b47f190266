"""When an event log ends. A few events that are dated far ahead, as by a wrong clock, do not move its end."""

from collections.abc import Iterable

from sparkrec.data.times import MICROS_PER_DAY

# No pause in a log is taken for its end unless it is longer than this, and twice as long as any before it.
_LONGEST_USUAL_PAUSE = 30 * MICROS_PER_DAY
_MOST_STRAYS, _STRAY_SHARE = 1, 0.02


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
