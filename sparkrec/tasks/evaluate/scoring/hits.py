"""Finds where each list holds a relevant item. Everything after this reads these few rows, not the lists."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.data.ids import TEXT
from sparkrec.engine import sql
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import union
from sparkrec.metrics.kinds import Basis
from sparkrec.tasks.evaluate.prepare.prepare import Model, Prepared
from sparkrec.tasks.evaluate.reading.recommendations import DOUBT_COLUMNS, HASHES
from sparkrec.tasks.evaluate.scoring.ordering import place_hits, settle_order
from sparkrec.tasks.evaluate.scoring.population import mark_counted
from sparkrec.tasks.evaluate.scoring.relevant import TRUTH_COUNTS, is_graded, relevant_items

LIST_COUNTS = ("rows", "rows_without_id", "rows_without_score", "repeated_items", "excluded_items", "extra_lists")
# One list in so many keeps its text ids, for the check of ids that nearly match.
SAMPLE_ONE_IN = 20

_ON_EVERY_ROW = ("counts", "n_relevant", "length")
_GAINS = {
    "gain": "if(hit IS NULL, NULL, element_at(gains, int(array_position(relevant, hit))))",
    "gain_exp": "if(hit IS NULL, NULL, try_element_at(gains_exp, int(array_position(relevant, hit))))",
    "ideal": "ideal",
    "ideal_exp": "ideal_exp",
}


@dataclass(frozen=True)
class Hits:
    """Two views of the one pass over the recommendations.

    Both have `model`, the unit, its `segments` where there are any, `n_relevant`, the list's `length`, and whether it
    `counts` towards the means.

    `lists` has a row for each model and unit, with the `LIST_COUNTS` (NULL without a list), the `TRUTH_COUNTS` (NULL
    without truth), its hits in `n_found`, what `mark_counted` adds, those of the `DOUBT_COLUMNS` that any model has,
    and the arrays that `_kept_of_lists` names. A list with repeats has its items in `repeating_list`. With text ids,
    some lists have their `sampled_items`.

    `steps` has a row for each `position` at which a list's hits go up, and one for position 0. It has whether the hit
    `is_tied`, its `gain` and `gain_exp`, the best DCG at each cut-off in `ideal` and `ideal_exp` (NULL where all gains
    are 1), and for a list with repeats, its `distinct_items` at each cut-off. A hit's row holds nothing that grows with
    the list, so memory grows with the rows and not with their square.
    """

    lists: DataFrame
    steps: DataFrame


def find_hits(inputs: Prepared, cache: Cache) -> Hits:
    unit, segments, kept = inputs.keys.unit, inputs.segments.columns, _kept_of_lists(inputs)
    are_hashed = _matches_by_hash(inputs, kept)
    truth = inputs.truth
    if are_hashed:
        truth = replace(truth, rows=truth.rows.withColumn("item", F.expr("if(item IS NULL, NULL, xxhash64(item))")))
    people = inputs.segments.attach(relevant_items(truth, inputs.settings, unit))
    if inputs.train:
        people = people.join(inputs.train.users.hint("merge"), "user", "left")
    joined = union(_beside_truth(model, people, inputs, are_hashed=are_hashed) for model in inputs.models)
    settled = settle_order(joined, inputs.settings.k.greatest, sort_all="top" in kept, are_hashed=are_hashed)
    distinct = f"transform({sql.array(inputs.settings.k.all)}, k -> size(array_distinct(slice(items, 1, k))))"
    matched = settled.selectExpr(
        "*",
        "coalesce(array_intersect(items, relevant), array()) AS found",
        f"if(repeated_items > 0, {distinct}, NULL) AS distinct_items",
    )
    exploded = place_hits(matched.selectExpr("*", "explode(concat(array(NULL), found)) AS hit"), are_hashed=are_hashed)
    ids = "texts" if are_hashed else "items"
    kept["repeating_list"] = f"if(repeated_items > 0, {ids}, NULL)"
    if inputs.keys.item == TEXT:
        kept["sampled_items"] = f"if(pmod(xxhash64({', '.join(unit)}), {SAMPLE_ONE_IN}) = 0, {ids}, NULL)"
    # In one struct, since each column of a cached frame costs time in every row, NULL or not.
    of_list = {"tally": f"struct({', '.join((*LIST_COUNTS, *TRUTH_COUNTS))}, size(found) AS n_found)"} | kept
    gains = _GAINS if is_graded(inputs.truth, inputs.settings) else {}
    rows = exploded.selectExpr(
        "model",
        *unit,
        *segments,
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
    marked = mark_counted(rows, inputs).withColumn("tally", F.expr("struct(tally.*, logged_by, is_answered)"))
    both = cache.keep(marked.drop("is_in_truth", "is_log", "is_answer", "logged_by", "is_answered"))
    shared = ["model", *unit, *segments, *_ON_EVERY_ROW]
    no_gains = [
        "1D AS gain",
        "1D AS gain_exp",
        *(f"CAST(NULL AS ARRAY<DOUBLE>) AS {n}" for n in ("ideal", "ideal_exp")),
    ]
    return Hits(
        both.where("position = 0").select(*shared, "tally.*", *kept),
        both.selectExpr(*shared, "position", "is_tied", "distinct_items", *(gains or no_gains)),
    )


def _matches_by_hash(inputs: Prepared, kept: Collection[str]) -> bool:
    """Text ids are matched faster by their 64-bit hashes. That pays where no later step reads the ids themselves, and
    the lists come as rows, for which Spark hashes in compiled code."""
    are_rows = all(model.layout and not model.layout.array for model in inputs.models)
    return inputs.keys.item == TEXT and are_rows and "top" not in kept and not inputs.settings.ordered_truth


def _beside_truth(model: Model, people: DataFrame, inputs: Prepared, *, are_hashed: bool) -> DataFrame:
    lists = (
        model.lists.withColumnRenamed("items", "texts").withColumnRenamed(HASHES, "items")
        if are_hashed
        else model.lists
    )
    # A merge join spills to disk, where a hash join would need one side to fit in memory. Joining each model
    # apart keeps the partitioning that its lists already have.
    joined = lists.drop(HASHES).hint("merge").join(people, inputs.keys.unit, "full")
    lacking = {name: F.lit(None).cast(DOUBT_COLUMNS[name]) for name in _doubts(inputs) if name not in lists.columns}
    about = {"model": model.name, "is_log": model.is_logged, "is_baseline": model.layout is None}
    return joined.withColumns({name: F.lit(value) for name, value in about.items()} | lacking)


def _doubts(inputs: Prepared) -> list[str]:
    return [name for name in DOUBT_COLUMNS if any(name in model.lists.columns for model in inputs.models)]


def _kept_of_lists(inputs: Prepared) -> dict[str, str]:
    """What later steps will read of each list. Nothing else is kept, since lists are long."""
    settings = inputs.settings
    kept = {name: name for name in _doubts(inputs) if settings.reads_lists}
    top = f"coalesce(slice(items, 1, {settings.k.greatest}), array())"
    if inputs.train or settings.control or settings.reads(Basis.POPULARITY, Basis.LIKENESS, Basis.EXPOSURE):
        kept["top"] = top
    if settings.reads_every_item:
        kept |= {"top": top, "relevant": "relevant"}
    if inputs.train:
        kept["had"] = f"coalesce(array_intersect({top}, seen), array())"
    if settings.reads(Basis.HISTORY):
        kept |= {"found": "found", "n_repeat": "greatest(size(array_intersect(relevant, seen)), 0)"}
    return kept
