"""Scores of what each list holds, beside whether it hits."""

from collections.abc import Sequence
from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.engine import sql
from sparkrec.engine.frames import aggregate
from sparkrec.metrics.kinds import MeanMetric
from sparkrec.stats.groups import GROUP
from sparkrec.tasks.evaluate.prepare.catalogue import Catalogue
from sparkrec.tasks.evaluate.scoring.hits import Hits, distinct_items_sql


class EarlierTops(NamedTuple):
    """`rows` has one `earlier_top` for each value of the columns that it is joined `by`."""

    rows: DataFrame
    by: list[str]


def list_at_k(unit: list[str]) -> list[str]:
    return [*unit, "model", "k"]


def shown_at_cutoffs(lists: DataFrame, cutoffs: Sequence[int]) -> DataFrame:
    """Each list's row at each `k`, with the distinct items `shown`."""
    at_k = lists.selectExpr("*", f"explode({sql.array(cutoffs)}) AS k")
    return at_k.selectExpr("*", f"{distinct_items_sql('slice(top, 1, k)')} AS shown")


def discovery(
    lists: DataFrame, metrics: Sequence[MeanMetric], cutoffs: Sequence[int], unit: list[str], popular: DataFrame | None
) -> DataFrame:
    """`popular` has that baseline's `items` for each unit."""
    lists = lists.where("counts")
    if popular is not None:
        lists = lists.join(popular.selectExpr(*unit, "items AS all_popular").hint("merge"), unit, "left")
    shown = shown_at_cutoffs(lists, cutoffs)
    if popular is not None:
        shown = shown.selectExpr("*", "slice(all_popular, 1, k) AS popular")
    return shown.selectExpr(*list_at_k(unit), *(f"{metric.per_user} AS {metric.column}" for metric in metrics))


def of_whole_lists(
    lists: DataFrame,
    metrics: Sequence[MeanMetric],
    cutoffs: Sequence[int],
    unit: list[str],
    earlier: EarlierTops | None,
) -> DataFrame:
    """The metrics on `Basis.LIST`, but for those of the commonest list."""
    lists, facts = lists.where("counts"), []
    if earlier:
        lists = lists.join(earlier.rows.hint("merge"), earlier.by, "left")
        facts.append(f"{distinct_items_sql('slice(earlier_top, 1, k)')} AS shown_earlier")
    shown = shown_at_cutoffs(lists, cutoffs).selectExpr("*", *facts)
    return shown.selectExpr(*list_at_k(unit), *(f"{metric.per_user} AS {metric.column}" for metric in metrics))


def with_commonest(hits: Hits, cutoffs: Sequence[int], catalogue: Catalogue | None) -> DataFrame:
    """A row for each list, k and segment of the list, which says whether it `is_commonest` there.

    Sets of items are counted by a 64-bit hash, so no list is shuffled. Of equally common ones, one is taken. An id that
    the input `items` lacks makes no list differ from another.
    """
    lists, known = hits.lists.where("counts"), "shown"
    if catalogue and catalogue.is_given:
        each_list = [*hits.keys.unit, "model"]
        slots = lists.selectExpr(*each_list, "explode(top) AS item")
        lacking = slots.join(catalogue.items.where("in_catalogue"), "item", "anti")
        lists = lists.join(aggregate(lacking, each_list, "collect_list(item) AS unknown"), each_list, "left")
        known = "coalesce(array_except(shown, unknown), shown)"
    shown = hits.segments.spread(shown_at_cutoffs(lists, cutoffs))
    coded = shown.selectExpr("*", f"if(size(shown) > 0, xxhash64(sort_array({known})), NULL) AS code")
    counted = aggregate(coded.where("code IS NOT NULL"), [*GROUP, "code"], "count(*) AS lists")
    commonest = aggregate(counted, GROUP, "max(struct(lists, code)).code AS commonest")
    return coded.join(F.broadcast(commonest), GROUP, "left").selectExpr("*", "code = commonest AS is_commonest")


def slots_at_cutoffs(lists: DataFrame, catalogue: Catalogue, cutoffs: Sequence[int], unit: list[str]) -> DataFrame:
    """A row per list, k and slot that is no repeat, with what the catalogue knows of it, and if it `is_unknown`."""
    slots = (
        lists.where("counts")
        .selectExpr("model", *unit, "top", "repeated_items", "posexplode(top) AS (before, item)")
        .where("repeated_items = 0 OR item IS NULL OR array_position(top, item) = before + 1")
        .select("model", *unit, "before", "item")
    )
    described = slots.join(catalogue.items, "item", "left").selectExpr("*", f"{catalogue.is_unknown_sql} AS is_unknown")
    if len(cutoffs) > 1:
        # Rows multiply by the cut-offs only once each user's are together, so the copies are never shuffled.
        described = described.repartition(*unit, "model")
    return described.selectExpr("*", f"explode({sql.array(cutoffs)}) AS k").where("before < k")


def of_items(slots: DataFrame, metrics: Sequence[MeanMetric], unit: list[str], catalogue: Catalogue) -> DataFrame:
    """The metrics on `Basis.POPULARITY` and `Basis.CATALOGUE`."""
    facts = slots.selectExpr(
        *list_at_k(unit),
        "in_catalogue IS NOT NULL AS is_in_catalogue",
        "is_unknown",
        "coalesce(had_by, 0) AS had_by",
        f"{sql.number(catalogue.most_had_by)} AS most_had_by",
        f"{catalogue.total_users or 'NULL'} AS total_users",
        f"coalesce(had_by > 0 AND had_by >= {sql.number(catalogue.least_in_head)}, false) AS in_head",
    )
    return aggregate(facts, list_at_k(unit), *(f"{metric.per_user} AS {metric.column}" for metric in metrics))


def likeness(slots: DataFrame, metrics: Sequence[MeanMetric], unit: list[str], catalogue: Catalogue) -> DataFrame:
    """The cosines of all pairs add up to the squared length of the unit vectors' sum, so no pair is formed."""
    sums = _vector_sums(slots, unit) if catalogue.has_vectors else _category_sums(slots, unit)
    # Rounding can leave the score of identical items a hair below 0.
    return sums.selectExpr(*list_at_k(unit), *(f"abs({metric.per_user}) AS {metric.column}" for metric in metrics))


def _category_sums(slots: DataFrame, unit: list[str]) -> DataFrame:
    each = slots.selectExpr(
        *list_at_k(unit),
        "is_unknown",
        "if(size(categories) > 0, size(categories), NULL) AS n",
        "explode_outer(categories) AS category",
    )
    sums = ("sum(1 / sqrt(n)) AS total", "sum(1 / n) AS items", "count_if(is_unknown) AS unknown")
    return aggregate(
        aggregate(each, [*list_at_k(unit), "category"], *sums),
        list_at_k(unit),
        "coalesce(sum(total * total), 0D) AS squared_sum",
        "coalesce(round(sum(items)), 0D) AS described",
        "sum(unknown) AS unknown",
    )


def _vector_sums(slots: DataFrame, unit: list[str]) -> DataFrame:
    lists = aggregate(slots, list_at_k(unit), "collect_list(vector) AS vectors", "count_if(is_unknown) AS unknown")
    uneven = sql.refuse("items: the vectors differ in length; one has ", "size(v)", " numbers.")
    added = f"(total, v) -> if(size(v) = size(total), zip_with(total, v, (a, b) -> a + b), {uneven})"
    total = f"aggregate(vectors, array_repeat(0D, greatest(size(get(vectors, 0)), 0)), {added})"
    return lists.selectExpr(
        *list_at_k(unit),
        f"aggregate({total}, 0D, (s, x) -> s + x * x) AS squared_sum",
        "size(vectors) AS described",
        "unknown",
    )
