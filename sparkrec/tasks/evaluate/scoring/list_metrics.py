"""Scores each list: for its hits by `ranking.py`, and here for what it holds, such as novelty and diversity."""

from collections.abc import Sequence
from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.engine import sql
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import aggregate
from sparkrec.metrics.kinds import Basis, Extra, MeanMetric
from sparkrec.stats.results import GROUP
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.config.values import Baseline
from sparkrec.tasks.evaluate.inputs.align import Aligned
from sparkrec.tasks.evaluate.inputs.baselines import Baselines
from sparkrec.tasks.evaluate.inputs.catalogue import Catalogue
from sparkrec.tasks.evaluate.inputs.train import Train
from sparkrec.tasks.evaluate.scoring.hits import HITS_WITHIN_K, Hits, distinct_items_sql
from sparkrec.tasks.evaluate.scoring.ranking import score_hits
from sparkrec.tasks.evaluate.scoring.scores import LIST_SCORES, OVERLAPS, STORED_K, ListScores, Scores, scores_sql

# With more, Spark's code for the scores is too long for the JVM to compile. For a kept frame, Spark splits it.
_MOST_METRICS_IN_ONE_METHOD = 12


class PreviousTops(NamedTuple):
    """Each user's earlier list, for churn. `rows` has one `earlier_top` for each value of the columns in `by`."""

    rows: DataFrame
    by: list[str]


def score_lists(
    hits: Hits,
    aligned: Aligned,
    train: Train | None,
    catalogue: Catalogue | None,
    previous_lists: PreviousTops | None,
    settings: Settings,
    cache: Cache,
) -> Scores:
    """Gives each list its scores, and measures how far each model's lists overlap with the control's."""
    if not settings.reads_lists:
        return Scores()
    popular = None
    if settings.wants(Extra.POPULAR_LIST):
        popular = Baselines(aligned.scope, aligned.truth, train).lists(Baseline("popular"))
    at_cutoffs = _at_cutoffs(hits, popular, catalogue, previous_lists, settings, cache)
    means = [at_cutoffs]
    if settings.wants(Extra.COMMONEST_LIST):
        means.append(_commonest(hits, catalogue, settings, cache))
    needs_overlaps = any(each.metrics for each in means) or any(rule.needs_control for rule in settings.gate)
    is_compared = settings.control and len(aligned.models) > 1 and needs_overlaps and aligned.truth.layout.has_items
    if settings.reads(Basis.SERVICE):
        means.append(_service(hits, settings))
    return Scores(tuple(means), overlaps=_overlaps(hits, settings) if is_compared else None)


def _at_cutoffs(
    hits: Hits,
    popular: DataFrame | None,
    catalogue: Catalogue | None,
    previous_lists: PreviousTops | None,
    settings: Settings,
    cache: Cache,
) -> ListScores:
    """Scores each list at each cut-off. Each basis makes a frame of its own, and those are joined."""
    unit, carried = hits.keys.unit, [*hits.keys.unit, *hits.segments.columns, *hits.weights]
    of_hits = settings.of_kind(MeanMetric, Basis.HITS)
    scores = score_hits(hits.lists, of_hits, settings.k, carried, is_graded="ideal" in hits.kept)
    further = []
    if metrics := settings.of_kind(MeanMetric, Basis.HISTORY):
        further.append(_discovery(hits.lists, metrics, settings.k.of(*metrics), unit, popular))
    if metrics := [each for each in settings.of_kind(MeanMetric, Basis.LIST) if not _is_by_segment(each)]:
        further.append(_of_whole_lists(hits.lists, metrics, settings.k.of(*metrics), unit, previous_lists))
    if catalogue and (metrics := settings.of_kind(MeanMetric, Basis.POPULARITY, Basis.CATALOGUE, Basis.LIKENESS)):
        slots = _slots_at_cutoffs(hits.lists, catalogue, settings.k.of(*metrics), unit)
        if metrics := settings.of_kind(MeanMetric, Basis.POPULARITY, Basis.CATALOGUE):
            further.append(_of_items(slots, metrics, unit, catalogue))
        if metrics := settings.of_kind(MeanMetric, Basis.LIKENESS):
            further.append(_likeness(slots, metrics, unit, catalogue))
    for frame in further:
        scores = scores.join(frame.hint("merge"), _list_at_k(unit), "left")
    metrics = [
        metric
        for metric in settings.of_kind(MeanMetric)
        if metric.has_cutoff and metric.basis is not Basis.JUDGED and not _is_by_segment(metric)
    ]
    if further or len(metrics) > _MOST_METRICS_IN_ONE_METHOD:
        scores = cache.keep(scores, is_derived=True)
    columns = (sql.identifier(metric.column) for metric in metrics)
    return ListScores(LIST_SCORES.select(scores, *carried, k=STORED_K, further=columns), tuple(metrics), hits.weights)


def _is_by_segment(metric: MeanMetric) -> bool:
    return Extra.COMMONEST_LIST in metric.extras


def _commonest(hits: Hits, catalogue: Catalogue | None, settings: Settings, cache: Cache) -> ListScores:
    """Scores whether a list is the commonest. That differs by segment, so a list has a row for each of its own."""
    metrics = list(filter(_is_by_segment, settings.of_kind(MeanMetric)))
    rows = LIST_SCORES.select(
        _with_commonest(hits, settings.k.of(*metrics), catalogue),
        *hits.keys.unit,
        *hits.weights,
        k=STORED_K,
        n_recommended="least(k, length)",
        hits=HITS_WITHIN_K,
        further=scores_sql(metrics),
        **dict.fromkeys(hits.segments.columns, "array(struct(segment, segment_value))"),
    )
    return ListScores(
        cache.keep(rows, is_derived=True), tuple(metrics), hits.weights, is_by_segment=bool(hits.segments.columns)
    )


def _with_commonest(hits: Hits, cutoffs: Sequence[int], catalogue: Catalogue | None) -> DataFrame:
    """Returns a row for each list, k and segment of the list, which says whether it `is_commonest` there.

    Sets of items are counted by a 64-bit hash, so no list is shuffled. Of equally common ones, one is taken. An id that
    the input `items` lacks makes no list differ from another.
    """
    lists, known = hits.lists.where("is_scored"), "shown"
    if catalogue and catalogue.is_given:
        each_list = [*hits.keys.unit, "model"]
        lacking = list_slots(lists, each_list, catalogue).where("is_unknown")
        lists = lists.join(aggregate(lacking, each_list, "collect_list(item) AS unknown"), each_list, "left")
        known = "coalesce(array_except(shown, unknown), shown)"
    shown = hits.segments.spread(shown_at_cutoffs(lists, cutoffs))
    coded = shown.selectExpr("*", f"if(size(shown) > 0, xxhash64(sort_array({known})), NULL) AS code")
    counted = aggregate(coded.where("code IS NOT NULL"), [*GROUP, "code"], "count(*) AS lists")
    commonest = aggregate(counted, GROUP, "max(struct(lists, code)).code AS commonest")
    return coded.join(F.broadcast(commonest), GROUP, "left").selectExpr("*", "code = commonest AS is_commonest")


def _service(hits: Hits, settings: Settings) -> ListScores:
    """Scores whether a user has a list at all, which needs no cut-off."""
    metrics = settings.of_kind(MeanMetric, Basis.SERVICE)
    rows = LIST_SCORES.select(
        hits.lists.where("is_scored").selectExpr("*", "length AS n_recommended"),
        *hits.keys.unit,
        *hits.segments.columns,
        *hits.weights,
        k="int(NULL)",
        hits="int(NULL)",
        further=scores_sql(metrics),
    )
    return ListScores(rows, tuple(metrics), hits.weights)


def _overlaps(hits: Hits, settings: Settings) -> DataFrame:
    """Returns the `OVERLAPS` of each model's top k with the control's."""
    unit, lists = hits.keys.unit, hits.lists.where("is_scored")
    is_control = F.col("model") == F.lit(settings.control)
    of_control = lists.where(is_control).selectExpr(*unit, "top AS control_top")
    both = shown_at_cutoffs(lists.where(~is_control).join(of_control.hint("merge"), unit), settings.k.all)
    return OVERLAPS.select(
        both.selectExpr("*", f"{distinct_items_sql('slice(control_top, 1, k)')} AS control_shown"),
        *unit,
        *hits.segments.columns,
        k=STORED_K,
        jaccard="try_divide(size(array_intersect(shown, control_shown)), size(array_union(shown, control_shown)))",
        is_same="slice(top, 1, k) <=> slice(control_top, 1, k)",
    )


def _discovery(
    lists: DataFrame, metrics: Sequence[MeanMetric], cutoffs: Sequence[int], unit: list[str], popular: DataFrame | None
) -> DataFrame:
    """Scores the metrics on `Basis.HISTORY`. `popular` has that baseline's `items` for each list."""
    lists = lists.where("is_scored")
    if popular is not None:
        lists = lists.join(popular.selectExpr(*unit, "items AS all_popular").hint("merge"), unit, "left")
    shown = shown_at_cutoffs(lists, cutoffs)
    if popular is not None:
        shown = shown.selectExpr("*", "slice(all_popular, 1, k) AS popular")
    return shown.selectExpr(*_list_at_k(unit), *scores_sql(metrics))


def _of_whole_lists(
    lists: DataFrame,
    metrics: Sequence[MeanMetric],
    cutoffs: Sequence[int],
    unit: list[str],
    previous_lists: PreviousTops | None,
) -> DataFrame:
    """Scores the metrics on `Basis.LIST`, except those of the commonest list."""
    lists, facts = lists.where("is_scored"), []
    if previous_lists:
        lists = lists.join(previous_lists.rows.hint("merge"), previous_lists.by, "left")
        facts.append(f"{distinct_items_sql('slice(earlier_top, 1, k)')} AS shown_earlier")
    return shown_at_cutoffs(lists, cutoffs).selectExpr("*", *facts).selectExpr(*_list_at_k(unit), *scores_sql(metrics))


def _slots_at_cutoffs(lists: DataFrame, catalogue: Catalogue, cutoffs: Sequence[int], unit: list[str]) -> DataFrame:
    """Repeats each slot of the scored lists for each `k` that takes it in."""
    slots = list_slots(lists.where("is_scored"), ["model", *unit], catalogue).where(f"before < {max(cutoffs)}")
    if len(cutoffs) > 1:
        # Rows multiply by the cut-offs only once each user's are together, so the copies are never shuffled.
        slots = slots.repartition(*unit, "model")
    return slots.selectExpr("*", f"explode({sql.array(cutoffs)}) AS k").where("before < k")


def _of_items(slots: DataFrame, metrics: Sequence[MeanMetric], unit: list[str], catalogue: Catalogue) -> DataFrame:
    """Scores the metrics on `Basis.POPULARITY` and `Basis.CATALOGUE`."""
    facts = slots.selectExpr(
        *_list_at_k(unit),
        "in_catalogue IS NOT NULL AS is_in_catalogue",
        "is_unknown",
        "coalesce(had_by, 0) AS had_by",
        f"{sql.number(catalogue.most_had_by)} AS most_had_by",
        f"{catalogue.total_users or 'NULL'} AS total_users",
        f"coalesce(had_by > 0 AND had_by >= {sql.number(catalogue.least_in_head)}, false) AS in_head",
    )
    return aggregate(facts, _list_at_k(unit), *scores_sql(metrics))


def _likeness(slots: DataFrame, metrics: Sequence[MeanMetric], unit: list[str], catalogue: Catalogue) -> DataFrame:
    """Scores the metrics on `Basis.LIKENESS`, without forming any pair of items.

    The cosines of all pairs add up to the squared length of the sum of the items' unit vectors.
    """
    sums = _vector_sums(slots, unit) if catalogue.has_vectors else _category_sums(slots, unit)
    # Rounding can leave the score of identical items a hair below 0.
    return sums.selectExpr(*_list_at_k(unit), *(f"abs({metric.per_user}) AS {metric.column}" for metric in metrics))


def _category_sums(slots: DataFrame, unit: list[str]) -> DataFrame:
    each = slots.selectExpr(
        *_list_at_k(unit),
        "is_unknown",
        "if(size(categories) > 0, size(categories), NULL) AS n",
        "explode_outer(categories) AS category",
    )
    sums = ("sum(1 / sqrt(n)) AS total", "sum(1 / n) AS items", "count_if(is_unknown) AS unknown")
    return aggregate(
        aggregate(each, [*_list_at_k(unit), "category"], *sums),
        _list_at_k(unit),
        "coalesce(sum(total * total), 0D) AS squared_sum",
        "coalesce(round(sum(items)), 0D) AS described",
        "sum(unknown) AS unknown",
    )


def _vector_sums(slots: DataFrame, unit: list[str]) -> DataFrame:
    lists = aggregate(slots, _list_at_k(unit), "collect_list(vector) AS vectors", "count_if(is_unknown) AS unknown")
    uneven = sql.refuse("items: the vectors differ in length; one has ", "size(v)", " numbers.")
    added = f"(total, v) -> if(size(v) = size(total), zip_with(total, v, (a, b) -> a + b), {uneven})"
    total = f"aggregate(vectors, array_repeat(0D, greatest(size(get(vectors, 0)), 0)), {added})"
    return lists.selectExpr(
        *_list_at_k(unit),
        f"aggregate({total}, 0D, (s, x) -> s + x * x) AS squared_sum",
        "size(vectors) AS described",
        "unknown",
    )


def shown_at_cutoffs(lists: DataFrame, cutoffs: Sequence[int]) -> DataFrame:
    """Repeats each list's row for each `k`, and adds the distinct items `shown` within it."""
    at_k = lists.selectExpr("*", f"explode({sql.array(cutoffs)}) AS k")
    return at_k.selectExpr("*", f"{distinct_items_sql('slice(top, 1, k)')} AS shown")


def list_slots(lists: DataFrame, carried: Sequence[str], catalogue: Catalogue | None = None) -> DataFrame:
    """Returns a row for each slot that is no repeat, with its `item` and the number of slots `before` it.

    A slot `is_unknown` if it is empty, or holds an id that the input `items` lacks. The row also has the list's
    `carried` columns, and what the catalogue knows of the item.
    """
    slots = (
        lists.selectExpr(*carried, "top", "repeated_items", "posexplode(top) AS (before, item)")
        .where("repeated_items = 0 OR item IS NULL OR array_position(top, item) = before + 1")
        .select(*carried, "before", "item")
    )
    if catalogue is None:
        return slots.selectExpr("*", "item IS NULL AS is_unknown")
    return slots.join(catalogue.items, "item", "left").selectExpr("*", f"{catalogue.is_unknown_sql} AS is_unknown")


def _list_at_k(unit: list[str]) -> list[str]:
    return [*unit, "model", "k"]
