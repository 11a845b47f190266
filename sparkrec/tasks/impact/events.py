"""Reads an event log, and finds out what it can answer."""

from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StringType

from sparkrec.config import limits
from sparkrec.config.column_names import suggests_kind_of_event, suggests_money
from sparkrec.data.ids import id_sql, word_sql
from sparkrec.data.input import Field, Input, Roles, listing
from sparkrec.data.numbers import number_sql
from sparkrec.data.questions import setting
from sparkrec.data.times import time_sql, wall_clock_sql
from sparkrec.engine import sql
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import aggregate
from sparkrec.errors import InputError
from sparkrec.records import Record
from sparkrec.tasks.impact.config import EVENT_NAMES, ImpactConfig, ImpactPlan
from sparkrec.tasks.impact.days import Day
from sparkrec.tasks.impact.repeats import (
    REPEAT,
    SAME_ROW,
    TWIN,
    is_kept_sql,
    settled_copies,
    settled_rows_per_user,
    with_copies_marked,
    with_same_rows_marked,
)

_YES = ("true", "t", "yes", "y", "1", "recommended", "recommendation")
_NO = ("false", "f", "no", "n", "0", "other")
_UNMAPPED_SHOWN, _TEAMS_SHOWN = 20, 5
_OPTIONAL = (
    *("event", "recommended", "timestamp", "quantity", "price", "revenue", "currency"),
    *("order", "visit", "item", "arm", "team"),
)
OUTCOME = "outcome"
IS_MONEY = "kind IN ('purchase', 'return')"


@dataclass(frozen=True)
class EventLog:
    """The `events` that have a user, are no repeats, and lie within the plan's `start` and `end`.

    `with_earlier` also has those before `start`. `has` names the columns and the kinds of event that are there.
    `days` is empty in a log without times.
    """

    events: DataFrame
    with_earlier: DataFrame
    label: str
    has: set[str]
    counts: Record
    arms: list[str]
    teams: list[str]
    days: list[Day]


def event_roles(given: Input, plan: ImpactConfig) -> Roles:
    """The price is only for a log without a revenue."""
    roles = dict(given.find_roles("user", *_OPTIONAL))
    outcomes = {OUTCOME: [_outcome(given, measure.name) for measure in plan.outcome_measures]}
    return roles | ({"price": []} if roles["revenue"] else {}) | outcomes


def _outcome(given: Input, name: str) -> Field:
    if field := given.named(name):
        return field
    raise InputError(
        f"{given.label}: there is no column {name!r}, which `outcomes` names. It has {listing(given.fields)}."
    )


def read_events(given: Input, plan: ImpactConfig, cache: Cache) -> EventLog:
    roles = event_roles(given, plan)
    found = {role: fields[0] for role, fields in roles.items() if fields and role in _OPTIONAL}
    is_orders = _is_table_of_orders(given, found, plan)
    everything = cache.keep(_with_fixed_names(given, found, roles[OUTCOME], plan, is_orders))
    outcomes = [] if is_orders or "event" in found else [measure.numerator for measure in plan.outcome_measures]
    if outcomes and plan.repeats == "drop":
        marked = cache.keep(with_same_rows_marked(everything, outcomes), is_derived=True)
    else:
        marked = with_copies_marked(everything, cache) if "order" in found else everything.withColumn("copy", F.lit(""))
    is_within = _is_within(plan)
    counts = _count(marked, found, _has_money_sql(found, roles[OUTCOME], plan), plan)
    if counts["events_outside_period"] == counts["events"] > 0:
        raise InputError(f"{given.label}: no event has a time between `start` and `end`. Check both settings.")
    _refuse_currencies(found.get("currency"), counts.pop("first_currency"), counts.pop("last_currency"))
    counts |= settled_copies(counts.pop(REPEAT), counts.pop(TWIN), counts.pop("ordered"), plan.repeats, given.label)
    unmapped = _unmapped_names(everything.where(is_within)) if counts["events_unmapped"] else []
    if not plan.outcomes and not any(counts[kind] for kind in EVENT_NAMES):
        raise InputError(
            f"{given.label}: no row has a user and a known event. The events are called "
            f"{', '.join(map(repr, unmapped)) or 'nothing'}. Say which is which with event_names "
            "(--event click=NAME)."
        )
    kept = marked.where(f"user IS NOT NULL AND {is_kept_sql(plan.repeats)}")
    events, start = kept.where(is_within), plan.micros("start")
    counts |= settled_rows_per_user(events, outcomes, plan.repeats, given.label) if outcomes else {}
    counts |= {"rows_taken_for_purchases": counts["purchase"]} if is_orders else {}
    arms = arm_names(events, given.label) if "arm" in found and not plan.assignments else []
    teams = _names(events, "team", _TEAMS_SHOWN) if "team" in found else []
    days = count_days(events, plan.timezone) if "timestamp" in found else []
    has = {*found, *(kind for kind in EVENT_NAMES if counts[kind])}
    has |= {"revenue"} if "price" in has else set()
    has |= {"view"} if "click" in has else set()
    has -= set() if days else {"timestamp"}
    with_earlier = kept.where(f"({is_within}) OR time < {start}") if start is not None else events
    return EventLog(events, with_earlier, given.label, has, {**counts, "unmapped_names": unmapped}, arms, teams, days)


def _is_table_of_orders(given: Input, found: dict[str, Field], plan: ImpactConfig) -> bool:
    """Without an event column, the rows are either orders or `outcomes`. A price alone may be that of a viewed item."""
    if "event" in found:
        return False
    is_declined = given.is_declined("event")
    unread = [] if is_declined else [field for field in given.fields if suggests_kind_of_event(field.name)]
    if plan.outcomes:
        return "order" in found and not unread
    has_amount = "revenue" in found or ("price" in found and ("quantity" in found or is_declined))
    # With neither of these, a revenue is more likely each user's total.
    has_sales = has_amount and (is_declined or plan.assignments is not None or "timestamp" in found)
    if ("order" in found or has_sales) and not unread:
        return True
    if unread:
        raise InputError(
            f"{unread[0].place} may say what kind of event each row is. If it does, give "
            f"{setting('event', unread[0].name)}. If every row is a purchase, give {setting('event', None)}."
        )
    raise InputError(
        f"{given.label}: there is no event column. If a row holds what a user did in columns of numbers, or of "
        "yes and no, name those as `outcomes` (--outcomes NAME,...). If the rows are orders, name their id or their "
        f"amount with Columns(order=...) or Columns(revenue=..., event=None). Otherwise name the event column: "
        f"Columns(event=...) or --columns event=NAME. The columns are {listing(given.fields)}."
    )


def _with_fixed_names(
    given: Input, found: dict[str, Field], outcomes: Sequence[Field], plan: ImpactConfig, is_orders: bool
) -> DataFrame:
    def number(role: str) -> str:
        return number_sql(found[role], finite=True) if role in found else "double(NULL)"

    def text(role: str) -> str:
        return id_sql(found[role]) if role in found else "string(NULL)"

    name = _word(found["event"]) if "event" in found else "string(NULL)"
    kinds = " ".join(f"WHEN {sql.is_one_of(name, plan.names_of(kind))} THEN '{kind}'" for kind in EVENT_NAMES)
    units = f"coalesce({number('quantity')}, 1D)"
    revenue = number("revenue") if "revenue" in found else f"{number('price')} * {units}"
    if is_orders:
        # Orders that were joined to all users leave a row with no order and no amount for one who bought nothing.
        may_list_everyone = "order" in found or ("arm" in found and not plan.assignments)
        has_amount = f"coalesce({revenue} != 0, {not may_list_everyone})"
        kinds = f"WHEN {text('order')} IS NOT NULL OR {has_amount} THEN 'purchase'"
    time = time_sql(given.frame, found["timestamp"], plan.timezone) if "timestamp" in found else "bigint(NULL)"
    named = given.frame.selectExpr(
        f"{id_sql(given.require('user'))} AS user",
        f"{name} AS name",
        f"CASE {kinds} END AS kind",
        f"{_is_recommended(found.get('recommended'), plan)} AS is_recommended",
        f"{time} AS time",
        f"{units} AS units",
        f"{revenue} AS revenue",
        *(f"{text(role)} AS {role}_id" for role in ("order", "visit", "item")),
        *(f"{name_sql(found.get(role))} AS {role}" for role in ("arm", "team", "currency")),
        *(f"{_outcome_sql(field)} AS {OUTCOME}{place}" for place, field in enumerate(outcomes)),
    )
    # Shops log a return under a name of its own, or as a purchase with a minus on the quantity, the amount or both.
    is_return = "kind = 'return' OR kind = 'purchase' AND (units < 0 OR revenue < 0)"
    signed = {"kind": f"if({is_return}, 'return', kind)", "revenue": f"if({is_return}, -abs(revenue), revenue)"}
    return named.withColumns({column: F.expr(value) for column, value in signed.items()})


def name_sql(field: Field | None) -> str:
    """An arm's, a team's or a currency's name; NULL where it is missing."""
    return f"nullif({_word(field, fold=False)}, '')" if field else "string(NULL)"


def _outcome_sql(field: Field) -> str:
    number = number_sql(field, finite=True)
    if not isinstance(field.type, StringType):
        return number
    yes, no = (sql.is_one_of(_word(field), words) for words in (("yes", "y", "t"), ("no", "n", "f")))
    return f"CASE WHEN {yes} THEN 1D WHEN {no} THEN 0D ELSE {number} END"


def _has_money_sql(found: dict[str, Field], outcomes: Sequence[Field], plan: ImpactConfig) -> str:
    """Whether a row has an amount that one of the measures adds up."""
    amounts = [found.get("revenue"), found.get("price")]
    cases = [f"{OUTCOME}{i} != 0" for i, field in enumerate(outcomes) if field in amounts or suggests_money(field.name)]
    cases += [f"{IS_MONEY} AND revenue != 0"] if any("revenue" in measure.needs for measure in plan.metrics) else []
    return " OR ".join(cases) or "false"


def _refuse_currencies(field: Field | None, first: str | None, last: str | None) -> None:
    if field and first != last:
        raise InputError(
            f"{field.place} has several currencies, such as {first!r} and {last!r}, and their amounts cannot be added "
            "up. Convert them to one, or keep one with `where`. If they are already converted, give "
            f"{setting('currency', None)}."
        )


def _is_within(plan: ImpactPlan) -> str:
    limits_given = ((">=", plan.micros("start")), ("<", plan.micros("end")))
    return " AND ".join(f"time {sign} {micros}" for sign, micros in limits_given if micros is not None) or "true"


def _word(field: Field, *, fold: bool = True) -> str:
    word = sql.substitute(f"trim({word_sql(field)})", r"^(\d+)[.]0$", "$1")
    return f"lower({word})" if fold else word


def _is_recommended(field: Field | None, plan: ImpactPlan) -> str:
    if field is None:
        return "boolean(NULL)"
    word = f"nullif({_word(field)}, '')"
    if plan.recommended_values:
        return sql.is_one_of(word, plan.recommended_values)
    unclear = field.refuse("which is neither yes nor no. List the values that mean yes as recommended_values.")
    return (
        f"CASE WHEN {sql.is_one_of(word, _YES)} THEN true WHEN {sql.is_one_of(word, _NO)} THEN false "
        f"WHEN {word} IS NOT NULL THEN {unclear} END"
    )


def _count(events: DataFrame, found: dict[str, Field], has_money: str, plan: ImpactConfig) -> Record:
    is_within, is_sale = _is_within(plan), "kind = 'purchase'"
    lacking = {
        "events_without_placement": ("recommended", "is_recommended IS NULL"),
        "events_without_time": ("timestamp", "time IS NULL"),
        "events_without_visit": ("visit", "visit_id IS NULL"),
        "purchases_without_order": ("order", f"{is_sale} AND order_id IS NULL"),
        "purchases_without_revenue": ("revenue" if "revenue" in found else "price", f"{is_sale} AND revenue IS NULL"),
        "returns_without_revenue": (
            "revenue" if "revenue" in found else "price",
            "kind = 'return' AND revenue IS NULL",
        ),
    }
    cases = {
        "events_without_user": "user IS NULL",
        "events_unmapped": "user IS NOT NULL AND kind IS NULL" if "event" in found else "false",
        "events_without_outcome": " OR ".join(f"{m.numerator} IS NULL" for m in plan.outcome_measures) or "false",
        "ordered": f"{is_sale} AND user IS NOT NULL AND order_id IS NOT NULL",
        "same_rows_left_out": f"copy = '{SAME_ROW}'",
        **{copy: f"copy = '{copy}'" for copy in (REPEAT, TWIN)},
        **{kind: f"user IS NOT NULL AND kind = '{kind}'" for kind in EVENT_NAMES},
        **{name: case for name, (role, case) in lacking.items() if role in found},
    }
    if "team" in found:
        cases["clicks_without_team"] = "kind = 'click' AND team IS NULL"
    currency = f"if(({is_within} OR {plan.before is not None}) AND ({has_money}), upper(currency), NULL)"
    [counts] = aggregate(
        events,
        [],
        "count(*) AS events",
        f"count(*) - count_if({is_within}) AS events_outside_period",
        *(f"count_if({is_within} AND ({case})) AS `{name}`" for name, case in cases.items()),
        f"max(if({is_within}, time, NULL)) AS last_time",
        f"min({currency}) AS first_currency",
        f"max({currency}) AS last_currency",
    ).collect()
    return counts.asDict()


def _unmapped_names(events: DataFrame) -> list[str]:
    unmapped = events.where("kind IS NULL").groupBy("name").count().orderBy(F.desc("count"), "name")
    return [row["name"] for row in unmapped.take(_UNMAPPED_SHOWN)]


def _names(rows: DataFrame, column: str, most: int) -> list[str]:
    return [row[0] for row in rows.select(column).dropna().distinct().orderBy(column).take(most)]


def arm_names(rows: DataFrame, label: str) -> list[str]:
    names = _names(rows, "arm", limits.MAX_ARMS + 1)
    if len(names) > limits.MAX_ARMS:
        shown = ", ".join(map(repr, names[:5]))
        raise InputError(f"{label}: there are more than {limits.MAX_ARMS} arms, such as {shown}. Check the arm column.")
    return names


def second_of_day_sql(zone: str) -> str:
    """Of a row's `time`."""
    clock = wall_clock_sql("time", zone)
    return f"(hour({clock}) * 3600 + minute({clock}) * 60 + second({clock}))"


def count_days(events: DataFrame, zone: str) -> list[Day]:
    clock, second = wall_clock_sql("time", zone), second_of_day_sql(zone)
    timed = events.where("time IS NOT NULL").selectExpr("*", f"date({clock}) AS day", f"{second} AS second")
    days = aggregate(
        # Python has no date outside these years. Such events are strays by any measure.
        timed.where("year(day) BETWEEN 2 AND 9998"),
        ["day", "arm"],
        "count(DISTINCT user)",
        "count(*)",
        "count_if(kind = 'purchase')",
        "min(second)",
        "max(second)",
    )
    return [Day(*row) for row in days.collect()]
