"""Makes the rows of `impact`, and says what an experiment has found."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import NamedTuple, cast

from sparkrec.findings.rows import GateRow
from sparkrec.records import EVERYONE, Record
from sparkrec.stats.contrasts import Measurement, rounded_up, smallest_max_drop, users_to_settle
from sparkrec.stats.distribution import ALPHA, holm
from sparkrec.stats.two_sample import TwoSides
from sparkrec.tasks.impact.config import Costs
from sparkrec.tasks.impact.effects import Effect
from sparkrec.tasks.impact.flaws import Flaw
from sparkrec.tasks.impact.periods import Period
from sparkrec.tasks.impact.rows import HIGHER, LOWER, UNSETTLED, ImpactRow

# While the primary measure shows nothing, the others have this share of false alarms among them, beside its own 5%.
_ALPHA_OF_THE_REST = 0.01
_HORIZON_DAYS = 36_500


@dataclass(frozen=True)
class Comparison:
    """A variant, what it is compared with, and the periods of both. Only a sound experiment `shows_effects`.

    `growth` is the share by which its users have lately grown each day.
    """

    kind: str
    variant: str
    control: str | None = None
    period: Period | None = None
    control_period: Period | None = None
    shows_effects: bool = False
    growth: float | None = None


@dataclass(frozen=True)
class Analysis:
    """What one comparison adds to a run. The `projected` rows are printed after all measured ones."""

    rows: list[ImpactRow] = field(default_factory=list)
    projected: list[ImpactRow] = field(default_factory=list)
    gates: list[GateRow] = field(default_factory=list)
    flaws: list[Flaw] = field(default_factory=list)
    details: Record = field(default_factory=dict)


def _row(about: Comparison, measure: str, figure: Measurement, users: int) -> ImpactRow:
    """With nothing yet about the control's value."""
    row = cast(ImpactRow, dict.fromkeys(ImpactRow.__annotations__))
    row["comparison"], row["variant"], row["control"] = about.kind, about.variant, about.control
    row["measure"], row["evidence"] = measure, "effect" if about.shows_effects else "observational"
    row["segment"] = row["segment_value"] = EVERYONE
    row["value"], row["ci_low"], row["ci_high"] = figure
    row["users"] = users
    if ours := about.period:
        row["first_day"], row["last_day"], row["days"] = ours.first_day, ours.last_day, ours.days
    if theirs := about.control_period:
        row["control_first_day"], row["control_last_day"] = theirs.first_day, theirs.last_day
    return row


def values_row(about: Comparison, measure: str, sides: TwoSides, users: tuple[int, int]) -> ImpactRow:
    """With each side's value, but nothing about their difference."""
    row = _row(about, measure, Measurement(sides.ours.value, *sides.ours.interval(sides.floor)), users[0])
    row["standard_error"] = sides.ours.widened_error(sides.floor)
    if about.control is not None:
        row["control_value"], row["control_users"] = sides.control, users[1]
    return row


def compared_row(about: Comparison, measure: str, sides: TwoSides, users: tuple[int, int]) -> ImpactRow:
    row, difference = values_row(about, measure, sides, users), sides.margin()
    if about.control is not None:
        row["difference"], row["difference_standard_error"] = difference.value, difference.standard_error
        row["difference_ci_low"], row["difference_ci_high"] = difference.interval()
        row["lift"], row["lift_ci_low"], row["lift_ci_high"] = sides.lift()
        row["z"], row["p_value"] = difference.t, difference.p_value
    return row


def experiment_rows(found: Sequence[tuple[Comparison, Effect]], primary: str) -> list[ImpactRow]:
    """Of one experiment, whose tests are adjusted for each other."""
    rows = [_effect_row(about, effect) for about, effect in found]
    _adjust(rows, primary)
    settled = {row["variant"] for row in rows if _family(row, primary) == "primary" and _is_under(row, ALPHA)}
    for row, (about, effect) in zip(rows, found, strict=True):
        if not about.shows_effects:
            continue
        alpha = ALPHA if _family(row, primary) == "primary" or row["variant"] in settled else _ALPHA_OF_THE_REST
        if _is_under(row, alpha):
            row["finding"] = HIGHER if (row["difference"] or 0) > 0 else LOWER
            continue
        row["finding"] = UNSETTLED
        # Adjusting has raised the p-value by some factor, so it must fall by as much more.
        stricter = row["p_value"] / row["p_adjusted"] if row["p_value"] and row["p_adjusted"] else 1
        if needed := users_to_settle(effect.sides.margin(), 0.0, effect.in_test, alpha * stricter):
            row["more_users"] = more = rounded_up(needed - effect.in_test)
            row["more_days"] = math.ceil(more / effect.in_test / about.growth) if about.growth else None
    return rows


def _effect_row(about: Comparison, effect: Effect) -> ImpactRow:
    row = (compared_row if about.shows_effects else values_row)(about, effect.measure.name, effect.sides, effect.users)
    row["segment"], row["segment_value"] = effect.group.segment, effect.group.segment_value
    if about.shows_effects:
        row["smallest_lift"] = smallest_max_drop(effect.sides)
        row["saved_by_before"], row["saved_by_cap"], row["saved_by_both"] = effect.saved
    if about.shows_effects and effect.uncut:
        row["uncut_difference"] = effect.uncut.difference
        row["uncut_lift"], row["uncut_lift_ci_low"], row["uncut_lift_ci_high"] = effect.uncut.lift()
    return row


def _family(row: ImpactRow, primary: str) -> str:
    """The tests of one family are adjusted for each other."""
    return ("primary" if row["measure"] == primary else "others") + " by segment" * (row["segment"] != EVERYONE)


def _adjust(rows: Sequence[ImpactRow], primary: str) -> None:
    families = defaultdict(list)
    for row in rows:
        if row["p_value"] is not None:
            families[_family(row, primary)].append((row, row["p_value"]))
    for name, family in families.items():
        if name != "primary" or len(family) > 1:
            for (row, _), adjusted in zip(family, holm([p_value for _, p_value in family]), strict=True):
                row["p_adjusted"] = adjusted


def _is_under(row: ImpactRow, alpha: float) -> bool:
    p_value = row["p_value"] if row["p_adjusted"] is None else row["p_adjusted"]
    return p_value is not None and p_value < alpha


class BreakEven(NamedTuple):
    """The days that it takes and the date, with the intervals that the extra revenue's gives.

    There are none unless even the low end of the extra revenue covers the daily cost.
    """

    days: Measurement
    on: date | None
    earliest: date | None
    latest: date | None
    note: str


def break_even(extra_per_day: Measurement, costs: Costs, start: date) -> BreakEven:
    def days_at(extra: float | None) -> float | None:
        profit = 0 if extra is None else costs.margin * extra - costs.per_day
        return costs.setup / profit if profit > 0 and costs.setup / profit <= _HORIZON_DAYS else None

    days = Measurement(days_at(extra_per_day.value), days_at(extra_per_day.high), days_at(extra_per_day.low))
    if days.high is not None:
        note = f"counted from {start}"
    elif extra_per_day.low is None:
        days, note = Measurement(), "unknown, since the extra revenue has no interval"
    elif days.low is None:
        days, note = Measurement(), "never, since the extra profit does not cover the costs"
    else:
        days, note = Measurement(), "unknown, since it is not proven that the extra profit covers the costs"
    on, earliest, latest = (None if n is None else start + timedelta(days=math.ceil(round(n, 9))) for n in days)
    return BreakEven(days, on, earliest, latest, note)


def projected_rows(
    about: Comparison, revenue: TwoSides, users: int, costs: Costs | None, start: date
) -> Iterator[ImpactRow]:
    """The extra revenue per day if all these `users` got the variant, and the break-even that follows."""
    if about.period is None or revenue.difference is None:
        return
    extra = Measurement(revenue.difference, *revenue.margin().interval()).times(users / about.period.days)
    yield _row(about, "extra_revenue_per_day", extra, users)
    if costs:
        even = break_even(extra, costs, start)
        row = _row(about, "break_even_days", even.days, users)
        row["break_even_date"], row["earliest_date"], row["latest_date"] = even.on, even.earliest, even.latest
        row["note"] = even.note
        yield row
