"""The large tables: each user's scores, and each request's."""

from functools import reduce

from pyspark.sql import DataFrame

from sparkrec.config.cutoffs import WHOLE_LIST, Cutoffs
from sparkrec.data.keys import Keys
from sparkrec.engine import sql
from sparkrec.engine.frames import aggregate
from sparkrec.findings.scores import REQUEST_METRICS, USER_METRICS
from sparkrec.tasks.evaluate.scoring.ranking import SIZES
from sparkrec.tasks.evaluate.scoring.scores import Scores


def large_tables(scores: Scores, keys: Keys, cutoffs: Cutoffs) -> dict[str, DataFrame]:
    """By the table's name. With requests, a user's row has the mean of each score, and the sum of each size."""
    stored = [each for each in scores.means if all(metric.is_stored_per_user for metric in each.metrics)]
    if not stored:
        return {}
    columns = [sql.identifier(metric.column) for each in stored for metric in each.metrics]
    rows = reduce(
        lambda left, right: left.unionByName(right, allowMissingColumns=True), (each.among_everyone for each in stored)
    )
    at_cutoffs = [each for each in stored if all(metric.has_cutoff for metric in each.metrics)]
    if len(at_cutoffs) > 1 or (len(stored) > 1 and WHOLE_LIST in cutoffs.all):
        # Scores at one cut-off share a row. So do k="all" and the metrics without a cut-off, whose k is NULL.
        rows = aggregate(rows, ["model", *keys.unit, "k"], *(f"max({name}) AS {name}" for name in (*SIZES, *columns)))
    tables = {}
    if keys.request:
        tables[REQUEST_METRICS.name] = rows.selectExpr(
            "model", "string(user) AS user_id", "string(request) AS request_id", "k", *SIZES, *columns
        )
        sums, means = (f"int(sum({name})) AS {name}" for name in SIZES), (f"avg({name}) AS {name}" for name in columns)
        rows = aggregate(rows, ["model", "user", "k"], *sums, *means)
    return {USER_METRICS.name: rows.selectExpr("model", "string(user) AS user_id", "k", *SIZES, *columns)} | tables
