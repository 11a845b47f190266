"""Each list's scores at every cut-off, from running sums over its hits."""

import math
from collections.abc import Sequence
from itertools import accumulate

from pyspark.sql import DataFrame

from sparkrec.config.cutoffs import WHOLE_LIST
from sparkrec.engine import sql
from sparkrec.metrics.kinds import MeanMetric
from sparkrec.metrics.metric import TOTAL
from sparkrec.tasks.evaluate.scoring.scores import LIST_SCORES

# What each list's row has beside its scores.
SIZES = ("n_relevant", "n_recommended", "hits")

# For k="all", the best DCG is looked up for so many relevant items, and added up for more.
_LOOKED_UP = 1000
# Rounding may take a score this far past its bounds.
_SLACK = 1e-9


def score_steps(
    steps: DataFrame, metrics: Sequence[MeanMetric], cutoffs: Sequence[int], unit: list[str], segments: list[str]
) -> DataFrame:
    """The `LIST_SCORES` from the `HIT_STEPS`, but with the whole list's k still a number.

    A step's running sums hold from its position up to the next step. So each cut-off picks one row, and more
    cut-offs need no more grouping.
    """
    max_k = max(cutoffs)
    # The user comes first, since Spark sorts fastest where the first key settles most comparisons.
    in_order = f"PARTITION BY {', '.join(unit)}, model ORDER BY position"
    numbered = steps.where(f"counts AND position <= {max_k}").selectExpr(
        "*",
        f"row_number() OVER ({in_order}) - 1 AS hit_number",
        f"lead(position, 1, {max_k + 1}) OVER ({in_order}) AS next_position",
    )
    summed = numbered.selectExpr(
        "*",
        *(
            f"sum(if(position = 0, 0D, {_per_hit_sql(metric)})) OVER ({in_order} ROWS UNBOUNDED PRECEDING) AS total{i}"
            for i, metric in enumerate(metrics)
            if metric.per_hit
        ),
    )
    at_cutoffs = summed.selectExpr("*", f"posexplode({sql.array(cutoffs)}) AS (cutoff, k)").where(
        "position <= k AND k < next_position"
    )
    in_reach = "greatest(least(k, n_relevant), 1)"
    binary = _binary_ideal_sql(in_reach, max_k)
    facts = at_cutoffs.selectExpr(
        "*",
        "hit_number AS hits",
        "least(k, length) AS n_recommended",
        "coalesce(get(distinct_items, cutoff), least(k, length)) AS n_distinct",
        f"if(ideal IS NULL, {binary}, get(ideal, least(cutoff, size(ideal) - 1))) AS ideal_dcg",
        f"if(ideal_exp IS NULL, {binary}, get(ideal_exp, least(cutoff, size(ideal_exp) - 1))) AS ideal_dcg_exp",
        f"{binary} AS ideal_dcg_binary",
    )
    scores = (
        f"{_per_user_sql(metric, f'total{i}')} AS {sql.identifier(metric.column)}" for i, metric in enumerate(metrics)
    )
    return LIST_SCORES.select(facts, *unit, *segments, further=scores)


def _binary_ideal_sql(n: str, max_k: int) -> str:
    """The DCG of n hits in a row."""
    size = _LOOKED_UP if max_k == WHOLE_LIST else max_k
    table = sql.long_array(list(accumulate(1 / math.log2(position + 1) for position in range(1, size + 1))), "double")
    if max_k != WHOLE_LIST:
        return f"element_at({table}, {n})"
    return f"coalesce(try_element_at({table}, {n}), aggregate(sequence(1, {n}), 0D, (s, i) -> s + 1 / log2(i + 1)))"


def _per_hit_sql(metric: MeanMetric) -> str:
    if not metric.is_own:
        return str(metric.per_hit)
    place = "concat('position ', position, ', hit_number ', hit_number, ' and n_relevant ', n_relevant)"
    return _checked(metric, "per_hit", str(metric.per_hit), place, (-math.inf, math.inf))


def _per_user_sql(metric: MeanMetric, total: str) -> str:
    formula = metric.per_user.replace(TOTAL, total)
    if not metric.is_own:
        return f"if(n_relevant = 0, 0D, {formula})"
    place = "concat('hits ', hits, ', n_recommended ', n_recommended, ' and n_relevant ', n_relevant)"
    return _checked(metric, "per_user", formula, place, metric.bounds)


def _checked(metric: MeanMetric, part: str, formula: str, place: str, bounds: tuple[float, float]) -> str:
    """A NULL would drop the user from the mean without a word, and NaN would spoil it."""
    value = f"CAST(({formula}) AS DOUBLE)"
    low, high = sql.number(bounds[0] - _SLACK), sql.number(bounds[1] + _SLACK)
    within = "" if bounds == (-math.inf, math.inf) else f" from {bounds[0]:g} to {bounds[1]:g}"
    refusal = sql.refuse(
        f"The metric {metric.name}: {part} gives ",
        f"concat(coalesce(string({value}), 'NULL'), ' for ', {place})",
        f", and must always give a finite number{within}. For a division, write coalesce(try_divide(a, b), 0).",
    )
    return f"if({value} > {low} AND {value} < {high}, {value}, {refusal})"
