"""Computes each list's ranking metrics, such as NDCG, from the positions of its hits.

A metric in `metrics/ranking.py` has two formulas in SQL. `per_hit` says what one hit is worth. `per_user` makes the
score of the sum of that over the hits within k. For NDCG they are `gain / log2(position + 1)`, and that sum over
`ideal_dcg`. So the three users of the example in `hits.py` get these scores at k = 3:

    user    hit_positions    DCG                 ideal DCG          NDCG
    1       1, 3             1 + 1 / log2(4)     1 + 0.63 + 0.5     0.70
    2       (none)           0                   1                  0
    3       (not scored, since the user has no truth)

`means.py` then averages the scores, which gives 0.35.
"""

import math
import re
from collections.abc import Sequence
from itertools import accumulate

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from sparkrec.config.values import WHOLE_LIST, Cutoffs
from sparkrec.engine import sql
from sparkrec.engine.errors import first_sentence
from sparkrec.errors import ConfigError
from sparkrec.metrics.kinds import PER_HIT_NAMES, PER_USER_NAMES, TOTAL, MeanMetric
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.scoring.hits import HITS_WITHIN_K, SLOTS_AT_CUTOFF
from sparkrec.tasks.evaluate.scoring.scores import LIST_SCORES

# What each list's row has beside its scores.
SIZES = ("n_relevant", "n_recommended", "hits")

# For k="all", the best DCG is looked up for so many relevant items, and added up for more.
_LOOKED_UP = 1000
# Rounding may take a score this far past its bounds.
_SLACK = 1e-9

# Each list's length, relevant items and hit positions: no list, no hit, a perfect list, and a late hit.
_MADE_UP = ((0, 1, ()), (3, 2, ()), (1, 1, (1,)), (3, 3, (1, 2, 3)), (3, 2, (3,)))


def score_hits(
    lists: DataFrame,
    metrics: Sequence[MeanMetric],
    cutoffs: Cutoffs,
    carried: Sequence[str],
    *,
    is_graded: bool,
) -> DataFrame:
    """Returns the `LIST_SCORES` of the `HIT_LISTS`. The cut-off "all" is still the number `WHOLE_LIST` in them.

    Each hit's worth to a metric is computed once, and each cut-off then adds up the hits within it. `carried`
    names the optional columns that the rows take along.
    """
    max_k = cutoffs.greatest
    worth = {i: _worth_of_hits_sql(metric, is_graded=is_graded) for i, metric in enumerate(metrics) if metric.per_hit}
    valued = lists.where("is_scored").selectExpr("*", *(f"{values} AS worth{i}" for i, values in worth.items()))
    at_cutoffs = valued.selectExpr("*", f"posexplode({sql.array(cutoffs.all)}) AS (cutoff, k)")
    binary = _binary_ideal_sql("greatest(least(k, n_relevant), 1)", max_k)

    def ideal(name: str) -> str:
        return f"coalesce(get({name}, least(cutoff, size({name}) - 1)), {binary})" if is_graded else binary

    sizes = at_cutoffs.selectExpr(
        "*",
        f"{HITS_WITHIN_K} AS hits",
        "least(k, length) AS n_recommended",
        f"{SLOTS_AT_CUTOFF} AS n_distinct",
        f"{ideal('ideal')} AS ideal_dcg",
        f"{ideal('ideal_exp')} AS ideal_dcg_exp",
        f"{binary} AS ideal_dcg_binary",
    )

    def score(i: int, metric: MeanMetric) -> str:
        total = f"if(hits = 0, 0D, aggregate(slice(worth{i}, 1, hits), 0D, (total, worth) -> total + worth))"
        # A 0 at the other metrics' cut-offs is never reported, and lets all these metrics share their counts.
        at_own = cutoffs.only_at_own_sql(metric, _per_user_sql(metric, total), "0D")
        return f"{at_own} AS {sql.identifier(metric.column)}"

    return LIST_SCORES.select(sizes, *carried, further=(score(i, each) for i, each in enumerate(metrics)))


def _worth_of_hits_sql(metric: MeanMetric, *, is_graded: bool) -> str:
    """SQL for an array that has the metric's `per_hit` for each of a list's hits."""
    formula = f"double({_per_hit_sql(metric)})"
    values = {"hit_number": "hits_before + 1", "value": "hit_values[hits_before]"}
    for name, gains in (("gain", "hit_gains"), ("gain_exp", "hit_gains_exp")):
        values[name] = f"{gains}[hits_before]" if is_graded else "1D"
    for name, value in values.items():
        if re.search(rf"\b{name}\b", formula, re.IGNORECASE):
            formula = sql.let(name, value, formula)
    return f"transform(hit_positions, (position, hits_before) -> {formula})"


def _binary_ideal_sql(n: str, max_k: int) -> str:
    """SQL for the ideal DCG without grades, which is that of n hits at the top of a list."""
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
    """SQL for a user's own formula, which stops the query where that gives NULL, NaN or a value out of bounds."""
    value = f"CAST(({formula}) AS DOUBLE)"
    low, high = sql.number(bounds[0] - _SLACK), sql.number(bounds[1] + _SLACK)
    within = "" if bounds == (-math.inf, math.inf) else f" from {bounds[0]:g} to {bounds[1]:g}"
    refusal = sql.refuse(
        f"The metric {metric.name}: {part} gives ",
        f"concat(coalesce(string({value}), 'NULL'), ' for ', {place})",
        f", and must always give a finite number{within}. For a division, write coalesce(try_divide(a, b), 0).",
    )
    return f"if({value} > {low} AND {value} < {high}, {value}, {refusal})"


def try_own_metrics(spark: SparkSession, settings: Settings) -> None:
    """Tries the user's own metrics on a few made-up lists, so that a faulty formula is refused before any work."""
    for metric in (metric for metric in settings.of_kind(MeanMetric) if metric.is_own):
        if metric.per_hit:
            _check_expression(spark, metric, "per_hit", metric.per_hit, PER_HIT_NAMES)
        _check_expression(spark, metric, "per_user", metric.per_user, (TOTAL, *PER_USER_NAMES))
        try:
            score_hits(_made_up_lists(spark), [metric], settings.k, [], is_graded=False).collect()
        except Exception as error:  # What a failed task raises differs by the version of Spark.
            raise ConfigError(
                sql.refusal_in(str(error))
                or f"The metric {metric.name} fails on a list without a hit, or another small case: "
                f"{first_sentence(error)} For a division, write coalesce(try_divide(a, b), 0)."
            ) from None


def _check_expression(spark: SparkSession, metric: MeanMetric, part: str, formula: str, names: tuple[str, ...]) -> None:
    """Refuses a formula unless it is one SQL expression for a number, in these `names` alone."""

    def plain(text: str) -> str:
        return text.replace(TOTAL, "`total of the hits`")

    row = spark.range(1).selectExpr(*(f"1 AS {plain(name)}" for name in names))
    try:
        # Spark takes no aggregate and no window in a filter, and nothing random in a sum.
        value = F.expr(plain(formula)).cast("double")
        _ = row.where(value > 0).select(F.sum(value), F.sum(F.expr(f"({plain(formula)}) + 0D"))).schema
    except PySparkException as error:
        raise ConfigError(
            f"The metric {metric.name}: {part} must be one Spark SQL expression for a number, which can use only "
            f"{', '.join(names)}. Spark says of {formula!r}: {first_sentence(error)}"
        ) from None


def _made_up_lists(spark: SparkSession) -> DataFrame:
    rows = [
        f"struct({user} AS user, {length} AS length, {relevant} AS n_relevant, {sql.array(hits)} AS hit_positions)"
        for user, (length, relevant, hits) in enumerate(_MADE_UP)
    ]
    return spark.range(1, numPartitions=1).selectExpr(
        f"inline({sql.array(rows)})",
        "'model' AS model",
        "true AS is_scored",
        "CAST(NULL AS ARRAY<INT>) AS distinct_slots",
        "array(1D, 1D, 1D) AS hit_values",
    )
