"""What users had before the test: their items, and each item's popularity."""

from functools import cached_property

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.errors import InputError
from sparkrec.inputs.ids import Keys
from sparkrec.inputs.layout import Layout, item_rows
from sparkrec.inputs.times import time_sql
from sparkrec.records import Record
from sparkrec.spark.cache import Cache
from sparkrec.spark.frames import aggregate, to_records


class Train:
    """`pairs` has `user`, `item`, `events` and, where asked for, the `last_time`."""

    def __init__(self, layout: Layout, keys: Keys, cache: Cache, *, with_time: bool) -> None:
        given = layout.input
        time = time_sql(given.frame, given.require("timestamp")) if with_time else "0L"
        rows = item_rows(layout, given.frame, keys, f"{time} AS time").where("is_row")
        self.label = given.label
        self._cache = cache
        self._all = cache.keep(aggregate(rows, ["user", "item"], "count(*) AS events", "max(time) AS last_time"))
        self.pairs = self._all.where("item IS NOT NULL")

    @cached_property
    def counts(self) -> Record:
        counted = aggregate(
            self._all,
            [],
            "count(DISTINCT if(item IS NULL, NULL, user)) AS users",
            "coalesce(sum(if(item IS NULL, events, 0)), 0) AS train_rows_without_id",
            "max(last_time) AS last_time",
        )
        [counts] = to_records(counted)
        if not counts["users"]:
            raise InputError(f"{self.label}: no row has a user and an item. Check the source and its row filter.")
        return counts

    @cached_property
    def users(self) -> DataFrame:
        """`user`, and the items `seen`."""
        return aggregate(self.pairs, ["user"], "collect_list(item) AS seen")

    @cached_property
    def items(self) -> DataFrame:
        """`item`, and how many users it was `had_by`."""
        return self._cache.keep(aggregate(self.pairs, ["item"], "count(*) AS had_by"), is_derived=True)

    @cached_property
    def longest_history(self) -> int:
        return int(self.users.selectExpr("max(size(seen))").collect()[0][0])


def top_items(counted: DataFrame, n: int) -> DataFrame:
    """One row, with the `ranked` array of the n items most `had_by`. Ties go by id as text, descending."""
    keyed = counted.selectExpr("had_by", "CAST(item AS STRING) AS text", "item")
    best = keyed.orderBy(F.desc("had_by"), F.desc("text")).limit(n)
    return best.selectExpr("sort_array(collect_list(struct(had_by, text, item)), false).item AS ranked")
