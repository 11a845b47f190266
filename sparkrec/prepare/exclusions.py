"""Takes excluded items out of lists, truth and scored pairs alike."""

from pyspark.sql import DataFrame

from sparkrec.prepare.train import Train, top_items
from sparkrec.spark import sql
from sparkrec.spec.exclude import Exclude


class Exclusions:
    def __init__(self, exclude: Exclude, train: Train | None, item_key: str) -> None:
        self._is_active = bool(exclude)
        self._seen_in = train if exclude.seen else None
        popular = top_items(train.items, exclude.popular).collect()[0][0] if train and exclude.popular else []
        self._banned = [f"CAST({sql.text(str(item))} AS {item_key})" for item in (*exclude.items, *popular)]

    def depth(self, k: int) -> int:
        """How long a list must be for any user to have k items left."""
        return k + len(self._banned) + (self._seen_in.longest_history if self._seen_in else 0)

    def depth_sql(self, k: int) -> str:
        """The same for one user, who has the items `seen`."""
        return f"{k + len(self._banned)} + {'greatest(size(seen), 0)' if self._seen_in else 0}"

    def from_lists(self, lists: DataFrame) -> DataFrame:
        if not self._is_active:
            return lists
        others = [name for name in lists.columns if name not in ("items", "scores")]
        had = "slice(items, 1, 0)"
        if self._seen_in:
            lists = lists.join(self._seen_in.users.hint("merge"), "user", "left")
            had = f"coalesce(array_intersect(items, seen), {had})"

        def stays(item: str) -> str:
            return f"NOT ({self._is_banned(item)} OR array_contains(had, {item}))"

        filtered = lists.selectExpr("*", f"{had} AS had").selectExpr(
            *others,
            "size(items) AS listed",
            f"filter(items, item -> {stays('item')}) AS items",
            f"filter(scores, (score, i) -> {stays('items[i]')}) AS scores",
        )
        return filtered.selectExpr(*others, "items", "scores", "listed - size(items) AS excluded_items")

    def from_rows(self, rows: DataFrame) -> DataFrame:
        """An excluded row loses its `item` and `is_excluded`, so that it can still be counted."""
        if not self._is_active:
            return rows
        others = [name for name in rows.columns if name not in ("item", "is_excluded")]
        is_excluded = f"coalesce({self._is_banned('item')}, false)"
        if self._seen_in:
            seen = self._seen_in.pairs.selectExpr("user", "item", "true AS is_seen")
            rows = rows.join(seen.hint("merge"), ["user", "item"], "left")
            is_excluded += " OR is_seen IS NOT NULL"
        return rows.selectExpr(*others, f"if({is_excluded}, NULL, item) AS item", f"{is_excluded} AS is_excluded")

    def _is_banned(self, item: str) -> str:
        return f"{item} IN ({', '.join(self._banned)})" if self._banned else "false"
