"""Reads an event log, and finds out what it can answer."""

from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.config import limits
from sparkrec.data.ids import id_sql, word_sql
from sparkrec.data.input import Field, Input, Roles
from sparkrec.data.numbers import number_sql
from sparkrec.data.times import time_sql, wall_clock_sql
from sparkrec.engine import sql
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import aggregate
from sparkrec.errors import InputError
from sparkrec.tasks.impact.config import EVENT_NAMES, ImpactPlan
from sparkrec.tasks.impact.days import Day

_YES = ("true", "t", "yes", "y", "1", "recommended", "recommendation")
_NO = ("false", "f", "no", "n", "0", "other")
_UNMAPPED_SHOWN = 20
_OPTIONAL = ("recommended", "timestamp", "quantity", "price", "revenue", "order", "visit", "item", "arm")


@dataclass(frozen=True)
class EventLog:
    """The events that have a user and lie within the plan's `start` and `end`.

    `has` names the columns and the kinds of event that are there. `days` is empty in a log without times.
    """

    events: DataFrame
    label: str
    has: set[str]
    counts: dict[str, int | list[str]]
    arms: list[str]
    days: list[Day]


def event_roles(given: Input) -> Roles:
    """The price is only for a log without a revenue."""
    roles = dict(given.find_roles("user", "event", *_OPTIONAL))
    return roles | {"price": []} if roles["revenue"] else roles


def read_events(given: Input, plan: ImpactPlan, cache: Cache) -> EventLog:
    found = {role: fields[0] for role, fields in event_roles(given).items() if fields and role in _OPTIONAL}

    def number(role: str) -> str:
        return number_sql(found[role], finite=True) if role in found else "double(NULL)"

    def text(role: str) -> str:
        return id_sql(found[role]) if role in found else "string(NULL)"

    name = _word(given.require("event"))
    kinds = " ".join(f"WHEN {sql.is_one_of(name, plan.names_of(kind))} THEN '{kind}'" for kind in EVENT_NAMES)
    units = f"coalesce({number('quantity')}, 1D)"
    revenue = number("revenue") if "revenue" in found else f"{number('price')} * {units}"
    time = time_sql(given.frame, found["timestamp"], plan.timezone) if "timestamp" in found else "bigint(NULL)"
    arm = _word(found["arm"], fold=False) if "arm" in found else "string(NULL)"
    named = given.frame.selectExpr(
        f"{id_sql(given.require('user'))} AS user",
        f"{name} AS name",
        f"CASE {kinds} END AS kind",
        f"{_is_recommended(found.get('recommended'), plan)} AS is_recommended",
        f"{time} AS time",
        f"{units} AS units",
        f"{revenue} AS revenue",
        *(f"{text(role)} AS {role}_id" for role in ("order", "visit", "item")),
        f"nullif({arm}, '') AS arm",
    )
    # Shops log a return under a name of its own, or as a purchase with a minus on the quantity, the amount or both.
    is_return = "kind = 'return' OR kind = 'purchase' AND (units < 0 OR revenue < 0)"
    signed = {"kind": f"if({is_return}, 'return', kind)", "revenue": f"if({is_return}, -abs(revenue), revenue)"}
    everything = cache.keep(named.withColumns({column: F.expr(value) for column, value in signed.items()}))
    is_within = _is_within(plan)
    counts = _count(everything, found, is_within)
    if counts.get("events_outside_period") == counts["events"] > 0:
        raise InputError(f"{given.label}: no event has a time from `start` on and before `end`. Check those two.")
    within = everything.where(is_within)
    unmapped = _unmapped_names(within) if counts["events_unmapped"] else []
    if not any(counts[kind] for kind in EVENT_NAMES):
        raise InputError(
            f"{given.label}: no row has a user and a known event. The events are called "
            f"{', '.join(map(repr, unmapped)) or 'nothing'}. Say which is which with event_names "
            "(--event click=NAME)."
        )
    events = within.where("user IS NOT NULL")
    arms = _arm_names(events, given.label) if "arm" in found else []
    days = _count_days(events, plan.timezone) if "timestamp" in found else []
    has = {*found, *(kind for kind in EVENT_NAMES if counts[kind])}
    has |= {"revenue"} if "price" in has else set()
    has |= {"view"} if "click" in has else set()
    has -= set() if days else {"timestamp"}
    return EventLog(events, given.label, has, {**counts, "unmapped_names": unmapped}, arms, days)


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


def _count(events: DataFrame, found: dict[str, Field], is_within: str) -> dict[str, int]:
    is_sale = "kind = 'purchase'"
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
        "events_unmapped": "user IS NOT NULL AND kind IS NULL",
        **{kind: f"user IS NOT NULL AND kind = '{kind}'" for kind in EVENT_NAMES},
        **{name: case for name, (role, case) in lacking.items() if role in found},
    }
    [counts] = aggregate(
        events,
        [],
        "count(*) AS events",
        f"count(*) - count_if({is_within}) AS events_outside_period",
        *(f"count_if({is_within} AND {case}) AS `{name}`" for name, case in cases.items()),
    ).collect()
    return counts.asDict()


def _unmapped_names(events: DataFrame) -> list[str]:
    unmapped = events.where("kind IS NULL").groupBy("name").count().orderBy(F.desc("count"), "name")
    return [row["name"] for row in unmapped.take(_UNMAPPED_SHOWN)]


def _arm_names(events: DataFrame, label: str) -> list[str]:
    found = events.where("arm IS NOT NULL").select("arm").distinct().orderBy("arm").take(limits.MAX_ARMS + 1)
    names = [row.arm for row in found]
    if len(names) > limits.MAX_ARMS:
        shown = ", ".join(map(repr, names[:5]))
        raise InputError(f"{label}: there are more than {limits.MAX_ARMS} arms, such as {shown}. Check the arm column.")
    return names


def _count_days(events: DataFrame, zone: str) -> list[Day]:
    clock = wall_clock_sql("time", zone)
    second = f"hour({clock}) * 3600 + minute({clock}) * 60 + second({clock})"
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
