"""Measures placements, the shares over time and a launch, in one pass. A user may be on both sides of these.

All users share the season and the sales, so more users do not make a launch's comparison surer. A measure is taken to
drift like a random walk, whose steps are seen between the weeks within each side.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import pairwise
from statistics import fmean, median
from typing import NamedTuple

from pyspark.sql import DataFrame

from sparkrec.config import limits
from sparkrec.data.log_end import Day, busy_days, covered_days, merged, share_logged
from sparkrec.data.times import wall_clock_sql
from sparkrec.engine import sql
from sparkrec.engine.frames import aggregate
from sparkrec.errors import InputError, raise_faults
from sparkrec.metrics.business import REVENUE_PER_USER, Measure
from sparkrec.records import EVERYONE
from sparkrec.stats.query import Needs, Query, fetch
from sparkrec.stats.two_sample import Side, TwoSample, Variances, is_on_sql, overlapping, side_totals
from sparkrec.tasks.impact import periods
from sparkrec.tasks.impact.columns import IS_MONEY
from sparkrec.tasks.impact.config import ImpactPlan
from sparkrec.tasks.impact.effects import Analysis, Comparison, compared_row, projected_rows
from sparkrec.tasks.impact.events import EventLog
from sparkrec.tasks.impact.periods import DAY, WEEK, Period, midnight, start_of
from sparkrec.tasks.impact.users import dominance_sql, sums_of, sums_sql

# Revenue per user who is on either side, so that the difference times the users is the extra revenue.
_REVENUE_CHANGE = "revenue_change"
_CONTROL = "control_"

# The treatment's side and the control's, by comparison, variant and measure.
Observed = dict[tuple[str, str, str], tuple[Side, Side]]


class Launch(NamedTuple):
    before: Period
    after: Period


class _ComparisonKey(NamedTuple):
    comparison: str
    variant: str
    measure: int


def observe(log: EventLog, launch: Launch | None, plan: ImpactPlan, *, with_overall: bool) -> Observed:
    """Measures both sides of every comparison that the log allows. If there is none, no query runs."""
    if len({start_of(day.day, plan.period) for day in log.days}) > limits.MAX_PERIODS:
        raise InputError(
            f"{log.label}: the events fall in more than {limits.MAX_PERIODS:,} {plan.period}s. "
            "Give a longer `period`, or a `start` and an `end`."
        )
    sides = [side("overall", f"'{EVERYONE}'", "false")] if with_overall else []
    if "recommended" in log.has:
        sides.append(side("placement", "'recommended'", "NOT coalesce(is_recommended, false)"))
    if log.days and "recommended" in log.has:
        day = f"date({wall_clock_sql('time', plan.timezone)})"
        start = day if plan.period == "day" else f"trunc({day}, '{plan.period}')"
        sides.append(side("period", f"if({IS_MONEY}, string({start}), NULL)", "false"))
    if launch:
        before, after = (period.holds_sql(plan.timezone) for period in launch)
        is_before = f"CASE WHEN {before} THEN true WHEN {after} THEN false END"
        starts = [period.micros(plan.timezone)[0] for period in launch]
        week = f"(time - if({before}, {starts[0]}L, {starts[1]}L)) DIV {periods.micros_in(WEEK)}L"
        sides += [side("launch", "'after'", is_before), side("week", f"string({week})", is_before)]
    return measure_sides(log.within(plan), sides, log.measures) if sides and log.measures else {}


def side(comparison: str, variant: str, is_control: str) -> str:
    """Returns SQL that puts an event on one side of a comparison, or on none if `is_control` or `variant` is NULL."""
    return f"struct('{comparison}' AS comparison, {variant} AS variant, {is_control} AS is_control)"


def measure_sides(events: DataFrame, sides: Sequence[str], measures: Sequence[Measure]) -> Observed:
    """Adds up each user's events on both `sides` of each comparison, and fetches the moments of those sums."""
    keys, sums = ["comparison", "variant", "user"], sums_of(measures)
    measures = [*measures, *(replace(m, name=_REVENUE_CHANGE) for m in measures if m.name == REVENUE_PER_USER)]
    placed = events.repartition("user").selectExpr("*", f"inline({sql.array(sides)})")
    placed = placed.where("is_control IS NOT NULL AND variant IS NOT NULL")
    parts = [*sums_sql("treatment", "NOT is_control", sums), *sums_sql("control", "is_control", sums)]

    def ratio(measure: Measure, part: str) -> str:
        denominator = "1D" if measure.name == _REVENUE_CHANGE else f"{part}_{measure.denominator}"
        return f"{part}_{measure.event_count}, {part}_{measure.numerator}, {denominator}"

    rows = ", ".join(f"{place}, {ratio(m, 'treatment')}, {ratio(m, 'control')}" for place, m in enumerate(measures))
    stacked = f"stack({len(measures)}, {rows}) AS (measure, n, y, w, control_n, control_y, control_w)"
    users = aggregate(placed, keys, *parts).selectExpr(*keys, stacked).where(f"{is_on_sql()} OR {is_on_sql(_CONTROL)}")
    totals, dominance = side_totals() | side_totals(_CONTROL), dominance_sql(measures, ("", _CONTROL))
    needs = Needs({name: name for name in ("y", "w", "control_y", "control_w")}, totals, denominators=dominance)
    return {
        (*key[:2], measures[key.measure].name): (Side(found["both"]), Side(found["both"], _CONTROL))
        for key, found in fetch(_ComparisonKey, [Query(users, {"both": needs})])[0].items()
    }


def analyse_placements(observed: Observed, log: EventLog, plan: ImpactPlan) -> Analysis:
    """Gives the overall measures, recommended against other placements, and the shares in each period."""
    days, whole = merged(log.days), periods.whole_period(log.days, plan)
    comparisons = [Comparison("overall", EVERYONE, None, whole)]
    comparisons.append(Comparison("placement", "recommended", "other", whole, whole))
    for start in sorted({variant for kind, variant, _ in observed if kind == "period"}):
        within = [day for day in days if str(start_of(day.day, plan.period)) == start]
        comparisons.append(Comparison("period", start, None, periods.period_of(within, plan)))
    rows = [
        compared_row(about, measure.name, overlapping(*both, is_share=measure.is_share), (both[0].users, both[1].users))
        for about in comparisons
        for measure in log.measures_for(about.kind)
        if (both := observed.get((about.kind, about.variant, measure.name)))
    ]
    return Analysis(rows, {})


def analyse_launch(
    observed: Observed, log: EventLog, launch: Launch, plan: ImpactPlan, *, with_projection: bool
) -> Analysis:
    """Compares the time after a launch with the time before it."""
    about, rows = Comparison("launch", "after", "before", launch.after, launch.before), []

    def compare(both: tuple[Side, Side], name: str, is_share: bool) -> TwoSample:
        weeks = [observed.get(("week", str(week), name)) for week in range(int(launch.after.days // 7))]
        after, before = ([_weekly_value(week and week[place], name) for week in weeks] for place in (0, 1))
        return with_drift(overlapping(*both, is_share=is_share), before, after)

    for m in log.measures_for("launch"):
        if both := observed.get(("launch", "after", m.name)):
            rows.append(compared_row(about, m.name, compare(both, m.name, m.is_share), (both[0].users, both[1].users)))
    if with_projection and (both := observed.get(("launch", "after", _REVENUE_CHANGE))):
        revenue, start = compare(both, _REVENUE_CHANGE, False), periods.roll_out_day(log.days, plan)
        rows += projected_rows(about, revenue, both[0].moments.users, plan.costs, start)
    return Analysis(rows, {"launch_window_days": launch.after.days})


def _weekly_value(side: Side | None, measure: str) -> float | None:
    if measure == _REVENUE_CHANGE:
        return side.moments.sum(f"{side.prefix}y") if side else 0.0
    return side.value if side else None


def with_drift(by_users: TwoSample, before: Sequence[float | None], after: Sequence[float | None]) -> TwoSample:
    """Adds a test that allows for drift, from each week's value. Under two weeks on each side allow no test at all."""
    steps = [*_relative_steps(before), *_relative_steps(after)]
    if len(steps) < 2 or not by_users.variances:
        return replace(by_users, variances=())
    # The variance of the gap between two neighbouring means of so many steps' walk, half of it for each side.
    half = fmean(step * step for step in steps) * (2 * len(after) ** 2 + 1) / (6 * len(after))
    treatment, control = (half * (value or 0.0) ** 2 for value in (by_users.treatment_estimate.value, by_users.control))
    return replace(by_users, variances=(*by_users.variances, Variances(treatment, control, 0.0, len(steps))))


def _relative_steps(weekly: Sequence[float | None]) -> Iterator[float]:
    """Yields each week's change as a share of the level, since a week's revenue per user is smaller than a month's."""
    level = fmean([abs(value) for value in weekly if value is not None] or [0])
    return ((b - a) / (level or 1) for a, b in pairwise(weekly) if a is not None and b is not None)


def around_launch(all_days: Sequence[Day], plan: ImpactPlan, label: str) -> Launch | None:
    """Returns equally long periods before and after the launch, on the same days of the week if the log has them."""
    launch, start, end = plan.clock("launch"), plan.clock("start"), plan.clock("end")
    if launch is None or not all_days:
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
            f"on both sides of the launch, {plan.launch}. Check `launch`. {periods.give_period(plan)}"
        )
    length = shortest // WEEK * WEEK or shortest // DAY * DAY or shortest
    # Less than a week is set against the same days one week apart, where the longer side reaches that far.
    spare = max(WEEK - length, timedelta(0))
    before_ends, after_starts = launch - spare * (earlier >= WEEK), launch + spare * (later >= WEEK)
    before, after = (Period.between(first, first + length) for first in (before_ends - length, after_starts))
    raise_faults(
        (f"{label}: {gap}" for gap in periods.gap_questions(covered, Period.between(before.start, after.end), plan)),
        error=InputError,
    )
    if start is None or end is None:
        _refuse_missing_days(busy_days(days), before, after, plan, label)
    return Launch(before, after)


def _refuse_missing_days(busy: Sequence[Day], before: Period, after: Period, plan: ImpactPlan, label: str) -> None:
    """Refuses days without events on one side alone. In a log that has events on most days, they look like a change."""
    logged = {day.day for day in busy}
    sides = [[s.first_day + DAY * i for i in range((s.last_day - s.first_day).days + 1)] for s in (before, after)]
    fewer, more = sorted(([day for day in side if day not in logged] for side in sides), key=len)
    is_daily = len(fewer) <= 0.3 * before.days and median(day.users for day in busy) >= 5
    if is_daily and len(more) > len(fewer) and before.days >= 2:
        raise InputError(
            f"{label}: one side of the launch has almost no events on {', '.join(map(str, more[:5]))}, which would "
            f"look like a change in sales. {periods.give_period(plan)} With both given, such days count as they are."
        )
