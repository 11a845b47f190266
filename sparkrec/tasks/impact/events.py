"""Reads an event log and its assignments. One query counts each by day, arm and kind, which shows what it can answer.

A copy of a purchase is a *repeat* if it has a later time, as when a confirmation page is loaded again. It is a *twin*
if it has the same time, and may then well be a second line of the same invoice.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import permutations
from typing import NamedTuple

from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as F

from sparkrec.config import limits
from sparkrec.config.columns import suggests
from sparkrec.config.dates import parse_micros
from sparkrec.config.source import Holds
from sparkrec.data.ids import id_sql
from sparkrec.data.input import Field, Input
from sparkrec.data.log_end import Day, logged_days
from sparkrec.data.questions import HANDFUL, is_most, is_nearly_all, setting
from sparkrec.data.times import time_sql, wall_clock_sql
from sparkrec.engine import sql
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import aggregate
from sparkrec.errors import InputError
from sparkrec.metrics.business import PREFERENCE, SALES, Measure
from sparkrec.records import Record
from sparkrec.tasks.impact.columns import IS_MONEY, OUTCOME, LogColumns, in_where, name_sql, with_fixed_names
from sparkrec.tasks.impact.config import EVENT_NAMES, ImpactConfig, ImpactPlan

# The kinds of copy that each value of `repeats` leaves out.
_LEFT_OUT = {None: ["repeat"], "keep": [], "drop": ["repeat", "twin", "same_row"]}
# What tells one of a user's events from another, in a log without events' names.
_OCCASION = "time, visit_id, item_id"
# Every time zone's days begin on a quarter of an hour, so rows are counted by quarter before any clock is read.
_QUARTER = 900 * 10**6
_MOST_GROUPS, _UNMAPPED_SHOWN = 300_000, 20
# What analytics tools and feature flags log for a user who is in no arm.
_NO_ARM = re.compile(r"[($]?(not.set|null|nan|n/a|undefined|unknown|unassigned|multiple|false)[)]?", re.IGNORECASE)


class EventLog(NamedTuple):
    """An event log that has been counted.

    Attributes:
        rows: The events that have a user and are no repeats, whatever their time.
        has: The columns and the kinds of event that are there.
        measures: Those of the plan that the log has the data for, without an interleaving's.
        days: The counts of each day and arm. There are none in a log without times.
        is_dated: Whether most events, or most purchases, have a date and no time of day.
        is_all_in_arms: Whether every event from `start` to `end` has an arm.
    """

    columns: LogColumns
    label: str
    rows: DataFrame
    has: set[str]
    measures: list[Measure]
    counts: Record
    is_running: bool
    arms: list[str]
    days: list[Day]
    is_dated: bool
    is_all_in_arms: bool

    def measures_for(self, comparison: str) -> list[Measure]:
        return [measure for measure in self.measures if comparison in measure.comparisons]

    def within(self, plan: ImpactPlan) -> DataFrame:
        return self.rows.where(is_within_sql(plan))


class Assignments(NamedTuple):
    """Says who was put into which arm. Its `rows` have a `user`, an `arm` and, if there are any `days`, a `time`."""

    rows: DataFrame
    label: str
    arms: list[str]
    days: list[Day]
    counts: dict[str, int]


def read_assignments(given: Input, plan: ImpactConfig, cache: Cache, *, log_has_times: bool) -> Assignments:
    user, arm, timestamp = given.require("user"), given.require("arm"), given.find("timestamp")
    for field in given.fields if timestamp is None and log_has_times and not given.is_declined("timestamp") else []:
        if (field.holds is Holds.TIMES or suggests("time", field.name)) and not field.is_called(plan.segment_by):
            raise InputError(
                f"{field.place} may say when each user entered the test, and their earlier events must not count. "
                f"If it does, give {setting('timestamp', field.name, 'assignments')}. If not, give "
                f"{setting('timestamp', None, 'assignments')}."
            )
    time = time_sql(given.frame, timestamp, plan.timezone) if timestamp else "bigint(NULL)"
    rows = given.frame.selectExpr(f"{id_sql(user)} AS user", f"{name_sql(arm)} AS arm", f"{time} AS time")
    rows = _kept_unless_columnar(rows, given, cache)
    is_whole, end = "user IS NOT NULL AND arm IS NOT NULL", plan.micros("end")
    is_late = "false" if end is None else f"coalesce(time >= {end}L, false)"
    is_kept, matters = f"{is_whole} AND NOT {is_late}", timestamp is not None or (log_has_times and plan.start is None)
    cases = {
        "assignments_incomplete": f"NOT ({is_whole})",
        "assignments_after_end": f"{is_whole} AND {is_late}",
        "assignments_without_time": f"{is_whole} AND {matters} AND time IS NULL",
    }
    groups = _count_by_day(rows, is_kept, {"kind": "string(NULL)"}, cases, plan, given.label)
    arms, strays = _settle_arms(groups, arm, plan)
    counts = {name: sum(row[name] for row in groups) for name in cases}
    counts |= {"assignments": sum(row.kept for row in groups), "assignments_in_stray_arms": sum(strays.values())}
    return Assignments(_without(strays, rows.where(is_kept)), given.label, arms, _days_of(groups, strays), counts)


def read_events(columns: LogColumns, assigned: Assignments | None, plan: ImpactConfig, cache: Cache) -> EventLog:
    """Counts and checks the log. Beside assignments its own arms decide nothing, and only the assigned are read."""
    found, label, rows = columns.found, columns.given.label, with_fixed_names(columns, plan)
    if assigned:
        rows = rows.withColumn("arm", F.expr(f"if({sql.is_one_of('arm', assigned.arms)}, arm, NULL)"))
    rows = _with_copies_marked(_kept_unless_columnar(rows, columns.given, cache), columns, plan, cache)
    is_kept, is_within = (
        f"user IS NOT NULL AND NOT {sql.is_one_of('copy', _LEFT_OUT[plan.repeats])}",
        is_within_sql(plan),
    )
    cases = {name: f"{is_within} AND ({case})" for name, case in _cases(columns).items()}
    cases |= {"events": "true", "events_outside_period": f"NOT coalesce({is_within}, false)"}
    helpers = {f"with_{name}": f"{is_within} AND {name} IS NOT NULL" for name in ("user", *columns.outcome_names)}
    has_money = f"({is_within} OR {plan.before is not None}) AND ({_has_money_sql(columns, plan)})"
    keys = {"kind": "kind", "currency": f"if({has_money}, upper(currency), NULL)"}
    groups = _count_by_day(rows, f"{is_within} AND {is_kept}", keys, cases | helpers, plan, label)
    counts: Record = {name: sum(row[name] for row in groups) for name in cases}
    counts |= {kind: sum(row.with_user for row in groups if row.kind == kind) for kind in EVENT_NAMES}
    unmapped = rows.where(f"{is_within} AND kind IS NULL").groupBy("name").count().orderBy(F.desc("count"), "name")
    counts["unmapped_names"] = [row[0] for row in unmapped.take(_UNMAPPED_SHOWN)] if counts["events_unmapped"] else []
    _check_counts(columns, counts, sorted({row.currency for row in groups} - {None}), plan)
    copies = {copy: counts.pop(copy) for copy in ("repeat", "twin", "ordered")}
    counts["repeats_left_out"] = sum(copies.get(copy, 0) for copy in _LEFT_OUT[plan.repeats])
    counts["repeats_kept"] = copies["repeat"] + copies["twin"] - counts["repeats_left_out"]

    arms, strays = _settle_arms(groups, found["arm"], plan) if "arm" in found and not assigned else ([], {})
    rows, groups = _without(strays, rows.where(is_kept)), [row for row in groups if row.kept and row.arm not in strays]
    if columns.is_outcomes:
        counts["users_with_several_rows"] = _count_users_with_several_rows(rows.where(is_within), columns, plan)
    counts |= {"rows_taken_for_purchases": counts["purchase"]} if columns.is_orders else {}
    days, sales = _days_of(groups, strays), [row for row in groups if row.kind == "purchase"]
    last_time = parse_micros("", logged_days(days)[-1].day, plan.timezone) if days else None
    counts |= {"events_in_stray_arms": sum(strays.values()), "last_time": last_time}
    is_dated = any(is_most(sum(r.at_midnight for r in some), sum(r.kept for r in some)) for some in (groups, sales))
    has, is_all_in_arms = _what_is_there(found, counts, has_times=bool(days)), all(row.arm for row in groups)
    measures = [each for each in plan.metrics if has.issuperset(each.needs) and each.name != PREFERENCE]
    if "order" not in found:
        # Without orders each purchase is a sale, and Spark counts rows faster than it collects sets.
        measures = [replace(m, event_count="purchases") if m.event_count == SALES else m for m in measures]
    rows, is_running = _with_outcome_sums(rows, columns.outcome_names, groups, plan), plan.is_running(counts)
    return EventLog(columns, label, rows, has, measures, counts, is_running, arms, days, is_dated, is_all_in_arms)


def is_within_sql(plan: ImpactPlan) -> str:
    """Returns SQL for whether an event lies between `start` and `end`."""
    limits_given = ((">=", plan.micros("start")), ("<", plan.micros("end")))
    return " AND ".join(f"time {sign} {micros}L" for sign, micros in limits_given if micros is not None) or "true"


def second_of_day_sql(time: str, zone: str) -> str:
    clock = wall_clock_sql(time, zone)
    return f"(hour({clock}) * 3600 + minute({clock}) * 60 + second({clock}))"


def listed(arms: Sequence[str]) -> str:
    return ", ".join(map(repr, arms[:5])) or "none"


def _kept_unless_columnar(rows: DataFrame, given: Input, cache: Cache) -> DataFrame:
    """Caches the rows, unless they are from files of which a few columns are read again faster than they are cached."""
    return rows if given.record["format"] in ("parquet", "orc", "delta") else cache.keep(rows)


def _with_copies_marked(events: DataFrame, columns: LogColumns, plan: ImpactConfig, cache: Cache) -> DataFrame:
    """Adds `copy`, which is repeat, twin, same_row or empty. Of a log's events only the purchases are shuffled for it.

    With revenue_per="order", an order's total becomes 0 on all its lines but one.
    """
    if columns.is_outcomes and plan.repeats == "drop":
        same = f"OVER (PARTITION BY user, arm, {_OCCASION}, {', '.join(columns.outcome_names)} ORDER BY revenue)"
        copy = f"if(row_number() {same} > 1 AND user IS NOT NULL, 'same_row', '')"
        return cache.keep(events.selectExpr("*", f"{copy} AS copy"), is_derived=True)
    if "order" not in columns.found and (plan.revenue_per == "order" or plan.repeats == "drop"):
        asked = 'revenue_per="order"' if plan.revenue_per == "order" else 'repeats="drop"'
        raise InputError(f"{columns.given.label}: {asked} needs each order's id. Name it with Columns(order=...).")
    if "order" not in columns.found:
        return events.withColumn("copy", F.lit(""))
    is_ordered = f"coalesce({IS_MONEY} AND user IS NOT NULL AND order_id IS NOT NULL, false)"
    alike = "OVER (PARTITION BY user, order_id, kind, item_id, revenue, units ORDER BY time NULLS LAST)"
    copy = (
        f"CASE WHEN kind = 'return' THEN '' WHEN rank() {alike} > 1 AND time IS NOT NULL THEN 'repeat' "
        f"WHEN row_number() {alike} > 1 THEN 'twin' ELSE '' END"
    )
    lines = events.where(is_ordered).selectExpr("*", f"{copy} AS copy")
    for total in ["revenue", *columns.outcomes_like("order total")] if plan.revenue_per == "order" else []:
        line = f"row_number() OVER (PARTITION BY user, order_id, kind, {total} ORDER BY copy, time, item_id, units)"
        lines = lines.withColumn(total, F.expr(f"if({line} = 1, {total}, 0 * {total})"))
    others = events.where(f"NOT {is_ordered}").selectExpr("*", "'' AS copy")
    return others.unionByName(cache.keep(lines, is_derived=True))


def _cases(columns: LogColumns) -> dict[str, str]:
    """Returns SQL for each kind of row that the result counts."""
    found, is_sale = columns.found, "kind = 'purchase'"
    amount = "revenue" if "revenue" in found else "price"
    lacking = {
        "events_without_placement": ("recommended", "is_recommended IS NULL"),
        "events_without_time": ("timestamp", "time IS NULL"),
        "events_without_visit": ("visit", "visit_id IS NULL"),
        "purchases_without_order": ("order", f"{is_sale} AND order_id IS NULL"),
        "purchases_without_quantity": ("quantity", f"{is_sale} AND quantity IS NULL"),
        "purchases_without_revenue": (amount, f"{is_sale} AND revenue IS NULL"),
        "returns_without_revenue": (amount, "kind = 'return' AND revenue IS NULL"),
        "clicks_without_team": ("team", "kind = 'click' AND team IS NULL"),
    }
    return {
        "events_without_user": "user IS NULL",
        "events_unmapped": "user IS NOT NULL AND kind IS NULL" if "event" in found else "false",
        "events_without_outcome": " OR ".join(f"{name} IS NULL" for name in columns.outcome_names) or "false",
        "ordered": f"{is_sale} AND user IS NOT NULL AND order_id IS NOT NULL",
        "same_rows_left_out": "copy = 'same_row'",
        **{copy: f"copy = '{copy}'" for copy in ("repeat", "twin")},
        **{name: case for name, (role, case) in lacking.items() if role in found},
    }


def _has_money_sql(columns: LogColumns, plan: ImpactConfig) -> str:
    """Returns SQL for whether a row has an amount that one of the measures adds up."""
    cases = [f"{name} != 0" for name in columns.outcomes_like("money")]
    cases += [f"{IS_MONEY} AND revenue != 0"] if any("revenue" in measure.needs for measure in plan.metrics) else []
    return " OR ".join(cases) or "false"


def _count_by_day(
    rows: DataFrame, is_kept: str, keys: Mapping[str, str], cases: Mapping[str, str], plan: ImpactPlan, label: str
) -> list[Row]:
    """Returns a row for each `day`, `arm` and value of the further `keys`, with a count for each of the `cases`.

    Only the rows that are `kept` have a day and an arm. Those `at_midnight` are counted too.
    Counting each day's distinct `users` is slow, and only a launch needs it.
    """
    zone, by, by_user = plan.timezone, ["arm", *keys], plan.launch is not None
    flagged = rows.selectExpr("*", f"coalesce({is_kept}, false) AS is_kept").selectExpr(
        "if(is_kept, arm, NULL) AS arm",
        "if(is_kept, time, NULL) AS instant",
        f"{'user' if by_user else 'string(NULL)'} AS who",
        *(f"{value} AS {name}" for name, value in keys.items()),
        *(f"{case} AS `{name}`" for name, case in {"kept": "is_kept", **cases}.items()),
    )
    quarters = aggregate(
        flagged.selectExpr("*", f"instant - pmod(instant, {_QUARTER}L) AS quarter"),
        ["quarter", "who", *by],
        *("min(instant) AS earliest", "max(instant) AS latest", "count_if(instant = quarter) AS on_quarter"),
        *(f"count_if(`{name}`) AS `{name}`" for name in ("kept", *cases)),
    )
    day = f"date({wall_clock_sql('quarter', zone)})"
    days = aggregate(
        # Python has no date outside these years. Such events are strays by any measure.
        quarters.selectExpr("*", f"if(year({day}) BETWEEN 2 AND 9998, {day}, NULL) AS day"),
        ["day", *by],
        f"{'count(DISTINCT who)' if by_user else 'sum(kept)'} AS users",
        f"min({second_of_day_sql('earliest', zone)}) AS earliest",
        f"max({second_of_day_sql('latest', zone)}) AS latest",
        f"sum(if({second_of_day_sql('quarter', zone)} = 0, on_quarter, 0)) AS at_midnight",
        *(f"sum(`{name}`) AS `{name}`" for name in ("kept", *cases)),
    )
    groups = days.orderBy("arm").take(_MOST_GROUPS)
    if len(groups) == _MOST_GROUPS:
        raise InputError(f"{label}: there are far too many arms or days. Check the arm and the timestamp columns.")
    return groups


def _days_of(groups: Sequence[Row], strays: Mapping[str, int]) -> list[Day]:
    return [
        Day(row.day, row.arm, row.users, row.kept, row.kept * (row.kind == "purchase"), row.earliest, row.latest)
        for row in groups
        if row.day is not None and row.arm not in strays
    ]


def _check_counts(columns: LogColumns, counts: Record, currencies: Sequence[str], plan: ImpactConfig) -> None:
    """Refuses a log that has nothing to measure, and asks about amounts that may not be added up as they are."""
    found, label = columns.found, columns.given.label
    if counts["events_outside_period"] == counts["events"] > 0:
        raise InputError(f"{label}: no event has a time between `start` and `end`. Check both settings.")
    if len(currencies) > 1:
        raise InputError(
            f"{found['currency'].place} has several currencies, such as {currencies[0]!r} and {currencies[-1]!r}, and "
            "their amounts cannot be added up. Convert them to one, or keep one with `where`. If they are already "
            f"converted, give {setting('currency', None)}."
        )
    # Real invoices have about 1% of twin lines. Without items, lines that each have their order's total are all twins.
    may_be_twice = plan.repeats is None and ("item" in found or plan.revenue_per != "order")
    if may_be_twice and counts["twin"] > 1 + 0.05 * counts["ordered"]:
        raise InputError(
            f"{label}: {counts['twin']:,} of the {counts['ordered']:,} purchases with an order have the same user, "
            'order, item, amount and time as another. If they were logged twice, give repeats="drop" (--repeats '
            'drop). If each is a sale, give repeats="keep".'
        )
    if not columns.outcome_names and not any(counts[kind] for kind in EVENT_NAMES):
        raise InputError(
            f"{label}: no row has a user and a known event. The events are called "
            f"{', '.join(map(repr, counts['unmapped_names'])) or 'nothing'}. Say which is which with event_names "
            "(--event click=NAME)."
        )


def _settle_arms(groups: Sequence[Row], field: Field, plan: ImpactConfig) -> tuple[list[str], dict[str, int]]:
    """Returns the arms, and the stray values with their numbers of rows. A value that a setting names is an arm."""
    rows: Counter[str] = Counter()
    for group in (group for group in groups if group.arm is not None):
        rows[group.arm] += group.kept
    named = {plan.control_arm, *plan.arm_shares, *(rule.model for rule in plan.gate)}
    # A value with two rows, or with 1% of those of the second largest arm, is a slip such as a misspelling.
    second = sorted([0, 0, *rows.values()])[-2]
    few = min(max(2, 0.01 * second), second / 10)
    strays = {name: count for name, count in sorted(rows.items()) if count <= few and name not in named}
    arms = sorted(rows.keys() - strays.keys())
    if len(arms) > limits.MAX_ARMS:
        raise InputError(
            f"{field.label}: there are more than {limits.MAX_ARMS} arms, such as {listed(arms)}. Check the arm column."
        )
    # Beside `true`, `false` is an arm.
    named |= {arm for arm in arms if arm.lower() == "false" and "true" in map(str.lower, arms)}
    real = [arm for arm in arms if arm in named or not _NO_ARM.fullmatch(arm)]
    unplanned, name = [arm for arm in arms if arm not in (plan.arm_shares or real)], in_where(field.name)
    if unplanned and len(arms) - len(unplanned) > 1:
        raise InputError(
            f"{field.place} has the value {unplanned[0]!r} beside the arms {listed(sorted({*arms} - {*unplanned}))}. "
            f'If it is no arm, leave its rows out with `where`: "{name} IS NULL OR {name} != '
            f"{unplanned[0]!r}\". If those rows hold orders of the test's users, make their arm empty instead. "
            "If it is an arm, give every arm's share in `arm_shares`."
        )
    return arms, strays


def _without(strays: Mapping[str, int], rows: DataFrame) -> DataFrame:
    return rows.where(f"arm IS NULL OR NOT {sql.is_one_of('arm', list(strays))}") if strays else rows


def _count_users_with_several_rows(rows: DataFrame, columns: LogColumns, plan: ImpactConfig) -> int:
    """Counts the users whose outcomes are added up over several rows.

    Where a table seems meant to have a row per user, a second one is asked about, since a yes would count twice.
    """
    occasions = f"count(DISTINCT struct({_OCCASION})) AS occasions"
    different = f"count(DISTINCT struct({_OCCASION}, {', '.join(columns.outcome_names)})) AS different"
    cases = ("true", "given > 1", "occasions > 1", "different > 1", "given > occasions", "different > occasions")
    by_user = aggregate(rows, ["user", "arm"], "count(*) AS given", occasions, different)
    [(users, several, returning, differing, doubled, conflicting)] = by_user.selectExpr(
        *(f"count_if({case})" for case in cases)
    ).collect()
    # It is a log of events if some users have rows from several occasions, or if most have rows that differ at all.
    is_log = returning > 0.05 * users or is_most(differing, users)
    if doubled > (users > HANDFUL) and not is_log and plan.repeats != "keep":
        what = "rows whose outcomes disagree" if conflicting else "the same row more than once"
        remedy = "keep the right one" if conflicting else 'give repeats="drop" (--repeats drop)'
        raise InputError(
            f"{columns.given.label}: {conflicting or doubled:,} of the {users:,} users have {what}. If the table "
            f"should have one row per user, {remedy}. If each row is an event, and a user's rows are to be added up, "
            'give repeats="keep".'
        )
    return int(several)


def _what_is_there(found: Mapping[str, Field], counts: Record, *, has_times: bool) -> set[str]:
    has = {*found, *(kind for kind in EVENT_NAMES if counts[kind])}
    has |= {"revenue"} if "price" in has else set()
    has |= {"view"} if "click" in has else set()
    # Amounts that are nearly all missing would be a revenue of 0, and no loss in any arm.
    has -= {"revenue"} if is_nearly_all(counts.get("purchases_without_revenue", 0), counts["purchase"]) else set()
    return has if has_times else has - {"timestamp"}


def _with_outcome_sums(rows: DataFrame, names: Sequence[str], groups: Sequence[Row], plan: ImpactConfig) -> DataFrame:
    """Adds the columns that the measures of `outcomes` and `ratios` add up.

    An outcome is due on the kinds of event that ever have it. A row that lacks a due value is left out of its ratios.
    """
    added = {}
    for name in names:
        kinds = {row.kind or "" for row in groups if row[f"with_{name}"]}
        added[f"{name}_is_due"] = sql.is_one_of("coalesce(kind, '')", sorted(kinds)) if kinds else "true"
        added[f"{name}_rows"] = f"int({name} != 0)"
    for both in plan.ratios.values():
        for one, other in permutations(f"{OUTCOME}{plan.outcome_columns.index(column)}" for column in both):
            added[f"{one}_with_{other}"] = f"if({other} IS NULL AND {added[f'{other}_is_due']}, NULL, {one})"
    return rows.selectExpr("*", *(f"{value} AS {name}" for name, value in added.items())) if added else rows
