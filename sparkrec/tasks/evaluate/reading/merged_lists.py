"""The signs that one user's rows are several lists, told apart by a column that no role reads.

They take whole lists, so they are looked for only where the gathered ones give a hint. One list can show a sign by
chance, so `checks/several_lists.py` weighs them over all lists.
"""

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from sparkrec.config.column_names import suggests
from sparkrec.data.input import Field
from sparkrec.data.layout import Layout
from sparkrec.engine import sql
from sparkrec.engine.frames import aggregate

SIGNS = ("restarts", "is_even", "is_grouped")


def possible_requests(layout: Layout) -> list[Field]:
    """The columns that could tell a user's lists apart. Fractions and grades describe an item."""
    given = layout.input
    if given.is_declined("request"):
        return []
    return [
        field
        for field in layout.unread()
        if not (field.is_member or suggests("grade", field.name) or given.may_be(field, "rank", "score", "relevance"))
        and (not isinstance(field.type, T.FloatType | T.DoubleType) or suggests("time", field.name) or _is_id(field))
    ]


def _is_id(field: Field) -> bool:
    """pandas makes fractions of whole numbers with a gap."""
    return field.name.lower().endswith("id")


def signs_of_lists(layout: Layout, rows: DataFrame, owner: list[str]) -> DataFrame:
    """A row for each list, with the array `signs`, which has the `SIGNS` of each of the `possible_requests`.

    `rows` has the `owner` of each item, its `score`, and the hash of each such column as `value0`, `value1`, ...
    """
    places = range(len(possible_requests(layout)))
    gathered = (f"collect_list(value{i}) AS values{i}" for i in places)
    lists = aggregate(rows, owner, "collect_list(score) AS scores", *gathered)
    return lists.selectExpr(*owner, f"{sql.array(_signs_sql(layout, f'values{i}') for i in places)} AS signs")


def _signs_sql(layout: Layout, values: str) -> str:
    """One list's `SIGNS` for one column; NULL where the column has one value in that list.

    `values` is an array of the column's hashes, in step with the list's `scores`. The column `is_grouped`
    where its values have two rows or more on average, and `is_even` where all have as many. Ranks that do not start
    again are one list's, however a column divides them.
    """
    rows, groups, scores = "size(scores)", _distinct(values), _distinct("scores")
    firsts = sql.let("best", "array_max(scores)", f"filter({values}, (value, i) -> scores[i] = best)")
    # Hashed, since Spark compares structs each with each.
    places = _distinct(f"zip_with({values}, scores, (value, score) -> xxhash64(value, score))")
    each_starts_at_the_top = f"{scores} BETWEEN 2 AND {rows} - 2 AND {_distinct(firsts)} = {groups}"
    has_no_ties = f"{places} >= 0.9 * {rows}"
    if layout.column("rank"):
        signs = _signs(f"{each_starts_at_the_top} AND ({has_no_ties} OR {_is_even(values)})", "false", "false")
    else:
        signs = _signs(f"{each_starts_at_the_top} AND {has_no_ties}", _is_even(values), "true")
    # A column with a value for nearly every row, such as a title or a date for each item, makes no lists.
    no_signs = _signs(*["false"] * len(SIGNS))
    return f"CASE WHEN {groups} < 2 THEN NULL WHEN 2 * {groups} > {rows} THEN {no_signs} ELSE {signs} END"


def _signs(*conditions: str) -> str:
    return f"struct({', '.join(f'{holds} AS {sign}' for sign, holds in zip(SIGNS, conditions, strict=True))})"


def _is_even(values: str) -> str:
    groups = _distinct(values)
    is_whole = "sorted[group * length] = sorted[group * length + length - 1]"
    each_whole = f"forall(sequence(0, {groups} - 1), group -> {is_whole})"
    in_order = sql.let(
        "sorted", f"sort_array({values})", sql.let("length", f"int(size(scores) / {groups})", each_whole)
    )
    return f"(size(scores) % {groups} = 0 AND {in_order})"


def _distinct(array: str) -> str:
    return f"size(array_distinct({array}))"
