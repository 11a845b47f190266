"""Finds where each list holds a relevant item. Everything after this reads these few rows, not the lists."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.data.ids import TEXT
from sparkrec.data.keys import Keys
from sparkrec.data.segments import Segments
from sparkrec.engine import sql
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import union
from sparkrec.engine.schema import Schema
from sparkrec.engine.sieve import Sieve
from sparkrec.metrics.kinds import OF_TOP_ITEMS, Basis
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.prepare.aligned import Aligned
from sparkrec.tasks.evaluate.prepare.models import GivenModel, Model
from sparkrec.tasks.evaluate.prepare.train import Train
from sparkrec.tasks.evaluate.reading.recommendations import DOUBT_COLUMNS, HASHES
from sparkrec.tasks.evaluate.reading.truth import Truth
from sparkrec.tasks.evaluate.scoring.ordering import is_cut_in_a_tie_sql, place_hits, settle_order
from sparkrec.tasks.evaluate.scoring.population import mark_counted
from sparkrec.tasks.evaluate.scoring.relevant import TRUTH_COUNTS, is_graded, relevant_items
from sparkrec.tasks.evaluate.scoring.scores import REQUEST, SEGMENTS, WHOSE
from sparkrec.tasks.evaluate.scoring.shortcuts import Shortcut, choose_shortcut

_ROW_COUNTS = ("rows", "rows_without_id", "rows_without_score")
LIST_COUNTS = (*_ROW_COUNTS, "repeated_items", "excluded_items", "extra_lists")
_USABLE_ROWS = "int(rows - rows_without_id - rows_without_score)"
_IS_ONLY_COUNTED = "rows IS NOT NULL AND items IS NULL"
# One list in so many keeps its text ids, for the check of ids that nearly match.
SAMPLE_ONE_IN = 20

_GAINS = {
    "gain": "if(hit IS NULL, NULL, element_at(gains, int(array_position(relevant, hit))))",
    "gain_exp": "if(hit IS NULL, NULL, try_element_at(gains_exp, int(array_position(relevant, hit))))",
    "ideal": "ideal",
    "ideal_exp": "ideal_exp",
}
_NO_GAINS = {"gain": "1D", "gain_exp": "1D"} | dict.fromkeys(("ideal", "ideal_exp"), "CAST(NULL AS ARRAY<DOUBLE>)")

_ABOUT_THE_LIST = {
    **WHOSE,
    "counts": "Whether the list counts towards the means",
    "n_relevant": "How many items are relevant",
    "length": "How many items the list has",
}
_TALLY = {
    **dict.fromkeys(LIST_COUNTS, "As in the `LISTS`; NULL without a list"),
    "repeated_items": "How many of the list's items repeat an earlier one",
    **dict.fromkeys(TRUTH_COUNTS, "As `relevant_items` counts it; NULL without truth"),
    "n_found": "How many hits the list has",
    "logged_by": "How many models logged the request; NULL where no model has a log",
    "is_answered": "Whether any model but a baseline has a list for the request; true where no model has a log",
}
HIT_LISTS = Schema(
    "model, and user or request that it or the truth has; rows with a NULL user only count what lacks one",
    {**_ABOUT_THE_LIST, **_TALLY, "repeating_list": "The items of a list that has repeats"},
    optional={
        **REQUEST,
        **SEGMENTS,
        **dict.fromkeys(DOUBT_COLUMNS, "As in the `LISTS`, where any model has it"),
        "sampled_items": "Where text ids were gathered: the items of one list in `SAMPLE_ONE_IN`",
        "is_only_counted": "With a sparse truth: whether the list's rows were counted, but its items not gathered",
        "top": "The items up to the greatest k, where a later step reads them",
        "relevant": "The relevant items, where a later step reads every item",
        "had": "With train: those of `top` that the user had there",
        "found": "For metrics of history: the hits",
        "n_repeat": "For metrics of history: how many relevant items the user had in train",
    },
)
# A hit's row holds nothing that grows with the list, so memory grows with the rows and not with their square.
HIT_STEPS = Schema(
    "position at which a list's hits go up, and one for position 0",
    {
        **_ABOUT_THE_LIST,
        "position": "Counted from 1",
        "is_tied": "Whether another item has the hit's score",
        "distinct_items": "For a list with repeats: how many distinct items it has at each cut-off",
        "gain": "The hit's grade, as a share of the user's best",
        "gain_exp": "The same for exponential gains",
        "ideal": "The best DCG at each cut-off; NULL where all gains are 1",
        "ideal_exp": "The same for exponential gains",
    },
    optional=REQUEST | SEGMENTS,
)


@dataclass(frozen=True)
class Hits:
    """Two views of the one pass over the recommendations: the `HIT_LISTS` and the `HIT_STEPS`.

    `kept` names the columns that `lists` has only because this evaluation reads them.
    """

    lists: DataFrame
    steps: DataFrame
    keys: Keys
    segments: Segments
    kept: frozenset[str]


def find_hits(aligned: Aligned, segments: Segments, train: Train | None, settings: Settings, cache: Cache) -> Hits:
    kept = _kept_of_lists(_doubts(aligned.models), settings, has_train=train is not None)
    shortcut = choose_shortcut(aligned, settings, reads_item_ids="top" in kept)
    kept["repeating_list"] = "if(repeated_items > 0, items, NULL)"
    if aligned.keys.item == TEXT and shortcut is not Shortcut.HASHED_ITEMS:
        kept["sampled_items"] = f"if(pmod(xxhash64({', '.join(aligned.keys.unit)}), {SAMPLE_ONE_IN}) = 0, items, NULL)"
    if shortcut is Shortcut.SPARSE_TRUTH:
        kept["is_only_counted"] = _IS_ONLY_COUNTED
    one_pass = _Pass(aligned, segments, train, settings, kept)
    if shortcut is Shortcut.HASHED_ITEMS:
        both = one_pass.by_hash(cache)
    else:
        both = cache.keep(one_pass.with_sparse_truth() if shortcut is Shortcut.SPARSE_TRUTH else one_pass.whole())
    named = [*aligned.keys.unit, *segments.columns]
    return Hits(
        HIT_LISTS.select(both.where("position = 0"), *named, *kept, **{name: f"tally.{name}" for name in _TALLY}),
        HIT_STEPS.select(both, *named, **({} if is_graded(aligned.truth, settings) else _NO_GAINS)),
        aligned.keys,
        segments,
        frozenset(kept),
    )


@dataclass(frozen=True)
class _Pass:
    """The pass over the recommendations, with each `Shortcut`. It gives a row for each list and one for each hit."""

    aligned: Aligned
    segments: Segments
    train: Train | None
    settings: Settings
    kept: Mapping[str, str]

    def whole(self) -> DataFrame:
        return self._rows(self._beside_truth(self.aligned.truth, lambda lists: lists))

    def with_sparse_truth(self) -> DataFrame:
        sieve = Sieve.of(self.aligned.truth.given_rows)
        joined = self._beside_truth(self.aligned.truth, sieve.passing)
        # With no array selected, Spark gathers none.
        counted = union(
            _named(sieve.failing(model.lists).select("user", *_ROW_COUNTS), model) for model in self.aligned.models
        )
        return self._rows(joined.unionByName(counted, allowMissingColumns=True))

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
            return hashed
        sieve = Sieve.of(hashed.where("needs_text"))
        again = self._rows(self._beside_truth(replace(truth, rows=sieve.passing(truth.rows)), sieve.passing))
        return cache.keep(sieve.failing(hashed).drop("needs_text").unionByName(again))

    def _beside_truth(self, truth: Truth, chosen: Callable[[DataFrame], DataFrame]) -> DataFrame:
        """What is `chosen` of each model's lists, beside what is known of their users."""
        unit, doubts = self.aligned.keys.unit, _doubts(self.aligned.models)
        people = self.segments.attach(relevant_items(truth, self.settings, unit))
        if self.train:
            people = people.join(self.train.users.hint("merge"), "user", "left")

        def of_model(model: Model) -> DataFrame:
            # A merge join spills to disk, where a hash join would need one side to fit in memory. Joining each model
            # apart keeps the partitioning that its lists already have.
            joined = chosen(model.lists).drop(HASHES).hint("merge").join(people, unit, "full")
            lacking = (name for name in doubts if name not in model.lists.columns)
            return _named(joined, model).withColumns({name: F.lit(None).cast(DOUBT_COLUMNS[name]) for name in lacking})

        return union(map(of_model, self.aligned.models))

    def _rows(self, joined: DataFrame, **further: str) -> DataFrame:
        settings, named = self.settings, [*self.aligned.keys.unit, *self.segments.columns]
        distinct = f"transform({sql.array(settings.k.all)}, k -> size(array_distinct(slice(items, 1, k))))"
        matched = settle_order(joined, settings.k.greatest, with_top="top" in self.kept).selectExpr(
            "*",
            "coalesce(array_intersect(items, relevant), array()) AS found",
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
            f"if({_IS_ONLY_COUNTED}, {_USABLE_ROWS}, greatest(size(items), 0)) AS length",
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


def _named(lists: DataFrame, model: Model) -> DataFrame:
    about = {"model": model.name, "is_log": model.is_logged, "is_baseline": not isinstance(model, GivenModel)}
    return lists.withColumns({name: F.lit(value) for name, value in about.items()})


def _doubts(models: Sequence[Model]) -> list[str]:
    columns = {name for model in models for name in model.lists.columns}
    return [name for name in DOUBT_COLUMNS if name in columns]


def _kept_of_lists(doubts: Sequence[str], settings: Settings, *, has_train: bool) -> dict[str, str]:
    """What later steps will read of each list. Nothing else is kept, since lists are long."""
    kept = {name: name for name in doubts if settings.reads_lists}
    top = f"coalesce(slice(items, 1, {settings.k.greatest}), array())"
    if has_train or settings.control or settings.reads(*OF_TOP_ITEMS):
        kept["top"] = top
    if settings.reads_every_item:
        kept |= {"top": top, "relevant": "relevant"}
    if has_train:
        kept["had"] = f"coalesce(array_intersect({top}, seen), array())"
    if settings.reads(Basis.HISTORY):
        kept |= {"found": "found", "n_repeat": "greatest(size(array_intersect(relevant, seen)), 0)"}
    return kept
