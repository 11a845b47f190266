"""Computes AUC, exactly even under ties, and the ROC curves. Scores are ranked in bands, so no task sorts them all."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.engine import sql
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import aggregate, collect
from sparkrec.metrics.kinds import MeanMetric
from sparkrec.metrics.predictions import ScoreTotals
from sparkrec.tasks.evaluate.rows import CurveRow
from sparkrec.tasks.evaluate.scoring.scores import LIST_SCORES, scores_sql

# Half of the bands' edges come from all scores and half from the positives', which may be few and high.
_EDGES_PER_SAMPLE = 100

_COUNTS = ("count_if(is_relevant) AS positives", "count_if(NOT is_relevant) AS negatives")
# As scikit-learn does, a score of 0 or 1 is moved in by the smallest step, so that its loss is finite.
_STEP = sql.number(sys.float_info.epsilon)
_CHANCE = f"least(greatest(score, {_STEP}), 1 - {_STEP})"
_TOTALS = (
    "sum(positives) AS positives",
    "sum(negatives) AS negatives",
    "sum(right_order) AS right_order",
    f"-sum(positives * ln({_CHANCE}) + negatives * ln(1 - {_CHANCE})) AS log_losses",
    "sum(if(score BETWEEN 0 AND 1, 0, positives + negatives)) AS outside",
)


class Band(TypedDict):
    """The pairs within a range of scores. `outside` counts those whose score is no probability."""

    band: int
    lowest: float
    positives: int
    negatives: int
    right_order: float
    log_losses: float
    outside: int


@dataclass(frozen=True)
class Banded:
    """One model's scores, cut into `bands` from the top down.

    `scores` has the `positives`, `negatives` and `band` of each distinct `score`.
    """

    scores: DataFrame
    bands: list[Band]


def in_bands(scored: DataFrame, threshold: float | None, cache: Cache) -> Banded:
    """Cuts one model's scored pairs into bands of score, with an edge at the `threshold`."""
    counts = cache.keep(aggregate(scored, ["score"], *_COUNTS), is_derived=True)

    def sample(scores: DataFrame) -> DataFrame:
        # By hash, so that partitioning does not move the curves' points.
        return scores.orderBy(F.xxhash64("score"), "score").limit(_EDGES_PER_SAMPLE).select("score")

    few = [row.score for row in counts.select("score").take(2 * _EDGES_PER_SAMPLE + 1)]
    if len(few) > 2 * _EDGES_PER_SAMPLE:
        few = [row.score for row in sample(counts).union(sample(counts.where("positives > 0"))).collect()]
    edges = sorted({*few, *([] if threshold is None else [threshold])})
    scores = counts.selectExpr("*", f"{_band_sql(edges, 0)} AS band")
    bands = collect(aggregate(_right_order(scores), ["band"], "min(score) AS lowest", *_TOTALS), Band)
    return Banded(scores, sorted(bands, key=lambda band: -band["band"]))


def _band_sql(edges: Sequence[float], first: int) -> str:
    """Returns SQL for a score's band, as a binary search of nested conditions."""
    if not edges:
        return str(first)
    half = len(edges) // 2
    below, above = _band_sql(edges[:half], first), _band_sql(edges[half + 1 :], first + half + 1)
    return f"if(score < {sql.number(edges[half])}, {below}, {above})"


def _right_order(counts: DataFrame) -> DataFrame:
    """Adds, for each score, how many negatives of its band its positives beat. A tie counts as half."""
    up_to = "sum(negatives) OVER (PARTITION BY band ORDER BY score ROWS UNBOUNDED PRECEDING)"
    return counts.selectExpr("*", f"positives * ({up_to} - negatives / 2) AS right_order")


def score_totals(banded: Banded, users: int, *, with_precisions: bool) -> ScoreTotals:
    """Adds the bands up. A band's positives also beat every negative of the lower bands."""
    right_order, positives, negatives = 0.0, 0, 0
    above: dict[int, tuple[int, int]] = {}
    for band in banded.bands:
        above[band["band"]] = positives, positives + negatives
        right_order += band["right_order"] + positives * band["negatives"]
        positives, negatives = positives + band["positives"], negatives + band["negatives"]
    are_probabilities = not any(band["outside"] for band in banded.bands)
    log_losses = math.fsum(band["log_losses"] for band in banded.bands) if are_probabilities else None
    precisions = _precisions(banded.scores, above) if with_precisions and positives else None
    return ScoreTotals(users, positives, negatives, right_order, log_losses, precisions)


def _precisions(scores: DataFrame, above: dict[int, tuple[int, int]]) -> float:
    """Adds up the precision at each positive. `above` has the positives and all the pairs above each band."""
    positives, pairs = (
        sql.long_array([above.get(band, (0, 0))[i] for band in range(max(above) + 1)], "bigint") for i in (0, 1)
    )
    so_far = "OVER (PARTITION BY band ORDER BY score DESC ROWS UNBOUNDED PRECEDING)"
    precision = f"({positives}[band] + sum(positives) {so_far}) / ({pairs}[band] + sum(positives + negatives) {so_far})"
    return float(scores.selectExpr(f"positives * {precision} AS part").selectExpr("sum(part)").collect()[0][0])


def curve_rows(model: str, bands: Sequence[Band], threshold: float | None) -> list[CurveRow]:
    """Returns the confusion matrix at each band's lowest score, and at the user's `threshold`."""
    positives, negatives = sum(band["positives"] for band in bands), sum(band["negatives"] for band in bands)
    thresholds = {band["lowest"] for band in bands} | (set() if threshold is None else {threshold})
    rows: list[CurveRow] = []
    for at in sorted(thresholds, reverse=True):
        above = [band for band in bands if band["lowest"] >= at]
        true, false = sum(band["positives"] for band in above), sum(band["negatives"] for band in above)
        rows.append(
            {
                "model": model,
                "threshold": float(at),
                "is_chosen": at == threshold,
                "true_positives": true,
                "false_positives": false,
                "false_negatives": positives - true,
                "true_negatives": negatives - false,
                "precision": true / (true + false) if true + false else None,
                "recall": true / positives if positives else None,
                "false_positive_rate": false / negatives if negatives else None,
            }
        )
    return rows


def within_lists(scored: DataFrame, metrics: Sequence[MeanMetric], unit: list[str]) -> DataFrame:
    """Returns the `LIST_SCORES` of AUC within each list, from the positives' ranks. Tied pairs share their ranks.

    Grouping by user and score, as the bands do, would hash every pair.
    """
    by_score = f"OVER (PARTITION BY {', '.join(unit)}, model ORDER BY score)"
    ranked = scored.selectExpr("model", *unit, "is_relevant", f"(rank() {by_score} + count(*) {by_score}) / 2 AS rank")
    among_positives = "count_if(is_relevant) * (count_if(is_relevant) + 1) / 2"
    right_order = f"sum(if(is_relevant, rank, 0)) - {among_positives} AS right_order"
    users = aggregate(ranked, ["model", *unit], *_COUNTS, right_order)
    return LIST_SCORES.select(
        users,
        *unit,
        k="int(NULL)",
        n_relevant="int(positives)",
        n_recommended="int(positives + negatives)",
        hits="int(positives)",
        further=scores_sql(metrics),
    )
