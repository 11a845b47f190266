"""Holds the per-user rows to the summary.

The summary is on the driver, but Spark computes the rows anew whenever their cache is lost or a source is written to.
They would then describe other data than the summary does.
"""

from collections.abc import Collection, Mapping

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.engine import sql
from sparkrec.engine.frames import aggregate, to_frame
from sparkrec.errors import InputError
from sparkrec.findings.decisions import SUMMARY
from sparkrec.findings.findings import Findings
from sparkrec.findings.scores import REQUEST_METRICS, USER_METRICS
from sparkrec.records import EVERYONE
from sparkrec.stats.measured import checksum_sql, user_hash_sql
from sparkrec.store.per_user import WITH_SCORES, at_cutoffs, metrics_per_user

_CHANGED = (
    "A source has changed since the evaluation, or gives other rows each time it is read: the per-user scores no "
    "longer add up to the summary's "
)
_REMEDY = (
    ". Evaluate again and save before the source changes, or give Delta tables by name or path, which are read at "
    "one version."
)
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
    first = _disagreements(findings, tables, cutoffs).selectExpr("min(concat(metric, ' of ', model)) AS figure")
    if figure := first.collect()[0].figure:
        raise InputError(_CHANGED + figure + _REMEDY)
    guard = first.where(f"if(figure IS NULL, true, {sql.refuse(_CHANGED, 'figure', _REMEDY)})").select()
    return {name: rows.crossJoin(F.broadcast(guard)) for name, rows in tables.items()}


def _disagreements(findings: Findings, tables: Mapping[str, DataFrame], cutoffs: Collection[int | None]) -> DataFrame:
    """The figures whose mean, number of scores or checksum is not the summary's."""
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
    return aggregate(both, ["model", "k", "metric"], f"{is_same} AS is_same").where("NOT is_same")
