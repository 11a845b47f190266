"""The columns of the tables with per-user scores, which depend on a run's metrics."""

from collections.abc import Collection

from pyspark.sql import DataFrame

from sparkrec.findings.findings import Findings
from sparkrec.findings.scores import REQUEST_METRICS, USER_METRICS
from sparkrec.findings.table import Column, columns_of
from sparkrec.findings.tables import RESULTS, AnyTable
from sparkrec.metrics.kinds import MeanMetric

WITH_SCORES = (USER_METRICS.name, REQUEST_METRICS.name)


def metrics_per_user(findings: Findings) -> list[MeanMetric]:
    """The run's metrics that have a column in `user_metrics` and `request_metrics`."""
    asked = map(findings.metric, findings.settings.metrics)
    return [metric for metric in asked if isinstance(metric, MeanMetric) and metric.is_stored_per_user]


def table_for(findings: Findings, name: str) -> AnyTable:
    """A table as this run stores it: with a column for each metric of the user's own."""
    if name not in WITH_SCORES:
        return RESULTS[name]
    own = (metric for metric in metrics_per_user(findings) if metric.is_own)
    return RESULTS[name].with_columns({metric.column: Column("DOUBLE", metric.meaning) for metric in own})


def shown_types(findings: Findings, name: str) -> dict[str, str]:
    """The SQL types of a large table's columns, without the scores that this run does not have."""
    scores = [metric.column for metric in metrics_per_user(findings)] if name in WITH_SCORES else []
    fixed = {column: kind for column, (kind, _) in columns_of(RESULTS[name].row).items()}
    return fixed | dict.fromkeys(scores, "DOUBLE")


def at_cutoffs(rows: DataFrame, cutoffs: Collection[int | None]) -> DataFrame:
    """The rows of metrics without a cut-off always stay."""
    return rows.where(f"k IS NULL OR k IN ({', '.join(str(k or 'NULL') for k in cutoffs)})")
