"""Recommendations of any shape, gathered into one row per list."""

from pyspark.sql import DataFrame

from sparkrec.config import limits
from sparkrec.data.ids import TEXT, id_array_sql, id_sql
from sparkrec.data.input import listing
from sparkrec.data.keys import Keys
from sparkrec.data.layout import ITEM_ROWS, Layout, item_rows
from sparkrec.data.numbers import number_sql
from sparkrec.engine import sql
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import aggregate
from sparkrec.engine.schema import Schema
from sparkrec.errors import InputError
from sparkrec.tasks.evaluate.reading.merged_lists import SIGNS_TYPE, possible_requests, signs_sql

HASHES = "hashes"
LISTS = Schema(
    "list",
    {
        "user": "NULL in the rows that only count what lacks a user",
        "items": "The list's ids",
        "scores": "In step with the items. NULL where their order is the ranking.",
        "rows": "How many items the source has for the list, usable or not",
        "rows_without_id": "Of those, how many lack a user or an item",
        "rows_without_score": "How many others lack a score or a rank",
        "excluded_items": "How many were taken out, since they are excluded or are no candidates",
        "extra_lists": "Of several arrays for one list, one is taken. This counts the others.",
    },
    optional={
        "request": "Where a user has several lists",
        "model": "Where the source has a model column, until `by_model` has split it",
        "merge_signs": "The signs of several lists, for each of the `possible_requests`, where there are any",
        "is_out_of_order": "Whether the layout's `rival` score, if there is one, disagrees with the list's order",
        HASHES: "The 64-bit hashes of text ids that come as rows. Spark gathers only the arrays that are read.",
    },
)
# The types of the columns that only lists which could be misread have.
DOUBT_COLUMNS = {"merge_signs": f"ARRAY<{SIGNS_TYPE}>", "is_out_of_order": "BOOLEAN"}
SCORED_ROWS = ITEM_ROWS.adding(
    {"score": "The model's score for the item", "is_excluded": "Whether the row has lost its item, as in the truth"}
)


def gather(layout: Layout, keys: Keys) -> DataFrame:
    """The source's `LISTS`."""
    owner = layout.owner(keys)
    if model := layout.column("model"):
        owner["model"] = f"CAST({model.sql} AS STRING)"
    return (_from_arrays if layout.array else _from_rows)(layout, owner, keys.item)


def scored_pairs(layout: Layout, frame: DataFrame, keys: Keys, metric: str, *, finite: bool) -> DataFrame:
    """The source's rows in `frame` as `SCORED_ROWS`, whatever rank stands beside them."""
    given, score = layout.input, layout.column("score")
    if not score:
        raise InputError(
            f"{given.label}: {metric} needs a score or a predicted rating for each item, and the columns are "
            f"{listing(given.fields)}. Name it: Columns(score=...), --columns score=NAME, or `columns` in a job file."
        )
    value = f"0D + {number_sql(score, finite=finite)}"
    rows = item_rows(layout, frame, keys, SCORED_ROWS, score=value, is_excluded="false")
    return rows.where("item IS NOT NULL AND score IS NOT NULL")


def _from_rows(layout: Layout, owner: dict[str, str], item_key: str) -> DataFrame:
    score, rival = layout.merit_sql(), layout.rival
    requests = {f"values{i}": field for i, field in enumerate(possible_requests(layout))}
    further = {name: f"hash({field.sql})" for name, field in requests.items()}
    if item_key == TEXT:
        further[HASHES] = f"xxhash64({id_sql(layout.item)})"
    if rival:
        further["rivals"] = f"array({number_sql(rival)})"
    rows = layout.input.frame.selectExpr(
        *(f"{value} AS {name}" for name, value in (owner | further).items()),
        f"{id_sql(layout.item, item_key)} AS item",
        f"{score} AS score",
    )
    has_ids = "user IS NOT NULL AND item IS NOT NULL"
    # Worked out apart from the aggregate, which would interpret the conditions.
    usable = rows.selectExpr(
        *owner,
        *(f"if({has_ids} AND score IS NOT NULL, {name}, NULL) AS {name}" for name in ("item", *further)),
        f"if({has_ids}, score, NULL) AS score",
        f"if({has_ids}, 0L, 1L) AS lacks_id",
    )
    # Plain arrays gather much faster than one of structs. They skip the same rows, so they stay in step.
    lists = aggregate(
        usable,
        list(owner),
        "collect_list(item) AS items",
        "collect_list(score) AS scores",
        *(f"collect_list({name}) AS {name}" for name in further),
        "count(*) AS rows",
        "sum(lacks_id) AS rows_without_id",
        "count(*) - sum(lacks_id) - count(score) AS rows_without_score",
    )
    values = {"excluded_items": "0", "extra_lists": "0L"}
    if rival:
        values["is_out_of_order"] = _is_out_of_order("flatten(rivals)", by="scores")
    if requests:
        values["merge_signs"] = sql.array(signs_sql(layout, name) for name in requests)
    return LISTS.select(lists, *owner, *([HASHES] if HASHES in further else []), **values)


def _is_out_of_order(rivals: str, *, by: str | None) -> str:
    """Whether an item with a lower rival score comes before one with a higher. Without `by`, they stand in order."""
    if by:
        rivals = (
            f"sort_array(zip_with({by}, {rivals}, (own, rival) -> struct(own AS own, rival AS rival)), false).rival"
        )
    return f"exists(array(array_compact({rivals})), known -> known != sort_array(known, false))"


def _from_arrays(layout: Layout, owner: dict[str, str], item_key: str) -> DataFrame:
    columns = _array_columns(layout, item_key)
    lists = layout.input.frame.selectExpr(
        *(f"{value} AS {name}" for name, value in (owner | columns).items()),
        f"bigint(greatest(size({layout.id_array}), 0)) AS rows",
    )
    has_scores = "scores" in columns
    # The order only settles which of an owner's several lists is taken, and is the same in every run.
    of_owner = f"PARTITION BY {', '.join(owner)} ORDER BY listed DESC{', scores' * has_scores}"
    counted = lists.selectExpr(
        "*",
        f"row_number() OVER ({of_owner}) AS number",
        f"count(*) OVER ({of_owner} ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING) AS lists",
    )
    return LISTS.select(
        counted.where("number = 1 OR user IS NULL"),
        *owner,
        *(name for name in DOUBT_COLUMNS if name in columns),
        items="if(user IS NULL, array(), listed)",
        scores="if(user IS NULL, array(), scores)" if has_scores else "CAST(NULL AS ARRAY<DOUBLE>)",
        rows_without_id="if(user IS NULL, rows, rows - size(listed) - unscored)",
        rows_without_score="if(user IS NULL, 0L, unscored)",
        excluded_items="0",
        extra_lists="if(user IS NULL, 0L, lists - 1)",
    )


def _array_columns(layout: Layout, item_key: str) -> dict[str, str]:
    """SQL for a row's `listed` ids, their `scores` where those order them, and how many are `unscored`."""
    assert layout.array is not None
    array, score, rival = layout.array.sql, layout.merit_sql(), layout.rival

    def each(value: str) -> str:
        return f"transform({array}, (element, place) -> {value})"

    ids = f"coalesce({id_array_sql(layout.id_array, layout.item, item_key)}, array())"
    columns = {"listed": ids, "unscored": "0L"}
    if score:
        item = id_sql(layout.item, item_key)
        listed = f"coalesce(array_compact({each(f'if({score} IS NULL, NULL, {item})')}), array())"
        scores = f"array_compact({each(f'if({item} IS NULL, NULL, {score})')})"
        columns = {"listed": listed, "scores": scores, "unscored": f"bigint(size({ids}) - size({listed}))"}
    if rival:
        columns["is_out_of_order"] = _is_out_of_order(each(number_sql(rival)), by=score and each(score))
    return columns


def by_model(lists: DataFrame, label: str, name: str | None, cache: Cache) -> dict[str, DataFrame]:
    """Split lists that have a `model` column. They are kept, so that the source is still read once."""
    lists = cache.keep(lists)
    found = [row.model for row in lists.select("model").distinct().limit(limits.MAX_MODELS + 1).collect()]
    if not found:
        raise InputError(f"{label}: there are no recommendations. Check the source and its row filter.")
    if name is not None:
        if len(found) > 1:
            raise InputError(
                f"{label}: the model column holds several models, such as {found[0]!r} and {found[1]!r}. "
                "Give this source no name to score each of them, or pick one with `where`."
            )
        return {name: lists.drop("model")}
    if not all(model and model.strip() for model in found):
        raise InputError(f"{label}: some rows have no model name. Name them, or leave them out with `where`.")
    return {model: lists.where(f"model = {sql.text(model)}").drop("model") for model in sorted(found)}
