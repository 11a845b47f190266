"""Makes one row per user of an A/B test's events, in one pass. Every check and figure of the arms reads those rows."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pyspark.sql import DataFrame

from sparkrec.config.columns import suggests
from sparkrec.engine import sql
from sparkrec.engine.frames import aggregate
from sparkrec.metrics.business import SALES, USERS, Measure
from sparkrec.tasks.impact.columns import IS_MONEY, OUTCOME
from sparkrec.tasks.impact.config import ImpactConfig
from sparkrec.tasks.impact.events import Assignments, EventLog, is_within_sql, second_of_day_sql
from sparkrec.tasks.impact.periods import Period, micros_in

# The parts of a user's events: those that count, the covariates of CUPED, those that would count but for the `window`,
# and all from `start` to `end`.
DURING, BEFORE, BEYOND, WHOLE = "during", "before", "beyond", "whole"
# Times before and after any event's.
_ALWAYS, _NEVER = -(2**61), 2**61
# `{on}` stands for the condition that an event counts.
_SALE, _MONEY = "{on} AND kind = 'purchase'", "{on} AND " + IS_MONEY
_VIEW = "{on} AND kind IN ('view', 'click') AND visit_id IS NOT NULL"
_PER_USER = {
    USERS: "sign(count_if({on}))",
    "impressions": "count_if({on} AND kind = 'impression')",
    "clicks": "count_if({on} AND kind = 'click')",
    "interest_actions": "count_if({on} AND kind = 'interest')",
    "purchases": f"count_if({_SALE})",
    "buyers": f"sign(count_if({_SALE}))",
    "units": f"sum(if({_SALE}, units, 0))",
    "revenue": f"sum(if({_MONEY}, revenue, 0))",
    "recommended_units": f"sum(if({_SALE} AND is_recommended, units, 0))",
    "recommended_revenue": f"sum(if({_MONEY} AND is_recommended, revenue, 0))",
    "ordered_units": f"sum(if({_SALE} AND order_id IS NOT NULL, units, 0))",
    "orders": f"size(collect_set(if({_SALE}, order_id, NULL)))",
    SALES: f"size(collect_set(if({_SALE}, order_id, NULL))) + count_if({_SALE} AND order_id IS NULL)",
    "visits": "size(collect_set(if({on}, visit_id, NULL)))",
    "items_viewed": (
        f"size(collect_set(if({_VIEW} AND item_id IS NOT NULL, array(visit_id, item_id), NULL)))"
        f" + count_if({_VIEW} AND item_id IS NULL)"
    ),
}


def per_user(
    log: EventLog, assigned: Assignments | None, control: str, period: Period | None, plan: ImpactConfig
) -> DataFrame:
    """Makes a row for each `user` of the log or the assignments, with their sums in each part, as `during_clicks`.

    `arm` is NULL for a user who has none, or `is_in_several`. Their events count from their `entry`, or from `start`,
    and their window `closes` after that. `first_seen` and `mean_seen` are for the check of ramp-ups.
    """
    names, start, end = (assigned or log).arms, plan.micros("start"), plan.micros("end")
    has_segments = bool(plan.segments or plan.segment_by)
    # A purchase after `end` may still be what gave a user their segment.
    events = log.rows if end is None or has_segments else log.rows.where(f"time < {end}L")
    rows = _with_entries(events, assigned, log, plan)
    is_timed = bool(assigned.days if assigned else log.days)
    first = period.micros(plan.timezone)[0] if period and is_timed else _ALWAYS if start is None else start
    # An event with an arm never comes before its user's entry. If all have one, no user's events need to be sorted.
    all_count = log.is_all_in_arms and not (assigned or plan.window or plan.before)
    entry = f"{_ALWAYS}L" if all_count else f"coalesce(min(entering) OVER (PARTITION BY user), {first}L)"
    opens = f"greatest(entry, {_ALWAYS if start is None else start}L)"
    closes = f"{opens} + {micros_in(plan.window)}L" if plan.window else f"{_NEVER}L"
    rows = rows.selectExpr("*", f"{entry} AS entry").selectExpr(
        "*", f"is_within AND coalesce(time >= {opens} AND time < {closes}, {not plan.window}) AS is_counted"
    )
    is_beyond, sums = f"is_within AND NOT is_counted AND coalesce(time >= {closes}, true)", sums_of(log.measures)
    parts = sums_sql(DURING, "is_within" if all_count else "is_counted", sums)
    parts += [] if assigned else sums_sql(WHOLE, "is_within", sums)
    if plan.before:
        is_before = f"is_event AND time < entry AND time >= entry - {micros_in(plan.before)}L"
        parts += sums_sql(BEFORE, is_before, [name for name in sums if name != SALES])
    if plan.window:
        parts += [*sums_sql(BEYOND, is_beyond, ["revenue"]), f"max({closes}) AS closes"]
    for place, value in enumerate(needed_values(log, plan)):
        cases = {"due": value.is_due_sql, "lacking": f"{value.is_due_sql} AND {value.column} IS NULL"}
        parts += [f"double(count_if(is_counted AND {case})) AS {name}{place}" for name, case in cases.items()]
    if has_segments:
        paid = " OR ".join([IS_MONEY, *(f"{name} != 0" for name in log.columns.outcomes_like("money", "grade"))])
        parts += [f"count_if({paid}) > 0 AS has_bought", f"count_if(({paid}) AND time < entry) > 0 AS had_bought"]
    # Where nothing says when a user entered, their first event shows it roughly.
    sighting = "coalesce(entering, if(is_counted, time, NULL))" if assigned and not is_timed else "entering"
    if period:
        low, high = period.micros(plan.timezone)
        sighting = f"if({sighting} IS NULL, NULL, least(greatest({sighting}, {low}L), {high}L))"
    is_treated = f"is_event AND arm != {sql.text(control)}"
    users = aggregate(
        rows,
        ["user"],
        "min(arm_number) AS arm_number",
        "coalesce(min(arm_number) != max(arm_number), false) AS is_in_several",
        f"coalesce(min(entering), {first}L) AS entry",
        f"min({sighting}) AS first_seen",
        f"{'min' if assigned and is_timed else 'avg'}(double({sighting})) AS mean_seen",
        f"min(if({is_treated}, time, NULL)) AS first_treated",
        f"count_if(arm_number IS NOT NULL AND NOT coalesce({IS_MONEY} AND NOT revenue <=> 0, false)) > 0 AS is_visitor",
        "count_if(is_event) > 0 AS has_events",
        "count_if(is_within) > 0 AS is_active",
        f"count_if(is_event AND time < {opens}) > 0 AS has_history",
        f"count_if(is_within AND time < {opens}) AS events_before_entering",
        f"count_if({is_beyond}) AS events_after_test",
        *parts,
    )
    arm = f"get({sql.array(map(sql.text, names))}, if(is_in_several, NULL, arm_number))"
    return users.selectExpr("*", f"{arm} AS arm")


def _with_entries(events: DataFrame, assigned: Assignments | None, log: EventLog, plan: ImpactConfig) -> DataFrame:
    """Puts the events and the assignments into one frame.

    A row that puts its user into an arm has an `arm_number`, and one that may be their entry a time `entering`.
    """
    # Spark sorts all rows to find the least of some texts, and only hashes them for the least of some numbers.
    arms = (f"WHEN {sql.text(arm)} THEN {number}" for number, arm in enumerate((assigned or log).arms))
    number = f"CASE arm {' '.join(arms)} END"
    # Events that have only a date would all seem to come before an entry on their day.
    midnight = f"time - pmod(time, 1000000) - {second_of_day_sql('time', plan.timezone)} * 1000000L"
    time = midnight if log.is_dated else "time"
    rows = events.selectExpr("*", "true AS is_event", f"coalesce({is_within_sql(plan)}, false) AS is_within")
    if not assigned:
        entering = f"if(is_within AND arm IS NOT NULL, {time}, NULL)"
        return rows.selectExpr("*", f"if(is_within, {number}, NULL) AS arm_number", f"{entering} AS entering")
    # Where the assignments have no times, a user's first event with an arm stands in.
    stands_in = f"{not assigned.days} AND is_within AND arm IS NOT NULL AND NOT coalesce({IS_MONEY}, false)"
    entries = assigned.rows.selectExpr(
        "user", f"{number} AS arm_number", f"{time} AS entering", "false AS is_event", "false AS is_within"
    )
    rows = rows.selectExpr("*", f"if({stands_in}, {time}, NULL) AS entering")
    return rows.unionByName(entries, allowMissingColumns=True)


class NeededValue(NamedTuple):
    """A value that a measure needs and some events lack. `name` and `rows` are what a message calls it and them."""

    name: str
    rows: str
    column: str
    is_due_sql: str
    is_outcome: bool = False


def sums_of(measures: Sequence[Measure]) -> list[str]:
    return list(dict.fromkeys(name for m in measures for name in (m.numerator, m.denominator, m.event_count)))


def sums_sql(part: str, condition: str, names: Iterable[str]) -> list[str]:
    """Returns the sums of a user's events that meet the `condition`, named like `part_clicks`. None is NULL."""
    # Any other sum, such as an outcome's, is that of the column of its name.
    each = {name: _PER_USER.get(name, f"sum(if({{on}}, {name}, NULL))").format(on=f"({condition})") for name in names}
    return [f"coalesce(double({total}), 0D) AS {part}_{name}" for name, total in each.items()]


def dominance_sql(measures: Sequence[Measure], prefixes: Sequence[str] = ("",)) -> dict[str, str]:
    """Returns the sums that no one id may dominate: each measure's count of events `n`, and its denominator `w`.

    A denominator of money or units is exempt, since a big spender may well hold much of it.
    """
    is_count = [m.denominator not in (USERS, "units") and not suggests("money", m.nouns[1]) for m in measures]
    is_checked = f"{sql.array(map(str, is_count))}[measure]"
    return {f"{p}n": f"{p}n" for p in prefixes} | {f"{p}w": f"if({is_checked}, {p}w, NULL)" for p in prefixes}


def needed_values(log: EventLog, plan: ImpactConfig) -> Iterator[NeededValue]:
    """Yields the values that the arms' measures need, and that are missing somewhere in the log."""
    sums, counts, is_sale = sums_of(log.measures_for("arms")), log.counts, "kind = 'purchase'"
    if "revenue" in sums and (counts["purchases_without_revenue"] or counts["returns_without_revenue"]):
        yield NeededValue("amount", "purchases and returns", "revenue", IS_MONEY)
    if counts.get("purchases_without_quantity") and ("orders" in sums or ("revenue" in sums and "price" in log.has)):
        yield NeededValue("quantity", "purchases", "quantity", is_sale)
    if "orders" in sums and counts["purchases_without_order"]:
        yield NeededValue("order", "purchases", "order_id", is_sale)
    if "visits" in sums and counts["events_without_visit"]:
        yield NeededValue("visit", "views and clicks", "visit_id", "kind IN ('view', 'click')")
    for place, name in enumerate(plan.outcome_columns if counts["events_without_outcome"] else []):
        yield NeededValue(name, "rows", f"{OUTCOME}{place}", f"{OUTCOME}{place}_is_due", is_outcome=True)
