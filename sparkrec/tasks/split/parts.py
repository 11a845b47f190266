"""Cuts an event log into train and test. Membership follows from the rows alone, so nothing needs caching."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from sparkrec.config.column_names import suggests
from sparkrec.config.columns import ROLES
from sparkrec.config.values import as_list
from sparkrec.data.input import Field, Input
from sparkrec.data.read import Reader
from sparkrec.engine.cache import Cache
from sparkrec.findings.findings import Findings
from sparkrec.tasks.split.config import SplitPlan
from sparkrec.tasks.split.counting import count_parts
from sparkrec.tasks.split.event_log import EVENTS, EventLog, item_sql, one_item_per_row, read_event_log

log = logging.getLogger(__name__)

MARKED_EVENTS = EVENTS.adding(
    {
        "part": "train, test, or the reason for being neither",
        "is_tie": "True in one row wherever the seed had to choose",
        "has_context": "Whether the row's user or request has an event before its test events",
    }
)
# The kinds of column that an evaluation may ask about, or read without a name.
_TELLING = ("grade", "kind of event", "count of actions", "order status", "position")
# Rows without a user would all meet in one task. They need no window, so they are spread out.
_BY_USER = "PARTITION BY user, if(user IS NULL, xxhash64(item, time), 0)"


@dataclass(frozen=True)
class Parts:
    """The train and the test that a split has made."""

    train: Input
    test: Input


def split_for_job(
    reader: Reader, given: Input, plan: SplitPlan, cache: Cache, segment_by: Sequence[str] = ()
) -> tuple[Parts, Findings]:
    """The two parts as a job's inputs, and what the split counted."""
    log.info("Splitting")
    events = read_event_log(given, plan)
    reader.remember(given, events.layout.roles, as_list(plan.order_by))
    events = replace(events, columns=columns_to_keep(events, segment_by))
    marked = cache.keep(mark_parts(events, plan))
    found = Findings(details={"split": count_parts(marked, events, plan)}, config={"split": plan.describe()})
    return as_parts(events, marked, plan), found


def as_parts(events: EventLog, marked: DataFrame, plan: SplitPlan) -> Parts:
    """Each part has only columns of the input, as any other input has."""

    def part(name: str) -> Input:
        rows = marked.where(f"part = '{name}'").select(*events.columns)
        return events.layout.input.narrowed(f"{name} from {events.label}", rows, split=dict(plan.describe()))

    return Parts(part("train"), part("test"))


def columns_to_keep(events: EventLog, segment_by: Sequence[str]) -> list[str]:
    """The input's columns that an evaluation can read."""
    layout, given = events.layout, events.layout.input
    read = [field for field in given.fields if _may_be_read(given, field)]
    read += filter(None, (layout.array, *map(given.named, segment_by)))
    return [field.sql for field in given.fields if any(field.sql in each.sql for each in read)]


def _may_be_read(given: Input, field: Field) -> bool:
    """The other columns need not be kept, or be readable."""
    is_telling = any(suggests(kind, field.name) for kind in _TELLING)
    return given.may_be(field, *ROLES) or is_telling or isinstance(field.type, StructType)


def mark_parts(events: EventLog, plan: SplitPlan) -> DataFrame:
    """The `MARKED_EVENTS`, with the input's own columns that the log names."""
    rows = events.rows.selectExpr("*", f"{_settled_part(events, plan)} AS part")
    if plan.last is not None:
        rows = _by_last(rows, events, plan)
    else:
        rows = rows.selectExpr("*", "false AS is_tie", "true AS has_context")
        rows = _reassign(rows, "coalesce(part, 'test')") if plan.share is None else _by_share(rows, events, plan)
    if plan.min_history or plan.drop_cold_users:
        history = f"count_if(part IN ('train', 'context')) OVER ({_BY_USER})"
        is_cold = f"{plan.drop_cold_users} AND count_if(part = 'train') OVER ({_BY_USER}) = 0"
        rows = _reassign(
            rows,
            f"CASE WHEN part != 'test' THEN part WHEN {is_cold} THEN 'cold_user' "
            f"WHEN {history} < {plan.min_history} THEN 'short_history' ELSE part END",
        )
    if plan.drop_cold_items:
        rows = _without_cold_items(rows, events)
    return MARKED_EVENTS.select(rows, further=events.columns)


def _settled_part(events: EventLog, plan: SplitPlan) -> str:
    """The part of a row that no other row has a say in; otherwise NULL."""
    times = ["time"] if events.is_timed else events.order if plan.last else []
    cases = {
        "without_id": "user IS NULL OR item IS NULL",
        "without_request": events.by_request and "request IS NULL",
        "without_time": " AND ".join(f"{name} IS NULL" for name in times),
        "after_end": plan.end is not None and f"time >= {plan.end_micros}L",
        "train": plan.train_end_micros is not None and f"time < {plan.train_end_micros}L",
    }
    whens = (f"WHEN {condition} THEN '{part}'" for part, condition in cases.items() if condition)
    return f"CASE {' '.join(whens)} END"


def _reassign(rows: DataFrame, part: str) -> DataFrame:
    return rows.selectExpr(*(name for name in rows.columns if name != "part"), f"{part} AS part")


def _by_last(rows: DataFrame, events: EventLog, plan: SplitPlan) -> DataFrame:
    """Rows with the same item at the same moment are copies of one event, and share a place."""
    moment = ["time", *events.order]
    latest_first = ", ".join(f"{name} DESC NULLS LAST" for name in moment)
    owner = f"{_BY_USER}, request"
    # With `part` first, the rows that are still to be placed come first, and the others take no place from them.
    ordered = f"{owner} ORDER BY part NULLS FIRST, {latest_first}, xxhash64({plan.seed}L, user, item), item"
    is_same_moment = " AND ".join(f"lag({name}) OVER ({ordered}) <=> {name}" for name in moment)
    placed = rows.selectExpr(
        "*",
        f"dense_rank() OVER ({ordered}) AS place",
        f"{is_same_moment} AND lag(item) OVER ({ordered}) != item AS follows_a_tie",
    )
    is_earlier = f"part = 'train' OR (part IS NULL AND place > {plan.last})"
    placed = placed.selectExpr(
        "*",
        f"part IS NULL AND place = {plan.last} + 1 AND follows_a_tie AS is_tie",
        f"count_if({is_earlier}) OVER ({owner}) > 0 AS has_context",
    )
    earlier = "train" if plan.train_until is None else "context"
    return _reassign(placed, f"coalesce(part, if(place <= {plan.last}, 'test', '{earlier}'))")


def _by_share(rows: DataFrame, events: EventLog, plan: SplitPlan) -> DataFrame:
    window = f"{_BY_USER}, part"
    order = ", ".join([f"xxhash64({plan.seed}L, user, item)", "item", "time", *events.order])
    placed = rows.selectExpr("*", f"dense_rank() OVER ({window} ORDER BY {order}) AS place")
    count = f"bigint(max(place) OVER ({window}))"
    is_test = f"place <= least(round({count} * {plan.share}), {count} - 1)"
    return _reassign(placed, f"coalesce(part, if({is_test}, 'test', 'train'))")


def _without_cold_items(rows: DataFrame, events: EventLog) -> DataFrame:
    known, item = rows.where("part = 'train'").selectExpr("item AS id"), "item"
    if events.layout.array:
        known, item = known.selectExpr("explode(id) AS id"), "get(item, 0)"
        rows = one_item_per_row(events.layout, rows, "part = 'test'").drop("item")
        rows = rows.selectExpr("*", f"{item_sql(events.layout)} AS item")
    known = known.distinct().selectExpr("id", "true AS is_known")
    joined = rows.selectExpr("*", f"{item} AS id").join(known, "id", "left")
    return _reassign(joined, "if(part = 'test' AND is_known IS NULL, 'cold_item', part)")
