"""Takes excluded items out of lists, truth and scored pairs alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame

from sparkrec.config.cutoffs import WHOLE_LIST
from sparkrec.engine import sql
from sparkrec.tasks.evaluate.config.exclude import Exclude
from sparkrec.tasks.evaluate.prepare.train import Train, top_items


@dataclass(frozen=True)
class Exclusions:
    """`banned` are items for everyone, as SQL. Each user's items in the train `seen_in` go too."""

    banned: tuple[str, ...]
    seen_in: Train | None

    def depth(self, k: int) -> int:
        """How long a list must be for any user to have k items left."""
        return k + len(self.banned) + (self.seen_in.longest_history if self.seen_in else 0)

    def depth_sql(self, k: int) -> str:
        """The same for one user, who has the items `seen`."""
        return f"{k + len(self.banned)} + {'greatest(size(seen), 0)' if self.seen_in else 0}"

    def from_lists(self, lists: DataFrame, k: int = WHOLE_LIST) -> DataFrame:
        if not self.banned and not self.seen_in:
            return lists
        joined, had = lists, "slice(items, 1, 0)"
        if self.seen_in:
            joined = lists.join(self.seen_in.users.hint("merge"), "user", "left")
            had = f"coalesce(array_intersect(items, seen), {had})"
        return keeping_items(
            joined.selectExpr("*", f"{had} AS had"),
            lists.columns,
            k,
            lambda item: f"{item} IS NULL OR NOT ({self._is_banned(item)} OR array_contains(had, {item}))",
            all_stay="false" if self.banned else "size(had) = 0",
        )

    def from_rows(self, rows: DataFrame) -> DataFrame:
        if not self.banned and not self.seen_in:
            return rows
        joined, is_excluded = rows, f"coalesce({self._is_banned('item')}, false)"
        if self.seen_in:
            seen = self.seen_in.pairs.selectExpr("user", "item", "true AS is_seen")
            joined = rows.join(seen.hint("merge"), ["user", "item"], "left")
            is_excluded += " OR is_seen IS NOT NULL"
        return excluding_rows(joined, rows.columns, is_excluded)

    def _is_banned(self, item: str) -> str:
        return f"{item} IN ({', '.join(self.banned)})" if self.banned else "false"


def find_exclusions(exclude: Exclude, train: Train | None, item_key: str) -> Exclusions:
    popular = top_items(train.items, exclude.popular).collect()[0][0] if train and exclude.popular else []
    banned = tuple(f"CAST({sql.text(str(item))} AS {item_key})" for item in (*exclude.items, *popular))
    return Exclusions(banned, train if exclude.seen else None)


def keeping_items(
    lists: DataFrame, columns: Sequence[str], k: int, stays: Callable[[str], str], *, all_stay: str
) -> DataFrame:
    """The lists' `columns`, with only the items for which the SQL of `stays` is true. Others in the top k are counted.

    Spark interprets the filter item by item, so it is skipped for a list of which it is known that `all_stay`.
    """
    filtered = lists.selectExpr(
        "*",
        f"if({all_stay}, items, filter(items, item -> {stays('item')})) AS kept_items",
        f"if({all_stay}, scores, filter(scores, (score, i) -> {stays('get(items, i)')})) AS kept_scores",
    )
    removed = f"filter(slice(items, 1, {k}), item -> NOT ({stays('item')}))"
    changed = {
        "items": "kept_items",
        "scores": "kept_scores",
        "excluded_items": f"excluded_items + if(size(kept_items) = size(items), 0, size({removed}))",
    }
    return filtered.selectExpr(*(f"{changed.get(name, name)} AS {name}" for name in columns))


def excluding_rows(rows: DataFrame, columns: Sequence[str], condition: str) -> DataFrame:
    """The rows' `columns`. A row that meets the condition loses its `item` and `is_excluded`, and can be counted."""
    changed = {"item": f"if({condition}, NULL, item)", "is_excluded": f"is_excluded OR ({condition})"}
    return rows.selectExpr(*(f"{changed.get(name, name)} AS {name}" for name in columns))
