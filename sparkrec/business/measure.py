"""Measures business effect. Only a comparison of arms is called an effect."""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import date, timedelta

from sparkrec.analysis.stats import Estimate
from sparkrec.business.arms import Arms, find_arms
from sparkrec.business.break_even import break_even
from sparkrec.business.events import EventLog, read_events
from sparkrec.business.ratios import Ratios
from sparkrec.business.sums import REVENUE_CHANGE, measure_sides, side
from sparkrec.errors import InputError
from sparkrec.findings.findings import Findings
from sparkrec.inputs.read import Reader
from sparkrec.inputs.times import MICROS_PER_DAY, wall_clock_sql
from sparkrec.metrics.business import MEASURES
from sparkrec.records import EVERYONE, Record
from sparkrec.spark import sql
from sparkrec.spark.cache import Cache
from sparkrec.spec import limits
from sparkrec.spec.dates import from_micros, parse_micros, show_micros
from sparkrec.spec.impact import EVENT_NAMES, ImpactPlan
from sparkrec.spec.source import SourceLike

log = logging.getLogger(__name__)

Measured = Mapping[tuple[str, str, str], Ratios]

_CONTROLS = {"placement": "other", "launch": "before"}
_DAYS_IN = {"day": 1, "week": 7, "month": 28}


@dataclass(frozen=True)
class _Span:
    """Whole days of the log, and for a launch the equally long times before and after it."""

    first_day: date
    last_day: date
    launch_window: int | None


def run_impact(reader: Reader, source: SourceLike, plan: ImpactPlan, cache: Cache) -> Findings:
    logged = read_events(reader.open("impact", source), plan, cache)
    log.info("Measuring business effect")
    arms, span = find_arms(logged, plan), _span(logged, plan)
    events = logged.events.join(arms.members.hint("merge"), "user", "left") if arms else logged.events
    measures = [measure for measure in MEASURES.values() if logged.has.issuperset(measure.needs)]
    measured = measure_sides(events, list(_sides(logged, plan, arms, span)), measures)
    controls = _CONTROLS | ({"arms": arms.control} if arms else {})
    rows = [
        _row(comparison, variant, controls.get(comparison), measure.name, measured[comparison, variant, measure.name])
        for comparison in ("overall", "placement", "arms", "launch", "period")
        for variant in sorted({variant for kind, variant, _ in measured if kind == comparison})
        for measure in measures
        if comparison in measure.comparisons and (comparison, variant, measure.name) in measured
    ]
    rows += _money_rows(measured, logged, plan, arms, span)
    checks = {name: count for name, count in logged.counts.items() if not name.endswith("_time") or "without" in name}
    details = checks | (arms.checks if arms else {}) | {"not_measured": _not_measured(logged, plan, arms)}
    if span and span.launch_window:
        details["launch_window_days"] = span.launch_window / MICROS_PER_DAY
    return Findings(
        tables={"impact": [row | {"line": line} for line, row in enumerate(rows, 1)]},
        details={"impact": details},
        config={"impact": asdict(plan) | {"launch": plan.launch and str(plan.launch)}},
    )


def _span(logged: EventLog, plan: ImpactPlan) -> _Span | None:
    if "timestamp" not in logged.has:
        return None
    first, last = (from_micros(logged.counts[name], plan.timezone).date() for name in ("first_time", "last_time"))
    if (last - first).days / _DAYS_IN[plan.period] > limits.MAX_PERIODS:
        raise InputError(
            f"{logged.label}: the events run from {first} to {last}, more than {limits.MAX_PERIODS:,} periods. "
            "Give a longer `period`, or pick rows with `where`."
        )
    if plan.launch_micros is None:
        return _Span(first, last, None)
    start, end = (parse_micros("", day, plan.timezone) for day in (first, last + timedelta(days=1)))
    window = min(plan.launch_micros - start, end - plan.launch_micros)
    if window <= 0:
        launch = show_micros(plan.launch_micros, plan.timezone)
        raise InputError(
            f"{logged.label}: the events run from {first} to {last}, not to both sides of the launch, {launch}."
        )
    # Whole weeks, so that both sides have the same days of the week.
    week = 7 * MICROS_PER_DAY
    return _Span(first, last, window // week * week or window)


def _sides(logged: EventLog, plan: ImpactPlan, arms: Arms | None, span: _Span | None) -> Iterator[str]:
    yield side("overall", f"'{EVERYONE}'", "false")
    if "recommended" in logged.has:
        yield side("placement", "'recommended'", "NOT coalesce(is_recommended, false)")
    if arms:
        # What users did before the test began would water down its effect.
        began = _test_began(logged, plan)
        is_early = "false" if began is None else f"time < {parse_micros('', began, plan.timezone)}"
        for arm in arms.sizes.keys() - {arms.control}:
            is_control = (
                f"WHEN user_arm = {sql.text(arms.control)} THEN true WHEN user_arm = {sql.text(arm)} THEN false"
            )
            yield side("arms", sql.text(arm), f"CASE WHEN {is_early} THEN NULL {is_control} END")
    if span and span.launch_window:
        since = f"time - {plan.launch_micros}"
        yield side(
            "launch",
            "'after'",
            f"if({since} >= -{span.launch_window} AND {since} < {span.launch_window}, {since} < 0, NULL)",
        )
    if span and "recommended" in logged.has:
        day = f"date({wall_clock_sql('time', plan.timezone)})"
        start = day if plan.period == "day" else f"trunc({day}, '{plan.period}')"
        yield side("period", f"if(kind = 'purchase', string({start}), NULL)", "false")


def _test_began(logged: EventLog, plan: ImpactPlan) -> date | None:
    first = logged.counts["first_arm_time"]
    return None if first is None else from_micros(first, plan.timezone).date()


def _about(comparison: str, variant: str, control: str | None, measure: str) -> Record:
    evidence = "effect" if comparison == "arms" else "observational"
    return {"comparison": comparison, "evidence": evidence, "variant": variant, "control": control, "measure": measure}


def _figures(estimate: Estimate, name: str = "value", prefix: str = "", low: float = -math.inf) -> Record:
    ci_low, ci_high = estimate.interval(low)
    return {name: estimate.value, f"{prefix}ci_low": ci_low, f"{prefix}ci_high": ci_high}


def _row(comparison: str, variant: str, control: str | None, measure: str, ratios: Ratios) -> Record:
    value = ratios.value()
    # Returns can make a sum negative; where they have not, neither can chance.
    floor = 0.0 if (value.value or 0) >= 0 else -math.inf
    row = _about(comparison, variant, control, measure) | _figures(value, low=floor) | {"users": ratios.users}
    if control is None:
        return row
    difference = ratios.difference()
    return (
        row
        | {"control_value": ratios.control_value().value, "control_users": ratios.control_users}
        | _figures(difference, "difference", "difference_")
        | _figures(ratios.lift(), "lift", "lift_")
        | {"z": difference.t, "p_value": difference.p_value}
    )


def _money_rows(
    measured: Measured, logged: EventLog, plan: ImpactPlan, arms: Arms | None, span: _Span | None
) -> Iterator[Record]:
    """The extra revenue per day were everyone served as the variant is, and the break-even that follows."""
    if span is None or not logged.has.issuperset(MEASURES["revenue_per_user"].needs):
        return
    launch = None if plan.launch_micros is None else from_micros(plan.launch_micros, plan.timezone).date()
    start = launch or span.last_day + timedelta(days=1)
    for (comparison, variant, measure), ratios in sorted(measured.items()):
        if arms and (comparison, measure) == ("arms", "revenue_per_user"):
            days = (span.last_day - (_test_began(logged, plan) or span.first_day)).days + 1
            users, control = sum(arms.sizes.values()), arms.control
            scale = users / days
        elif not arms and span.launch_window and (comparison, measure) == ("launch", REVENUE_CHANGE):
            users, control = ratios.moments.users, _CONTROLS["launch"]
            scale = users * MICROS_PER_DAY / span.launch_window
        else:
            continue
        extra = ratios.difference().times(scale)
        yield (_about(comparison, variant, control, "extra_revenue_per_day") | _figures(extra) | {"users": users})
        if plan.costs:
            yield (
                _about(comparison, variant, control, "break_even_days")
                | break_even(extra, plan.costs, start)
                | {"users": users}
            )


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
