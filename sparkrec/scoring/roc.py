"""AUC, exact under ties, and the curves. Scores are ranked within bands, so no task sorts them all."""

from collections.abc import Sequence

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.metrics.metric import Metric
from sparkrec.records import Record
from sparkrec.spark import sql
from sparkrec.spark.cache import Cache
from sparkrec.spark.frames import aggregate, to_records

# Half of the bands' edges come from all scores and half from the positives', which may be few and high.
_EDGES_PER_SAMPLE = 100

_COUNTS = ("count_if(is_relevant) AS positives", "count_if(NOT is_relevant) AS negatives")
_TOTALS = ("sum(positives) AS positives", "sum(negatives) AS negatives", "sum(right_order) AS right_order")


def _right_order(counts: DataFrame) -> DataFrame:
    """For each score, how many negatives of its band its positives beat, a tie being half."""
    up_to = "sum(negatives) OVER (PARTITION BY band ORDER BY score ROWS UNBOUNDED PRECEDING)"
    return counts.selectExpr("*", f"positives * ({up_to} - negatives / 2) AS right_order")


def auc_by_user(scored: DataFrame, metric: Metric) -> DataFrame:
    """From the positives' ranks, tied ones sharing theirs. Grouping by user and score would hash every pair."""
    by_score = "OVER (PARTITION BY user, model ORDER BY score)"
    ranked = scored.selectExpr("model", "user", "is_relevant", f"(rank() {by_score} + count(*) {by_score}) / 2 AS rank")
    among_positives = "count_if(is_relevant) * (count_if(is_relevant) + 1) / 2"
    right_order = f"sum(if(is_relevant, rank, 0)) - {among_positives} AS right_order"
    users = aggregate(ranked, ["model", "user"], *_COUNTS, right_order)
    return users.selectExpr(
        "model",
        "user",
        "int(NULL) AS k",
        "int(positives) AS n_relevant",
        "int(positives + negatives) AS n_recommended",
        "int(positives) AS hits",
        f"{metric.per_user} AS {metric.column}",
    )


def score_bands(scored: DataFrame, threshold: float | None, cache: Cache) -> list[Record]:
    """One model's positives and negatives in bands of score, highest first. `threshold` is an edge."""
    counts = cache.keep(aggregate(scored, ["score"], *_COUNTS), is_derived=True)

    def sample(scores: DataFrame) -> DataFrame:
        # By hash, so that partitioning does not move the curves' points.
        return scores.orderBy(F.xxhash64("score"), "score").limit(_EDGES_PER_SAMPLE).select("score")

    few = [row.score for row in counts.select("score").take(2 * _EDGES_PER_SAMPLE + 1)]
    if len(few) > 2 * _EDGES_PER_SAMPLE:
        few = [row.score for row in sample(counts).union(sample(counts.where("positives > 0"))).collect()]
    edges = sorted({*few, *([] if threshold is None else [threshold])})
    banded = _right_order(counts.selectExpr("*", f"{_band_sql(edges, 0)} AS band"))
    bands = to_records(aggregate(banded, ["band"], "min(score) AS lowest", *_TOTALS))
    return sorted(bands, key=lambda band: -band["band"])


def _band_sql(edges: Sequence[float], first: int) -> str:
    """A binary search, as nested conditions."""
    if not edges:
        return str(first)
    half = len(edges) // 2
    below, above = _band_sql(edges[:half], first), _band_sql(edges[half + 1 :], first + half + 1)
    return f"if(score < {sql.number(edges[half])}, {below}, {above})"


def pooled_auc(bands: Sequence[Record]) -> float | None:
    right_order, positives = 0.0, 0
    for band in bands:
        right_order += band["right_order"] + positives * band["negatives"]
        positives += band["positives"]
    pairs = positives * sum(band["negatives"] for band in bands)
    return right_order / pairs if pairs else None


def curve_rows(model: str, bands: Sequence[Record], threshold: float | None) -> list[Record]:
    """The confusion matrix at each band's lowest score, and at the user's `threshold`."""
    positives, negatives = (sum(band[name] for band in bands) for name in ("positives", "negatives"))
    thresholds = {band["lowest"] for band in bands} | (set() if threshold is None else {threshold})
    rows = []
    for at in sorted(thresholds, reverse=True):
        true, false = (sum(b[name] for b in bands if b["lowest"] >= at) for name in ("positives", "negatives"))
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
