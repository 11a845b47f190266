"""The rows of the tables that show the scores in detail: per user, per slot and per threshold."""

from typing import Annotated, TypedDict

from sparkrec.findings.table import Column, Table
from sparkrec.metrics.kinds import MeanMetric
from sparkrec.metrics.registry import METRICS


class UserRow(TypedDict):
    model: Annotated[str, "The model or baseline"]
    user_id: Annotated[str, "The user"]
    k: Annotated[int | None, "The cut-off; NULL for a metric without one", "INT"]
    n_relevant: Annotated[int, "The user's relevant items", "INT"]
    n_recommended: Annotated[int, "The length of the list, up to k", "INT"]
    hits: Annotated[int, "Relevant items in the top k", "INT"]


class RequestRow(TypedDict):
    model: Annotated[str, "The model or baseline"]
    user_id: Annotated[str, "The user"]
    request_id: Annotated[str, "The request; a JSON array where it is several columns"]
    k: Annotated[int | None, "The cut-off; NULL for a metric without one", "INT"]
    n_relevant: Annotated[int, "The request's relevant items", "INT"]
    n_recommended: Annotated[int, "The length of the list, up to k", "INT"]
    hits: Annotated[int, "Relevant items in the top k", "INT"]


_SCORE_COLUMNS = {
    metric.column: Column("DOUBLE", metric.meaning)
    for metric in METRICS.values()
    if isinstance(metric, MeanMetric) and metric.is_stored_per_user
}
USER_METRICS = Table("user_metrics", "Each user's scores", UserRow, ("model", "user_id", "k"), _SCORE_COLUMNS)
REQUEST_METRICS = Table(
    "request_metrics", "Each request's scores", RequestRow, ("model", "user_id", "request_id", "k"), _SCORE_COLUMNS
)


class SweepRow(TypedDict):
    model: Annotated[str, "The model or baseline"]
    metric: Annotated[str, "The metric's name"]
    k: Annotated[int, "The cut-off; NULL for a metric without one", "INT"]
    value: Annotated[float, "F1, or maf1"]
    is_peak: Annotated[bool, "Whether the value is greatest here; at the last k, it is still rising"]
    hits: Annotated[float, "Hits per user in the top k"]
    added_hits: Annotated[float, "Hits per user that this slot adds"]


SWEEP = Table("sweep", "What each further slot adds, in a sweep over k", SweepRow, ("model", "metric", "k"))


class DistributionRow(TypedDict):
    model: Annotated[str, "The model or baseline"]
    metric: Annotated[str, "The metric's name"]
    k: Annotated[int | None, "The cut-off; NULL for a metric without one", "INT"]
    score_up_to: Annotated[float, "The highest score in the band"]
    score_above: Annotated[float | None, "Scores in the band are above this; NULL for the band of zeros"]
    users: Annotated[int, "Users in the band"]


DISTRIBUTIONS = Table(
    "distributions",
    "How one metric's per-user scores are spread",
    DistributionRow,
    ("model", "metric", "k", "score_up_to"),
)


class CurveRow(TypedDict):
    model: Annotated[str, "The model or baseline"]
    threshold: Annotated[float, "Pairs with at least this score count as predicted relevant"]
    is_chosen: Annotated[bool, "Whether this is the job's score_threshold"]
    true_positives: Annotated[int, "Relevant pairs at or above the threshold"]
    false_positives: Annotated[int, "Other pairs at or above it"]
    false_negatives: Annotated[int, "Relevant pairs below it"]
    true_negatives: Annotated[int, "Other pairs below it"]
    precision: Annotated[float | None, "The share of the pairs at or above it that are relevant"]
    recall: Annotated[float | None, "The true positive rate"]
    false_positive_rate: Annotated[float | None, "The share of the other pairs that are at or above it"]


CURVES = Table("curves", "The ROC and precision-recall curves, as confusion matrices", CurveRow, ("model", "threshold"))
