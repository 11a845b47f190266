"""The rows of the table that says which items each list held."""

from typing import Annotated, TypedDict

from sparkrec.findings.table import Table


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
