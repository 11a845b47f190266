"""Each list's top k beside its relevant items, a row per item.

An evaluation keeps its lists only where a setting needs them. Otherwise they are read from the sources
again, and the query stops at a list that is not the one that was scored.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.engine import sql
from sparkrec.engine.frames import union
from sparkrec.engine.schema import Schema
from sparkrec.engine.unchanged import Unchanged
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.prepare.aligned import Aligned
from sparkrec.tasks.evaluate.prepare.item_columns import ItemColumns
from sparkrec.tasks.evaluate.prepare.train import Train
from sparkrec.tasks.evaluate.scoring.hits import Hits
from sparkrec.tasks.evaluate.scoring.relevant import relevant_items
from sparkrec.tasks.evaluate.scoring.scores import REQUEST, WHOSE

_DIFFERS = (
    "concat('the list of the user ', chr(39), left(string(user), 80), chr(39), "
    "' is no longer the one that was scored, which keep_lists=True would have kept')"
)
TOP_ITEMS = Schema(
    "model, list that counts, and item that is in its top k or is relevant",
    {
        **WHOSE,
        "item": "The item's id",
        "position": "Counted from 1; NULL for a relevant item that the top k misses",
        "is_relevant": "Whether the item is relevant",
    },
    optional=REQUEST,
)


@dataclass(frozen=True)
class TopLists:
    """The lists of an evaluation, up to its greatest k. Nothing is read until one of the frames is."""

    hits: Hits
    aligned: Aligned
    train: Train | None
    settings: Settings
    item_columns: ItemColumns | None

    def table(self, users: Sequence[str] | None = None) -> DataFrame:
        """The rows of the table `lists`, for these users or for all."""
        train, lists = self.train, self._lists(users)
        if train:
            seen = self._of_users(train.users, users).hint("merge")
            had = "coalesce(array_intersect(concat(top, relevant), seen), array()) AS had"
            lists = lists.join(seen, "user", "left").selectExpr(*lists.columns, had)
        rows = _item_rows(lists)
        if self.item_columns:
            rows = rows.join(self.item_columns.rows, "item", "left")
        return rows.selectExpr(
            "model",
            "string(user) AS user_id",
            f"string({'request' if self.hits.keys.request else 'NULL'}) AS request_id",
            "position",
            "string(item) AS item_id",
            f"{'boolean(NULL)' if self.aligned.truth.is_roster else 'is_relevant'} AS is_relevant",
            f"{'array_contains(had, item)' if train else 'boolean(NULL)'} AS was_seen",
            "item_columns" if self.item_columns else "string(NULL) AS item_columns",
        )

    def counted(self) -> DataFrame:
        """The `TOP_ITEMS`. Without truth, they are those of every list, as for coverage."""
        unit = self.hits.keys.unit
        if self.aligned.truth.is_roster:
            lists = self.hits.lists.dropna(subset=unit).withColumn("relevant", F.expr("slice(top, 1, 0)"))
        else:
            lists = self._lists(None).where("counts")
        return TOP_ITEMS.select(_item_rows(lists), *unit)

    def _lists(self, users: Sequence[str] | None) -> DataFrame:
        """A row per model and unit, with the arrays `top` and `relevant`, and whether the list `counts`."""
        unit, population = self.hits.keys.unit, self.aligned.population.users
        lists = self._of_users(self.hits.lists, users).dropna(subset=unit)
        if population is not None:
            lists = lists.join(population, "user", "semi")
        if not {"top", "relevant"} <= self.hits.kept:
            lists = self._read_again(lists, users)
        return lists.selectExpr("model", *unit, "counts", "top", "coalesce(relevant, array()) AS relevant")

    def _read_again(self, scored: DataFrame, users: Sequence[str] | None) -> DataFrame:
        aligned, unit, k = self.aligned, self.hits.keys.unit, self.settings.k.greatest
        tops = union(
            self._of_users(model.lists, users).select(
                F.lit(model.name).alias("model"), *unit, F.expr(f"slice(items, 1, {k})").alias("top_now")
            )
            for model in aligned.models
        )
        truth = replace(aligned.truth, rows=self._of_users(aligned.truth.rows, users))
        relevant = relevant_items(truth, self.settings, unit).selectExpr(*unit, "relevant AS relevant_now")
        joined = scored.join(tops.hint("merge"), ["model", *unit], "left")
        now = joined.join(relevant.hint("merge"), unit, "left").withColumns(
            {name: F.expr(f"coalesce({name}, array())") for name in ("top_now", "relevant_now")}
        )
        # All that a score depends on: where the hits are, how many there could be, and the items where they were kept.
        is_same = [
            "hit_positions = sort_array(transform(array_intersect(top_now, relevant_now), "
            "item -> int(array_position(top_now, item))))",
            "n_relevant = size(relevant_now)",
            "length = size(top_now)",
            *(["top = top_now"] if "top" in self.hits.kept else []),
        ]
        top = Unchanged("is_only_counted OR " + " AND ".join(is_same), _DIFFERS).guard_sql("top_now")
        return now.selectExpr("model", *unit, "counts", f"{top} AS top", "relevant_now AS relevant")

    def _of_users(self, frame: DataFrame, users: Sequence[str] | None) -> DataFrame:
        if users is None:
            return frame
        # In the key's own type, Spark can skip files. As text, 007 is not 7.
        typed = ", ".join(f"try_cast({sql.text(user)} AS {self.hits.keys.user})" for user in users) or "NULL"
        return frame.where(f"user IN ({typed}) AND {sql.is_one_of('string(user)', users)}")


def _item_rows(lists: DataFrame) -> DataFrame:
    """An item that a list repeats has one row, at its first position. A slot without an item has none."""
    rows = lists.selectExpr(
        "*",
        "size(array_distinct(top)) < size(top) AS has_repeats",
        "array_intersect(top, relevant) AS found",
        "concat(top, array_except(relevant, top)) AS entries",
    ).selectExpr("*", "posexplode(entries) AS (before, item)")
    return rows.where(
        "item IS NOT NULL AND (NOT has_repeats OR array_position(entries, item) = before + 1)"
    ).selectExpr(
        "*",
        "if(before < size(top), before + 1, NULL) AS position",
        "before >= size(top) OR array_contains(found, item) AS is_relevant",
    )
