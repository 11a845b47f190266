"""What users had before the test: their items, and each item's popularity."""

from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.data.keys import Keys
from sparkrec.data.layout import Layout, item_rows
from sparkrec.data.times import time_sql
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import aggregate
from sparkrec.errors import InputError


@dataclass(frozen=True)
class Train:
    """`pairs` has `user`, `item`, `events` and `last_time`; `users` has each `user` and the items `seen`; `items` has
    each `item` and how many users it was `had_by`. Times are read only where a baseline needs them."""

    label: str
    pairs: DataFrame
    users: DataFrame
    items: DataFrame
    user_count: int
    longest_history: int
    rows_without_id: int
    last_time: int | None


def read_train(layout: Layout, keys: Keys, cache: Cache, *, times_in: str | None = None) -> Train:
    """`times_in` is the time zone, where the times are needed."""
    given = layout.input
    time = time_sql(given.frame, given.require("timestamp"), times_in) if times_in else "0L"
    rows = item_rows(layout, given.frame, keys, f"{time} AS time").where("is_row")
    counted = cache.keep(aggregate(rows, ["user", "item"], "count(*) AS events", "max(time) AS last_time"))
    by_user = aggregate(
        counted, ["user"], "count(item) AS items", "sum(if(item IS NULL, events, 0)) AS unusable", "max(last_time) AS t"
    )
    [totals] = by_user.selectExpr("count_if(items > 0)", "max(items)", "sum(unusable)", "max(t)").collect()
    if not totals[0]:
        raise InputError(f"{given.label}: no row has a user and an item. Check the source and its row filter.")
    pairs = counted.where("item IS NOT NULL")
    items = cache.keep(aggregate(pairs, ["item"], "count(*) AS had_by"), is_derived=True)
    return Train(given.label, pairs, aggregate(pairs, ["user"], "collect_list(item) AS seen"), items, *totals)


def top_items(counted: DataFrame, n: int) -> DataFrame:
    """One row, with the `ranked` array of the n items most `had_by`. Ties go by id as text, descending."""
    keyed = counted.selectExpr("had_by", "CAST(item AS STRING) AS text", "item")
    best = keyed.orderBy(F.desc("had_by"), F.desc("text")).limit(n)
    return best.selectExpr("sort_array(collect_list(struct(had_by, text, item)), false).item AS ranked")
