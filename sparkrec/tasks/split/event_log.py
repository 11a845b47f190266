"""An event log of any shape, as rows with the few columns that a split goes by."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from sparkrec.config.values import as_list
from sparkrec.data.ids import TEXT, id_array_sql, id_sql
from sparkrec.data.input import Field, Input, listing
from sparkrec.data.layout import Layout
from sparkrec.data.reading import ORDER_BY
from sparkrec.data.request import user_or_guest
from sparkrec.data.shape import find_layout
from sparkrec.data.times import looks_like_date, time_sql
from sparkrec.engine.schema import Schema
from sparkrec.errors import InputError
from sparkrec.tasks.split.config import SplitPlan

EVENTS = Schema(
    "event",
    {
        "user": "The user's id as text",
        "request": "The request's id as text; NULL unless the split is by request",
        "item": "The item's id as text, or where a row lists several, the sorted array of their ids",
        "time": "In microseconds; NULL unless the split goes by time",
    },
)


@dataclass(frozen=True)
class EventLog:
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


def read_event_log(given: Input, plan: SplitPlan) -> EventLog:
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
    request = layout.request if plan.last and layout.is_request_named and layout.has_user else None
    user = user_or_guest(layout.user, layout.request) if layout.request and layout.has_user else layout.user
    layout = replace(layout, roles={**layout.with_roles(timestamp=time).roles, ORDER_BY: order})
    columns, ordering = [field.sql for field in given.fields], {f"order{i}": key for i, key in enumerate(keys)}
    rows = EVENTS.select(
        frame,
        user=id_sql(user),
        request=id_sql(request) if request else "string(NULL)",
        item=item_sql(layout),
        time=micros,
        further=[*columns, *(f"{key} AS {name}" for name, key in ordering.items())],
    )
    return EventLog(layout, rows, columns, list(ordering), is_timed, request is not None)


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
