"""The columns of the per-user tables, and the check that their rows agree with the summary."""

from collections.abc import Collection, Mapping

from pyspark.sql import DataFrame

from sparkrec.engine import sql
from sparkrec.engine.cache import Unchanged
from sparkrec.engine.frames import aggregate, to_frame
from sparkrec.findings.findings import Findings
from sparkrec.findings.rows import REQUEST_METRICS, RESULTS, SUMMARY, USER_METRICS, AnyTable
from sparkrec.findings.table import Column, columns_of
from sparkrec.metrics.kinds import MeanMetric
from sparkrec.records import EVERYONE
from sparkrec.stats.results import checksum_sql, user_hash_sql, weighted_mean_sql

WITH_SCORES = (USER_METRICS.name, REQUEST_METRICS.name)

_NO_LONGER = "the per-user scores no longer add up to the summary's "
_ADDS_UP = Unchanged("is_same", f"concat({sql.text(_NO_LONGER)}, metric, ' of ', model)")
# Spark adds numbers up in no fixed order.
_ROUNDING = 1e-9
_TOTALS = {
    "model": "STRING",
    "k": "INT",
    "metric": "STRING",
    "value": "DOUBLE",
    "lists": "BIGINT",
    "checksum": "DOUBLE",
}


def metrics_per_user(findings: Findings) -> list[MeanMetric]:
    """Returns the run's metrics that have a column in `user_metrics` and `request_metrics`."""
    asked = map(findings.metric, findings.settings.metrics)
    return [metric for metric in asked if isinstance(metric, MeanMetric) and metric.is_stored_per_user]


def table_for(findings: Findings, name: str) -> AnyTable:
    """Returns a table as this run stores it, with a column for each metric of the user's own."""
    if name not in WITH_SCORES:
        return RESULTS[name]
    own = (metric for metric in metrics_per_user(findings) if metric.is_own)
    return RESULTS[name].with_columns({metric.column: Column("DOUBLE", metric.meaning) for metric in own})


def shown_types(findings: Findings, name: str) -> dict[str, str]:
    """Returns the SQL types of a large table's columns, without the scores that this run does not have."""
    metrics = metrics_per_user(findings) if name in WITH_SCORES else []
    scores = [metric.column for metric in metrics]
    scores += [column for metric in metrics for column in metric.weights(findings.settings.is_weighted)]
    fixed = {column: kind for column, (kind, _) in columns_of(RESULTS[name].row).items()}
    return fixed | dict.fromkeys(scores, "DOUBLE")


def at_cutoffs(rows: DataFrame, cutoffs: Collection[int | None]) -> DataFrame:
    """Keeps the rows at these cut-offs, and those of metrics without a cut-off."""
    return rows.where(f"k IS NULL OR k IN ({', '.join(str(k or 'NULL') for k in cutoffs)})")


def agreeing(
    findings: Findings, large: Mapping[str, DataFrame], cutoffs: Collection[int | None]
) -> dict[str, DataFrame]:
    """Returns the large tables at these cut-offs, checked against the summary now and in each query that reads them."""
    tables = {name: at_cutoffs(rows, cutoffs) if name in WITH_SCORES else rows for name, rows in large.items()}
    if not metrics_per_user(findings) or USER_METRICS.name not in tables:
        return tables
    figures = _beside_summary(findings, tables, cutoffs)
    _ADDS_UP.check(figures)
    return {name: _ADDS_UP.guard(rows, figures) for name, rows in tables.items()}


def _beside_summary(findings: Findings, tables: Mapping[str, DataFrame], cutoffs: Collection[int | None]) -> DataFrame:
    """Returns a row per figure, which `is_same` where its mean, number of scores and checksum are the summary's."""
    metrics = {metric.name: sql.identifier(metric.column) for metric in metrics_per_user(findings)}
    weights = {metric.name: metric.weights(findings.settings.is_weighted) for metric in metrics_per_user(findings)}
    by_request = REQUEST_METRICS.name in tables and findings.settings.average == "request"
    rows = tables[REQUEST_METRICS.name if by_request else USER_METRICS.name]
    each = (
        f"struct('{name}' AS metric, {weighted_mean_sql(score, weights[name])} AS value, count({score}) AS lists, "
        f"{checksum_sql(score, user_hash_sql('user_id'))} AS checksum)"
        for name, score in metrics.items()
    )
    found = aggregate(rows, ["model", "k"], f"{sql.array(each)} AS totals").selectExpr("model", "k", "inline(totals)")
    summary = [
        {**row, "lists": (by_request and row.get("requests")) or row["users"]}
        for row in findings.rows(SUMMARY, segment=EVERYONE)
        if row["metric"] in metrics and row["k"] in (*cutoffs, None)
    ]
    both = found.unionByName(to_frame(rows.sparkSession, summary, _TOTALS)).where("lists > 0")
    slack = f"{sql.number(_ROUNDING)} * greatest(1D, max(abs(value)))"
    is_same = (
        f"count(*) = 2 AND min(lists) = max(lists) AND max(value) - min(value) <= {slack} "
        f"AND max(checksum) - min(checksum) <= {slack} * sqrt(max(lists))"
    )
    return aggregate(both, ["model", "k", "metric"], f"coalesce({is_same}, true) AS is_same")
