"""Counts an event log's rows by day, arm and kind in one query, and finds out from that what the log can answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import permutations

from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as F

from sparkrec.config.dates import parse_micros
from sparkrec.data.input import Field, Input
from sparkrec.data.log_end import Day, logged_days
from sparkrec.data.questions import is_most, is_nearly_all, setting
from sparkrec.data.times import wall_clock_sql
from sparkrec.engine import sql
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import aggregate
from sparkrec.errors import InputError
from sparkrec.metrics.business import PREFERENCE, SALES, Measure
from sparkrec.records import Record
from sparkrec.tasks.impact import repeats
from sparkrec.tasks.impact.arm_names import settle_arms, without_strays
from sparkrec.tasks.impact.columns import IS_MONEY, OUTCOME, LogColumns, with_fixed_names
from sparkrec.tasks.impact.config import EVENT_NAMES, ImpactConfig, ImpactPlan
from sparkrec.tasks.impact.repeats import REPEAT, SAME_ROW, TWIN

_UNMAPPED_SHOWN = 20
# Reading a few columns of these again is faster than caching them.
_COLUMNAR = ("parquet", "orc", "delta")
# Every time zone's days begin on a quarter of an hour, so rows are counted by quarter before any clock is read.
_QUARTER = 900 * 10**6
_MOST_GROUPS = 300_000
_EDGES = (("min", "earliest"), ("max", "latest"))


@dataclass(frozen=True)
class EventLog:
    """A log that has been counted.

    Attributes:
        rows: The events that have a user and are no repeats, whatever their time.
        has: The columns and the kinds of event that are there.
        measures: Those of the plan that the log has the data for, without an interleaving's.
        days: Empty in a log without times.
        is_dated: Whether most events, or most purchases, have a date and no time of day.
        is_all_in_arms: Whether every event from `start` to `end` has an arm.
    """

    columns: LogColumns
    rows: DataFrame
    has: set[str]
    measures: list[Measure]
    counts: Record
    is_running: bool
    arms: list[str]
    days: list[Day]
    is_dated: bool
    is_all_in_arms: bool

    @property
    def label(self) -> str:
        return self.columns.given.label

    def measures_for(self, comparison: str) -> list[Measure]:
        return [measure for measure in self.measures if comparison in measure.comparisons]

    def within(self, plan: ImpactPlan) -> DataFrame:
        return self.rows.where(is_within_sql(plan))


def read_events(columns: LogColumns, assigned_arms: Sequence[str] | None, plan: ImpactConfig, cache: Cache) -> EventLog:
    """With `assigned_arms`, the log's own arms decide nothing, and any others than those are not read."""
    found, label = columns.found, columns.given.label
    rows = with_fixed_names(columns, plan)
    if assigned_arms is not None:
        rows = rows.withColumn("arm", F.expr(f"if({sql.is_one_of('arm', assigned_arms)}, arm, NULL)"))
    rows = kept_unless_columnar(rows, columns.given, cache)
    outcomes = [f"{OUTCOME}{place}" for place in range(len(columns.outcomes))]
    is_outcomes = not columns.is_orders and "event" not in found
    if is_outcomes and plan.repeats == "drop":
        rows = cache.keep(repeats.with_same_rows_marked(rows, outcomes), is_derived=True)
    elif "order" in found:
        totals = ["revenue", *columns.outcomes_like("order total")] if plan.revenue_per == "order" else []
        rows = repeats.with_copies_marked(rows, totals, cache)
    elif plan.revenue_per == "order":
        raise InputError(f'{label}: revenue_per="order" needs each order\'s id. Name it with Columns(order=...).')
    else:
        rows = rows.withColumn("copy", F.lit(""))
    is_kept, is_within = f"user IS NOT NULL AND {repeats.is_kept_sql(plan.repeats)}", is_within_sql(plan)
    cases = {name: f"{is_within} AND ({case})" for name, case in _cases(columns).items()}
    cases |= {"events": "true", "events_outside_period": f"NOT coalesce({is_within}, false)"}
    helpers = {f"with_{name}": f"{is_within} AND {name} IS NOT NULL" for name in ("user", *outcomes)}
    has_money = f"({is_within} OR {plan.before is not None}) AND ({_has_money_sql(columns, plan)})"
    keys = {"kind": "kind", "currency": f"if({has_money}, upper(currency), NULL)"}
    groups = count_by_day(rows, f"{is_within} AND {is_kept}", keys, cases | helpers, plan, label)
    counts: Record = {name: sum(row[name] for row in groups) for name in cases}
    counts |= {kind: sum(row.with_user for row in groups if row.kind == kind) for kind in EVENT_NAMES}
    if counts["events_outside_period"] == counts["events"] > 0:
        raise InputError(f"{label}: no event has a time between `start` and `end`. Check both settings.")
    _refuse_currencies(found.get("currency"), sorted({row.currency for row in groups} - {None}))
    # Without items, the lines of an order that all have its total are bound to look alike.
    may_ask = "item" in found or plan.revenue_per != "order"
    copies = counts.pop(REPEAT), counts.pop(TWIN), counts.pop("ordered")
    counts |= repeats.settled_copies(*copies, plan.repeats, label, may_ask=may_ask)
    counts["unmapped_names"] = _unmapped_names(rows.where(is_within)) if counts["events_unmapped"] else []
    if not outcomes and not any(counts[kind] for kind in EVENT_NAMES):
        raise InputError(
            f"{label}: no row has a user and a known event. The events are called "
            f"{', '.join(map(repr, counts['unmapped_names'])) or 'nothing'}. Say which is which with event_names "
            "(--event click=NAME)."
        )
    arms, strays = settle_arms(groups, found["arm"], plan) if "arm" in found and assigned_arms is None else ([], {})
    rows = without_strays(rows.where(is_kept), strays)
    groups = [row for row in groups if row.kept and row.arm not in strays]
    counts |= repeats.settled_rows_per_user(rows.where(is_within), outcomes, plan.repeats, label) if is_outcomes else {}
    counts |= {"rows_taken_for_purchases": counts["purchase"]} if columns.is_orders else {}
    days, sales = days_of(groups), [row for row in groups if row.kind == "purchase"]
    counts |= {"events_in_stray_arms": sum(strays.values()), "last_time": _last_time(days, plan)}
    is_dated = any(is_most(sum(r.at_midnight for r in some), sum(r.kept for r in some)) for some in (groups, sales))
    rows = _with_outcome_sums(rows, outcomes, groups, plan) if outcomes else rows
    has, is_all_in_arms = _what_is_there(found, counts, has_times=bool(days)), all(row.arm for row in groups)
    measures = [each for each in plan.metrics if has.issuperset(each.needs) and each.name != PREFERENCE]
    if "order" not in found:
        # Without orders each purchase is a sale, and Spark counts rows faster than it collects sets.
        measures = [replace(m, event_count="purchases") if m.event_count == SALES else m for m in measures]
    is_running = plan.is_running(counts)
    return EventLog(columns, rows, has, measures, counts, is_running, arms, days, is_dated, is_all_in_arms)


def _with_outcome_sums(
    rows: DataFrame, outcomes: Sequence[str], groups: Sequence[Row], plan: ImpactConfig
) -> DataFrame:
    """Add the columns that the measures of `outcomes` and `ratios` add up.

    An outcome is due on the kinds of event that ever have it. A row that lacks a due value is left out of its ratios.
    """
    added = {}
    for name in outcomes:
        kinds = {row.kind or "" for row in groups if row[f"with_{name}"]}
        added[f"{name}_is_due"] = sql.is_one_of("coalesce(kind, '')", sorted(kinds)) if kinds else "true"
        added[f"{name}_rows"] = f"int({name} != 0)"
    for both in plan.ratios.values():
        for one, other in permutations(outcomes[plan.outcome_columns.index(column)] for column in both):
            added[f"{one}_with_{other}"] = f"if({other} IS NULL AND {added[f'{other}_is_due']}, NULL, {one})"
    return rows.selectExpr("*", *(f"{value} AS {name}" for name, value in added.items()))


def kept_unless_columnar(rows: DataFrame, given: Input, cache: Cache) -> DataFrame:
    return rows if given.record["format"] in _COLUMNAR else cache.keep(rows)


def is_within_sql(plan: ImpactPlan) -> str:
    limits_given = ((">=", plan.micros("start")), ("<", plan.micros("end")))
    return " AND ".join(f"time {sign} {micros}L" for sign, micros in limits_given if micros is not None) or "true"


def second_of_day_sql(time: str, zone: str) -> str:
    clock = wall_clock_sql(time, zone)
    return f"(hour({clock}) * 3600 + minute({clock}) * 60 + second({clock}))"


def count_by_day(
    rows: DataFrame, is_kept: str, keys: Mapping[str, str], cases: Mapping[str, str], plan: ImpactPlan, label: str
) -> list[Row]:
    """A row for each `day`, `arm` and value of the further `keys`, with a count for each of the `cases`.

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
        "min(instant) AS earliest",
        "max(instant) AS latest",
        "count_if(instant = quarter) AS on_quarter",
        *(f"count_if(`{name}`) AS `{name}`" for name in ("kept", *cases)),
    )
    day = f"date({wall_clock_sql('quarter', zone)})"
    days = aggregate(
        # Python has no date outside these years. Such events are strays by any measure.
        quarters.selectExpr("*", f"if(year({day}) BETWEEN 2 AND 9998, {day}, NULL) AS day"),
        ["day", *by],
        f"{'count(DISTINCT who)' if by_user else 'sum(kept)'} AS users",
        *(f"{pick}({second_of_day_sql(name, zone)}) AS {name}" for pick, name in _EDGES),
        f"sum(if({second_of_day_sql('quarter', zone)} = 0, on_quarter, 0)) AS at_midnight",
        *(f"sum(`{name}`) AS `{name}`" for name in ("kept", *cases)),
    )
    groups = days.orderBy("arm").take(_MOST_GROUPS)
    if len(groups) == _MOST_GROUPS:
        raise InputError(f"{label}: there are far too many arms or days. Check the arm and the timestamp columns.")
    return groups


def days_of(groups: Sequence[Row]) -> list[Day]:
    """Of `count_by_day`. A day and an arm may come more than once."""
    return [
        Day(row.day, row.arm, row.users, row.kept, row.kept * (row.kind == "purchase"), row.earliest, row.latest)
        for row in groups
        if row.day is not None
    ]


def _cases(columns: LogColumns) -> dict[str, str]:
    """The rows that are counted for the result's checks."""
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
    lacks_outcome = " OR ".join(f"{OUTCOME}{place} IS NULL" for place in range(len(columns.outcomes)))
    return {
        "events_without_user": "user IS NULL",
        "events_unmapped": "user IS NOT NULL AND kind IS NULL" if "event" in found else "false",
        "events_without_outcome": lacks_outcome or "false",
        "ordered": f"{is_sale} AND user IS NOT NULL AND order_id IS NOT NULL",
        "same_rows_left_out": f"copy = '{SAME_ROW}'",
        **{copy: f"copy = '{copy}'" for copy in (REPEAT, TWIN)},
        **{name: case for name, (role, case) in lacking.items() if role in found},
    }


def _what_is_there(found: Mapping[str, Field], counts: Record, *, has_times: bool) -> set[str]:
    has = {*found, *(kind for kind in EVENT_NAMES if counts[kind])}
    has |= {"revenue"} if "price" in has else set()
    has |= {"view"} if "click" in has else set()
    # Amounts that are nearly all missing would be a revenue of 0, and no loss in any arm.
    has -= {"revenue"} if is_nearly_all(counts.get("purchases_without_revenue", 0), counts["purchase"]) else set()
    return has if has_times else has - {"timestamp"}


def _last_time(days: Sequence[Day], plan: ImpactPlan) -> int | None:
    """When the log's last day begins, in microseconds. A stray row does not move that."""
    return parse_micros("", logged_days(days)[-1].day, plan.timezone) if days else None


def _has_money_sql(columns: LogColumns, plan: ImpactConfig) -> str:
    """Whether a row has an amount that one of the measures adds up."""
    cases = [f"{name} != 0" for name in columns.outcomes_like("money")]
    cases += [f"{IS_MONEY} AND revenue != 0"] if any("revenue" in measure.needs for measure in plan.metrics) else []
    return " OR ".join(cases) or "false"


def _refuse_currencies(field: Field | None, names: Sequence[str]) -> None:
    if field and len(names) > 1:
        raise InputError(
            f"{field.place} has several currencies, such as {names[0]!r} and {names[-1]!r}, and their amounts cannot "
            "be added up. Convert them to one, or keep one with `where`. If they are already converted, give "
            f"{setting('currency', None)}."
        )


def _unmapped_names(events: DataFrame) -> list[str]:
    unmapped = events.where("kind IS NULL").groupBy("name").count().orderBy(F.desc("count"), "name")
    return [row["name"] for row in unmapped.take(_UNMAPPED_SHOWN)]
