"""Limits lists and truth to what is scored, by taking out excluded items and those that are no candidates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame

from sparkrec.config.values import WHOLE_LIST
from sparkrec.data.ids import Keys
from sparkrec.data.layout import Layout, item_rows
from sparkrec.engine import sql
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import aggregate
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.config.values import Exclude
from sparkrec.tasks.evaluate.inputs.requests import Requests, find_requests
from sparkrec.tasks.evaluate.inputs.sources import Opened
from sparkrec.tasks.evaluate.inputs.train import Train, top_items
from sparkrec.tasks.evaluate.inputs.truth import Truth

# In multiples of k. The longest history would make room for everyone, but is often longer than any list.
_MOST_ROOM_FOR_EXCLUSIONS = 3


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

    def from_lists(self, lists: DataFrame, k: int) -> DataFrame:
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
            seen = self.seen_in.users.selectExpr("user", "explode(seen) AS item", "true AS is_seen")
            joined = rows.join(seen.hint("merge"), ["user", "item"], "left")
            is_excluded += " OR is_seen IS NOT NULL"
        return excluding_rows(joined, rows.columns, is_excluded)

    def _is_banned(self, item: str) -> str:
        return f"{item} IN ({', '.join(self.banned)})" if self.banned else "false"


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


@dataclass(frozen=True)
class Scope:
    """What makes any model's lists or scored pairs, and the truth, into those that are scored down to `k`."""

    keys: Keys
    requests: Requests | None
    candidates: Candidates | None
    exclusions: Exclusions
    k: int

    @property
    def depth(self) -> int | None:
        """How far down the lists are read at first; None for all the way. Those that turn out short are read again."""
        if self.candidates or self.k == WHOLE_LIST:
            return None
        return min(self.exclusions.depth(self.k), _MOST_ROOM_FOR_EXCLUSIONS * self.k)

    def on_requests(self, frame: DataFrame, *, is_logged: bool) -> DataFrame:
        if not self.requests:
            return frame
        return self.requests.scored_only(frame) if is_logged else self.requests.serve(frame)

    def of_lists(self, lists: DataFrame, *, is_logged: bool) -> DataFrame:
        # Before a user's one list is copied to each request.
        allowed = self.on_requests(self.exclusions.from_lists(lists, self.k), is_logged=is_logged)
        return self.candidates.in_lists(allowed, self.k) if self.candidates else allowed

    def of_rows(self, rows: DataFrame) -> DataFrame:
        allowed = self.exclusions.from_rows(rows)
        return self.candidates.in_rows(allowed) if self.candidates else allowed


def find_scope(
    opened: Opened, truth: Truth, keys: Keys, train: Train | None, settings: Settings, cache: Cache
) -> Scope:
    requests = find_requests(opened.lists, truth, keys, settings, cache) if keys.request else None
    candidates = read_candidates(opened.candidates, keys, cache) if opened.candidates else None
    return Scope(keys, requests, candidates, find_exclusions(settings.exclude, train, keys.item), settings.k.greatest)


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


def read_candidates(layout: Layout, keys: Keys, cache: Cache) -> Candidates:
    by = ["user"] if not layout.request else keys.unit if layout.has_user else ["request"]
    rows = item_rows(layout, layout.input.frame, keys).where("item IS NOT NULL")
    return Candidates(cache.keep(rows.select(*by, "item").distinct()), by)
