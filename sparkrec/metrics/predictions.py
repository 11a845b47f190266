"""Metrics of a model's scores and predicted ratings.

They read `pairs`, `squared`, `absolute`, `rating` and `rating_squared`, each a sum per user over the pairs that have a
prediction. One whose loss is `missing` reads that and `pairs`, over all rated pairs.
"""

import math
from dataclasses import dataclass

from sparkrec.metrics.kinds import NOT_NEGATIVE, Basis, Definition, Extra, GlobalMetric, MeanMetric, RatioMetric


@dataclass(frozen=True)
class ScoreTotals:
    """Sums over one model's scored pairs. A relevant pair is a positive, and any other a negative."""

    users: int
    positives: int
    negatives: int
    # Positive-negative pairs in the right order, a tie being half.
    right_order: float
    # None where a score is no probability.
    log_losses: float | None
    # For each positive, the precision among the pairs that score at least as much. None unless asked for.
    precisions: float | None


def _auc(totals: ScoreTotals) -> float | None:
    pairs = totals.positives * totals.negatives
    return totals.right_order / pairs if pairs else None


def _log_loss(totals: ScoreTotals) -> float | None:
    pairs = totals.positives + totals.negatives
    return totals.log_losses / pairs if pairs and totals.log_losses is not None else None


def _average_precision(totals: ScoreTotals) -> float | None:
    return totals.precisions / totals.positives if totals.positives and totals.precisions is not None else None


SCORE_METRICS: tuple[Definition, ...] = (
    GlobalMetric[ScoreTotals](
        name="auc",
        meaning="The chance that a relevant pair scores above one that is not, over all users' scored pairs.",
        formula="(positive-negative pairs in the right order + half of the tied ones) / (positives x negatives)",
        basis=Basis.SCORES,
        of_totals=_auc,
        users_of=lambda totals: totals.users,
        same_as="scikit-learn",
    ),
    MeanMetric(
        name="auc_user",
        meaning="AUC within each user's own scored items. Users without both a positive and a negative are left out.",
        formula="mean over users of auc",
        basis=Basis.SCORES,
        per_user="try_divide(right_order, double(positives) * negatives)",
    ),
    GlobalMetric[ScoreTotals](
        name="pr_auc",
        meaning="The area under the precision-recall curve. Unlike AUC, it stays low where relevant pairs are rare.",
        formula="mean over the positives of the precision among the pairs that score at least as much",
        basis=Basis.SCORES,
        extras=(Extra.PRECISION_AT_EVERY_SCORE,),
        of_totals=_average_precision,
        users_of=lambda totals: totals.users,
        same_as="scikit-learn average_precision_score",
    ),
    GlobalMetric[ScoreTotals](
        name="log_loss",
        meaning="How far the scores are from true probabilities. It is undefined if any score is outside 0 to 1.",
        formula="mean of -ln(score) over the positives and -ln(1 - score) over the negatives",
        basis=Basis.SCORES,
        of_totals=_log_loss,
        users_of=lambda totals: totals.users,
        same_as="scikit-learn",
        lower_is_better=True,
        bounds=NOT_NEGATIVE,
    ),
)

RATING_METRICS = (
    RatioMetric(
        name="mse",
        meaning="The mean squared error of the predicted ratings.",
        formula="mean of (prediction - rating)^2 over the rated pairs that have a prediction",
        loss="squared",
        of_sums=lambda sums: sums.squared / sums.pairs,
        same_as="MLlib, scikit-learn",
        lower_is_better=True,
        bounds=NOT_NEGATIVE,
    ),
    RatioMetric(
        name="rmse",
        meaning="The typical error of a predicted rating, with large errors weighing more.",
        formula="sqrt(mse)",
        loss="squared",
        of_sums=lambda sums: (sums.squared / sums.pairs) ** 0.5,
        same_as="MLlib, scikit-learn",
        lower_is_better=True,
        bounds=NOT_NEGATIVE,
    ),
    RatioMetric(
        name="mae",
        meaning="The mean absolute error of the predicted ratings.",
        formula="mean of |prediction - rating| over the rated pairs that have a prediction",
        loss="absolute",
        of_sums=lambda sums: sums.absolute / sums.pairs,
        same_as="MLlib, scikit-learn",
        lower_is_better=True,
        bounds=NOT_NEGATIVE,
    ),
    RatioMetric(
        name="r2",
        meaning="The share of the ratings' variance that the predictions explain. Undefined for constant ratings.",
        formula="1 - sum of (prediction - rating)^2 / sum of (rating - mean rating)^2",
        loss="squared",
        of_sums=lambda sums: 1 - sums.squared / (sums.rating_squared - sums.rating**2 / sums.pairs),
        same_as="MLlib, scikit-learn",
        bounds=(-math.inf, 1.0),
        needs_varied_ratings=True,
    ),
    RatioMetric(
        name="predicted_share",
        meaning="The share of the rated pairs that have a prediction. Rating error is computed from those pairs only.",
        formula="rated pairs that have a prediction / rated pairs",
        loss="missing",
        of_sums=lambda sums: 1 - sums.missing / sums.pairs,
    ),
)
