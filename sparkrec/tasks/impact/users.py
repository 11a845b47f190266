"""An A/B test as one row per user, and the moments of each arm that follow from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pyspark.sql import DataFrame

from sparkrec.data.segments import Segments
from sparkrec.engine import sql
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import aggregate
from sparkrec.metrics.business import MEASURES, REVENUE_PER_USER, USERS, Measure
from sparkrec.records import EVERYONE
from sparkrec.stats.quantiles import quantiles_above_zero
from sparkrec.stats.query import Needs, Query, fetch
from sparkrec.tasks.impact.arms import Arms
from sparkrec.tasks.impact.config import ImpactConfig
from sparkrec.tasks.impact.effects import ArmKey, ArmSides
from sparkrec.tasks.impact.events import EventLog
from sparkrec.tasks.impact.flaws import Amounts
from sparkrec.tasks.impact.periods import micros_in
from sparkrec.tasks.impact.ratios import EARLIER_SUMS, Side, side_totals
from sparkrec.tasks.impact.sums import add_up, sums_of

# The parts of a user's events: those that count, those that CUPED reads, and those before and after all of these.
_DURING, _BEFORE, _EARLY, _LATE = "during", "before", "early", "late"
# Those that would count but for the `window`.
_BEYOND = "beyond"
_SALES, _LACKING = f"{_DURING}_sales", f"{_DURING}_sales_without_amount"
_AMOUNTS = (_SALES, _LACKING, f"{_SALES} * {_SALES}", f"{_LACKING} * {_LACKING}", f"{_SALES} * {_LACKING}")


class Entered(NamedTuple):
    """Of one arm in one span: its `users`, and how many of them are `late`, or have events from before entering."""

    users: int
    late: int
    with_history: int


@dataclass(frozen=True)
class ArmSums:
    """`caps` has the value at which each measure was cut. `entered` and `amounts` are by span and arm.

    `whole_revenue` has the revenue per user as it would be without a `window`, where there is one. With `assignments`,
    `together` has each overall measure of all arms as one.
    """

    sides: ArmSides
    whole_revenue: ArmSides
    together: Mapping[str, Side]
    amounts: Mapping[int, Mapping[str, Amounts]]
    entered: Mapping[tuple[int, str], Entered]
    caps: dict[str, float]
    counts: dict[str, int]


def sum_arms(
    log: EventLog,
    arms: Arms,
    measures: Sequence[Measure],
    overall: Sequence[Measure],
    segments: Segments,
    plan: ImpactConfig,
    cache: Cache,
) -> ArmSums:
    users = cache.keep(_per_user(log, arms, [*measures, *overall], plan), is_derived=True)
    groups = aggregate(
        users,
        ["span", "arm"],
        "count(*) AS users",
        "count_if(is_late) AS late",
        f"count_if({_BEFORE}_events + {_EARLY}_events > 0) AS with_history",
        f"bigint(sum({_BEFORE}_since_start + {_EARLY}_since_start)) AS events_before_entering",
        f"bigint(sum({_BEYOND}_since_start + {_LATE}_since_start)) AS events_after_test",
        f"{sql.array([f'sum(if(is_late, 0D, {each}))' for each in _AMOUNTS])} AS amounts",
    ).collect()
    entered = {(row.span, row.arm): Entered(row.users, row.late, row.with_history) for row in groups}
    # The control has a row in every span, and is counted in the first.
    once = [row for row in groups if row.arm != arms.control or row.span == 0]
    counts = {name: sum(row[name] for row in once) for name in ("events_before_entering", "events_after_test")}
    counts["users_entered_late"] = sum(row.late for row in once)
    counted = users.where("NOT is_late")
    amounts = [f"{part}_{m.numerator}" for m in measures if m.is_amount for part in _parts(plan)]
    cuts = quantiles_above_zero(counted, amounts, plan.cap) if plan.cap and amounts else {}
    caps = {m.name: cuts[column] for m in measures if m.is_amount and (column := f"{_DURING}_{m.numerator}") in cuts}
    sides = _fetch(segments.spread(segments.attach(counted)), measures, caps, cuts, plan) if measures else {}
    by_span = {
        span: {row.arm: Amounts(*row.amounts) for row in groups if row.span == span} for span in range(len(arms.spans))
    }
    whole_revenue = _whole_revenue(users, plan) if plan.window and MEASURES[REVENUE_PER_USER] in measures else {}
    together = _together(counted, overall, plan) if overall else {}
    return ArmSums(sides, whole_revenue, together, by_span, entered, caps, counts)


def _whole_revenue(users: DataFrame, plan: ImpactConfig) -> ArmSides:
    whole = users.withColumn(f"{_DURING}_revenue", users[f"{_DURING}_revenue"] + users[f"{_BEYOND}_revenue"])
    return _fetch(Segments(()).spread(whole), [MEASURES[REVENUE_PER_USER]], {}, {}, plan)


def _together(users: DataFrame, measures: Sequence[Measure], plan: ImpactConfig) -> dict[str, Side]:
    as_one = Segments(()).spread(users.drop("arm").selectExpr("*", f"'{EVERYONE}' AS arm"))
    return {measures[key.measure].name: side for key, side in _fetch(as_one, measures, {}, {}, plan).items()}


def _parts(plan: ImpactConfig) -> list[str]:
    return [_DURING, _BEFORE] if plan.before else [_DURING]


def _per_user(log: EventLog, arms: Arms, measures: Sequence[Measure], plan: ImpactConfig) -> DataFrame:
    # The events before `start` have been counted as left out already.
    start = plan.micros("start")
    since_start = "1" if start is None else f"int(time >= {start}L)"
    events = log.with_earlier.drop("arm").selectExpr("*", "true AS is_event", f"{since_start} AS since_start")
    looks_back = micros_in(plan.before) if plan.before else 0
    part = (
        f"CASE WHEN is_event IS NULL THEN NULL WHEN time IS NULL THEN '{_BEYOND if plan.window else _DURING}' "
        f"WHEN time >= ends THEN '{_LATE}' WHEN time >= closes THEN '{_BEYOND}' WHEN time >= opens THEN '{_DURING}' "
        f"WHEN time < entry AND time >= entry - {looks_back}L THEN '{_BEFORE}' ELSE '{_EARLY}' END"
    )
    joined = arms.members.join(events.hint("merge"), "user", "left").selectExpr("*", f"{part} AS part")
    sums = [name for name in sums_of(measures) if name != USERS]
    early = ["events", "since_start"]
    wanted = {
        _EARLY: early,
        _BEFORE: [*early, *(sums if plan.before else ())],
        _DURING: ["sales", "sales_without_amount", *sums],
        _BEYOND: ["since_start", "revenue"],
        _LATE: ["since_start"],
    }
    return add_up(joined, ["user", "span", "arm", "is_late"], wanted)


def _fetch(
    users: DataFrame,
    measures: Sequence[Measure],
    caps: Mapping[str, float],
    cuts: Mapping[str, float],
    plan: ImpactConfig,
) -> ArmSides:
    def column(part: str, name: str, is_cut: bool) -> str:
        whole = "1D" if name == USERS else f"{part}_{name}"
        return f"least({whole}, {sql.number(cuts[whole])})" if is_cut and whole in cuts else whole

    rows = []
    for place, measure in enumerate(measures):
        for is_cut in (False, True) if measure.name in caps else (False,):
            sums = (
                column(part, name, is_cut) for part in _parts(plan) for name in (measure.numerator, measure.denominator)
            )
            rows.append(f"{place}, {is_cut}, {', '.join(sums)}")
    names = ("y", "w", *(EARLIER_SUMS if plan.before else ()))
    stacked = f"stack({len(rows)}, {', '.join(rows)}) AS (measure, is_cut, {', '.join(names)})"
    each = users.selectExpr("span", "arm", "segment", "segment_value", stacked)
    [fetched] = fetch(ArmKey, [Query(each, {"arm": Needs({name: name for name in names}, side_totals())})])
    return {key: Side(found["arm"]) for key, found in fetched.items()}
