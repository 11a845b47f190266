"""Runs the metrics that read the lists."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.config.cutoffs import WHOLE_LIST
from sparkrec.engine.cache import Cache
from sparkrec.findings.diagnostics import Diagnostics
from sparkrec.metrics.kinds import Basis, Extra, MeanMetric
from sparkrec.tasks.evaluate.config.baseline import Baseline
from sparkrec.tasks.evaluate.prepare.prepare import Prepared
from sparkrec.tasks.evaluate.scoring import variety
from sparkrec.tasks.evaluate.scoring.exposure import score_exposure
from sparkrec.tasks.evaluate.scoring.hits import Hits
from sparkrec.tasks.evaluate.scoring.ranking import score_steps
from sparkrec.tasks.evaluate.scoring.scores import ListScores, Scores


def score_lists(hits: Hits, inputs: Prepared, diagnostics: Diagnostics, cache: Cache) -> Scores:
    settings = inputs.settings
    if not settings.reads_lists:
        return Scores()
    at_cutoffs = tuple(metric for metric in settings.of_kind(MeanMetric) if metric.has_cutoff)
    means = [ListScores(_with_stored_k(_at_cutoffs(hits, inputs, cache)), at_cutoffs)]
    if of_service := settings.of_kind(MeanMetric, Basis.SERVICE):
        means.append(ListScores(_service(hits, inputs, of_service), tuple(of_service)))
    is_compared = settings.control and len(inputs.models) > 1 and at_cutoffs and inputs.opened.truth.has_items
    scores = Scores(tuple(means), overlaps=_with_stored_k(_overlaps(hits, inputs)) if is_compared else None)
    return scores + score_exposure(hits, inputs, diagnostics) if settings.reads(Basis.EXPOSURE) else scores


def _with_stored_k(rows: DataFrame) -> DataFrame:
    return rows.withColumn("k", F.expr(f"nullif(k, {WHOLE_LIST})"))


def _at_cutoffs(hits: Hits, inputs: Prepared, cache: Cache) -> DataFrame:
    settings, cutoffs, unit = inputs.settings, inputs.settings.k.all, inputs.keys.unit
    scores = score_steps(hits.steps, settings.of_kind(MeanMetric, Basis.HITS), cutoffs, unit, inputs.segments.columns)
    further = []
    if metrics := settings.of_kind(MeanMetric, Basis.HISTORY):
        popular = inputs.baseline(Baseline("popular")) if settings.wants(Extra.POPULAR_LIST) else None
        further.append(variety.discovery(hits.lists, metrics, cutoffs, unit, popular))
    if inputs.catalogue and settings.reads(Basis.POPULARITY, Basis.LIKENESS):
        slots = variety.slots_at_cutoffs(hits.lists, inputs.catalogue, cutoffs, unit)
        if metrics := settings.of_kind(MeanMetric, Basis.POPULARITY):
            further.append(variety.popularity(slots, metrics, unit, inputs.catalogue))
        if metrics := settings.of_kind(MeanMetric, Basis.LIKENESS):
            further.append(variety.likeness(slots, metrics, unit, inputs.catalogue))
    for frame in further:
        scores = scores.join(frame.hint("merge"), variety.list_at_k(unit), "left")
    return cache.keep(scores, is_derived=True) if further else scores


def _service(hits: Hits, inputs: Prepared, metrics: list[MeanMetric]) -> DataFrame:
    lists = hits.lists.where("counts").selectExpr("*", f"least(length, {inputs.settings.k.greatest}) AS n_recommended")
    return lists.selectExpr(
        "model",
        *inputs.keys.unit,
        "int(NULL) AS k",
        "n_relevant",
        "n_recommended",
        "int(NULL) AS hits",
        *inputs.segments.columns,
        *(f"{metric.per_user} AS {metric.column}" for metric in metrics),
    )


def _overlaps(hits: Hits, inputs: Prepared) -> DataFrame:
    """The Jaccard is NULL where neither model has a list."""
    unit, lists = inputs.keys.unit, hits.lists.where("counts")
    is_control = F.col("model") == F.lit(inputs.settings.control)
    theirs = lists.where(is_control).selectExpr(*unit, "top AS control_top")
    both = variety.shown_at_cutoffs(lists.where(~is_control).join(theirs.hint("merge"), unit), inputs.settings.k.all)
    jaccard = "try_divide(size(array_intersect(shown, theirs)), size(array_union(shown, theirs)))"
    return both.selectExpr("*", "slice(control_top, 1, k) AS theirs").selectExpr(
        "model", *unit, "k", *inputs.segments.columns, f"{jaccard} AS jaccard"
    )
