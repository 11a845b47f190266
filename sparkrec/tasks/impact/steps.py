"""Measures business effect. Only a comparison of arms is called an effect."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from sparkrec.config import limits
from sparkrec.data.read import Reader
from sparkrec.data.times import wall_clock_sql
from sparkrec.engine import sql
from sparkrec.engine.cache import Cache
from sparkrec.errors import InputError
from sparkrec.findings.findings import Findings
from sparkrec.metrics.business import MEASURES
from sparkrec.records import EVERYONE
from sparkrec.stats.contrasts import Figure
from sparkrec.tasks.impact.arms import Arms, find_arms
from sparkrec.tasks.impact.break_even import break_even
from sparkrec.tasks.impact.config import EVENT_NAMES, Costs, ImpactConfig, ImpactPlan
from sparkrec.tasks.impact.days import covered_days, merged
from sparkrec.tasks.impact.events import EventLog, event_roles, read_events
from sparkrec.tasks.impact.periods import DAY, Period, around_launch, period_of
from sparkrec.tasks.impact.ratios import Ratios
from sparkrec.tasks.impact.rows import ImpactRow
from sparkrec.tasks.impact.sums import REVENUE_CHANGE, measure_sides, side
from sparkrec.tasks.outcome import Outcome

log = logging.getLogger(__name__)

Measured = Mapping[tuple[str, str, str], Ratios]


class _Launch(NamedTuple):
    before: Period
    after: Period


@dataclass(frozen=True)
class _Comparison:
    """A variant, what it is compared with, and the periods of both."""

    kind: str
    variant: str
    control: str | None = None
    period: Period | None = None
    control_period: Period | None = None


def run(plan: ImpactConfig, reader: Reader, cache: Cache) -> Outcome:
    given = reader.open("impact", plan.events)
    logged = read_events(given, plan, cache)
    reader.remember(given, event_roles(given))
    log.info("Measuring business effect")
    _check_periods(logged, plan)
    arms = find_arms(logged, plan)
    windows = around_launch(logged.days, plan, logged.label) if logged.days else None
    launch = _Launch(*windows) if windows else None
    events = logged.events.join(arms.members.hint("merge"), "user", "left") if arms else logged.events
    measures = [measure for measure in MEASURES.values() if logged.has.issuperset(measure.needs)]
    measured = measure_sides(events, list(_sides(logged, plan, arms, launch)), measures)
    comparisons = list(_comparisons(measured, logged, plan, arms, launch))
    rows = [
        _measured_row(comparison, measure.name, ratios)
        for comparison in comparisons
        for measure in measures
        if comparison.kind in measure.comparisons
        and (ratios := measured.get((comparison.kind, comparison.variant, measure.name)))
    ]
    rows += _projected_rows(measured, comparisons, logged, plan, arms)
    details = {**logged.counts, "not_measured": _not_measured(logged, plan, arms)} | (dict(arms.checks) if arms else {})
    details |= {"launch_window_days": launch.after.days} if launch else {}
    numbered = [{**row, "line": line} for line, row in enumerate(rows, 1)]
    return Outcome(Findings({"impact": numbered}, details={"impact": details}))


def _check_periods(logged: EventLog, plan: ImpactPlan) -> None:
    if len({_start_of(day.day, plan.period) for day in logged.days}) > limits.MAX_PERIODS:
        raise InputError(
            f"{logged.label}: the events fall in more than {limits.MAX_PERIODS:,} {plan.period}s. "
            "Give a longer `period`, or a `start` and an `end`."
        )


def _start_of(day: date, period: str) -> date:
    return {"day": day, "week": day - DAY * day.weekday(), "month": day.replace(day=1)}[period]


def _sides(logged: EventLog, plan: ImpactPlan, arms: Arms | None, launch: _Launch | None) -> Iterator[str]:
    yield side("overall", f"'{EVERYONE}'", "false")
    if "recommended" in logged.has:
        yield side("placement", "'recommended'", "NOT coalesce(is_recommended, false)")
    if arms:
        for arm, period in arms.periods.items():
            # What users did before and after the test would water down its effect.
            is_outside = f"NOT {period.holds_sql(plan.timezone)}" if period else "false"
            is_control = (
                f"WHEN user_arm = {sql.text(arms.control)} THEN true WHEN user_arm = {sql.text(arm)} THEN false"
            )
            yield side("arms", sql.text(arm), f"CASE WHEN {is_outside} THEN NULL {is_control} END")
    if launch:
        before, after = (window.holds_sql(plan.timezone) for window in launch)
        yield side("launch", "'after'", f"CASE WHEN {before} THEN true WHEN {after} THEN false END")
    if logged.days and "recommended" in logged.has:
        day = f"date({wall_clock_sql('time', plan.timezone)})"
        start = day if plan.period == "day" else f"trunc({day}, '{plan.period}')"
        yield side("period", f"if(kind IN ('purchase', 'return'), string({start}), NULL)", "false")


def _comparisons(
    measured: Measured, logged: EventLog, plan: ImpactPlan, arms: Arms | None, launch: _Launch | None
) -> Iterator[_Comparison]:
    """In the order in which they are printed."""
    days = merged(logged.days)
    whole = period_of(days, plan) if days else None
    yield _Comparison("overall", EVERYONE, None, whole)
    yield _Comparison("placement", "recommended", "other", whole, whole)
    if arms:
        yield from (_Comparison("arms", arm, arms.control, period, period) for arm, period in arms.periods.items())
    if launch:
        yield _Comparison("launch", "after", "before", launch.after, launch.before)
    for start in sorted({variant for kind, variant, _ in measured if kind == "period"}):
        within = [day for day in days if str(_start_of(day.day, plan.period)) == start]
        yield _Comparison("period", start, None, period_of(within, plan))


def _row(about: _Comparison, measure: str, figure: Figure, users: int) -> ImpactRow:
    """With nothing yet about the control's value."""
    ours, theirs = about.period, about.control_period
    return ImpactRow(
        comparison=about.kind,
        variant=about.variant,
        measure=measure,
        evidence="effect" if about.kind == "arms" else "observational",
        control=about.control,
        value=figure.value,
        ci_low=figure.low,
        ci_high=figure.high,
        users=users,
        control_value=None,
        control_users=None,
        difference=None,
        difference_ci_low=None,
        difference_ci_high=None,
        lift=None,
        lift_ci_low=None,
        lift_ci_high=None,
        z=None,
        p_value=None,
        break_even_date=None,
        earliest_date=None,
        latest_date=None,
        note=None,
        line=0,
        first_day=ours.first_day if ours else None,
        last_day=ours.last_day if ours else None,
        days=ours.days if ours else None,
        control_first_day=theirs.first_day if theirs else None,
        control_last_day=theirs.last_day if theirs else None,
        standard_error=None,
        difference_standard_error=None,
    )


def _measured_row(about: _Comparison, measure: str, ratios: Ratios) -> ImpactRow:
    row = _row(about, measure, ratios.value(), ratios.variant.users)
    row["standard_error"] = ratios.standard_error()
    if about.control is not None:
        sides = ratios.sides
        row["control_value"], row["control_users"] = sides.control.value, ratios.control.users
        row["difference"], row["difference_ci_low"], row["difference_ci_high"] = sides.difference()
        row["lift"], row["lift_ci_low"], row["lift_ci_high"] = sides.lift()
        row["z"], row["p_value"] = sides.z, sides.p_value
        row["difference_standard_error"] = sides.standard_error
    return row


def _projected_rows(
    measured: Measured, comparisons: Sequence[_Comparison], logged: EventLog, plan: ImpactPlan, arms: Arms | None
) -> Iterator[ImpactRow]:
    """The extra revenue per day if every user got the variant, and the break-even that follows."""
    if not logged.days or not logged.has.issuperset(MEASURES["revenue_per_user"].needs):
        return
    launch = plan.clock("launch")
    start = launch.date() if launch else covered_days(merged(logged.days))[-1].day + DAY
    kind, measure = ("arms", "revenue_per_user") if arms else ("launch", REVENUE_CHANGE)
    for about in comparisons:
        ratios = measured.get((about.kind, about.variant, measure))
        if about.kind != kind or about.period is None or ratios is None:
            continue
        # Revenue per user is over the two arms' users in this period; the other arms would have as many in turn.
        sizes = arms.checks["arm_sizes"] if arms else {}
        everyone = arms.users / (sizes[about.variant] + sizes[arms.control]) if arms else 1
        users = round(ratios.moments.users * everyone)
        extra = ratios.sides.difference().times(users / about.period.days)
        yield _row(about, "extra_revenue_per_day", extra, users)
        if plan.costs:
            yield _break_even_row(about, extra, users, plan.costs, start)


def _break_even_row(about: _Comparison, extra: Figure, users: int, costs: Costs, start: date) -> ImpactRow:
    even = break_even(extra, costs, start)
    row = _row(about, "break_even_days", even.days, users)
    row["break_even_date"], row["earliest_date"], row["latest_date"] = even.on, even.earliest, even.latest
    row["note"] = even.note
    return row


def _not_measured(logged: EventLog, plan: ImpactPlan, arms: Arms | None) -> dict[str, str]:
    def lacking(needs: Sequence[str]) -> str:
        missing = [need for need in needs if need not in logged.has]
        return " and ".join(f"{need} events" if need in EVENT_NAMES else f"a column for {need}" for need in missing)

    needs = {measure.name: lacking(measure.needs) for measure in MEASURES.values()}
    needs["recommended against other placements"] = lacking(["recommended"])
    needs["shares over time"] = lacking(["timestamp", "recommended", "purchase"])
    needs["an effect"] = "" if arms else "a column with two or more arms"
    if plan.launch is not None:
        needs["before and after the launch"] = lacking(["timestamp"])
    needs["break-even"] = lacking(["purchase", "revenue", "timestamp"]) or (
        "costs" if not plan.costs else "" if arms or plan.launch else "arms or a launch date"
    )
    return {what: need for what, need in needs.items() if need}
