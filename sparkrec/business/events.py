"""Reads an event log, and finds out what it can answer."""

from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.errors import InputError
from sparkrec.inputs.ids import id_sql
from sparkrec.inputs.input import Field, Input
from sparkrec.inputs.numbers import number_sql
from sparkrec.inputs.times import time_sql
from sparkrec.records import Record
from sparkrec.spark import sql
from sparkrec.spark.cache import Cache
from sparkrec.spark.frames import aggregate, to_records
from sparkrec.spec.impact import EVENT_NAMES, ImpactPlan

_YES = ("true", "t", "yes", "y", "1", "recommended", "recommendation")
_NO = ("false", "f", "no", "n", "0", "other")
_UNMAPPED_SHOWN = 20
_OPTIONAL = ("recommended", "timestamp", "quantity", "price", "revenue", "order", "visit", "item", "arm")


@dataclass(frozen=True)
class EventLog:
    """`has` names the columns and the kinds of event that are there."""

    events: DataFrame
    label: str
    has: set[str]
    counts: Record


def read_events(given: Input, plan: ImpactPlan, cache: Cache) -> EventLog:
    found = {role: field for role in _OPTIONAL if (field := given.find(role))}

    def number(role: str) -> str:
        return number_sql(found[role], finite=True) if role in found else "double(NULL)"

    def text(role: str) -> str:
        return id_sql(found[role]) if role in found else "string(NULL)"

    name = _word(given.require("event"))
    kinds = " ".join(f"WHEN {sql.is_one_of(name, plan.names_of(kind))} THEN '{kind}'" for kind in EVENT_NAMES)
    units = f"coalesce({number('quantity')}, 1D)"
    time = time_sql(given.frame, found["timestamp"], plan.timezone) if "timestamp" in found else "bigint(NULL)"
    events = cache.keep(
        given.frame.selectExpr(
            f"{id_sql(given.require('user'))} AS user",
            f"{name} AS name",
            f"CASE {kinds} END AS kind",
            f"{_is_recommended(found.get('recommended'), plan)} AS is_recommended",
            f"{time} AS time",
            f"{units} AS units",
            f"{number('revenue') if 'revenue' in found else number('price') + ' * ' + units} AS revenue",
            *(f"{text(role)} AS {role}_id" for role in ("order", "visit", "item")),
            f"nullif({_word(found['arm'], fold=False)}, '') AS arm" if "arm" in found else "string(NULL) AS arm",
        )
    )
    counts = _count(events, found)
    if not any(counts[kind] for kind in EVENT_NAMES):
        raise InputError(
            f"{given.label}: no row has a user and a known event. The events are called "
            f"{', '.join(map(repr, counts['unmapped_names'])) or 'nothing'}. Say which is which with event_names "
            "(--event click=NAME)."
        )
    has = {*found, *(kind for kind in EVENT_NAMES if counts[kind])}
    has |= {"revenue"} if "price" in has else set()
    has |= {"view"} if "click" in has else set()
    has -= {"timestamp"} if counts["first_time"] is None else set()
    return EventLog(events.where("user IS NOT NULL"), given.label, has, counts)


def _word(field: Field, *, fold: bool = True) -> str:
    word = sql.substitute(f"trim(string({field.sql}))", r"^(\d+)[.]0$", "$1")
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


def _count(events: DataFrame, found: dict[str, Field]) -> Record:
    is_sale = "kind = 'purchase'"
    lacking = {
        "events_without_placement": ("recommended", "is_recommended IS NULL"),
        "events_without_time": ("timestamp", "time IS NULL"),
        "events_without_visit": ("visit", "visit_id IS NULL"),
        "purchases_without_order": ("order", f"{is_sale} AND order_id IS NULL"),
        "purchases_without_revenue": ("revenue" if "revenue" in found else "price", f"{is_sale} AND revenue IS NULL"),
    }
    [counts] = to_records(
        aggregate(
            events,
            [],
            "count(*) AS events",
            "count_if(user IS NULL) AS events_without_user",
            "count_if(user IS NOT NULL AND kind IS NULL) AS events_unmapped",
            *(f"count_if(user IS NOT NULL AND kind = '{kind}') AS {kind}" for kind in EVENT_NAMES),
            *(f"count_if({case}) AS {name}" for name, (role, case) in lacking.items() if role in found),
            "min(time) AS first_time",
            "max(time) AS last_time",
            "min(if(arm IS NULL, NULL, time)) AS first_arm_time",
        )
    )
    unmapped = events.where("kind IS NULL").groupBy("name").count().orderBy(F.desc("count"), "name")
    names = [row["name"] for row in unmapped.take(_UNMAPPED_SHOWN)] if counts["events_unmapped"] else []
    return counts | {"unmapped_names": names}
