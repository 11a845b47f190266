"""Per-user scores at every cut-off, from running sums over the hits."""

import math
from collections.abc import Sequence
from itertools import accumulate

from pyspark.sql import DataFrame

from sparkrec.metrics.metric import Metric
from sparkrec.spark import sql

# The user comes first, since Spark sorts fastest where the first key settles most comparisons.
_IN_LIST_ORDER = "PARTITION BY user, model ORDER BY position"


def score_users(hits: DataFrame, metrics: Sequence[Metric], cutoffs: Sequence[int]) -> DataFrame:
    """One row per model, user and cut-off, with a column per metric.

    A hit's running sums hold from its position up to the next hit, and the user's row holds before the first.
    So each cut-off picks one row, and more cut-offs need no more grouping.
    """
    max_k = max(cutoffs)
    is_graded = "gain" in hits.columns
    numbered = hits.where(f"counts AND position <= {max_k}").selectExpr(
        "*",
        *(() if is_graded else ("1D AS gain", "1D AS gain_exp")),
        f"row_number() OVER ({_IN_LIST_ORDER}) - 1 AS hit_number",
        f"lead(position, 1, {max_k + 1}) OVER ({_IN_LIST_ORDER}) AS next_position",
    )
    summed = numbered.selectExpr(
        "*",
        *(
            f"sum(if(position = 0, 0D, {metric.per_hit})) OVER ({_IN_LIST_ORDER} ROWS UNBOUNDED PRECEDING) "
            f"AS {metric.name}_total"
            for metric in metrics
            if metric.per_hit
        ),
    )
    at_cutoffs = summed.selectExpr("*", f"explode({sql.array(cutoffs)}) AS k").where(
        "position <= k AND k < next_position"
    )
    discounts = accumulate(1 / math.log2(position + 1) for position in range(1, max_k + 1))
    binary_ideal = sql.long_array(list(discounts), "double")
    facts = at_cutoffs.selectExpr(
        "*",
        "hit_number AS hits",
        "least(k, length) AS n_recommended",
        "if(repeating_list IS NULL, least(k, length), size(array_distinct(slice(repeating_list, 1, k)))) AS n_distinct",
        f"element_at({'ideal' if is_graded else binary_ideal}, least(k, n_relevant)) AS ideal_dcg",
        f"element_at({'ideal_exp' if is_graded else binary_ideal}, least(k, n_relevant)) AS ideal_dcg_exp",
    )
    return facts.selectExpr(
        "model",
        "user",
        "k",
        "n_relevant",
        "n_recommended",
        "hits",
        *(["segments"] if "segments" in hits.columns else []),
        *(f"{str(m.per_user).format(total=f'{m.name}_total')} AS {m.column}" for m in metrics),
    )
