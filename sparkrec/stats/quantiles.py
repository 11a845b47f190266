"""Exact quantiles of many users' values. Spark's own `percentile` would gather every value in one task."""

import math
from collections.abc import Sequence

from pyspark.sql import DataFrame

from sparkrec.engine import sql

# Ten times the error in rank that `approx_percentile` may make.
_SLACK = 0.001
# With fewer values than this, the slack is only a few ranks, and all of them are gathered.
_MANY = 20_000


def quantiles_above_zero(rows: DataFrame, columns: Sequence[str], share: float) -> dict[str, float]:
    """Of each column that has values above 0. Between two ranks it is linear, as in NumPy.

    A rough pass brackets the quantile, and a second one sorts the values inside the bracket.
    """
    around = sql.array(sql.number(min(max(share + slack, 0), 1)) for slack in (-_SLACK, _SLACK))
    rough = [f"struct(count_if({c} > 0), approx_percentile(if({c} > 0, {c}, NULL), {around}))" for c in columns]
    [brackets] = rows.selectExpr(*rough).collect()
    gathered, picked = [], []
    for column, (count, bracket) in zip(columns, brackets, strict=True):
        if not count:
            continue
        low, high = map(sql.number, bracket if count >= _MANY else (0, math.inf))
        gathered += [
            f"count_if({column} > 0 AND {column} <= {low}) AS {column}_below",
            f"sort_array(collect_list(if({column} > {low} AND {column} < {high}, {column}, NULL))) AS {column}_inside",
        ]
        rank = share * (count - 1)
        lower, upper = (
            f"if({i} < {column}_below, {low}, coalesce(get({column}_inside, int({i} - {column}_below)), {high}))"
            for i in (math.floor(rank), math.ceil(rank))
        )
        picked.append(f"{lower} + {sql.number(rank % 1)} * ({upper} - {lower}) AS {column}")
    return rows.selectExpr(*gathered).selectExpr(*picked).collect()[0].asDict() if picked else {}
