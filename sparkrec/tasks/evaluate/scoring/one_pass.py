"""The pass over the recommendations, which gives a row for each list and one for each of its hits."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.data.segments import Segments
from sparkrec.engine import sql
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import union
from sparkrec.engine.sieve import Sieve
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.prepare.aligned import Aligned
from sparkrec.tasks.evaluate.prepare.models import GivenModel, Model
from sparkrec.tasks.evaluate.prepare.train import Train
from sparkrec.tasks.evaluate.reading.recommendations import DOUBT_COLUMNS, HASHES
from sparkrec.tasks.evaluate.reading.truth import Truth
from sparkrec.tasks.evaluate.scoring.ordering import is_cut_in_a_tie_sql, place_hits, settle_order
from sparkrec.tasks.evaluate.scoring.population import mark_counted
from sparkrec.tasks.evaluate.scoring.relevant import TRUTH_COUNTS, is_graded, relevant_items

_ROW_COUNTS = ("rows", "rows_without_id", "rows_without_score")
LIST_COUNTS = (*_ROW_COUNTS, "repeated_items", "excluded_items", "extra_lists")
_GAINS = {
    "gain": "if(hit IS NULL, NULL, element_at(gains, int(array_position(relevant, hit))))",
    "gain_exp": "if(hit IS NULL, NULL, try_element_at(gains_exp, int(array_position(relevant, hit))))",
    "ideal": "ideal",
    "ideal_exp": "ideal_exp",
}


@dataclass(frozen=True)
class OnePass:
    """The pass, whole or with either `Shortcut`. `kept` has SQL for what else to keep of each list."""

    aligned: Aligned
    segments: Segments
    train: Train | None
    settings: Settings
    kept: Mapping[str, str]

    def whole(self, cache: Cache) -> DataFrame:
        return _unpacked(cache.keep(self._rows(self._beside_truth(self.aligned.truth, lambda lists: lists))))

    def with_sparse_truth(self, cache: Cache) -> DataFrame:
        """The lists that are only counted are kept apart, since they are many and need only a few columns."""
        sieve = Sieve.of(self.aligned.truth.given_rows)
        gathered = cache.keep(self._rows(self._beside_truth(self.aligned.truth, sieve.passing)))
        # With no array selected, Spark gathers none.
        counted = union(
            sieve.failing(model.lists).select(F.lit(model.name).alias("model"), "user", *_ROW_COUNTS)
            for model in self.aligned.models
        )
        as_lists = cache.keep(counted).selectExpr(
            "*",
            "int(rows - rows_without_id - rows_without_score) AS length",
            *(f"0 AS {name}" for name in ("position", "n_relevant", "n_found")),
            *(f"true AS {name}" for name in ("is_only_counted", "is_answered")),
            *(f"false AS {name}" for name in ("counts", "is_tied")),
        )
        return _unpacked(gathered).unionByName(as_lists, allowMissingColumns=True)

    def by_hash(self, cache: Cache) -> DataFrame:
        """Ties are broken by the ids' text, and a filler is told by it. Users with either go through a second pass."""
        truth = self.aligned.truth
        hashed_rows = truth.rows.withColumn("item", F.expr("if(item IS NULL, NULL, xxhash64(item))"))
        joined = self._beside_truth(
            replace(truth, rows=hashed_rows), lambda lists: lists.withColumn("items", F.col(HASHES))
        )
        without_text = replace(self, kept={**self.kept, "repeating_list": "CAST(NULL AS ARRAY<STRING>)"})
        needs_text = f"is_tied OR repeated_items > 0 OR {is_cut_in_a_tie_sql(self.settings.k.greatest)}"
        hashed = cache.keep(without_text._rows(joined, needs_text=needs_text))
        if not hashed.where("needs_text").count():
            return _unpacked(hashed)
        sieve = Sieve.of(hashed.where("needs_text"))
        again = self._rows(self._beside_truth(replace(truth, rows=sieve.passing(truth.rows)), sieve.passing))
        return _unpacked(cache.keep(sieve.failing(hashed).drop("needs_text").unionByName(again)))

    def _beside_truth(self, truth: Truth, chosen: Callable[[DataFrame], DataFrame]) -> DataFrame:
        """What is `chosen` of each model's lists, beside what is known of their users."""
        unit, doubts = self.aligned.keys.unit, doubt_columns(self.aligned.models)
        people = self.segments.attach(relevant_items(truth, self.settings, unit))
        if self.train:
            people = people.join(self.train.users.hint("merge"), "user", "left")

        def of_model(model: Model) -> DataFrame:
            # A merge join spills to disk, where a hash join would need one side to fit in memory. Joining each model
            # apart keeps the partitioning that its lists already have.
            joined = chosen(model.lists).drop(HASHES).hint("merge").join(people, unit, "full")
            lacking = (name for name in doubts if name not in model.lists.columns)
            return _named(joined, model).selectExpr("*", *(f"CAST(NULL AS {DOUBT_COLUMNS[n]}) AS {n}" for n in lacking))

        return union(map(of_model, self.aligned.models))

    def _rows(self, joined: DataFrame, **further: str) -> DataFrame:
        settings, named = self.settings, [*self.aligned.keys.unit, *self.segments.columns]
        distinct = f"transform({sql.array(settings.k.all)}, k -> size(array_distinct(slice(items, 1, k))))"
        matched = settle_order(joined, settings.k.greatest, with_top="top" in self.kept).selectExpr(
            "*",
            # The empty array must be one that can hold NULL, since Comet appends none to `array()`.
            "coalesce(array_intersect(items, relevant), slice(array(get(items, 0)), 1, 0)) AS found",
            f"if(repeated_items > 0, {distinct}, NULL) AS distinct_items",
        )
        exploded = place_hits(matched.selectExpr("*", "explode(array_append(found, NULL)) AS hit"))
        # In one struct, since each column of a cached frame costs time in every row, NULL or not.
        of_list = {"tally": f"struct({', '.join((*LIST_COUNTS, *TRUTH_COUNTS))}, size(found) AS n_found)", **self.kept}
        of_hit = {**(_GAINS if is_graded(self.aligned.truth, settings) else {}), **further}
        rows = exploded.selectExpr(
            "model",
            *named,
            "position",
            "is_tied",
            "greatest(size(relevant), 0) AS n_relevant",
            "greatest(size(items), 0) AS length",
            "distinct_items",
            "truth_rows IS NOT NULL AS is_in_truth",
            "is_log",
            "NOT is_baseline AND rows IS NOT NULL AS is_answer",
            *(f"{value} AS {name}" for name, value in of_hit.items()),
            *(f"if(hit IS NULL, {value}, NULL) AS {name}" for name, value in of_list.items()),
        )
        of_step = ["model", *named, "position", "is_tied", "n_relevant", "length", "distinct_items", *of_hit]
        tally = "struct(tally.*, logged_by, is_answered) AS tally"
        return mark_counted(rows, self.aligned).selectExpr(*of_step, tally, *self.kept, "counts")


def _unpacked(kept: DataFrame) -> DataFrame:
    return kept.selectExpr("*", "tally.*").drop("tally")


def _named(lists: DataFrame, model: Model) -> DataFrame:
    about = {"model": model.name, "is_log": model.is_logged, "is_baseline": not isinstance(model, GivenModel)}
    return lists.withColumns({name: F.lit(value) for name, value in about.items()})


def doubt_columns(models: Sequence[Model]) -> list[str]:
    columns = {name for model in models for name in model.lists.columns}
    return [name for name in DOUBT_COLUMNS if name in columns]
