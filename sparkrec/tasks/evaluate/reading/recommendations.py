"""Recommendations of any shape, gathered into one row per list."""

from pyspark.sql import DataFrame

from sparkrec.config import limits
from sparkrec.data.ids import TEXT, id_array_sql, id_sql
from sparkrec.data.input import listing
from sparkrec.data.keys import Keys
from sparkrec.data.layout import Layout, item_rows
from sparkrec.data.numbers import number_sql
from sparkrec.engine import sql
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import aggregate
from sparkrec.errors import InputError
from sparkrec.tasks.evaluate.reading.merged_lists import SIGNS_TYPE, possible_requests, signs_sql

# `scores` are in the items' order, and NULL where that order is the ranking. The others count the source's rows.
# Of several arrays for one list, one is taken, and the others are its `extra_lists`.
LIST_COLUMNS = ("items", "scores", "rows", "rows_without_id", "rows_without_score", "excluded_items", "extra_lists")
# Only lists that could be misread have these, by type. `merge_signs` has an entry for each of the `possible_requests`,
# and a list `is_out_of_order` where its `rival` score disagrees with its order.
DOUBT_COLUMNS = {"merge_signs": f"ARRAY<{SIGNS_TYPE}>", "is_out_of_order": "BOOLEAN"}
# Text ids that come as rows have their 64-bit hashes beside them. Spark drops that work where nothing reads them.
HASHES = "hashes"


def gather(layout: Layout, keys: Keys) -> DataFrame:
    """A row per list: its `user`, its `request` and its `model` where the input has those, and the `LIST_COLUMNS`."""
    owner = layout.owner(keys)
    if model := layout.column("model"):
        owner["model"] = f"CAST({model.sql} AS STRING)"
    lists = (_from_arrays if layout.array else _from_rows)(layout, owner, keys.item)
    doubts = [name for name in (*DOUBT_COLUMNS, HASHES) if name in lists.columns]
    return lists.selectExpr("*", "0 AS excluded_items").select(*owner, *LIST_COLUMNS, *doubts)


def scored_pairs(layout: Layout, frame: DataFrame, keys: Keys, metric: str, *, finite: bool) -> DataFrame:
    """`user`, `item` and `score` of the source's rows in `frame`, whatever rank stands beside them."""
    given, score = layout.input, layout.column("score")
    if not score:
        raise InputError(
            f"{given.label}: {metric} needs a score or a predicted rating for each item, and the columns are "
            f"{listing(given.fields)}. Name it: Columns(score=...), --columns score=NAME, or `columns` in a job file."
        )
    rows = item_rows(layout, frame, keys, f"0D + {number_sql(score, finite=finite)} AS score", "false AS is_excluded")
    return rows.where("item IS NOT NULL AND score IS NOT NULL").drop("is_row")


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
    )
    doubts = [f"{_is_out_of_order('flatten(rivals)', by='scores')} AS is_out_of_order"] if rival else []
    if requests:
        doubts.append(f"{sql.array(signs_sql(layout, name) for name in requests)} AS merge_signs")
    return lists.selectExpr(
        "*", "rows - rows_without_id - size(items) AS rows_without_score", "0L AS extra_lists", *doubts
    )


def _is_out_of_order(rivals: str, *, by: str | None) -> str:
    """Whether an item with a lower rival score comes before one with a higher. Without `by`, they stand in order."""
    if by:
        rivals = (
            f"sort_array(zip_with({by}, {rivals}, (own, rival) -> struct(own AS own, rival AS rival)), false).rival"
        )
    return f"exists(array(array_compact({rivals})), known -> known != sort_array(known, false))"


def _from_arrays(layout: Layout, owner: dict[str, str], item_key: str) -> DataFrame:
    lists = layout.input.frame.selectExpr(
        *(f"{value} AS {name}" for name, value in owner.items()),
        *(f"{value} AS {name}" for name, value in _array_columns(layout, item_key).items()),
        f"bigint(greatest(size({layout.id_array}), 0)) AS rows",
    )
    has_scores = "scores" in lists.columns
    # The order only settles which of an owner's several lists is taken, and is the same in every run.
    of_owner = f"PARTITION BY {', '.join(owner)} ORDER BY listed DESC{', scores' * has_scores}"
    counted = lists.selectExpr(
        "*",
        f"row_number() OVER ({of_owner}) AS number",
        f"count(*) OVER ({of_owner} ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING) AS lists",
    )
    return counted.where("number = 1 OR user IS NULL").selectExpr(
        *owner,
        "if(user IS NULL, array(), listed) AS items",
        f"{'if(user IS NULL, array(), scores)' if has_scores else 'CAST(NULL AS ARRAY<DOUBLE>)'} AS scores",
        "rows",
        "if(user IS NULL, rows, rows - size(listed) - unscored) AS rows_without_id",
        "if(user IS NULL, 0L, unscored) AS rows_without_score",
        "if(user IS NULL, 0L, lists - 1) AS extra_lists",
        *(name for name in DOUBT_COLUMNS if name in lists.columns),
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
