"""Recommendations of any shape, gathered into one row per list."""

from pyspark.sql import DataFrame

from sparkrec.errors import InputError
from sparkrec.inputs.ids import id_array_sql, id_sql
from sparkrec.inputs.input import listing, members
from sparkrec.inputs.keys import Keys
from sparkrec.inputs.layout import Layout, item_rows
from sparkrec.inputs.numbers import number_sql
from sparkrec.spark import sql
from sparkrec.spark.cache import Cache
from sparkrec.spark.frames import aggregate
from sparkrec.spec import limits

# `scores` are in the items' order, and NULL where that order is the ranking. The others count the source's rows.
LIST_COLUMNS = ("items", "scores", "rows", "rows_without_id", "rows_without_score", "excluded_items")


def gather(layout: Layout, keys: Keys) -> DataFrame:
    """A row per list: its `user`, its `request` and its `model` where the input has those, and the `LIST_COLUMNS`."""
    owner = layout.owner(keys)
    if model := layout.input.find("model"):
        owner["model"] = f"CAST({model.sql} AS STRING)"
    lists = (_from_arrays if layout.array else _from_rows)(layout, owner, keys.item)
    return lists.selectExpr("*", "0 AS excluded_items").select(*owner, *LIST_COLUMNS)


def scored_pairs(layout: Layout, keys: Keys, model: str | None, metric: str, *, finite: bool) -> DataFrame:
    """`user`, `item` and the model's `score`, whatever rank or position stands beside it.

    `model` picks one from a source that holds several.
    """
    given = layout.input
    score = layout.find("score") or (layout.array and given.named("rating", members(layout.array)))
    if not score:
        raise InputError(
            f"{given.label}: {metric} needs a score or a predicted rating for each item, and the columns are "
            f"{listing(given.fields)}. Name it: Columns(score=...), --columns score=NAME, or `columns` in a job file."
        )
    frame = given.frame
    if model is not None and (column := given.find("model")):
        frame = frame.where(f"CAST({column.sql} AS STRING) = {sql.text(model)}")
    rows = item_rows(layout, frame, keys, f"0D + {number_sql(score, finite=finite)} AS score", "false AS is_excluded")
    return rows.where("item IS NOT NULL AND score IS NOT NULL").drop("is_row")


def _from_rows(layout: Layout, owner: dict[str, str], item_key: str) -> DataFrame:
    rows = layout.input.frame.selectExpr(
        *(f"{value} AS {name}" for name, value in owner.items()),
        f"{id_sql(layout.item, item_key)} AS item",
        f"{layout.score_sql()} AS score",
    )
    has_ids = "user IS NOT NULL AND item IS NOT NULL"
    # Worked out apart from the aggregate, which would interpret the conditions.
    usable = rows.selectExpr(
        *owner,
        f"if({has_ids} AND score IS NOT NULL, item, NULL) AS item",
        f"if({has_ids}, score, NULL) AS score",
        f"if({has_ids}, 0L, 1L) AS lacks_id",
    )
    # Two plain arrays gather much faster than one of structs. They skip the same rows, so they stay in step.
    lists = aggregate(
        usable,
        list(owner),
        "collect_list(item) AS items",
        "collect_list(score) AS scores",
        "count(*) AS rows",
        "sum(lacks_id) AS rows_without_id",
    )
    return lists.selectExpr("*", "rows - rows_without_id - size(items) AS rows_without_score")


def _from_arrays(layout: Layout, owner: dict[str, str], item_key: str) -> DataFrame:
    lists = layout.input.frame.selectExpr(
        *(f"{value} AS {name}" for name, value in owner.items()),
        f"coalesce({id_array_sql(layout.id_array, layout.item, item_key)}, array()) AS listed",
        f"bigint(greatest(size({layout.id_array}), 0)) AS rows",
    )
    several = sql.refuse(
        f"{layout.input.label}: the user '",
        "user",
        f"' has more than one list{' in one request' if layout.request else ''}, and merging lists gives a false "
        "score. Name the columns that tell the lists apart (Columns(request=...), --columns request=NAME), or "
        "keep one list per user, for example the latest.",
    )
    return lists.selectExpr("*", f"count(*) OVER (PARTITION BY {', '.join(owner)}) AS lists").selectExpr(
        *owner,
        f"CASE WHEN user IS NULL THEN array() WHEN lists > 1 THEN {several} ELSE listed END AS items",
        "CAST(NULL AS ARRAY<DOUBLE>) AS scores",
        "rows",
        "if(user IS NULL, rows, rows - size(listed)) AS rows_without_id",
        "0L AS rows_without_score",
    )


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
