"""Cuts an event log into train and test. Membership follows from the rows alone, so nothing needs caching."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

from pyspark.sql import DataFrame
from pyspark.sql import types as T
from pyspark.sql.types import StructType

from sparkrec.config.columns import ROLES, suggests
from sparkrec.config.dates import show_micros
from sparkrec.config.values import as_list
from sparkrec.data.ids import TEXT, find_basket, id_array_sql, id_sql, user_or_guest
from sparkrec.data.input import ORDER_BY, Field, Input, listing
from sparkrec.data.layout import Layout
from sparkrec.data.log_end import day_sql, end_of_log
from sparkrec.data.read import Reader
from sparkrec.data.shape import find_layout
from sparkrec.data.times import looks_like_date, time_sql
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import Schema, aggregate
from sparkrec.errors import InputError
from sparkrec.findings.findings import Findings
from sparkrec.tasks.split.config import SplitPlan
from sparkrec.tasks.split.rows import LEFT_OUT_OF_SPLIT, PartSize, SplitCounts

log = logging.getLogger(__name__)
# The kinds of column that an evaluation may ask about, or read without a name.
_TELLING = ("grade", "kind of event", "count of actions", "order status", "position")
# Rows without a user would all meet in one task. They need no window, so they are spread out.
_BY_USER = "PARTITION BY user, if(user IS NULL, xxhash64(item, time), 0)"

_PARTS = ("train", "test", *LEFT_OUT_OF_SPLIT)

EVENTS = Schema(
    "event",
    {
        "user": "The user's id as text",
        "request": "The request's id as text; NULL unless the split is by request",
        "item": "The item's id as text, or where a row lists several, the sorted array of their ids",
        "time": "In microseconds; NULL unless the split goes by time",
    },
    optional={"basket": "The basket's id as text, where the split keeps baskets together"},
)

MARKED_EVENTS = EVENTS.adding(
    {
        "part": "train, test, or the reason for being neither",
        "is_tie": "True in one row wherever the seed had to choose",
        "has_context": "Whether the row's user or request has an event before its test events",
    }
)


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
    reader.remember(given, events.layout.roles, plan.named_columns)
    events = replace(events, columns=columns_to_keep(events, segment_by))
    marked = cache.keep(mark_parts(events, plan))
    found = Findings(details={"split": count_parts(marked, events, plan)}, config={"split": plan.describe()})
    return as_parts(events, marked, plan), found


@dataclass(frozen=True)
class LogToSplit:
    """`rows` are `EVENTS`, with those of the input's own columns that `columns` names, and with the `order` columns.

    Those say, after `time`, which of two events came later.
    """

    layout: Layout
    rows: DataFrame
    columns: list[str]
    order: list[str]
    is_timed: bool
    by_request: bool

    @property
    def label(self) -> str:
        return self.layout.input.label


def as_parts(events: LogToSplit, marked: DataFrame, plan: SplitPlan) -> Parts:
    """Each part has only columns of the input, as any other input has."""

    def part(name: str) -> Input:
        rows = marked.where(f"part = '{name}'").select(*events.columns)
        return events.layout.input.narrowed(f"{name} from {events.label}", rows, split=dict(plan.describe()))

    return Parts(part("train"), part("test"))


def columns_to_keep(events: LogToSplit, segment_by: Sequence[str]) -> list[str]:
    """The input's columns that an evaluation can read."""
    layout, given = events.layout, events.layout.input
    read = [field for field in given.fields if _may_be_read(given, field)]
    read += filter(None, (layout.array, *map(given.named, segment_by)))
    return [field.sql for field in given.fields if any(field.sql in each.sql for each in read)]


def _may_be_read(given: Input, field: Field) -> bool:
    """The other columns need not be kept, or be readable."""
    is_telling = any(suggests(kind, field.name) for kind in _TELLING)
    return given.may_be(field, *ROLES) or is_telling or isinstance(field.type, StructType)


def mark_parts(events: LogToSplit, plan: SplitPlan) -> DataFrame:
    """The `MARKED_EVENTS`, with the input's own columns that the log names."""
    rows = _at_start_of_basket(events) if plan.basket else events.rows
    rows = rows.selectExpr("*", f"{_settled_part(events, plan)} AS part")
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
    return MARKED_EVENTS.select(rows, time="own_time" if plan.basket else "time", further=events.columns)


def _at_start_of_basket(events: LogToSplit) -> DataFrame:
    """Gives each row the time and the order of its basket's first row, and keeps its `own_time`."""
    moment = ["time", *events.order]
    earliest_first = ", ".join(f"{name} NULLS LAST" for name in moment)
    of_basket = f"{_BY_USER}, basket ORDER BY {earliest_first} ROWS UNBOUNDED PRECEDING"
    firsts = (f"first_value({name}) OVER ({of_basket}) AS {name}" for name in moment)
    return events.rows.selectExpr("user", "request", "item", "basket", "time AS own_time", *firsts, *events.columns)


def _settled_part(events: LogToSplit, plan: SplitPlan) -> str:
    """The part of a row that no other row has a say in; otherwise NULL."""
    times = ["time"] if events.is_timed else events.order if plan.last else []
    cases = {
        "without_id": "user IS NULL OR item IS NULL",
        "without_request": events.by_request and "request IS NULL",
        "without_basket": plan.basket and "basket IS NULL",
        "without_time": " AND ".join(f"{name} IS NULL" for name in times),
        "after_end": plan.end is not None and f"time >= {plan.end_micros}L",
        "train": plan.train_end_micros is not None and f"time < {plan.train_end_micros}L",
    }
    whens = (f"WHEN {condition} THEN '{part}'" for part, condition in cases.items() if condition)
    return f"CASE {' '.join(whens)} END"


def _reassign(rows: DataFrame, part: str) -> DataFrame:
    return rows.selectExpr(*(name for name in rows.columns if name != "part"), f"{part} AS part")


def _by_last(rows: DataFrame, events: LogToSplit, plan: SplitPlan) -> DataFrame:
    """The rows of one basket share a place. So do those with the same item at the same moment, which are copies."""
    moment, unit = ["time", *events.order], "basket" if plan.basket else "item"
    latest_first = ", ".join(f"{name} DESC NULLS LAST" for name in moment)
    owner = f"{_BY_USER}, request"
    # With `part` first, the rows that are still to be placed come first, and the others take no place from them.
    ordered = f"{owner} ORDER BY part NULLS FIRST, {latest_first}, xxhash64({plan.seed}L, user, {unit}), {unit}"
    is_same_moment = " AND ".join(f"lag({name}) OVER ({ordered}) <=> {name}" for name in moment)
    placed = rows.selectExpr(
        "*",
        f"dense_rank() OVER ({ordered}) AS place",
        f"{is_same_moment} AND lag({unit}) OVER ({ordered}) != {unit} AS follows_a_tie",
    )
    is_earlier = f"part = 'train' OR (part IS NULL AND place > {plan.last})"
    placed = placed.selectExpr(
        "*",
        f"part IS NULL AND place = {plan.last} + 1 AND follows_a_tie AS is_tie",
        f"count_if({is_earlier}) OVER ({owner}) > 0 AS has_context",
    )
    earlier = "train" if plan.train_until is None else "context"
    return _reassign(placed, f"coalesce(part, if(place <= {plan.last}, 'test', '{earlier}'))")


def _by_share(rows: DataFrame, events: LogToSplit, plan: SplitPlan) -> DataFrame:
    window, unit = f"{_BY_USER}, part", "basket" if plan.basket else "item"
    order = ", ".join([f"xxhash64({plan.seed}L, user, {unit})", unit, "time", *events.order])
    placed = rows.selectExpr("*", f"dense_rank() OVER ({window} ORDER BY {order}) AS place")
    count = f"bigint(max(place) OVER ({window}))"
    is_test = f"place <= least(round({count} * {plan.share}), {count} - 1)"
    return _reassign(placed, f"coalesce(part, if({is_test}, 'test', 'train'))")


def _without_cold_items(rows: DataFrame, events: LogToSplit) -> DataFrame:
    known, item = rows.where("part = 'train'").selectExpr("item AS id"), "item"
    if events.layout.array:
        known, item = known.selectExpr("explode(id) AS id"), "get(item, 0)"
        rows = one_item_per_row(events.layout, rows, "part = 'test'").drop("item")
        rows = rows.selectExpr("*", f"{item_sql(events.layout)} AS item")
    known = known.distinct().selectExpr("id", "true AS is_known")
    joined = rows.selectExpr("*", f"{item} AS id").join(known, "id", "left")
    return _reassign(joined, "if(part = 'test' AND is_known IS NULL, 'cold_item', part)")


def read_event_log(given: Input, plan: SplitPlan) -> LogToSplit:
    layout = find_layout(given)
    frame, time = given.frame, layout.find("timestamp")
    order = [_order_field(layout, name) for name in as_list(plan.order_by)]
    # A row with a time of its own is one event, such as an order. Otherwise each element of its array is one.
    if layout.array and (any(field.is_member for field in filter(None, [time, *order])) or not (time or order)):
        frame = one_item_per_row(layout, frame).selectExpr("*", f"get({layout.array.sql}, 0) AS element")
    has_limits = plan.train_end_micros is not None or plan.end is not None
    is_timed = has_limits or (plan.last is not None and (time is not None or not order))
    micros = time_sql(frame, time or given.require("timestamp"), plan.timezone) if is_timed else "bigint(NULL)"
    keys = [key for field in order for key in _sort_keys(frame, field, plan.timezone)]
    if time and not is_timed:
        # A share needs a time only to tell a repeat from a copy, so it need not be readable.
        keys = [time.sql]
    basket = find_basket(given, plan.basket) if plan.basket else None
    is_by_request = plan.last and layout.is_request_named and layout.has_user and not basket
    request = layout.request if is_by_request else None
    user = user_or_guest(layout.user, layout.request) if layout.request and layout.has_user else layout.user
    layout = replace(layout, roles={**layout.with_roles(timestamp=time, basket=basket).roles, ORDER_BY: order})
    columns, ordering = [field.sql for field in given.fields], {f"order{i}": key for i, key in enumerate(keys)}
    rows = EVENTS.select(
        frame,
        user=id_sql(user),
        request=id_sql(request) if request else "string(NULL)",
        item=item_sql(layout),
        time=micros,
        **({"basket": id_sql(basket)} if basket else {}),
        further=[*columns, *(f"{key} AS {name}" for name, key in ordering.items())],
    )
    return LogToSplit(layout, rows, columns, list(ordering), is_timed, request is not None)


def item_sql(layout: Layout) -> str:
    if not layout.array:
        return id_sql(layout.item)
    ids = id_array_sql(layout.id_array, layout.item, TEXT)
    return f"if(size({ids}) > 0, sort_array({ids}), NULL)"


def one_item_per_row(layout: Layout, rows: DataFrame, where: str = "true") -> DataFrame:
    """Cuts the arrays of these rows into arrays of one, so that the columns stay as they are."""
    array = layout.array
    assert array is not None
    if array.sql not in rows.columns:
        raise InputError(
            f"{array.place} lists several items, and this split has to take them apart, which it can only do with "
            "an array that is a column of its own. Give such an array, or a row per item."
        )
    pieces = f"if({where} AND size({array.sql}) > 1, transform({array.sql}, each -> array(each)), array({array.sql}))"
    return rows.selectExpr(*(f"explode({pieces}) AS {name}" if name == array.sql else name for name in rows.columns))


def _order_field(layout: Layout, name: str) -> Field:
    given = layout.input
    inner = layout.members
    field = given.named(name, inner) or given.named(name)
    if field is None:
        raise InputError(
            f"{given.label}: there is no column {name!r} for order_by. The columns are {listing(given.fields + inner)}."
        )
    if not isinstance(field.type, T.AtomicType):
        raise InputError(f"{field.place} is {field.type.simpleString()}, but order_by needs numbers, times or text.")
    return field


def _sort_keys(frame: DataFrame, field: Field, zone: str) -> Sequence[str]:
    """Text that holds numbers or times sorts as those do: 9 before 10."""
    if not isinstance(field.type, T.StringType):
        return [field.sql]
    text = f"nullif(trim({field.sql}), '')"
    sample = [row[0] for row in frame.selectExpr(text).dropna().take(100)]
    if sample and all(map(looks_like_date, sample)):
        return [time_sql(frame, field, zone)]
    number = f"try_cast(replace({text}, ',', '.') AS DECIMAL(38, 12))"
    return [number, f"if({number} IS NULL, {text}, NULL)"]


def count_parts(marked: DataFrame, events: LogToSplit, plan: SplitPlan) -> SplitCounts:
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


def _ids_sql(events: LogToSplit, plan: SplitPlan) -> str:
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
