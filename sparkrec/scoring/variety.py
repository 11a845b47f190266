"""Per-user scores of what each list holds, beside whether it hits."""

from collections.abc import Sequence

from pyspark.sql import DataFrame

from sparkrec.metrics.metric import Metric
from sparkrec.prepare.catalogue import Catalogue
from sparkrec.scoring.hits import user_rows
from sparkrec.spark import sql
from sparkrec.spark.frames import aggregate

USER_AT_K = ["user", "model", "k"]


def shown_at_cutoffs(hits: DataFrame, cutoffs: Sequence[int]) -> DataFrame:
    """Each user's row at each `k`, with the distinct items `shown`."""
    at_k = user_rows(hits).selectExpr("*", f"explode({sql.array(cutoffs)}) AS k")
    return at_k.selectExpr("*", "array_distinct(slice(top, 1, k)) AS shown")


def discovery(
    hits: DataFrame, metrics: Sequence[Metric], cutoffs: Sequence[int], popular: DataFrame | None
) -> DataFrame:
    """`popular` has that baseline's `items` for each user."""
    lists = user_rows(hits).where("counts")
    if popular is not None:
        lists = lists.join(popular.selectExpr("user", "items AS all_popular").hint("merge"), "user", "left")
    shown = shown_at_cutoffs(lists, cutoffs)
    if popular is not None:
        shown = shown.selectExpr("*", "slice(all_popular, 1, k) AS popular")
    return shown.selectExpr(*USER_AT_K, *(f"{metric.per_user} AS {metric.column}" for metric in metrics))


def slots_at_cutoffs(hits: DataFrame, catalogue: Catalogue, cutoffs: Sequence[int]) -> DataFrame:
    """A row per user, k and distinct item in the top k, with what the catalogue knows of the item."""
    slots = (
        user_rows(hits)
        .where("counts")
        .selectExpr("model", "user", "top", "repeated_items", "posexplode(top) AS (before, item)")
        .where("repeated_items = 0 OR array_position(top, item) = before + 1")
        .select("model", "user", "before", "item")
    )
    # Rows multiply by the cut-offs only once each user's are together, so the copies are never shuffled.
    described = slots.join(catalogue.items, "item", "left").repartition("user", "model")
    return described.selectExpr("*", f"explode({sql.array(cutoffs)}) AS k").where("before < k")


def popularity(slots: DataFrame, metrics: Sequence[Metric], catalogue: Catalogue) -> DataFrame:
    facts = slots.selectExpr(
        *USER_AT_K,
        "coalesce(had_by, 0) AS had_by",
        f"{catalogue.total_users or 'NULL'} AS total_users",
        f"coalesce(had_by > 0 AND had_by >= {sql.number(catalogue.least_in_head)}, false) AS in_head",
    )
    return aggregate(facts, USER_AT_K, *(f"{metric.per_user} AS {metric.column}" for metric in metrics))


def diversity(slots: DataFrame, metric: Metric) -> DataFrame:
    """The cosines of all pairs add up to the squared length of the unit vectors' sum, so no pair is formed."""
    sums = _vector_sums(slots) if "vector" in slots.columns else _category_sums(slots)
    # Rounding can leave the score of identical items a hair below 0.
    return sums.selectExpr(*USER_AT_K, f"abs({metric.per_user}) AS {metric.column}")


def _category_sums(slots: DataFrame) -> DataFrame:
    each = slots.selectExpr(*USER_AT_K, "size(categories) AS n", "explode(categories) AS category")
    totals = aggregate(each, [*USER_AT_K, "category"], "sum(1 / sqrt(n)) AS total", "sum(1 / n) AS items")
    return aggregate(totals, USER_AT_K, "sum(total * total) AS squared_sum", "round(sum(items)) AS described")


def _vector_sums(slots: DataFrame) -> DataFrame:
    lists = aggregate(slots.where("vector IS NOT NULL"), USER_AT_K, "collect_list(vector) AS vectors")
    uneven = sql.refuse("items: the vectors differ in length; one has ", "size(v)", " numbers.")
    added = f"(total, v) -> if(size(v) = size(total), zip_with(total, v, (a, b) -> a + b), {uneven})"
    total = f"aggregate(vectors, array_repeat(0D, size(vectors[0])), {added})"
    return lists.selectExpr(
        *USER_AT_K, f"aggregate({total}, 0D, (s, x) -> s + x * x) AS squared_sum", "size(vectors) AS described"
    )
