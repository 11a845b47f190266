"""The rows of the tables that say which items: in each list, and by groups of items."""

from typing import Annotated, TypedDict

from sparkrec.findings.table import Table

# The groups by popularity, most popular first.
HEAD, LONG_TAIL, COLD = BANDS = ("head", "long_tail", "cold")
# What is measured of each group.
RECALL, EXPOSURE_SHARE = "recall", "exposure_share"
# The key of a run's `details` that has the name and type of each field of `item_columns`, as Spark's JSON schema.
ITEM_SCHEMA = "item_schema"


class ListRow(TypedDict):
    model: Annotated[str, "The model or baseline"]
    user_id: Annotated[str, "The user"]
    request_id: Annotated[str | None, "The request; NULL where each user has one list"]
    position: Annotated[int | None, "The item's first place in the list, from 1; NULL for a missed item", "INT"]
    item_id: Annotated[str, "An item that is in the top k, or relevant"]
    is_relevant: Annotated[bool, "Whether the item is relevant"]
    was_seen: Annotated[bool | None, "Whether the user had the item in train; NULL without train"]
    item_columns: Annotated[str | None, "JSON: the item's row in the input items"]


LISTS = Table(
    "lists",
    "Each list's top k, and the relevant items that it missed",
    ListRow,
    ("model", "user_id", "request_id", "item_id"),
)


class ItemGroupRow(TypedDict):
    model: Annotated[str, "The model or baseline"]
    grouped_by: Annotated[str, "popularity, or a column of the input items"]
    item_group: Annotated[str, "head, long_tail or cold; or the column's value"]
    metric: Annotated[str, "recall, or exposure_share"]
    k: Annotated[int | None, "The cut-off; NULL for none", "INT"]
    value: Annotated[float | None, "Recall of the group's relevant items, or the group's share of the slots shown"]
    ci_low: Annotated[float | None, "The lower end of the 95% interval"]
    ci_high: Annotated[float | None, "The upper end of the 95% interval"]
    users: Annotated[int, "For recall, users with a relevant item in the group; for exposure, users with a list"]
    items: Annotated[int, "The catalogue's items in the group"]
    standard_error: Annotated[float | None, "The value's standard error, raised where its interval is widened"]


ITEM_GROUPS = Table(
    "item_groups",
    "Recall and share of exposure by groups of items",
    ItemGroupRow,
    ("model", "grouped_by", "item_group", "metric", "k"),
)
