"""Keeps, in lists and truth alike, only the items that each user or request is given."""

from dataclasses import dataclass

from pyspark.sql import DataFrame

from sparkrec.data.keys import Keys
from sparkrec.data.layout import Layout, item_rows
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import aggregate
from sparkrec.tasks.evaluate.prepare.exclusions import excluding_rows, keeping_items


@dataclass(frozen=True)
class Candidates:
    """`rows` has each `item` once for each value of the columns that they are given `by`."""

    rows: DataFrame
    by: list[str]

    def in_lists(self, lists: DataFrame, k: int) -> DataFrame:
        allowed = aggregate(self.rows, self.by, "collect_list(item) AS allowed")
        joined = lists.join(allowed.hint("merge"), self.by, "left")
        shared = joined.selectExpr("*", "coalesce(array_intersect(items, allowed), slice(items, 1, 0)) AS shared")
        return keeping_items(
            shared,
            lists.columns,
            k,
            lambda item: f"coalesce(array_contains(shared, {item}), false)",
            all_stay="size(shared) = size(items)",
        )

    def in_rows(self, rows: DataFrame) -> DataFrame:
        allowed = self.rows.selectExpr("*", "true AS is_allowed")
        joined = rows.join(allowed.hint("merge"), [*self.by, "item"], "left")
        return excluding_rows(joined, rows.columns, "item IS NOT NULL AND is_allowed IS NULL")


def read_candidates(layout: Layout, keys: Keys, cache: Cache) -> Candidates:
    by = ["user"] if not layout.request else keys.unit if layout.has_user else ["request"]
    rows = item_rows(layout, layout.input.frame, keys).where("item IS NOT NULL")
    return Candidates(cache.keep(rows.select(*by, "item").distinct()), by)
