"""Measures placements, a launch and the shares over time, in one pass. A user may be on both sides of these."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from typing import NamedTuple

from pyspark.sql import DataFrame

from sparkrec.config import limits
from sparkrec.data.log_end import merged
from sparkrec.data.times import wall_clock_sql
from sparkrec.engine import sql
from sparkrec.engine.frames import aggregate
from sparkrec.errors import InputError
from sparkrec.metrics.business import REVENUE_PER_USER, Measure
from sparkrec.records import EVERYONE
from sparkrec.stats.query import Needs, Query, fetch
from sparkrec.stats.two_sample import Side, TwoSides, is_on_sql, overlapping, side_totals
from sparkrec.tasks.impact.columns import IS_MONEY
from sparkrec.tasks.impact.config import ImpactPlan
from sparkrec.tasks.impact.events import EventLog
from sparkrec.tasks.impact.launch import around_launch, with_drift
from sparkrec.tasks.impact.periods import DAY, WEEK, Period, micros_in, period_of, whole_period
from sparkrec.tasks.impact.rows import ImpactRow
from sparkrec.tasks.impact.table import Analysis, Comparison, compared_row, projected_rows
from sparkrec.tasks.impact.users import denominator_sql, sums_of, sums_sql

# Revenue per user who is on either side, so that the difference times the users is the extra revenue.
REVENUE_CHANGE = "revenue_change"

_CONTROL = "control_"
_SUMS = ("y", "w", f"{_CONTROL}y", f"{_CONTROL}w")

# The variant's side and the control's, by comparison, variant and measure.
Observed = dict[tuple[str, str, str], tuple[Side, Side]]


class _Key(NamedTuple):
    comparison: str
    variant: str
    measure: int


class _Launch(NamedTuple):
    before: Period
    after: Period


def observe(logged: EventLog, roll_out: date | None, plan: ImpactPlan, *, has_arms: bool) -> Analysis:
    """An A/B test gives the overall measures and the projection itself, so a log that `has_arms` may need no pass."""
    _check_periods(logged, plan)
    windows = around_launch(logged.days, plan, logged.label) if logged.days else None
    launch = _Launch(*windows) if windows else None
    sides = [*([] if has_arms else [side("overall", f"'{EVERYONE}'", "false")]), *_sides(logged, plan, launch)]
    observed = measure_sides(logged.within(plan), sides, logged.measures) if sides and logged.measures else {}
    rows, projected = list(_observed_rows(observed, logged, plan, launch)), []
    if launch and roll_out and not has_arms:
        projected = list(_projected_at_launch(observed, launch, plan, roll_out))
    return Analysis(rows, projected, details={"launch_window_days": launch.after.days} if launch else {})


def side(comparison: str, variant: str, is_control: str) -> str:
    """SQL that puts an event on a side of a comparison; on none where `is_control` or the `variant` is NULL."""
    return f"struct('{comparison}' AS comparison, {variant} AS variant, {is_control} AS is_control)"


def measure_sides(events: DataFrame, sides: Sequence[str], measures: Sequence[Measure]) -> Observed:
    keys, sums = ["comparison", "variant", "user"], sums_of(measures)
    measures = [*measures, *(replace(m, name=REVENUE_CHANGE) for m in measures if m.name == REVENUE_PER_USER)]
    placed = events.repartition("user").selectExpr("*", f"inline({sql.array(sides)})")
    placed = placed.where("is_control IS NOT NULL AND variant IS NOT NULL")
    users = aggregate(placed, keys, *sums_sql("ours", "NOT is_control", sums), *sums_sql("theirs", "is_control", sums))

    def ratio(measure: Measure, part: str) -> str:
        denominator = "1D" if measure.name == REVENUE_CHANGE else f"{part}_{measure.denominator}"
        return f"{part}_{measure.numerator}, {denominator}, {part}_{measure.event_count}"

    stacked = ", ".join(f"{place}, {ratio(m, 'ours')}, {ratio(m, 'theirs')}" for place, m in enumerate(measures))
    names = f"measure, y, w, n, {_CONTROL}y, {_CONTROL}w, {_CONTROL}n"
    each = users.selectExpr(*keys, f"stack({len(measures)}, {stacked}) AS ({names})")
    denominators = denominator_sql(measures) | denominator_sql(measures, _CONTROL)
    needs = Needs({name: name for name in _SUMS}, side_totals() | side_totals(_CONTROL), denominators=denominators)
    [fetched] = fetch(_Key, [Query(each.where(f"{is_on_sql()} OR {is_on_sql(_CONTROL)}"), {"both": needs})])
    return {
        (key.comparison, key.variant, measures[key.measure].name): (Side(found["both"]), Side(found["both"], _CONTROL))
        for key, found in fetched.items()
    }


def _check_periods(logged: EventLog, plan: ImpactPlan) -> None:
    if len({_start_of(day.day, plan.period) for day in logged.days}) > limits.MAX_PERIODS:
        raise InputError(
            f"{logged.label}: the events fall in more than {limits.MAX_PERIODS:,} {plan.period}s. "
            "Give a longer `period`, or a `start` and an `end`."
        )


def _start_of(day: date, period: str) -> date:
    return {"day": day, "week": day - DAY * day.weekday(), "month": day.replace(day=1)}[period]


def _sides(logged: EventLog, plan: ImpactPlan, launch: _Launch | None) -> Iterator[str]:
    if "recommended" in logged.has:
        yield side("placement", "'recommended'", "NOT coalesce(is_recommended, false)")
    if launch:
        before, after = (window.holds_sql(plan.timezone) for window in launch)
        is_before = f"CASE WHEN {before} THEN true WHEN {after} THEN false END"
        yield side("launch", "'after'", is_before)
        starts = [window.micros(plan.timezone)[0] for window in launch]
        week = f"(time - if({before}, {starts[0]}L, {starts[1]}L)) DIV {micros_in(WEEK)}L"
        yield side("week", f"string({week})", is_before)
    if logged.days and "recommended" in logged.has:
        day = f"date({wall_clock_sql('time', plan.timezone)})"
        start = day if plan.period == "day" else f"trunc({day}, '{plan.period}')"
        yield side("period", f"if({IS_MONEY}, string({start}), NULL)", "false")


def _observed_rows(observed: Observed, log: EventLog, plan: ImpactPlan, launch: _Launch | None) -> Iterator[ImpactRow]:
    days, whole = merged(log.days), whole_period(log.days, plan)
    comparisons = [
        Comparison("overall", EVERYONE, None, whole),
        Comparison("placement", "recommended", "other", whole, whole),
    ]
    comparisons += [Comparison("launch", "after", "before", launch.after, launch.before)] if launch else []
    for start in sorted({variant for kind, variant, _ in observed if kind == "period"}):
        within = [day for day in days if str(_start_of(day.day, plan.period)) == start]
        comparisons.append(Comparison("period", start, None, period_of(within, plan)))
    for about in comparisons:
        for measure in log.measures_for(about.kind):
            if both := observed.get((about.kind, about.variant, measure.name)):
                sides = overlapping(*both, is_share=measure.is_share)
                if launch and about.kind == "launch":
                    sides = _across_launch(sides, observed, measure.name, launch)
                yield compared_row(about, measure.name, sides, (both[0].users, both[1].users))


def _across_launch(by_users: TwoSides, observed: Observed, measure: str, launch: _Launch) -> TwoSides:
    weeks = [observed.get(("week", str(week), measure)) for week in range(int(launch.after.days // 7))]

    def weekly(place: int) -> list[float | None]:
        if measure == REVENUE_CHANGE:
            return [both[place].moments.sum(f"{both[place].prefix}y") if both else 0.0 for both in weeks]
        return [both[place].value if both else None for both in weeks]

    return with_drift(by_users, before=weekly(1), after=weekly(0))


def _projected_at_launch(observed: Observed, launch: _Launch, plan: ImpactPlan, start: date) -> Iterator[ImpactRow]:
    if both := observed.get(("launch", "after", REVENUE_CHANGE)):
        about = Comparison("launch", "after", "before", launch.after, launch.before)
        revenue = _across_launch(overlapping(*both, is_share=False), observed, REVENUE_CHANGE, launch)
        yield from projected_rows(about, revenue, both[0].moments.users, plan.costs, start)
