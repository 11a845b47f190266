"""Each arm's effect on each measure, from the arms' moments. Nothing here needs Spark."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sparkrec.metrics.business import Measure
from sparkrec.records import EVERYONE
from sparkrec.stats.groups import Group
from sparkrec.stats.moments import Moments
from sparkrec.stats.running import Running
from sparkrec.stats.two_sides import TwoSides
from sparkrec.tasks.impact.ratios import EARLIER_SUMS, Side, between_arms


class ArmKey(NamedTuple):
    """`span` and `measure` are places in the lists of those."""

    span: int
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
    sides: ArmSides, arm: str, control: str, span: int, measures: Sequence[Measure], planned_users: int | None
) -> Iterator[Effect]:
    """Everyone's first, and then each segment value's. Only a running test has `planned_users`."""
    places = {(key.segment, key.segment_value) for key in sides if key.span == span and key.arm in (arm, control)}
    for place in sorted(places, key=lambda place: (place[0] != EVERYONE, place)):
        for i, measure in enumerate(measures):
            whole, cut = (
                [sides.get(ArmKey(span, each, *place, i, is_cut), Side(Moments())) for each in (arm, control)]
                for is_cut in (False, True)
            )
            yield _effect(Group(arm, *place, None), measure, whole, cut, planned_users)


def _effect(group: Group, measure: Measure, whole: list[Side], cut: list[Side], planned_users: int | None) -> Effect:
    in_test = sum(side.moments.users for side in whole)
    running = Running(in_test, planned_users) if planned_users else None
    adjusts = EARLIER_SUMS[0] in whole[0].moments.means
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
