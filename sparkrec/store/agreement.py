"""Holds the per-user rows, which Spark may compute anew, to the summary, which is on the driver."""

from collections.abc import Collection, Mapping

from pyspark.sql import DataFrame

from sparkrec.engine import sql
from sparkrec.engine.frames import aggregate, to_frame
from sparkrec.engine.unchanged import Unchanged
from sparkrec.findings.decisions import SUMMARY
from sparkrec.findings.findings import Findings
from sparkrec.findings.scores import REQUEST_METRICS, USER_METRICS
from sparkrec.records import EVERYONE
from sparkrec.stats.measured import checksum_sql, user_hash_sql
from sparkrec.store.per_user import WITH_SCORES, at_cutoffs, metrics_per_user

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


def agreeing(
    findings: Findings, large: Mapping[str, DataFrame], cutoffs: Collection[int | None]
) -> dict[str, DataFrame]:
    """The large tables at these cut-offs. They are checked now, and again within each query that reads them."""
    tables = {name: at_cutoffs(rows, cutoffs) if name in WITH_SCORES else rows for name, rows in large.items()}
    if not metrics_per_user(findings) or USER_METRICS.name not in tables:
        return tables
    figures = _beside_summary(findings, tables, cutoffs)
    _ADDS_UP.check(figures)
    return {name: _ADDS_UP.guard(rows, figures) for name, rows in tables.items()}


def _beside_summary(findings: Findings, tables: Mapping[str, DataFrame], cutoffs: Collection[int | None]) -> DataFrame:
    """A row per figure, which `is_same` where its mean, number of scores and checksum are the summary's."""
    metrics = {metric.name: sql.identifier(metric.column) for metric in metrics_per_user(findings)}
    by_request = REQUEST_METRICS.name in tables and findings.settings.average == "request"
    rows = tables[REQUEST_METRICS.name if by_request else USER_METRICS.name]
    each = (
        f"struct('{name}' AS metric, avg({score}) AS value, count({score}) AS lists, "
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
