"""Sorts only the lists that need it.

Sorting (score, item) structs is interpreted, and slow. Where a list's scores and items are all distinct, a
hit's place is its score's place among the sorted scores, which are plain doubles. The other lists are sorted.
"""

from pyspark.sql import DataFrame

from sparkrec.inputs.recommendations import DOUBT_COLUMNS

LIST_COUNTS = ("rows", "rows_without_id", "rows_without_score", "tied_items", "repeated_items", "excluded_items")

# Lists up to this long stay whole: the id check sees all of them, and finding a hit in one is cheap.
MIN_DEPTH = 500
# Spark 4.2 takes three times as long to find distinct doubles as distinct integers. As times, the scores are
# whole millionths, and where those all differ, so do the scores.
_MAY_TIE = "scores IS NOT NULL AND size(array_distinct(try_cast(scores AS ARRAY<TIMESTAMP>))) < size(scores)"


def settle_order(lists: DataFrame, unit: list[str], max_k: int, *, sort_all: bool) -> DataFrame:
    """Adds the `LIST_COUNTS`. A list that has lost its `scores` is in ranking order, and may be cut."""
    depth = max(max_k, MIN_DEPTH)
    counted = lists.selectExpr(
        "*",
        "size(items) - size(array_distinct(items)) AS repeated_items",
        f"if({_MAY_TIE}, size(scores) - size(array_distinct(scores)), 0) AS tied_items",
    )
    needs_sort = "true" if sort_all else f"repeated_items > 0 OR tied_items > 0 OR size(items) > {MIN_DEPTH}"
    return counted.selectExpr(
        *unit,
        f"CASE WHEN scores IS NULL THEN slice(items, 1, {depth}) "
        f"WHEN {needs_sort} THEN {_best_items(str(depth))} ELSE items END AS items",
        f"if({needs_sort}, NULL, scores) AS scores",
        *LIST_COUNTS,
        *(name for name in DOUBT_COLUMNS if name in lists.columns),
    )


def _best_items(depth: str) -> str:
    """The first `depth` items by score, then by id as text, both descending."""
    entries = "arrays_zip(scores, CAST(items AS ARRAY<STRING>), items)"
    # The one-element array binds the bar. Written inside the filter, it would be sorted for anew per item.
    bar = f"array(element_at(sort_array(scores), -({depth})))"
    contenders = f"transform({bar}, bar -> filter({entries}, entry -> entry.scores >= bar))[0]"
    return f"slice(sort_array(if(size(items) > {depth}, {contenders}, {entries}), false).items, 1, {depth})"
