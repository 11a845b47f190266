"""The periods that a test and a launch are measured over. Times here are what a clock in the plan's zone shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from statistics import median

from sparkrec.config.dates import parse_micros
from sparkrec.errors import InputError
from sparkrec.tasks.impact.config import ImpactPlan
from sparkrec.tasks.impact.days import Day, busy_days, covered_days, long_gaps, merged, share_logged

DAY, WEEK = timedelta(days=1), timedelta(days=7)
GIVE_PERIOD = "Give the period to measure over as `start` and `end` (--start, --end)."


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


def period_of(days: Sequence[Day], plan: ImpactPlan) -> Period:
    """From the first of these days to the last, within the plan's `start` and `end`."""
    first, after = _midnight(days[0].day), _midnight(days[-1].day) + DAY
    whole = Period.between(max(first, plan.clock("start") or first), min(after, plan.clock("end") or after))
    unlogged = sum(
        1 - share_logged(days, last=last)
        for last, is_whole_day in ((False, whole.start == first), (True, whole.end == after))
        if is_whole_day
    )
    return Period(whole.start, whole.end, whole.days - unlogged if unlogged < whole.days else whole.days)


def days_of_test(days: Sequence[Day], arm: str, control: str) -> list[Day]:
    """The days on which both arms ran. Before and after, as in a roll-out, one arm has nearly everyone."""
    users = {(day.day, day.arm): day.users for day in days}
    both = covered_days(merged(day for day in days if day.arm in (arm, control)))
    shares = [(users.get((day.day, arm), 0) / day.users, day.users) for day in both]
    mixed = sorted((share, weight) for share, weight in shares if 0 < share < 1)
    if not mixed:
        return both
    # The day with the most users in its smaller arm is surely within the test.
    usual = max(mixed, key=lambda entry: min(entry[0], 1 - entry[0]) * entry[1])[0]

    def lacks_an_arm(share: float, weight: int) -> bool:
        return any(due * weight >= 5 and seen < 0.1 * due for seen, due in ((share, usual), (1 - share, 1 - usual)))

    shared = [i for i, entry in enumerate(shares) if not lacks_an_arm(*entry)]
    return both[shared[0] : shared[-1] + 1]


def end_of_log(days: Sequence[Day], period: Period) -> datetime:
    """The period's end, or the last event's time where the log stops within the period's last day."""
    until = [day for day in merged(days) if period.first_day <= day.day <= period.last_day]
    # A log with dates alone has all its events at midnight.
    if not until or not until[-1].latest or share_logged(until, last=True) == 1:
        return period.end
    return min(period.end, _midnight(until[-1].day) + timedelta(seconds=until[-1].latest + 1))


def refuse_gaps(days: Sequence[Day], period: Period, plan: ImpactPlan, label: str) -> None:
    """A period with a long gap in it may be two periods, or one and a wrong date."""
    if plan.start is not None and plan.end is not None:
        return
    for before, after in long_gaps(days):
        if before < period.last_day and after > period.first_day:
            raise InputError(
                f"{label}: there are almost no events between {before} and {after}, so it is unclear which days to "
                f"count. {GIVE_PERIOD}"
            )


def around_launch(all_days: Sequence[Day], plan: ImpactPlan, label: str) -> tuple[Period, Period] | None:
    """The time before the launch and the time after it: equally long, and on the same days of the week if it can."""
    launch, start, end = plan.clock("launch"), plan.clock("start"), plan.clock("end")
    if launch is None:
        return None
    days = merged(all_days)
    covered = covered_days(days)
    first = _midnight(covered[0].day) + DAY * (share_logged(covered, last=False) < 1)
    last = _midnight(covered[-1].day) + DAY * (share_logged(covered, last=True) == 1)
    earlier = launch - (max(start, _midnight(days[0].day)) if start else first)
    later = (min(end, _midnight(days[-1].day) + DAY) if end else last) - launch
    shortest = min(earlier, later)
    if shortest <= timedelta(0):
        raise InputError(
            f"{label}: the events run from {covered[0].day} to {covered[-1].day}, and their whole days do not lie "
            f"on both sides of the launch, {plan.launch}. Check `launch`. If it is right: {GIVE_PERIOD}"
        )
    length = shortest // WEEK * WEEK or shortest // DAY * DAY or shortest
    # Less than a week is set against the same days one week apart, where the longer side reaches that far.
    spare = max(WEEK - length, timedelta(0))
    before_ends, after_starts = launch - spare * (earlier >= WEEK), launch + spare * (later >= WEEK)
    before, after = (
        Period.between(before_ends - length, before_ends),
        Period.between(after_starts, after_starts + length),
    )
    refuse_gaps(covered, Period.between(before.start, after.end), plan, label)
    if start is None or end is None:
        _refuse_missing_days(busy_days(days), before, after, label)
    return before, after


def _refuse_missing_days(busy: Sequence[Day], before: Period, after: Period, label: str) -> None:
    """In a log that has events on most days, a day without any on one side alone would pass for a change."""
    logged = {day.day for day in busy}
    sides = [
        [side.first_day + DAY * i for i in range((side.last_day - side.first_day).days + 1)] for side in (before, after)
    ]
    fewer, more = sorted(([day for day in side if day not in logged] for side in sides), key=len)
    is_daily = len(fewer) <= 0.3 * before.days and median(day.users for day in busy) >= 5
    if is_daily and len(more) > len(fewer) and before.days >= 2:
        raise InputError(
            f"{label}: one side of the launch has almost no events on {', '.join(map(str, more[:5]))}, which would "
            f"look like a change in sales. {GIVE_PERIOD} With both given, such days count as they are."
        )


def micros_in(length: timedelta) -> int:
    return length // timedelta(microseconds=1)


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time())
