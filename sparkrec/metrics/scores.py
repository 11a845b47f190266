"""Metrics of how well the scores tell relevant pairs of user and item from the others."""

from dataclasses import dataclass

from sparkrec.metrics.kinds import NOT_NEGATIVE, Basis, Definition, Extra, GlobalMetric, MeanMetric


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
