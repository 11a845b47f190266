"""The signs that one user's rows are several lists, told apart by a column that no role reads.

They are worked out for each list as it is gathered, and cost nothing where the source has no further column. One list
can show a sign by chance, so `checks/lists.py` weighs them over all lists.
"""

from pyspark.sql import types as T

from sparkrec.inputs.input import Field
from sparkrec.inputs.layout import Layout
from sparkrec.spec.column_names import suggests_grade
from sparkrec.spec.columns import fold_name

SIGNS_TYPE = "STRUCT<restarts: BOOLEAN, rescores: BOOLEAN, is_even: BOOLEAN>"

# Groups of one or two rows are equally long by chance too often.
_SHORTEST_EVEN_LIST = 3


def possible_requests(layout: Layout) -> list[Field]:
    """The columns that could tell a user's lists apart. Fractions and grades describe an item."""
    given = layout.input
    if given.is_declined("request"):
        return []
    roles = ("model",) if layout.array else ("model", "rank", "score", "relevance")
    read = [field.sql for field in map(given.find_quietly, roles) if field]
    return [
        field
        for field in layout.unread(in_structs=False)
        if field.sql not in read
        and not suggests_grade(field.name)
        and (not isinstance(field.type, T.FloatType | T.DoubleType) or given.may_be(field, "timestamp", "request"))
    ]


def signs_sql(layout: Layout, field: Field, values: str) -> str:
    """One list's signs for one column; NULL where the column has one value in that list.

    `values` is an array of the column's hashes, in step with the list's `items` and `scores`.
    """
    rows, groups, scores = "size(items)", _distinct(values), _distinct("scores")
    scored_items = _distinct_pairs("items", "scores")
    # An item comes again with another score or rank, but never twice under one value.
    rescores = (
        f"{_distinct('items')} < {rows} AND {scored_items} > {_distinct('items')} "
        f"AND {_distinct_pairs('items', values)} >= {scored_items}"
    )
    # Hardly any rank comes twice under one value, and those outside the longest group repeat another group's.
    places = _distinct_pairs(values, "scores")
    restarts = (
        f"{scores} <= {rows} - 2 AND {places} >= 0.9 * {rows} "
        f"AND {places} - {scores} >= greatest(2, 0.8 * ({rows} - {_longest_group(values)}))"
    )
    signs = (
        f"named_struct('restarts', {restarts}, 'rescores', {rescores}, 'is_even', {_is_even(layout, field, values)})"
    )
    no_signs = "named_struct('restarts', false, 'rescores', false, 'is_even', false)"
    # A column with a value for nearly every row, such as a title or a date for each item, makes no lists.
    return f"CASE WHEN {groups} < 2 THEN NULL WHEN 2 * {groups} > {rows} THEN {no_signs} ELSE {signs} END"


def _is_even(layout: Layout, field: Field, values: str) -> str:
    """Whether every value has the same number of rows, as top-k lists do."""
    given = layout.input
    rank, score = given.find_quietly("rank"), given.find_quietly("score")
    # Spark ML writes `prediction` beside the columns of the rows that it is given, so those describe the pair.
    is_pointwise = not rank and score is not None and fold_name(score.name) == "prediction"
    if is_pointwise or given.may_be(field, "category"):
        return "false"
    groups = _distinct(values)
    length = f"int(size(items) / {groups})"
    is_whole = "sorted[group * length] = sorted[group * length + length - 1]"
    each_whole = _let("length", length, f"forall(sequence(0, {groups} - 1), group -> {is_whole})")
    conditions = [f"size(items) % {groups} = 0", f"{length} >= {_SHORTEST_EVEN_LIST}"]
    if rank:
        # Ranks that run on through all rows are one list's, however evenly a column divides them.
        firsts = _let("best", "array_max(scores)", f"filter({values}, (value, i) -> scores[i] = best)")
        conditions += [f"{_distinct('scores')} BETWEEN 2 AND size(items) / 2", f"{_distinct(firsts)} = {groups}"]
    return " AND ".join([*conditions, _let("sorted", f"sort_array({values})", each_whole)])


def _longest_group(values: str) -> str:
    # A run of equal values is longer than the longest so far where it also reaches back that far.
    step = "(longest, i) -> if(i >= longest AND sorted[i] = get(sorted, i - longest), longest + 1, longest)"
    return _let("sorted", f"sort_array({values})", f"aggregate(sequence(0, size(sorted) - 1), 0, {step})")


def _distinct(array: str) -> str:
    return f"size(array_distinct({array}))"


def _distinct_pairs(left: str, right: str) -> str:
    # Hashed, since Spark compares structs each with each.
    return _distinct(f"zip_with({left}, {right}, (one, other) -> xxhash64(one, other))")


def _let(name: str, value: str, body: str) -> str:
    """`body`, with `value` worked out once. Inside a lambda it would be worked out anew for each element."""
    return f"transform(array({value}), {name} -> {body})[0]"
