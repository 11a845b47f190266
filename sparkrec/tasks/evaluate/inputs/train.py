"""What users had before the test: their items, and each item's popularity."""

from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.data.ids import Keys
from sparkrec.data.layout import ITEM_ROWS, Layout, item_rows
from sparkrec.data.times import time_sql
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import Schema, aggregate
from sparkrec.errors import InputError

_TIMED_ROWS = ITEM_ROWS.adding({"time": "In microseconds"})
TRAIN_PAIRS = Schema(
    "user and item in train",
    {
        "user": "The user's id",
        "item": "The item's id",
        "events": "How often the user had the item",
        "last_time": "When that last was, in microseconds. It is 0 unless a baseline needs the times.",
    },
)
TRAIN_USERS = Schema("user in train", {"user": "The user's id", "seen": "The items that the user had"})
TRAIN_ITEMS = Schema("item in train", {"item": "The item's id", "had_by": "How many users had it"})


@dataclass(frozen=True)
class Train:
    """The `TRAIN_PAIRS`, `TRAIN_USERS` and `TRAIN_ITEMS`, and totals over them. Only some baselines read the pairs."""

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
    rows = item_rows(layout, given.frame, keys, _TIMED_ROWS, time=time).where("is_row")
    sums = ("collect_set(item) AS seen", "count_if(item IS NULL) AS unusable", "max(time) AS time")
    by_user = cache.keep(aggregate(rows, ["user"], *sums))
    of_all = ("count_if(size(seen) > 0)", "max(size(seen))", "sum(unusable)", "max(time)")
    [totals] = by_user.selectExpr(*of_all).collect()
    if not totals[0]:
        raise InputError(f"{given.label}: no row has a user and an item. Check the source and its row filter.")
    users = TRAIN_USERS.select(by_user.where("size(seen) > 0"))
    pairs = TRAIN_PAIRS.aggregate(
        rows.where("item IS NOT NULL"), "user", "item", events="count(*)", last_time="max(time)"
    )
    items = TRAIN_ITEMS.aggregate(users.selectExpr("explode(seen) AS item"), "item", had_by="count(*)")
    return Train(given.label, cache.keep(pairs), users, cache.keep(items, is_derived=True), *totals)


def top_items(counted: DataFrame, n: int) -> DataFrame:
    """One row, with the `ranked` array of the n items most `had_by`. Ties go by id as text, descending."""
    keyed = counted.selectExpr("had_by", "CAST(item AS STRING) AS text", "item")
    best = keyed.orderBy(F.desc("had_by"), F.desc("text")).limit(n)
    return best.selectExpr("sort_array(collect_list(struct(had_by, text, item)), false).item AS ranked")
