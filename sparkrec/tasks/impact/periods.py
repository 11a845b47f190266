"""The period of an A/B test, and the questions that are asked where the log contradicts it.

Only `start` and `end` decide which events count. A `Period` describes the days that the log covers, for the report and
for figures per day. Times here are what a clock in the plan's zone shows.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from itertools import accumulate

from sparkrec.config.dates import parse_micros
from sparkrec.data.log_end import Day, covered_days, logged_days, long_gaps, merged, share_logged
from sparkrec.data.questions import is_most, is_widespread
from sparkrec.tasks.impact.config import ImpactPlan

DAY, WEEK = timedelta(days=1), timedelta(days=7)
# An arm is absent from days on which it has under this share of the rows that are due to it, if enough are due.
_ABSENT, _ENOUGH_DUE = 0.1, 20


@dataclass(frozen=True)
class Period:
    """From `start` on, and before `end`. In `days`, a day that the log has only part of counts by that part."""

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
        """Whether an event's `time` is in the period."""
        start, end = self.micros(zone)
        return f"(time >= {start} AND time < {end})"


def period_of(days: Sequence[Day], plan: ImpactPlan, *, from_start: bool = False, to_end: bool = False) -> Period:
    """From the first of these days to the last, within `start` and `end`. The switches make it reach those."""
    first, after = midnight(days[0].day), midnight(days[-1].day) + DAY
    start, end = plan.clock("start") or first, plan.clock("end") or after
    whole = Period.between(start if from_start else max(first, start), end if to_end else min(after, end))
    edges = ((False, whole.start == first and not from_start), (True, whole.end == after and not to_end))
    unlogged = sum(1 - share_logged(days, last=last) for last, is_from_log in edges if is_from_log)
    return Period(whole.start, whole.end, whole.days - unlogged if unlogged < whole.days else whole.days)


def whole_period(days: Sequence[Day], plan: ImpactPlan) -> Period | None:
    return period_of(merged(days), plan) if days else None


def period_of_test(log: Sequence[Day], assigned: Sequence[Day], plan: ImpactPlan, *, to_end: bool) -> Period | None:
    """From the first entries, or from `start`, until the log ends or `to_end`. None for a log without times."""
    if not log:
        return None
    entries, start = merged(assigned or _with_arm(log) or log), plan.clock("start")
    first = covered_days(entries)[0].day
    from_start = bool(start and (first <= start.date() or sum(day.events for day in entries if day.day < first) > 1))
    first = start.date() if start and from_start else first
    days = [day for source in (log, assigned) for day in logged_days(day for day in source if day.day >= first)]
    return period_of(merged(days), plan, from_start=from_start, to_end=to_end) if days else None


def end_of_log(days: Sequence[Day], period: Period) -> datetime:
    """The period's end, or the last event's time where the log stops within the period's last day."""
    until = [day for day in merged(days) if period.first_day <= day.day <= period.last_day]
    # A log with dates alone has all its events at midnight.
    if not until or not until[-1].latest or share_logged(until, last=True) == 1:
        return period.end
    return min(period.end, midnight(until[-1].day) + timedelta(seconds=until[-1].latest + 1))


def period_questions(
    log: Sequence[Day], assigned: Sequence[Day] | None, shares: Mapping[str, float], plan: ImpactPlan, *, may_end: bool
) -> Iterator[str]:
    """What the days as a whole say against a test that runs from each user's entry until the log ends.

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
    """A period with a long gap in it may be two periods, or one and a wrong date."""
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
    """The days of the events that have an arm. There are none if only a stray row or two do."""
    found = [day for day in days if day.arm is not None]
    return found if sum(day.events for day in found) > 2 else []


def _absences(days: Sequence[Day], shares: Mapping[str, float], *, last: bool) -> Iterator[tuple[str, date]]:
    """Each arm that is absent from the first or the `last` days, with the innermost of those days."""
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
    """The last day with arms, if events without one go on for two days or more."""
    in_arms = merged(_with_arm(log))
    first, *_, last = 2 * covered_days(in_arms)
    since = logged_days(day for day in log if day.day >= first.day)
    later = [day for day in since if day.day > last.day]
    has_arms = is_most(sum(day.events for day in in_arms if day.day > last.day), sum(day.events for day in later))
    return last.day if len(later) > 1 and _hold_much(later, since) and not has_arms else None


def _history_questions(days: Sequence[Day], in_arms: Sequence[Day]) -> Iterator[str]:
    """Without times in the assignments, events from before the test would count towards it and dilute its effect.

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
    """Whether `some` of the days have more than a few of their events, or of their purchases."""
    events, purchases = (
        [sum(getattr(day, name) for day in part) for part in (some, days)] for name in ("events", "purchases")
    )
    return is_widespread(*events) or (purchases[0] > 2 and is_widespread(*purchases))


def micros_in(length: timedelta) -> int:
    return length // timedelta(microseconds=1)


def midnight(day: date) -> datetime:
    return datetime.combine(day, time())
