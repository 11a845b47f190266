"""Finds where each list holds a relevant item. Everything after this reads these few rows, not the lists."""

from collections.abc import Mapping

from pyspark.sql import DataFrame

from sparkrec.scoring.ordering import LIST_COUNTS
from sparkrec.scoring.relevant import TRUTH_COUNTS
from sparkrec.spark import sql
from sparkrec.spark.frames import union

# In one array, since each column of a cached frame costs time in every row, NULL or not.
_TALLY = (*LIST_COUNTS, *TRUTH_COUNTS)
_GRADED_COLUMNS = (
    "if(slot = 0, NULL, element_at(gains, int(array_position(relevant, hit)))) AS gain",
    "if(slot = 0, NULL, element_at(gains_exp, int(array_position(relevant, hit)))) AS gain_exp",
    "ideal",
    "ideal_exp",
)


def find_hits(lists: Mapping[str, DataFrame], people: DataFrame, kept: Mapping[str, str]) -> DataFrame:
    """For each model, a row per hit at its `position`, and a row per user at position 0.

    `people` has each user's relevant items. The user's row has the counts for the diagnostics, and `kept`:
    further columns, as SQL on `items`, `found` and the columns of `people`.
    """
    # A merge join spills to disk, where a hash join would need one side to fit in memory. Joining each model
    # apart keeps the partitioning by user that its lists already have.
    joined = union(
        frame.hint("merge").join(people, "user", "full").selectExpr(f"{sql.text(model)} AS model", "*")
        for model, frame in lists.items()
    )
    matched = joined.selectExpr(
        "*", "sort_array(scores) AS ascending", "coalesce(array_intersect(items, relevant), array()) AS found"
    )
    exploded = matched.selectExpr("*", "posexplode(concat(array(NULL), found)) AS (slot, hit)")
    index = "int(array_position(items, hit))"
    by_score = f"size(items) + 1 - int(array_position(ascending, element_at(scores, {index})))"
    of_user = {"tally": sql.array(f"bigint({name})" for name in _TALLY)} | dict(kept)
    return exploded.selectExpr(
        "model",
        "user",
        f"CASE WHEN slot = 0 THEN 0 WHEN scores IS NULL THEN {index} ELSE {by_score} END AS position",
        "greatest(size(relevant), 0) AS n_relevant",
        "greatest(size(items), 0) AS length",
        "if(repeated_items > 0, items, NULL) AS repeating_list",
        *(_GRADED_COLUMNS if "gains" in people.columns else ()),
        *(["segments"] if "segments" in people.columns else []),
        *(f"if(slot = 0, {value}, NULL) AS {name}" for name, value in of_user.items()),
    )


def user_rows(hits: DataFrame) -> DataFrame:
    return hits.where("position = 0").selectExpr("*", *(f"tally[{i}] AS {name}" for i, name in enumerate(_TALLY)))
