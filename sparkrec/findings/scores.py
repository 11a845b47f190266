"""The rows of the tables with the scores of each user and each request."""

from typing import Annotated, TypedDict

from sparkrec.findings.table import Column, Table
from sparkrec.metrics.kinds import MeanMetric
from sparkrec.metrics.registry import METRICS


class UserRow(TypedDict):
    model: Annotated[str, "The model or baseline"]
    user_id: Annotated[str, "The user"]
    k: Annotated[int | None, "The cut-off; NULL for a metric without one", "INT"]
    n_relevant: Annotated[int | None, "The user's relevant items; NULL without truth", "INT"]
    n_recommended: Annotated[int, "The length of the list, up to k", "INT"]
    hits: Annotated[int | None, "Relevant items in the top k; NULL without truth", "INT"]


class RequestRow(TypedDict):
    model: Annotated[str, "The model or baseline"]
    user_id: Annotated[str, "The user"]
    request_id: Annotated[str, "The request; a JSON array where it is several columns"]
    k: Annotated[int | None, "The cut-off; NULL for a metric without one", "INT"]
    n_relevant: Annotated[int | None, "The request's relevant items; NULL without truth", "INT"]
    n_recommended: Annotated[int, "The length of the list, up to k", "INT"]
    hits: Annotated[int | None, "Relevant items in the top k; NULL without truth", "INT"]


_SCORE_COLUMNS = {
    metric.column: Column("DOUBLE", metric.meaning)
    for metric in METRICS.values()
    if isinstance(metric, MeanMetric) and metric.is_stored_per_user
}
USER_METRICS = Table("user_metrics", "Each user's scores", UserRow, ("model", "user_id", "k"), _SCORE_COLUMNS)
REQUEST_METRICS = Table(
    "request_metrics", "Each request's scores", RequestRow, ("model", "user_id", "request_id", "k"), _SCORE_COLUMNS
)
