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


def settle_order(lists: DataFrame, max_k: int, *, with_top: bool, are_hashed: bool = False) -> DataFrame:
    """Adds `repeated_items` and the scores in `ascending` order. A list that loses its `scores` is in ranking order,
    and may be cut.

    Where the `items` `are_hashed`, `texts` has their ids, and is kept in step.
    """
    depth = max(max_k, MIN_DEPTH)
    counted = lists.selectExpr(
        "*", "size(items) - size(array_distinct(items)) AS repeated_items", "sort_array(scores) AS ascending"
    )
    needs_sort = f"repeated_items > 0 OR size(items) > {MIN_DEPTH} OR {_MANY_TIES}"
    if with_top:
        first = f"slice(scores, 1, {min(max_k, MIN_DEPTH) + 1})"
        needs_sort += f" OR scores != reverse(ascending) OR size(array_distinct({first})) < size({first})"
    entries = _entries(are_hashed)
    contenders = f"filter({entries}, entry -> entry.scores >= element_at(ascending, -{depth}))"
    best = f"slice(sort_array(if(size(items) > {depth}, {contenders}, {entries}), false), 1, {depth})"
    ranked = counted.selectExpr("*", f"if(scores IS NOT NULL AND ({needs_sort}), {best}, NULL) AS ranked")
    changed = {
        name: f"coalesce(ranked.{name}, if(size({name}) > {depth}, slice({name}, 1, {depth}), {name}))"
        for name in (("items", "texts") if are_hashed else ("items",))
    }
    changed["scores"] = "if(ranked IS NULL, scores, NULL)"
    return ranked.withColumns({name: F.expr(value) for name, value in changed.items()}).drop("ranked")


def place_hits(hits: DataFrame, *, are_hashed: bool) -> DataFrame:
    """Adds each `hit`'s `position` in its settled list, and whether it `is_tied`. A NULL hit is at position 0."""
    indexed = hits.selectExpr("*", "int(array_position(items, hit)) AS index")
    # How many places the hit's score has below it in `ascending`; in an unsorted list, the first of equal ones counts.
    below = "if(scores IS NULL, size(ascending) - index, int(array_position(ascending, get(scores, index - 1))) - 1)"
    is_tied = " OR ".join(f"get(ascending, below {side} 1) = get(ascending, below)" for side in "+-")
    tied = indexed.selectExpr("*", f"{below} AS below").selectExpr("*", f"coalesce({is_tied}, false) AS is_tied")
    by_sort = f"int(array_position(sort_array({_entries(are_hashed)}, false).items, hit))"
    return tied.selectExpr(
        "*",
        f"CASE WHEN hit IS NULL THEN 0 WHEN scores IS NULL THEN index WHEN is_tied THEN {by_sort} "
        "ELSE size(ascending) - below END AS position",
    )


def _entries(are_hashed: bool) -> str:
    """Structs that sort by score, and then by id as text."""
    return f"arrays_zip(scores, {'texts' if are_hashed else 'CAST(items AS ARRAY<STRING>)'}, items)"
