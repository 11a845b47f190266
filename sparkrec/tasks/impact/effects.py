"""Turns the arms' moments into effects, the rows of `impact` and the gate's verdict. Nothing here needs Spark.

`stats/two_sample.py` has the arithmetic of each interval.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from datetime import date, timedelta
from typing import NamedTuple, cast

from sparkrec.config.rule import Rule, Unsaid
from sparkrec.errors import InputError, suggest
from sparkrec.findings.rows import GateRow
from sparkrec.findings.verdict import PASS
from sparkrec.metrics.business import Measure
from sparkrec.records import EVERYONE, Record
from sparkrec.stats.contrasts import Measurement, rounded_up, smallest_max_drop, users_to_settle
from sparkrec.stats.distribution import ALPHA, holm
from sparkrec.stats.estimates import ConfidenceSequence
from sparkrec.stats.evidence import judge
from sparkrec.stats.moments import Moments
from sparkrec.stats.reasons import counted
from sparkrec.stats.results import Compared, Group, Measured
from sparkrec.stats.two_sample import COVARIATES, Side, TwoSample, between_arms
from sparkrec.tasks.impact.config import Costs, ImpactConfig
from sparkrec.tasks.impact.periods import Period
from sparkrec.tasks.impact.rows import BREAK_EVEN, EXTRA_REVENUE, HIGHER, LOWER, UNSETTLED, Flaw, ImpactRow

# While the primary measure shows nothing, the others have this share of false alarms among them, beside its own 5%.
_ALPHA_OF_THE_REST = 0.01
_HORIZON_DAYS = 36_500


class Analysis(NamedTuple):
    """What one analysis adds to a run. `checked` has a clause for each check of the log that it made."""

    rows: list[ImpactRow]
    details: Record
    gates: Sequence[GateRow] = ()
    flaws: Sequence[Flaw] = ()
    checked: Sequence[str] = ()


class Comparison(NamedTuple):
    """What a row of `impact` compares, and over which periods. Only a sound experiment `shows_effects`.

    `growth` is the share by which the experiment's users have lately grown each day.
    """

    kind: str
    variant: str
    control: str | None = None
    period: Period | None = None
    control_period: Period | None = None
    shows_effects: bool = False
    growth: float | None = None


class ArmKey(NamedTuple):
    """Says whose `Side` it is. `measure` is an index into the list of measures."""

    arm: str
    segment: str
    segment_value: str
    measure: int
    is_capped: bool


class Effect(NamedTuple):
    """A treatment against its control, on one measure and in one segment. The `group` has the treatment as its model.

    Attributes:
        users: The users on each side that the values are over.
        in_test: The users of both sides, with those who have no denominator.
        uncapped: What the `sides` would be without `cap`, where it cut them.
        variance_saved: The shares of the variance that `before`, `cap` and both take away, where they are in use.
    """

    group: Group
    measure: Measure
    sides: TwoSample
    users: tuple[int, int]
    in_test: int
    uncapped: TwoSample | None = None
    variance_saved: tuple[float | None, float | None, float | None] = (None, None, None)


def effects_of(
    by_arm: Mapping[ArmKey, Side], arm: str, control: str, measures: Sequence[Measure], planned_users: int | None
) -> Iterator[Effect]:
    """Yields an arm's effects for everyone, and then for each segment. Only a running test has `planned_users`."""
    segments = {(key.segment, key.segment_value) for key in by_arm if key.arm in (arm, control)}
    for segment in sorted(segments, key=lambda segment: (segment[0] != EVERYONE, segment)):
        for i, measure in enumerate(measures):
            whole, capped = (
                [by_arm.get(ArmKey(each, *segment, i, is_capped), Side(Moments())) for each in (arm, control)]
                for is_capped in (False, True)
            )
            yield _effect(Group(arm, *segment, None), measure, whole, capped, planned_users)


def _effect(group: Group, measure: Measure, whole: list[Side], capped: list[Side], planned: int | None) -> Effect:
    in_test, users = sum(side.moments.users for side in whole), (whole[0].users, whole[1].users)
    running = ConfidenceSequence(in_test, planned) if planned else None
    has_covariates = COVARIATES[0] in whole[0].moments.means
    is_share = measure.is_share or (measure.is_amount and all(side.is_yes_or_no for side in whole))

    def compare(both: list[Side], adjust: bool) -> TwoSample:
        return between_arms(*both, is_share=is_share, running=running, adjust=adjust)

    def saved_in(narrowed: TwoSample) -> float | None:
        variance = plain.margin().variance
        return 1 - narrowed.margin().variance / variance if variance else None

    plain = compare(whole, False)
    uncapped = compare(whole, True) if has_covariates else plain
    by_before = saved_in(uncapped) if has_covariates else None
    if not any(side.users for side in capped):
        return Effect(group, measure, uncapped, users, in_test, None, (by_before, None, None))
    both = compare(capped, has_covariates)
    saved = by_before, saved_in(compare(capped, False)), saved_in(both) if has_covariates else None
    return Effect(group, measure, both, users, in_test, uncapped, saved)


def experiment_rows(found: Sequence[tuple[Comparison, Effect]], primary: str) -> list[ImpactRow]:
    """Makes the rows of one experiment, each with its finding. The tests of one family are adjusted for each other."""
    rows, families = [_effect_row(about, effect) for about, effect in found], defaultdict(list)
    for row in (row for row in rows if row["p_value"] is not None):
        families[row["measure"] == primary, row["segment"] == EVERYONE].append(row)
    primaries = families[True, True]
    for family in (family for family in families.values() if family is not primaries or len(family) > 1):
        for row, adjusted in zip(family, holm([row["p_value"] or 0.0 for row in family]), strict=True):
            row["p_adjusted"] = adjusted
    settled = {row["variant"] for row in primaries if _is_under(row, ALPHA)}
    for row, (about, effect) in zip(rows, found, strict=True):
        is_decisive = row["measure"] == primary and row["segment"] == EVERYONE
        alpha = ALPHA if is_decisive or row["variant"] in settled else _ALPHA_OF_THE_REST
        if about.shows_effects and _is_under(row, alpha):
            row["finding"] = HIGHER if (row["difference"] or 0) > 0 else LOWER
        elif about.shows_effects:
            row["finding"] = UNSETTLED
            # Adjusting has raised the p-value by some factor, so it must fall by as much more.
            stricter = row["p_value"] / row["p_adjusted"] if row["p_value"] and row["p_adjusted"] else 1
            if needed := users_to_settle(effect.sides.margin(), 0.0, effect.in_test, alpha * stricter):
                row["more_users"] = more = rounded_up(needed - effect.in_test)
                row["more_days"] = math.ceil(more / effect.in_test / about.growth) if about.growth else None
    return rows


def _is_under(row: ImpactRow, alpha: float) -> bool:
    p_value = row["p_value"] if row["p_adjusted"] is None else row["p_adjusted"]
    return p_value is not None and p_value < alpha


def _effect_row(about: Comparison, effect: Effect) -> ImpactRow:
    row = compared_row(about, effect.measure.name, effect.sides, effect.users, with_difference=about.shows_effects)
    row["segment"], row["segment_value"] = effect.group.segment, effect.group.segment_value
    if about.shows_effects:
        row["smallest_lift"] = smallest_max_drop(effect.sides)
        row["saved_by_before"], row["saved_by_cap"], row["saved_by_both"] = effect.variance_saved
    if about.shows_effects and effect.uncapped:
        row["uncut_difference"] = effect.uncapped.difference
        row["uncut_lift"], row["uncut_lift_ci_low"], row["uncut_lift_ci_high"] = effect.uncapped.lift()
    return row


def compared_row(
    about: Comparison, measure: str, sides: TwoSample, users: tuple[int, int], *, with_difference: bool = True
) -> ImpactRow:
    """Makes a row with each side's value, and by default with their difference and the lift."""
    estimate, difference = sides.treatment_estimate, sides.margin()
    row = _row(about, measure, Measurement(estimate.value, *estimate.interval(sides.floor)), users[0])
    row["standard_error"] = estimate.widened_error(sides.floor)
    if about.control is not None:
        row["control_value"], row["control_users"] = sides.control, users[1]
    if about.control is not None and with_difference:
        row["difference"], row["difference_standard_error"] = difference.value, difference.standard_error
        row["difference_ci_low"], row["difference_ci_high"] = difference.interval()
        row["lift"], row["lift_ci_low"], row["lift_ci_high"] = sides.lift()
        row["z"], row["p_value"] = difference.t, difference.p_value
    return row


def _row(about: Comparison, measure: str, figure: Measurement, users: int) -> ImpactRow:
    row = cast(ImpactRow, dict.fromkeys(ImpactRow.__annotations__))
    row["comparison"], row["variant"], row["control"] = about.kind, about.variant, about.control
    row["measure"], row["evidence"] = measure, "effect" if about.shows_effects else "observational"
    row["segment"] = row["segment_value"] = EVERYONE
    row["users"], row["value"], row["ci_low"], row["ci_high"] = users, *figure
    if period := about.period:
        row["first_day"], row["last_day"], row["days"] = period.first_day, period.last_day, period.days
    if period := about.control_period:
        row["control_first_day"], row["control_last_day"] = period.first_day, period.last_day
    return row


def judge_effects(
    plan: ImpactConfig,
    rules: Sequence[Rule],
    control: str,
    variants: Sequence[str],
    effects: Sequence[Effect],
    *,
    is_running: bool,
    flaws: Sequence[Flaw] = (),
) -> list[GateRow]:
    """Judges the rules, with `min_users` held against the smaller side. An experiment with `flaws` gets no verdict."""
    gate = tuple(map(copy, rules))
    for rule in gate:
        if rule.model is not None and rule.model not in variants:
            raise InputError(
                f"The rule on {rule.metric} has the model {rule.model!r}, but no arm of that name is compared with "
                f"{control!r}. {suggest(rule.model, variants)}"
            )
        if is_running and isinstance(rule.if_unsure, Unsaid):
            # A test that is not over has not had the chance to prove anything, so only a proven loss stops it.
            rule.if_unsure = PASS
    why = f"the test cannot be trusted, since {flaws[0]['found']}" if flaws else None
    measured = [
        Measured(e.group, e.measure, e.sides.treatment_estimate, e.users[0], e.users[0], why_unreliable=why)
        for e in effects
    ]
    compared = [Compared(e.group, e.measure, e.sides, min(e.users), why_unreliable=why) for e in effects]
    rows = judge(plan.replaced(gate=gate, control=control), variants, measured, compared)
    for row in rows:
        # That number is of the smaller arm's users. The report's opening gives one for the whole test instead.
        row["reason"] = row["reason"].replace(
            f"; about {counted(row['users_needed'] or 0, 'user')} would settle it", ""
        )
    return rows


def projected_rows(
    about: Comparison, revenue: TwoSample, users: int, costs: Costs | None, start: date
) -> Iterator[ImpactRow]:
    """Yields the extra revenue per day if all these `users` got the treatment, and the break-even that follows."""
    if about.period is None or revenue.difference is None:
        return
    extra = Measurement(revenue.difference, *revenue.margin().interval()).times(users / about.period.days)
    yield _row(about, EXTRA_REVENUE, extra, users)
    if costs:
        days, why_not = break_even(extra, costs)
        row = _row(about, BREAK_EVEN, days, users)
        dates = (None if n is None else start + timedelta(days=math.ceil(round(n, 9))) for n in days)
        row["break_even_date"], row["earliest_date"], row["latest_date"] = dates
        row["note"] = why_not or f"counted from {start}"
        yield row


def break_even(extra_per_day: Measurement, costs: Costs) -> tuple[Measurement, str | None]:
    """Returns the days to break even, or why there are none: even the interval's low end must cover the daily cost."""

    def days_at(extra: float | None) -> float | None:
        profit = 0 if extra is None else costs.margin * extra - costs.per_day
        return costs.setup / profit if profit > 0 and costs.setup / profit <= _HORIZON_DAYS else None

    days = Measurement(days_at(extra_per_day.value), days_at(extra_per_day.high), days_at(extra_per_day.low))
    if days.high is not None:
        return days, None
    if extra_per_day.low is None:
        return Measurement(), "unknown, since the extra revenue has no interval"
    if days.low is None:
        return Measurement(), "never, since the extra profit does not cover the costs"
    return Measurement(), "unknown, since it is not proven that the extra profit covers the costs"
