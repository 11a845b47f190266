"""Refuses lists that are padded with a filler, or ordered in two ways."""

import re
from typing import TypedDict

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.data.evidence import HANDFUL, is_most, is_widespread
from sparkrec.data.layout import Layout
from sparkrec.engine.frames import aggregate, collect
from sparkrec.errors import InputError

_USUAL_FILLER = re.compile(r"-\d{1,4}|[<\[_]*(pad|padding|none|null|nan|unk)[>\]_]*", re.IGNORECASE)


class _Repeated(TypedDict):
    """An item that is repeated at an end of some lists."""

    item: str
    lists: int
    repeats: int


def check_no_filler(lists: DataFrame, all_lists: int, all_repeats: int, label: str) -> None:
    repeating = lists.where("repeating_list IS NOT NULL").selectExpr("repeating_list AS items")
    ends = repeating.selectExpr("items", "explode(array_distinct(array(items[0], element_at(items, -1)))) AS id")
    repeated = ends.selectExpr("string(id) AS item", "size(items) - size(array_remove(items, id)) - 1 AS repeats")
    totals = aggregate(
        repeated.where("item IS NOT NULL AND repeats > 0"), ["item"], "count(*) AS lists", "sum(repeats) AS repeats"
    )
    for found in collect(totals.orderBy(F.desc("repeats"), "item").limit(1), _Repeated):
        item, filled, repeats = found["item"], found["lists"], found["repeats"]
        pads_many = filled > HANDFUL and repeats >= 2 * filled and is_most(repeats, all_repeats)
        if pads_many or (_USUAL_FILLER.fullmatch(item) and is_widespread(filled, all_lists)):
            raise InputError(
                f"{label}: {item!r} appears several times in {filled:,} of the lists, so it seems to be a filler that "
                "pads short lists, not a real item. Take it out of lists and truth: "
                f"exclude=Exclude(items=[{item!r}]), --exclude-items={item}, or `exclude` in a job file. If it is an "
                "item, say so with trust_ids=True or --trust-ids."
            )


def check_one_order(layout: Layout, counts: dict[str, int], label: str) -> None:
    lists, given, rank = counts["lists_out_of_order"], layout.input, layout.column("rank")
    # A position may be where an earlier model showed the item, and a new one may change only some of its lists.
    is_telling = is_widespread if rank and not given.may_be(rank, "rank") else is_most
    if layout.rival is None or not is_telling(lists, counts["lists_of_several_items"]):
        return
    score = layout.rival.name
    if rank:
        raise InputError(
            f"{label}: the columns {score!r} and {rank.name!r} order {lists:,} of the lists differently. For the order "
            f"of {score!r}, give {given.answer('score', score)}. For that of {rank.name!r}, give "
            f"{given.answer('rank', rank.name)}."
        )
    raise InputError(
        f"{label}: the items are not in the order of their {score!r} in {lists:,} of the lists. For the scores' "
        f"order, give {given.answer('score', score)}. For the listed one, give {given.answer('score', None)}."
    )
