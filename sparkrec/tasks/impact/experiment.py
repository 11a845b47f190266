"""Analyses an A/B test, from its arms to its effects, its projection and its verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date

from sparkrec.data.segments import Segments
from sparkrec.engine.cache import Cache
from sparkrec.findings.decisions import GateRow
from sparkrec.metrics.business import MEASURES, PREFERENCE, REVENUE_PER_USER, Measure
from sparkrec.records import EVERYONE, Record
from sparkrec.stats.two_sides import TwoSides
from sparkrec.tasks.impact.arms import Arms
from sparkrec.tasks.impact.config import ImpactConfig
from sparkrec.tasks.impact.effects import Effect, effects_of
from sparkrec.tasks.impact.events import EventLog
from sparkrec.tasks.impact.flaws import Flaw, amounts_lacking_unevenly
from sparkrec.tasks.impact.gate import judge_effects
from sparkrec.tasks.impact.ratios import Side, alone
from sparkrec.tasks.impact.rows import ImpactRow
from sparkrec.tasks.impact.table import Comparison, compared_row, experiment_rows, projected_rows
from sparkrec.tasks.impact.users import ArmSums, sum_arms

_IMPLAUSIBLE_SIZES = "the arms' sizes do not fit arm_shares, so they may differ in more than what was tested"
# `before` is suggested if this share of the users has earlier events, and `cap` if the largest total is so many
# times the mean of those that are not 0.
_ENOUGH_HISTORY, _FAR_AHEAD = 0.2, 10


@dataclass(frozen=True)
class Analysis:
    """What one comparison adds to a run. The `projected` rows are printed after all measured ones."""

    rows: list[ImpactRow] = field(default_factory=list)
    projected: list[ImpactRow] = field(default_factory=list)
    gates: list[GateRow] = field(default_factory=list)
    details: Record = field(default_factory=dict)


def analyse_arms(
    log: EventLog,
    arms: Arms,
    measures: Sequence[Measure],
    overall: Sequence[Measure],
    segments: Segments,
    plan: ImpactConfig,
    cache: Cache,
    *,
    is_running: bool,
    roll_out: date | None,
) -> Analysis:
    """The `overall` measures are taken over all arms together. A break-even is counted from the `roll_out`."""
    sums = sum_arms(log, arms, measures, overall, segments, plan, cache)
    names, flaws = [measure.name for measure in measures], [*arms.flaws, *_flaws_of_amounts(arms, sums, measures)]
    doubts = [_IMPLAUSIBLE_SIZES] if arms.checks["arm_sizes_implausible"] else []
    doubts += [f"the test cannot be trusted, since {flaw['found']}" for flaw in flaws]
    preferred = (name for name in (plan.primary, REVENUE_PER_USER, *names) if name in names)
    primary, is_sound = next(preferred, None) or "", not doubts
    planned = plan.planned_users if is_running else None
    found = [
        (Comparison("arms", arm, arms.control, period, period, is_sound), effect)
        for arm, period in arms.periods.items()
        for effect in effects_of(sums.sides, arm, arms.control, arms.spans.index(period), measures, planned)
    ]
    rows = experiment_rows([(about, effect) for about, effect in found if any(effect.users)], primary)
    everyone = Comparison("overall", EVERYONE, None, arms.spans[0])
    rows += [
        compared_row(everyone, measure.name, alone(side, is_share=measure.is_share), (side.users, 0))
        for measure in overall
        if (side := sums.together.get(measure.name)) and side.users
    ]
    projected = [
        row
        for about, effect in found
        if is_sound and roll_out and all(effect.users)
        if (effect.measure.name, effect.group.segment) == (REVENUE_PER_USER, EVERYONE)
        for row in projected_rows(
            about, _whole_revenue(arms, sums, effect, planned), _everyone(arms, sums, effect), plan.costs, roll_out
        )
    ]
    gates = judge_effects(
        plan,
        [rule for rule in plan.gate if rule.metric != PREFERENCE],
        arms.control,
        list(arms.periods),
        [effect for _, effect in found],
        is_running=is_running,
        doubt=next(iter(doubts), None),
    )
    of_each = {measure.name: _of_everyone(sums, place) for place, measure in enumerate(measures) if measure.is_amount}
    details = {
        "primary": primary,
        "flaws": flaws,
        "caps": sums.caps,
        "yes_or_no": [name for name in plan.outcomes if all(side.is_yes_or_no for side in of_each.get(name, []))],
        "could_help": list(_could_help(sums, of_each.get(primary, []), plan)),
    }
    return Analysis(rows, projected, gates, {**arms.checks, **sums.counts, **details})


def _flaws_of_amounts(arms: Arms, sums: ArmSums, measures: Sequence[Measure]) -> Iterator[Flaw]:
    if MEASURES[REVENUE_PER_USER] in measures:
        for arm, period in arms.periods.items():
            yield from amounts_lacking_unevenly(sums.amounts[arms.spans.index(period)], arm, arms.control)


def _whole_revenue(arms: Arms, sums: ArmSums, effect: Effect, planned_users: int | None) -> TwoSides:
    """What a `cap` or a `window` leaves out of a test is revenue all the same."""
    if not sums.whole_revenue:
        return effect.uncut or effect.sides
    arm = effect.group.model
    span = arms.spans.index(arms.periods[arm])
    return next(effects_of(sums.whole_revenue, arm, arms.control, span, [effect.measure], planned_users)).sides


def _everyone(arms: Arms, sums: ArmSums, effect: Effect) -> int:
    """The users of all arms in one arm's period. The other arms are taken to have had their usual share of them."""
    arm, sizes = effect.group.model, arms.checks["arm_sizes"]
    span = arms.spans.index(arms.periods[arm])
    entered = sum(sums.entered[span, each].users for each in (arm, arms.control) if (span, each) in sums.entered)
    return round(entered * sum(sizes.values()) / (sizes[arm] + sizes[arms.control]))


def _of_everyone(sums: ArmSums, measure: int) -> list[Side]:
    """Each arm's uncut side."""
    return [
        side for key, side in sums.sides.items() if (key.segment, key.measure, key.is_cut) == (EVERYONE, measure, False)
    ]


def _could_help(sums: ArmSums, primary: Sequence[Side], plan: ImpactConfig) -> Iterator[str]:
    users, _, with_history = (sum(counts) for counts in zip(*sums.entered.values(), strict=True))
    if not plan.before and with_history >= _ENOUGH_HISTORY * users:
        yield "before"
    total, spenders = sum(s.moments.sum("y") for s in primary), sum(s.users - s.total("zeros") for s in primary)
    if not plan.cap and total > 0 and max(side.total("highest") for side in primary) >= _FAR_AHEAD * total / spenders:
        yield "cap"
