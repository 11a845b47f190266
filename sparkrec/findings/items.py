"""The rows of the tables about items: those that each list held, and the figures of groups of them."""

from typing import Annotated, TypedDict

from sparkrec.config.columns import fold_name
from sparkrec.findings.table import Table


class ListRow(TypedDict):
    model: Annotated[str, "The model or baseline"]
    user_id: Annotated[str, "The user"]
    request_id: Annotated[str | None, "The request; NULL where each user has one list"]
    position: Annotated[int | None, "The item's first place in the list, from 1; NULL for a missed item", "INT"]
    item_id: Annotated[str, "An item that is in the top k, or relevant"]
    is_relevant: Annotated[bool | None, "Whether the item is relevant; NULL without truth"]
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


def is_of_group(row: ItemGroupRow, named: tuple[str, str]) -> bool:
    """Whether the row is of the group that a rule has `named`."""
    return (fold_name(row["grouped_by"]), row["item_group"]) == (fold_name(named[0]), named[1])
