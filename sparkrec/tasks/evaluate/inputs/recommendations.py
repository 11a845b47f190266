"""Reads recommendations of any shape as one row for each list, with its items in ranking order.

Only the top of a list can change a score, so each list is cut at k before it is gathered into an array. The totals
of rows and users come from a plain count of the whole source, and so do not depend on the cut.
"""

from collections.abc import Callable
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkrec.config import limits
from sparkrec.config.columns import suggests
from sparkrec.data.ids import Keys, id_array_sql, id_sql
from sparkrec.data.input import Field, listing
from sparkrec.data.layout import ITEM_ROWS, Layout, item_rows
from sparkrec.data.numbers import number_sql
from sparkrec.engine.frames import Schema, aggregate
from sparkrec.errors import InputError

# Past this depth, numbering the rows in a window costs more than gathering all of them.
_DEEPEST_WINDOW = 50
SCORED_ROWS = ITEM_ROWS.adding(
    {"score": "The model's score for the item", "is_excluded": "Whether the row has lost its item, as in the truth"}
)

# Hints that a list is misread. A source has only those that its columns allow.
HINTS = {
    "is_out_of_order": "Whether the layout's `unused_score` disagrees with the list's order",
    "may_be_merged": "Whether one of the `possible_requests` could split the rows into several lists",
    "may_repeat": "Whether the whole list could be several, although its top repeats no item",
}
LISTS = Schema(
    "list",
    {
        "user": "NULL in the rows that only count what lacks a user",
        "items": "The list's ids, best first. NULL is a slot without an item. Padding at the end is left out.",
        "scores": "In step with the items, to tell which are tied. It may be NULL where none is.",
        "is_cut": "Whether the source has further items for the list",
        "rows": "How many items the source has for the list, usable or not",
        "rows_without_id": "Of those, how many lack a user or an item",
        "rows_without_score": "How many others lack a score or a rank",
        "excluded_items": "How many were taken out of the top k, since they are excluded or are no candidates",
        "extra_lists": "Of several arrays for one list, one is taken. This counts the others.",
    },
    optional={"request": "Where a user has several lists", "model": "Where the source has a model column", **HINTS},
)


@dataclass(frozen=True)
class Cut:
    """Says which items to read: those down to `depth`, in the rows that `keep_users` keeps. None means all.

    A list can come out longer than `depth`, where items tie at the cut. It comes out shorter where its ranks have
    gaps, and its column `is_cut` then says that the source has more.
    """

    depth: int | None = None
    keep_users: Callable[[DataFrame], DataFrame] | None = None


WHOLE = Cut()


def gather(layout: Layout, keys: Keys, cut: Cut = WHOLE) -> DataFrame:
    """Returns the source's `LISTS`. Every list has a row, even if the `cut` leaves it no item."""
    owner = layout.owner(keys)
    if model := layout.column("model"):
        owner["model"] = f"CAST({model.sql} AS STRING)"
    return (_from_arrays if layout.array else _from_rows)(layout, owner, keys.item, cut)


def scored_pairs(layout: Layout, frame: DataFrame, keys: Keys, metric: str, *, finite: bool) -> DataFrame:
    """Returns the source's rows in `frame` as `SCORED_ROWS`, for metrics that need a score and not just a rank."""
    given, score = layout.input, layout.column("score")
    if not score:
        raise InputError(
            f"{given.label}: {metric} needs a score or a predicted rating for each item, and the columns are "
            f"{listing(given.fields)}. Name it: Columns(score=...), --columns score=NAME, or `columns` in a job file."
        )
    value = f"0D + {number_sql(score, finite=finite)}"
    rows = item_rows(layout, frame, keys, SCORED_ROWS, score=value, is_excluded="false")
    return rows.where("item IS NOT NULL AND score IS NOT NULL")


def _from_rows(layout: Layout, owner: dict[str, str], item_key: str, cut: Cut) -> DataFrame:
    """Reads a source with a row for each item: once to count all of its rows, and once to gather each list's top."""
    by, is_ranked = list(owner), layout.column("rank") is not None
    values = owner | {"item": id_sql(layout.item, item_key), "score": str(layout.sort_key_sql())}
    totals = ["count(*) AS rows", "count(item) AS with_id", "count(if(item IS NULL, NULL, score)) AS usable"]
    gathered = [
        # Plain arrays gather much faster than one of structs. They skip the same rows, so they stay in step.
        "collect_list(item) AS items",
        "collect_list(if(item IS NULL, NULL, sort_key)) AS scores",
        "collect_list(if(item IS NULL, sort_key, NULL)) AS empty_scores",
    ]
    # Several lists with ranks each start at the top. With scores, it takes all rows to tell.
    hints = {"may_repeat": "get(scores, 0) = get(scores, 1)" if is_ranked else "checksum = 0"}
    if not is_ranked:
        totals.append("bit_xor(xxhash64(item)) AS checksum")  # It is 0 where every item comes twice.
    if further := possible_requests(layout):
        hints["may_be_merged"] = hints["may_repeat"] if is_ranked else "further_varies"
        if not is_ranked:
            values["further"] = f"xxhash64({', '.join(field.sql for field in further)})"
            totals.append("min(further) != max(further) AS further_varies")
    if layout.unused_score:
        values["unused"] = number_sql(layout.unused_score)
        gathered.append("collect_list(if(item IS NULL, NULL, struct(score, unused))) AS both_scores")
        hints["is_out_of_order"] = _is_out_of_order("sort_array(both_scores, false).unused", by=None)

    rows = layout.input.frame.selectExpr(*(f"{value} AS {name}" for name, value in values.items()))
    wanted = (cut.keep_users(rows) if cut.keep_users else rows).where("user IS NOT NULL AND score IS NOT NULL")
    # An unused score may favour an item from anywhere in the list.
    best = _best_rows(wanted, by, None if layout.unused_score else cut.depth, layout.column("rank"))
    has_gaps = "size(empty_scores) > 0"
    lists = aggregate(rows, by, *totals).join(aggregate(best, by, *gathered).hint("merge"), by, "left")
    slots = lists.withColumns(
        {
            "is_cut": F.expr("user IS NOT NULL AND usable > greatest(size(items), 0)"),
            "items": F.expr(f"if({has_gaps}, concat(items, array_repeat(NULL, size(empty_scores))), items)"),
            "scores": F.expr(f"if({has_gaps}, concat(scores, empty_scores), scores)"),
        }
    )
    return LISTS.select(
        _in_ranking_order(slots),
        *by,
        items=_without_padding_sql("items"),
        rows_without_id="if(user IS NULL, rows, rows - with_id)",
        rows_without_score="if(user IS NULL, 0L, with_id - usable)",
        excluded_items="0",
        extra_lists="0L",
        **hints,
    )


def _best_rows(rows: DataFrame, by: list[str], depth: int | None, rank: Field | None) -> DataFrame:
    """Keeps each list's rows down to `depth`, with any that tie with the last of them, and adds their `sort_key`.

    The `score` of a row with a `rank` is minus that rank. The key orders and ties the rows as the score does. It is an
    integer where it can be, since Spark is much slower to find ties among fractions.
    """
    key = "bigint(score)" if rank and isinstance(rank.type, T.IntegerType | T.LongType) else "score"
    if depth and rank:
        rows = rows.where(f"score >= {-depth}")
    if not depth or depth > _DEEPEST_WINDOW:
        # Spark sorts rows much faster than it sorts an array of structs. Nothing relies on this order.
        rows = rows.sortWithinPartitions(*by, F.desc("score"))
    elif not rank:
        place = f"rank() OVER (PARTITION BY {', '.join(by)} ORDER BY score DESC) AS place"
        rows, key = rows.selectExpr("*", place).where(f"place <= {depth}"), "-place"
    return rows.selectExpr("*", f"{key} AS sort_key")


def _in_ranking_order(lists: DataFrame) -> DataFrame:
    """Sorts `items` by their `scores`, and ties by the id as text. A list that is in order already loses its scores."""
    is_in_order = "scores = sort_array(array_distinct(scores), false)"
    entries = "sort_array(arrays_zip(scores, CAST(items AS ARRAY<STRING>), items), false)"
    ranked = lists.selectExpr("*", f"if({is_in_order}, NULL, {entries}) AS ranked")
    scores = F.expr("CAST(ranked.scores AS ARRAY<DOUBLE>)")
    return ranked.withColumns({"items": F.expr("coalesce(ranked.items, items)"), "scores": scores})


def _without_padding_sql(items: str) -> str:
    """SQL for the array without the NULLs at its end. A NULL array becomes an empty one."""
    last_item = f"get(array_except(reverse({items}), array(NULL)), 0)"
    length = f"coalesce(size({items}) + 1 - int(array_position(reverse({items}), {last_item})), 0)"
    return f"coalesce(if(get({items}, size({items}) - 1) IS NULL, slice({items}, 1, {length}), {items}), array())"


def _is_out_of_order(unused: str, *, by: str | None) -> str:
    """SQL for whether the `unused` scores would reorder a list. Without `by`, they stand in the list's order."""
    if by:
        unused = (
            f"sort_array(zip_with({by}, {unused}, (own, unused) -> struct(own AS own, unused AS unused)), false).unused"
        )
    return f"exists(array(array_compact({unused})), known -> known != sort_array(known, false))"


def _from_arrays(layout: Layout, owner: dict[str, str], item_key: str, cut: Cut) -> DataFrame:
    """Reads a source that has each list as an array. Of several arrays for one list, it takes one."""
    columns = _array_columns(layout, item_key)
    lists = layout.input.frame.selectExpr(
        *(f"{value} AS {name}" for name, value in (owner | columns).items()),
        f"bigint(greatest(size({layout.id_array}), 0)) AS rows",
    )
    lists = _in_ranking_order(lists) if layout.sort_key_sql() else lists
    lists = lists.withColumn("items", F.expr(_without_padding_sql("items")))

    def top(array: str) -> str:
        """With one item more, which tells whether the last one is tied."""
        return f"slice({array}, 1, {cut.depth + 1}) AS {array}" if cut.depth else array

    hints = [name for name in HINTS if name in columns]
    # Where array_contains finds no match, it gives NULL if the array holds one. This spares most lists the lambda.
    may_have_gaps = f"coalesce(array_contains(items, CAST(-1 AS {item_key})), true)"
    tops = lists.selectExpr(
        *owner,
        *hints,
        *map(top, ("items", "scores")),
        f"{f'size(items) > {cut.depth + 1}' if cut.depth else 'false'} AS is_cut",
        f"size(if({may_have_gaps}, array_compact(items), items)) AS usable",
        "rows",
        "unscored",
    )
    # The order only settles which of an owner's several lists is taken, and is the same in every run.
    of_owner = f"PARTITION BY {', '.join(owner)} ORDER BY items DESC, scores, rows, usable"
    counted = tops.selectExpr(
        "*",
        f"row_number() OVER ({of_owner}) AS number",
        f"count(*) OVER ({of_owner} ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING) AS lists",
    )
    return LISTS.select(
        counted.where("number = 1 OR user IS NULL"),
        *owner,
        *hints,
        items="if(user IS NULL, array(), items)",
        is_cut="is_cut AND user IS NOT NULL",
        rows_without_id="if(user IS NULL, rows, rows - usable - unscored)",
        rows_without_score="if(user IS NULL, 0L, unscored)",
        excluded_items="0",
        extra_lists="if(user IS NULL, 0L, lists - 1)",
    )


def _array_columns(layout: Layout, item_key: str) -> dict[str, str]:
    """SQL for a row's `items`, their `scores` where those order them, and how many items are `unscored`."""
    assert layout.array is not None
    array, score, unused_score = layout.array.sql, layout.sort_key_sql(), layout.unused_score

    def each(value: str) -> str:
        return f"transform({array}, (element, place) -> {value})"

    ids = id_array_sql(layout.id_array, layout.item, item_key, keeps_missing=True)
    columns = {"items": ids, "scores": "CAST(NULL AS ARRAY<DOUBLE>)", "unscored": "0L"}
    if score:
        item = id_sql(layout.item, item_key)
        columns = {
            "items": f"array_compact({each(f'if({score} IS NULL, NULL, struct({item} AS id))')}).id",
            "scores": f"array_compact({each(score)})",
            "unscored": f"bigint(greatest(size(array_compact({each(f'if({score} IS NULL, {item}, NULL)')})), 0))",
        }
    if unused_score:
        columns["is_out_of_order"] = _is_out_of_order(each(number_sql(unused_score)), by=score and each(score))
    return columns


def model_names(lists: DataFrame, label: str, name: str | None) -> list[str]:
    """Returns the names in the lists' `model` column. A source that the user has named may hold only one model."""
    found = [row.model for row in lists.select("model").distinct().limit(limits.MAX_MODELS + 1).collect()]
    if not found:
        raise InputError(f"{label}: there are no recommendations. Check the source and its row filter.")
    if name is not None:
        if len(found) > 1:
            first, second, *_ = sorted(found, key=str)
            raise InputError(
                f"{label}: the model column holds several models, such as {first!r} and {second!r}. "
                "Give this source no name to score each of them, or pick one with `where`."
            )
        return [name]
    if not all(model and model.strip() for model in found):
        raise InputError(f"{label}: some rows have no model name. Name them, or leave them out with `where`.")
    return sorted(found)


def possible_requests(layout: Layout) -> list[Field]:
    """Returns the unread columns that could tell a user's lists apart, which leaves out fractions and grades."""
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
    """Whether a column is named like an id. It may hold fractions, since pandas makes those of integers with a gap."""
    return field.name.lower().endswith("id")
