"""Sets the time after a launch against the time before it: which days are compared, and how weeks differ.

All users share the season and the sales, so more users do not average them out. A measure is taken to drift like a
random walk, whose steps are seen between the weeks within each side.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import pairwise
from statistics import fmean, median

from sparkrec.data.log_end import Day, busy_days, covered_days, merged, share_logged
from sparkrec.data.questions import ask
from sparkrec.errors import InputError
from sparkrec.stats.two_sample import Spread, TwoSides
from sparkrec.tasks.impact.config import ImpactPlan
from sparkrec.tasks.impact.periods import DAY, WEEK, Period, gap_questions, give_period, midnight

# A measure's value in each week of one side; None where it has none.
Weekly = Sequence[float | None]


def around_launch(all_days: Sequence[Day], plan: ImpactPlan, label: str) -> tuple[Period, Period] | None:
    """The time before the launch and the time after it: equally long, and on the same days of the week if it can."""
    launch, start, end = plan.clock("launch"), plan.clock("start"), plan.clock("end")
    if launch is None:
        return None
    days = merged(all_days)
    covered = covered_days(days)
    first = midnight(covered[0].day) + DAY * (share_logged(covered, last=False) < 1)
    last = midnight(covered[-1].day) + DAY * (share_logged(covered, last=True) == 1)
    earlier = launch - (max(start, midnight(days[0].day)) if start else first)
    later = (min(end, midnight(days[-1].day) + DAY) if end else last) - launch
    shortest = min(earlier, later)
    if shortest <= timedelta(0):
        raise InputError(
            f"{label}: the events run from {covered[0].day} to {covered[-1].day}, and their whole days do not lie "
            f"on both sides of the launch, {plan.launch}. Check `launch`. {give_period(plan)}"
        )
    length = shortest // WEEK * WEEK or shortest // DAY * DAY or shortest
    # Less than a week is set against the same days one week apart, where the longer side reaches that far.
    spare = max(WEEK - length, timedelta(0))
    before_ends, after_starts = launch - spare * (earlier >= WEEK), launch + spare * (later >= WEEK)
    before, after = (
        Period.between(before_ends - length, before_ends),
        Period.between(after_starts, after_starts + length),
    )
    ask(f"{label}: {gap}" for gap in gap_questions(covered, Period.between(before.start, after.end), plan))
    if start is None or end is None:
        _refuse_missing_days(busy_days(days), before, after, plan, label)
    return before, after


def _refuse_missing_days(busy: Sequence[Day], before: Period, after: Period, plan: ImpactPlan, label: str) -> None:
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
            f"look like a change in sales. {give_period(plan)} With both given, such days count as they are."
        )


def with_drift(by_users: TwoSides, before: Weekly, after: Weekly) -> TwoSides:
    """With under two weeks on each side, nothing shows how weeks differ, and there is no test."""
    steps = [*_relative_steps(before), *_relative_steps(after)]
    if len(steps) < 2 or not by_users.spreads:
        return replace(by_users, spreads=())
    weeks = len(after)
    # The variance of the gap between two neighbouring means of so many steps' walk, half of it for each side.
    half = fmean(step * step for step in steps) * (2 * weeks * weeks + 1) / (6 * weeks)
    ours, theirs = (half * (side.value or 0.0) ** 2 for side in (by_users.ours, by_users.theirs))
    return replace(by_users, spreads=(*by_users.spreads, Spread(ours, theirs, 0.0, len(steps))))


def _relative_steps(weekly: Weekly) -> list[float]:
    """As shares of the side's level, since a week's revenue per user is not on the scale of a month's."""
    level = fmean([abs(value) for value in weekly if value is not None] or [0])
    return [(b - a) / (level or 1) for a, b in pairwise(weekly) if a is not None and b is not None]
