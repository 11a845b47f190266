"""Counts the parts of a split, and refuses one that cannot have been meant."""

from typing import cast

from pyspark.sql import DataFrame

from sparkrec.config.dates import show_micros
from sparkrec.data.log_end import day_sql, end_of_log
from sparkrec.engine.frames import aggregate
from sparkrec.errors import InputError
from sparkrec.tasks.split.config import SplitPlan
from sparkrec.tasks.split.event_log import EventLog
from sparkrec.tasks.split.rows import LEFT_OUT_OF_SPLIT, PartSize, SplitCounts

_PARTS = ("train", "test", *LEFT_OUT_OF_SPLIT)


def count_parts(marked: DataFrame, events: EventLog, plan: SplitPlan) -> SplitCounts:
    """The sizes of all parts, in one pass over the `MARKED_EVENTS`."""
    # Each row counts for several ids, so its part is told once, before they are spread out.
    told = marked.selectExpr("*", *(f"part = '{part}' AS is_{part}" for part in _PARTS))
    ids = aggregate(
        told.selectExpr("*", f"inline({_ids_sql(events, plan)})"),
        ["kind", "id"],
        *(f"count_if(is_{part}) AS {part}" for part in _PARTS),
        "count_if(is_tie) AS ties",
        "bool_and(has_context) AS has_context",
        "max(if(is_train, time, NULL)) > min(if(is_test, time, NULL)) AS has_later_train",
        "min(time) AS first_time",
        "max(time) AS last_time",
        "count_if(NOT is_without_id) AS events",
    )
    totals = aggregate(
        ids,
        ["kind"],
        *(f"array(sum({part}), count_if({part} > 0 AND id IS NOT NULL)) AS {part}" for part in _PARTS),
        "count_if(test > 0 AND train = 0) AS cold",
        "sum(ties) AS ties",
        "count_if(test > 0 AND NOT has_context) AS without_context",
        "count_if(has_later_train) AS with_later_train",
        "min(first_time) AS first_time",
        "max(last_time) AS last_time",
        "collect_list(if(kind = 'day' AND id IS NOT NULL AND events > 0, array(last_time, events), NULL)) AS days",
    )
    kinds = {row.kind: row for row in totals.collect()}
    if not kinds:
        raise InputError(f"{events.label}: there are no rows. Check the source and its row filter.")
    users, items, requests = kinds["user"], kinds["item"], kinds.get("request")
    sizes = {part: PartSize(rows=users[part][0], users=users[part][1], items=items[part][1]) for part in _PARTS}
    last_time = end_of_log(map(tuple, kinds["day"].days)) if "day" in kinds else users.last_time
    _check(sizes, users.first_time, last_time, plan, events.label)
    others = {
        "cold_users": users.cold,
        "cold_items": items.cold,
        "ties": users.ties,
        "requests": requests.test[1] if requests else 0,
        "requests_without_context": requests.without_context if requests else 0,
        "users_with_later_train": users.with_later_train if requests else 0,
        "plan": plan.describe(),
    }
    return cast(SplitCounts, sizes | others)


def _ids_sql(events: EventLog, plan: SplitPlan) -> str:
    """An array of the `kind` and `id` of each thing that a row counts towards."""
    ids = ["struct('user' AS kind, user AS id)"]
    if plan.end is not None:
        ids.append(f"struct('day' AS kind, string({day_sql('time')}) AS id)")
    if events.by_request:
        ids.append("struct('request' AS kind, to_json(array(user, request)) AS id)")
    if not events.layout.array:
        return f"array({', '.join(ids)}, struct('item' AS kind, item AS id))"
    items = "transform(coalesce(item, array(NULL)), each -> struct('item' AS kind, each AS id))"
    return f"concat(array({', '.join(ids)}), {items})"


def _check(sizes: dict[str, PartSize], first: int | None, last: int | None, plan: SplitPlan, label: str) -> None:
    span = ""
    if first is not None and last is not None:
        span = f" The events run from {show_micros(first, plan.timezone)} to {show_micros(last, plan.timezone)}."
        if plan.outlasts(last):
            raise InputError(
                f"{label}: the test window ends at {plan.end}, after the data does, and an incomplete test period "
                f"makes a model look worse.{span} Wait for the data, move `end`, or raise grace_days "
                f"({plan.grace_days:g})."
            )
    for part in ("train", "test"):
        if not sizes[part]["rows"]:
            left_out = sum(sizes[reason]["rows"] for reason in LEFT_OUT_OF_SPLIT)
            raise InputError(
                f"{label}: the split leaves {part} empty, with {left_out:,} rows left out.{span} "
                "Check the cut, and the names of the user, item and timestamp columns."
            )
