"""Finds where each list holds a relevant item. Everything after this reads these few rows, not the lists."""

from collections.abc import Collection, Sequence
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
from sparkrec.metrics.kinds import OF_TOP_ITEMS, Basis
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.prepare.aligned import Aligned
from sparkrec.tasks.evaluate.prepare.models import GivenModel, Model
from sparkrec.tasks.evaluate.prepare.train import Train
from sparkrec.tasks.evaluate.reading.recommendations import DOUBT_COLUMNS, HASHES
from sparkrec.tasks.evaluate.scoring.ordering import place_hits, settle_order
from sparkrec.tasks.evaluate.scoring.population import mark_counted
from sparkrec.tasks.evaluate.scoring.relevant import TRUTH_COUNTS, is_graded, relevant_items
from sparkrec.tasks.evaluate.scoring.scores import REQUEST, SEGMENTS, WHOSE

LIST_COUNTS = ("rows", "rows_without_id", "rows_without_score", "repeated_items", "excluded_items", "extra_lists")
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
        "sampled_items": "With text ids: the items of one list in `SAMPLE_ONE_IN`",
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
    unit, doubts = aligned.keys.unit, _doubts(aligned.models)
    kept = _kept_of_lists(doubts, settings, has_train=train is not None)
    are_hashed = _matches_by_hash(aligned, kept, settings)
    truth = aligned.truth
    if are_hashed:
        truth = replace(truth, rows=truth.rows.withColumn("item", F.expr("if(item IS NULL, NULL, xxhash64(item))")))
    people = segments.attach(relevant_items(truth, settings, unit))
    if train:
        people = people.join(train.users.hint("merge"), "user", "left")
    joined = union(_beside_truth(model, people, unit, doubts, are_hashed=are_hashed) for model in aligned.models)
    settled = settle_order(joined, settings.k.greatest, sort_all="top" in kept, are_hashed=are_hashed)
    distinct = f"transform({sql.array(settings.k.all)}, k -> size(array_distinct(slice(items, 1, k))))"
    matched = settled.selectExpr(
        "*",
        "coalesce(array_intersect(items, relevant), array()) AS found",
        f"if(repeated_items > 0, {distinct}, NULL) AS distinct_items",
    )
    exploded = place_hits(matched.selectExpr("*", "explode(concat(array(NULL), found)) AS hit"), are_hashed=are_hashed)
    ids = "texts" if are_hashed else "items"
    kept["repeating_list"] = f"if(repeated_items > 0, {ids}, NULL)"
    if aligned.keys.item == TEXT:
        kept["sampled_items"] = f"if(pmod(xxhash64({', '.join(unit)}), {SAMPLE_ONE_IN}) = 0, {ids}, NULL)"
    # In one struct, since each column of a cached frame costs time in every row, NULL or not.
    of_list = {"tally": f"struct({', '.join((*LIST_COUNTS, *TRUTH_COUNTS))}, size(found) AS n_found)"} | kept
    gains = _GAINS if is_graded(aligned.truth, settings) else {}
    rows = exploded.selectExpr(
        "model",
        *unit,
        *segments.columns,
        "position",
        "is_tied",
        "greatest(size(relevant), 0) AS n_relevant",
        "greatest(size(items), 0) AS length",
        "distinct_items",
        "truth_rows IS NOT NULL AS is_in_truth",
        "is_log",
        "NOT is_baseline AND rows IS NOT NULL AS is_answer",
        *(f"{value} AS {name}" for name, value in gains.items()),
        *(f"if(hit IS NULL, {value}, NULL) AS {name}" for name, value in of_list.items()),
    )
    named = [*unit, *segments.columns]
    of_step = ["model", *named, "position", "is_tied", "n_relevant", "length", "distinct_items", *gains]
    tally = "struct(tally.*, logged_by, is_answered) AS tally"
    both = cache.keep(mark_counted(rows, aligned).selectExpr(*of_step, tally, *kept, "counts"))
    return Hits(
        HIT_LISTS.select(both.where("position = 0"), *named, *kept, **{name: f"tally.{name}" for name in _TALLY}),
        HIT_STEPS.select(both, *named, **({} if gains else _NO_GAINS)),
        aligned.keys,
        segments,
        frozenset(kept),
    )


def _matches_by_hash(aligned: Aligned, kept: Collection[str], settings: Settings) -> bool:
    """Text ids are matched faster by their 64-bit hashes. That pays where no later step reads the ids themselves, and
    the lists come as rows, for which Spark hashes in compiled code."""
    are_rows = all(isinstance(model, GivenModel) and not model.layout.array for model in aligned.models)
    return aligned.keys.item == TEXT and are_rows and "top" not in kept and not settings.ordered_truth


def _beside_truth(
    model: Model, people: DataFrame, unit: list[str], doubts: Sequence[str], *, are_hashed: bool
) -> DataFrame:
    lists = (
        model.lists.withColumnRenamed("items", "texts").withColumnRenamed(HASHES, "items")
        if are_hashed
        else model.lists
    )
    # A merge join spills to disk, where a hash join would need one side to fit in memory. Joining each model
    # apart keeps the partitioning that its lists already have.
    joined = lists.drop(HASHES).hint("merge").join(people, unit, "full")
    lacking = {name: F.lit(None).cast(DOUBT_COLUMNS[name]) for name in doubts if name not in lists.columns}
    about = {"model": model.name, "is_log": model.is_logged, "is_baseline": not isinstance(model, GivenModel)}
    return joined.withColumns({name: F.lit(value) for name, value in about.items()} | lacking)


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
