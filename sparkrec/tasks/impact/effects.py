"""Each arm's effect on each measure, from the arms' moments, and the gate's verdict on it. Nothing here needs Spark."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import NamedTuple

from sparkrec.config.rule import Rule, Unsaid
from sparkrec.errors import InputError, suggest
from sparkrec.findings.rows import GateRow
from sparkrec.findings.verdict import PASS
from sparkrec.metrics.business import Measure
from sparkrec.records import EVERYONE
from sparkrec.stats.estimates import ConfidenceSequence
from sparkrec.stats.evidence import judge
from sparkrec.stats.moments import Moments
from sparkrec.stats.results import Compared, Group, Measured
from sparkrec.stats.two_sample import COVARIATES, Side, TwoSides, between_arms
from sparkrec.tasks.impact.config import ImpactConfig


class ArmKey(NamedTuple):
    """`measure` is a place in the list of those."""

    arm: str
    segment: str
    segment_value: str
    measure: int
    is_cut: bool


ArmSides = Mapping[ArmKey, Side]


class Saved(NamedTuple):
    """The shares of a difference's variance that the settings take away; None for a setting that is not in use."""

    by_before: float | None = None
    by_cap: float | None = None
    by_both: float | None = None


@dataclass(frozen=True)
class Effect:
    """An arm, or a new ranker, against its control. The `group` has it as the model.

    `users` are those of each side that the values are over. `in_test` also has those without a denominator.
    `uncut` is what the `sides` would be without a cap, where one cut them.
    """

    group: Group
    measure: Measure
    sides: TwoSides
    users: tuple[int, int]
    in_test: int
    uncut: TwoSides | None = None
    saved: Saved = field(default_factory=Saved)


def effects_of(
    sides: ArmSides, arm: str, control: str, measures: Sequence[Measure], planned_users: int | None
) -> Iterator[Effect]:
    """Everyone's first, and then each segment value's. Only a running test has `planned_users`."""
    places = {(key.segment, key.segment_value) for key in sides if key.arm in (arm, control)}
    for place in sorted(places, key=lambda place: (place[0] != EVERYONE, place)):
        for i, measure in enumerate(measures):
            whole, cut = (
                [sides.get(ArmKey(each, *place, i, is_cut), Side(Moments())) for each in (arm, control)]
                for is_cut in (False, True)
            )
            yield _effect(Group(arm, *place, None), measure, whole, cut, planned_users)


def _effect(group: Group, measure: Measure, whole: list[Side], cut: list[Side], planned_users: int | None) -> Effect:
    in_test = sum(side.moments.users for side in whole)
    running = ConfidenceSequence(in_test, planned_users) if planned_users else None
    adjusts = COVARIATES[0] in whole[0].moments.means
    is_share = measure.is_share or (measure.is_amount and all(side.is_yes_or_no for side in whole))

    def compare(sides: list[Side], adjust: bool) -> TwoSides:
        return between_arms(*sides, is_share=is_share, running=running, adjust=adjust)

    plain, users = compare(whole, False), (whole[0].users, whole[1].users)

    def saved_in(narrowed: TwoSides) -> float | None:
        variance = plain.margin().variance
        return 1 - narrowed.margin().variance / variance if variance else None

    uncut = compare(whole, True) if adjusts else plain
    by_before = saved_in(uncut) if adjusts else None
    if not any(side.users for side in cut):
        return Effect(group, measure, uncut, users, in_test, saved=Saved(by_before))
    both = compare(cut, adjusts)
    saved = Saved(by_before, saved_in(compare(cut, False)), saved_in(both) if adjusts else None)
    return Effect(group, measure, both, users, in_test, uncut, saved)


def judge_effects(
    plan: ImpactConfig,
    rules: Sequence[Rule],
    control: str,
    variants: Sequence[str],
    effects: Sequence[Effect],
    *,
    is_running: bool,
    doubt: str | None = None,
) -> list[GateRow]:
    """A rule's `min_users` is held against the smaller side. A `doubt` about the experiment allows no verdict."""
    for rule in rules:
        if rule.model is not None and rule.model not in variants:
            raise InputError(
                f"The rule on {rule.metric} has the model {rule.model!r}, but no arm of that name is compared with "
                f"{control!r}. {suggest(rule.model, variants)}"
            )
    measured, compared = [], []
    for each in effects:
        users = min(each.users)
        measured.append(Measured(each.group, each.measure, each.sides.ours, each.users[0], each.users[0], doubt=doubt))
        compared.append(Compared(each.group, each.measure, each.sides, users, doubt=doubt))
    gate = tuple(_while_running(rule) if is_running else rule for rule in rules)
    return judge(plan.replaced(gate=gate, control=control), variants, measured, compared)


def _while_running(rule: Rule) -> Rule:
    """A test that is not over has not had the chance to prove anything, so only a proven loss stops it."""
    lenient = copy(rule)
    lenient.if_unsure = PASS if isinstance(rule.if_unsure, Unsaid) else rule.if_unsure
    return lenient
