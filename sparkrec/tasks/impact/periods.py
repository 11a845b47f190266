"""Describes the period of an A/B test, and asks for its dates where the log contradicts them.

Only `start` and `end` decide which events count. A `Period` describes the days that the log covers, for the report and
for figures per day. Times here are what a clock in the plan's zone shows.
"""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from itertools import accumulate
from typing import NamedTuple

from sparkrec.config.dates import parse_micros
from sparkrec.data.log_end import Day, covered_days, logged_days, long_gaps, merged, share_logged
from sparkrec.data.questions import is_most, is_widespread
from sparkrec.tasks.impact.config import ImpactPlan

DAY, WEEK = timedelta(days=1), timedelta(days=7)
# An arm is absent from days on which it has under this share of the rows that are due to it, if enough are due.
_ABSENT, _ENOUGH_DUE = 0.1, 20


class Period(NamedTuple):
    """The time from `start` until before `end`. In `days`, a partly logged day counts by its part."""

    start: datetime
    end: datetime
    days: float

    @classmethod
    def between(cls, start: datetime, end: datetime) -> "Period":
        return cls(start, end, (end - start) / DAY)

    @property
    def first_day(self) -> date:
        return self.start.date()

    @property
    def last_day(self) -> date:
        return (self.end - timedelta.resolution).date()

    def micros(self, zone: str) -> tuple[int, int]:
        return parse_micros("", self.start, zone), parse_micros("", self.end, zone)

    def holds_sql(self, zone: str) -> str:
        start, end = self.micros(zone)
        return f"(time >= {start} AND time < {end})"


def period_of(days: Sequence[Day], plan: ImpactPlan, *, from_start: bool = False, to_end: bool = False) -> Period:
    """Returns the period that these days cover within `start` and `end`. The switches make it reach those two."""
    first, after = midnight(days[0].day), midnight(days[-1].day) + DAY
    start, end = plan.clock("start") or first, plan.clock("end") or after
    whole = Period.between(start if from_start else max(first, start), end if to_end else min(after, end))
    edges = ((False, whole.start == first and not from_start), (True, whole.end == after and not to_end))
    unlogged = sum(1 - share_logged(days, last=last) for last, is_from_log in edges if is_from_log)
    return Period(whole.start, whole.end, whole.days - unlogged if unlogged < whole.days else whole.days)


def whole_period(days: Sequence[Day], plan: ImpactPlan) -> Period | None:
    return period_of(merged(days), plan) if days else None


def period_of_test(log: Sequence[Day], assigned: Sequence[Day], plan: ImpactPlan, *, to_end: bool) -> Period | None:
    """Returns the period from the first entries, or from `start`, until the log ends or `to_end`."""
    entries, start = merged(assigned or _with_arm(log) or log), plan.clock("start")
    first = covered_days(entries)[0].day
    from_start = bool(start and (first <= start.date() or sum(day.events for day in entries if day.day < first) > 1))
    first = start.date() if start and from_start else first
    days = [day for source in (log, assigned) for day in logged_days(day for day in source if day.day >= first)]
    return period_of(merged(days), plan, from_start=from_start, to_end=to_end) if days else None


def logged_until(days: Sequence[Day], period: Period) -> datetime:
    """Returns the period's end, or the last event's time where the log stops within the period's last day."""
    until = [day for day in merged(days) if period.first_day <= day.day <= period.last_day]
    # A log with dates alone has all its events at midnight.
    if not until or not until[-1].latest or share_logged(until, last=True) == 1:
        return period.end
    return min(period.end, midnight(until[-1].day) + timedelta(seconds=until[-1].latest + 1))


def roll_out_day(days: Sequence[Day], plan: ImpactPlan) -> date:
    """Returns the day from which a projection takes every user to get the treatment."""
    launch = plan.clock("launch")
    return launch.date() if launch else logged_days(days)[-1].day + DAY


class RecentDays(NamedTuple):
    """The last week of a test, or the last half of a shorter one. They end at `until`, in microseconds."""

    until: int
    days: int

    @classmethod
    def of(cls, period: Period | None, days: Sequence[Day], zone: str) -> "RecentDays":
        """A test without a period has no such days."""
        until = parse_micros("", logged_until(days, period), zone) if period else 0
        return cls(until, min(max(int(period.days / 2), 1), 7) if period else 0)

    def holds_sql(self, time: str) -> str:
        return f"{time} >= {self.until - self.days * micros_in(DAY)}L AND {time} < {self.until}L"

    def growth(self, entered: int, users: int) -> float | None:
        """Returns the users who `entered` on each of these days as a share of all, or None if they are stragglers."""
        return entered / self.days / users if entered > 1 + users / 1000 else None


def period_questions(
    log: Sequence[Day], assigned: Sequence[Day] | None, shares: Mapping[str, float], plan: ImpactPlan, *, may_end: bool
) -> Iterator[str]:
    """Yields what the days as a whole say against a test that runs from each user's entry until the log ends.

    `assigned` is None without assignments, and empty where they have no times. `shares` are the arms' planned ones.
    """
    in_arms = _with_arm(log)
    if plan.start is None:
        for arm, day in _absences(assigned or in_arms, shares, last=False):
            yield (
                f"up to {day}, almost no user is in the arm {arm!r}, so the test seems to begin later than the log. "
                f"If so, give {_date('start', day + DAY)}. If only that arm began late, leave it out with `where`."
            )
        if log and assigned is not None and not assigned:
            yield from _history_questions(logged_days(log), merged(in_arms))
    if plan.end is None:
        for arm, day in [*_absences(in_arms, shares, last=True), *_absences(assigned or [], shares, last=True)][:1]:
            yield (
                f"from {day} on, almost no user is in the arm {arm!r}, as after a roll-out. If the test ended then, "
                f"give {_date('end', day)}. If only that arm was stopped, leave it out with `where`."
            )
        if may_end and in_arms and (ended := _end_of_arms(log)):
            last = logged_days(log)[-1].day
            yield (
                f"almost no event has an arm after {ended}, but the events go on until {last}, so it is unclear when "
                f"the test ended. If it ended with the arms, give {_date('end', ended + DAY)}. If it ran throughout, "
                f"give {_date('end', last + DAY)}. If it still runs, give running=True."
            )


def gap_questions(days: Sequence[Day], period: Period, plan: ImpactPlan) -> Iterator[str]:
    """Asks about a long gap in a period, which may be two periods, or one and a wrong date."""
    for before, after in long_gaps(days) if plan.start is None or plan.end is None else []:
        if before < period.last_day and after > period.first_day:
            yield (
                f"there are almost no events between {before} and {after}, so it is unclear which days to count. "
                f"{give_period(plan)} The log runs from {days[0].day} to {days[-1].day}."
            )


def give_period(plan: ImpactPlan) -> str:
    """Asks for those of the two dates that were not given."""
    lacking = [name for name in ("start", "end") if not plan.has(name)]
    names, flags = " and ".join(f"`{name}`" for name in lacking), ", ".join(f"--{name}" for name in lacking)
    return f"Give the period's {names} ({flags})." if lacking else ""


def _date(name: str, day: date) -> str:
    return f'{name}="{day}" (--{name} {day})'


def _with_arm(days: Sequence[Day]) -> list[Day]:
    """Returns the days of the events that have an arm. There are none if only a stray row or two do."""
    found = [day for day in days if day.arm is not None]
    return found if sum(day.events for day in found) > 2 else []


def _absences(days: Sequence[Day], shares: Mapping[str, float], *, last: bool) -> Iterator[tuple[str, date]]:
    """Yields each arm that is absent from the first or the `last` days, with the innermost of those days."""
    covered = covered_days(merged(days))[:: -1 if last else 1] if days else []
    for arm, share in shares.items() if covered else ():
        of_arm = {day.day: day.events for day in merged(day for day in days if day.arm == arm)}
        own = [of_arm.get(day.day, 0) for day in covered]
        # The arm's best day is the most that is due, so that a bot in another arm does not make it look absent.
        odds, most = share / (sum(shares.values()) - share), max(own)
        due = [min(odds * (day.events - rows), most) for day, rows in zip(covered, own, strict=True)]
        # The absence reaches as far as the arm keeps falling behind a quarter of what is due.
        behind = list(accumulate(expected / 4 - rows for expected, rows in zip(due, own, strict=True)))
        length = behind.index(max(behind)) + 1
        is_absent = sum(due[:length]) >= _ENOUGH_DUE and sum(own[:length]) < _ABSENT * sum(due[:length])
        if is_absent and length < len(covered):
            # A roll-out seldom begins at midnight, so the next day may already be partly affected.
            is_partial = length + 1 < len(covered) and own[length] < 0.9 * due[length] - 2 * due[length] ** 0.5
            yield arm, covered[length - 1 + is_partial].day


def _end_of_arms(log: Sequence[Day]) -> date | None:
    """Returns the last day with arms, if events without one go on for two days or more."""
    in_arms = merged(_with_arm(log))
    first, *_, last = 2 * covered_days(in_arms)
    since = logged_days(day for day in log if day.day >= first.day)
    later = [day for day in since if day.day > last.day]
    has_arms = is_most(sum(day.events for day in in_arms if day.day > last.day), sum(day.events for day in later))
    return last.day if len(later) > 1 and _hold_much(later, since) and not has_arms else None


def _history_questions(days: Sequence[Day], in_arms: Sequence[Day]) -> Iterator[str]:
    """Asks when a test began whose assignments have no times, since earlier events would dilute its effect.

    Where the log has no arms either, nothing shows when the test began. Few tests are shorter than a week, so only a
    longer log is asked about.
    """
    first, last = days[0].day, days[-1].day
    begins = covered_days(in_arms)[0].day if in_arms else None
    earlier = [day for day in days if begins and day.day < begins]
    if (len(earlier) > 1 and _hold_much(earlier, days)) or (not begins and last - first >= WEEK):
        likely = f"The log's arms begin on {begins}: {_date('start', begins)}. " if begins else ""
        yield (
            f"the events run from {first} to {last}, and the assignments have no times, so it is unclear when the "
            f"test began. Give its first day as `start`. {likely}If it ran throughout, give {_date('start', first)}."
        )


def _hold_much(some: Sequence[Day], days: Sequence[Day]) -> bool:
    """Returns whether `some` of the days have more than a few of their events, or of their purchases."""
    events = [sum(day.events for day in part) for part in (some, days)]
    purchases = [sum(day.purchases for day in part) for part in (some, days)]
    return is_widespread(*events) or (purchases[0] > 2 and is_widespread(*purchases))


def micros_in(length: timedelta) -> int:
    return length // timedelta(microseconds=1)


def start_of(day: date, period: str) -> date:
    return {"day": day, "week": day - DAY * day.weekday(), "month": day.replace(day=1)}[period]


def midnight(day: date) -> datetime:
    return datetime.combine(day, time())
