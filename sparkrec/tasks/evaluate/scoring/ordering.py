"""Places each hit in its list, and sorts only the lists that need it.

Sorting (score, item) structs is slow. Where no other item has a hit's score, its place is that score's place among the
sorted scores, which are plain doubles. Only a hit with an equal neighbour there is placed by a full sort.
"""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

# Lists up to this long stay whole, since finding a hit in one is cheap.
MIN_DEPTH = 500

# A list that ties at one of three places probably ties at most, and one sort of it costs less than one for each hit.
_MANY_TIES = " OR ".join(
    f"get(ascending, {place}) = get(ascending, {place} - 1)"
    for place in ("1", "int(size(ascending) DIV 2)", "size(ascending) - 1")
)
# Structs that sort by score, and then by id as text.
_ENTRIES = "arrays_zip(scores, CAST(items AS ARRAY<STRING>), items)"


def settle_order(lists: DataFrame, max_k: int, *, with_top: bool) -> DataFrame:
    """Adds `repeated_items` and the scores in `ascending` order. A list that loses its `scores` is in ranking order,
    and may be cut. `with_top` also puts the first `max_k` items of every other list in ranking order."""
    depth = _depth(max_k)
    counted = lists.selectExpr(
        "*", "size(items) - size(array_distinct(items)) AS repeated_items", "sort_array(scores) AS ascending"
    )
    needs_sort = f"repeated_items > 0 OR size(items) > {MIN_DEPTH} OR {_MANY_TIES}"
    if with_top:
        first = f"slice(scores, 1, {min(max_k, MIN_DEPTH) + 1})"
        needs_sort += f" OR scores != reverse(ascending) OR size(array_distinct({first})) < size({first})"
    contenders = f"filter({_ENTRIES}, entry -> entry.scores >= element_at(ascending, -{depth}))"
    best = f"slice(sort_array(if(size(items) > {depth}, {contenders}, {_ENTRIES}), false), 1, {depth})"
    ranked = counted.selectExpr("*", f"if(scores IS NOT NULL AND ({needs_sort}), {best}, NULL) AS ranked")
    changed = {
        "items": f"coalesce(ranked.items, if(size(items) > {depth}, slice(items, 1, {depth}), items))",
        "scores": "if(ranked IS NULL, scores, NULL)",
    }
    return ranked.withColumns({name: F.expr(value) for name, value in changed.items()}).drop("ranked")


def is_cut_in_a_tie_sql(max_k: int) -> str:
    """Whether the ids decided which items a settled list kept."""
    last_kept = f"size(ascending) - {_depth(max_k)}"
    return f"coalesce(get(ascending, {last_kept}) = get(ascending, {last_kept} - 1), false)"


def place_hits(hits: DataFrame) -> DataFrame:
    """Adds each `hit`'s `position` in its settled list, and whether it `is_tied`. A NULL hit is at position 0."""
    indexed = hits.selectExpr("*", "int(array_position(items, hit)) AS index")
    # In an unsorted list, this is the last place of those that have the hit's score.
    by_score = "size(ascending) + 1 - int(array_position(ascending, get(scores, index - 1)))"
    placed = indexed.selectExpr("*", f"if(scores IS NULL, index, {by_score}) AS place")
    own = "size(ascending) - place"
    is_tied = " OR ".join(f"get(ascending, {own} {side} 1) = get(ascending, {own})" for side in "+-")
    by_sort = f"int(array_position(sort_array({_ENTRIES}, false).items, hit))"
    return placed.selectExpr("*", f"coalesce({is_tied}, false) AS is_tied").selectExpr(
        "*", f"if(is_tied AND scores IS NOT NULL, {by_sort}, coalesce(place, 0)) AS position"
    )


def _depth(max_k: int) -> int:
    return max(max_k, MIN_DEPTH)
