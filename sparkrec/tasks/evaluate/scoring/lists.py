"""Runs the metrics that read the lists."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.engine import sql
from sparkrec.engine.cache import Cache
from sparkrec.metrics.kinds import Basis, Extra, MeanMetric
from sparkrec.tasks.evaluate.config.baseline import Baseline
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.prepare.aligned import Aligned
from sparkrec.tasks.evaluate.prepare.baselines import Baselines
from sparkrec.tasks.evaluate.prepare.catalogue import Catalogue
from sparkrec.tasks.evaluate.prepare.train import Train
from sparkrec.tasks.evaluate.scoring import variety
from sparkrec.tasks.evaluate.scoring.hits import Hits, distinct_items_sql
from sparkrec.tasks.evaluate.scoring.ranking import score_hits
from sparkrec.tasks.evaluate.scoring.scores import LIST_SCORES, OVERLAPS, STORED_K, ListScores, Scores

# With more, Spark's code for the scores is too long for the JVM to compile. For a kept frame, Spark splits it.
_MOST_METRICS_IN_ONE_METHOD = 12


def score_lists(
    hits: Hits,
    aligned: Aligned,
    train: Train | None,
    catalogue: Catalogue | None,
    earlier: variety.EarlierTops | None,
    settings: Settings,
    cache: Cache,
) -> Scores:
    """The metrics that give each list a score, and how far each model's lists overlap with the control's."""
    if not settings.reads_lists:
        return Scores()
    popular = None
    if settings.wants(Extra.POPULAR_LIST):
        popular = Baselines(aligned.scope, aligned.truth, train).lists(Baseline("popular"))
    at_cutoffs = _at_cutoffs(hits, popular, catalogue, earlier, settings, cache)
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
    earlier: variety.EarlierTops | None,
    settings: Settings,
    cache: Cache,
) -> ListScores:
    cutoffs, unit, segments = settings.k.all, hits.keys.unit, hits.segments.columns
    scores = score_hits(
        hits.lists, settings.of_kind(MeanMetric, Basis.HITS), cutoffs, unit, segments, is_graded="ideal" in hits.kept
    )
    further = []
    if metrics := settings.of_kind(MeanMetric, Basis.HISTORY):
        further.append(variety.discovery(hits.lists, metrics, cutoffs, unit, popular))
    if metrics := [each for each in settings.of_kind(MeanMetric, Basis.LIST) if not _is_by_segment(each)]:
        further.append(variety.of_whole_lists(hits.lists, metrics, cutoffs, unit, earlier))
    if catalogue and settings.reads(Basis.POPULARITY, Basis.CATALOGUE, Basis.LIKENESS):
        slots = variety.slots_at_cutoffs(hits.lists, catalogue, cutoffs, unit)
        if metrics := settings.of_kind(MeanMetric, Basis.POPULARITY, Basis.CATALOGUE):
            further.append(variety.of_items(slots, metrics, unit, catalogue))
        if metrics := settings.of_kind(MeanMetric, Basis.LIKENESS):
            further.append(variety.likeness(slots, metrics, unit, catalogue))
    for frame in further:
        scores = scores.join(frame.hint("merge"), variety.list_at_k(unit), "left")
    metrics = [
        metric
        for metric in settings.of_kind(MeanMetric)
        if metric.has_cutoff and metric.basis is not Basis.JUDGED and not _is_by_segment(metric)
    ]
    if further or len(metrics) > _MOST_METRICS_IN_ONE_METHOD:
        scores = cache.keep(scores, is_derived=True)
    columns = (sql.identifier(metric.column) for metric in metrics)
    return ListScores(LIST_SCORES.select(scores, *unit, *segments, k=STORED_K, further=columns), tuple(metrics))


def _is_by_segment(metric: MeanMetric) -> bool:
    return Extra.COMMONEST_LIST in metric.extras


def _commonest(hits: Hits, catalogue: Catalogue | None, settings: Settings, cache: Cache) -> ListScores:
    """Each segment has its own commonest list, so a list has a row for each of its segments."""
    metrics = list(filter(_is_by_segment, settings.of_kind(MeanMetric)))
    rows = LIST_SCORES.select(
        variety.with_commonest(hits, settings.k.all, catalogue),
        *hits.keys.unit,
        k=STORED_K,
        n_recommended="least(k, length)",
        hits="size(filter(hit_positions, position -> position <= k))",
        further=(f"{metric.per_user} AS {metric.column}" for metric in metrics),
        **dict.fromkeys(hits.segments.columns, "array(struct(segment, segment_value))"),
    )
    return ListScores(cache.keep(rows, is_derived=True), tuple(metrics), is_by_segment=bool(hits.segments.columns))


def _service(hits: Hits, settings: Settings) -> ListScores:
    metrics = settings.of_kind(MeanMetric, Basis.SERVICE)
    rows = LIST_SCORES.select(
        hits.lists.where("counts").selectExpr("*", "length AS n_recommended"),
        *hits.keys.unit,
        *hits.segments.columns,
        k="int(NULL)",
        hits="int(NULL)",
        further=(f"{metric.per_user} AS {metric.column}" for metric in metrics),
    )
    return ListScores(rows, tuple(metrics))


def _overlaps(hits: Hits, settings: Settings) -> DataFrame:
    unit, lists = hits.keys.unit, hits.lists.where("counts")
    is_control = F.col("model") == F.lit(settings.control)
    theirs = lists.where(is_control).selectExpr(*unit, "top AS control_top")
    both = variety.shown_at_cutoffs(lists.where(~is_control).join(theirs.hint("merge"), unit), settings.k.all)
    return OVERLAPS.select(
        both.selectExpr("*", f"{distinct_items_sql('slice(control_top, 1, k)')} AS theirs"),
        *unit,
        *hits.segments.columns,
        k=STORED_K,
        jaccard="try_divide(size(array_intersect(shown, theirs)), size(array_union(shown, theirs)))",
        is_same="slice(top, 1, k) <=> slice(control_top, 1, k)",
    )
