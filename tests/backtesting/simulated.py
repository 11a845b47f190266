"""A backtest's analysis without Spark: NumPy adds up what Spark would, and sparkrec's own code does the rest."""

from typing import NamedTuple

import numpy as np

from sparkrec.analysis.comparisons import comparison_rows
from sparkrec.analysis.evidence import judge
from sparkrec.analysis.folds import Folds
from sparkrec.analysis.groups import Group
from sparkrec.analysis.means import Means
from sparkrec.analysis.summary import summary_row
from sparkrec.spec.backtest import parse_settings

SETTINGS = parse_settings(
    {"metrics": "ndcg", "control": "old", "gate": [{"metric": "ndcg@10", "max_drop": 0}]}, [], ["new", "old"]
)
MEANS = Means(SETTINGS.metrics, ("user", "request"), "old")


class Fold(NamedTuple):
    """Some users, numbered from 0, and their scores with both models."""

    users: np.ndarray
    new: np.ndarray
    old: np.ndarray


class Rows(NamedTuple):
    """The new model's pooled rows, and which of its figures more cuts would help."""

    summary: dict
    comparison: dict
    gate: dict
    limited: list


def _moments(*columns):
    return [len(columns[0]), *(each.mean() for each in columns), *np.cov(columns)[np.triu_indices(len(columns))]]


def _totals(fold):
    lists = np.bincount(fold.users)
    total, control = (np.bincount(fold.users, scores)[lists > 0] for scores in (fold.new, fold.old))
    lists = lists[lists > 0]
    score, gap, users = total / lists, total - control, len(lists)
    at_ends = [np.count_nonzero(abs(score - end) < 1e-9) for end in (0, 1)]
    totals = {
        "own0": [users, score.mean(), score.var(ddof=1), users, lists.sum(), None, 0, *at_ends],
        "weighted0": _moments(total, lists),
        "paired0": _moments(gap, control, lists),
        "signs0": [np.count_nonzero(gap > 1e-12), np.count_nonzero(gap < -1e-12), lists.sum()],
        "beside_control": [lists.sum()],
    }
    return {name: [None if each is None else float(each) for each in values] for name, values in totals.items()}


def analysed(folds, step=1.0):
    """`step` is how far apart the cuts are, in horizons."""
    totals = {Group("new", "cut", str(i), 10): _totals(fold) for i, fold in enumerate(folds)}
    totals[Group("new", "all", "all", 10)] = _totals(Fold(*map(np.concatenate, zip(*folds, strict=True))))
    over = Folds({str(i): i * step for i in range(len(folds))})
    measured, compared = over.widened(list(MEANS.measured(totals))), over.widened(list(MEANS.compared(totals)))
    [gate] = judge(SETTINGS, ["new", "old"], measured, compared)
    [comparison] = comparison_rows(compared[-1:], "old", {})
    return Rows(summary_row(measured[-1], ""), comparison, gate, [each["of"] for each in over.limited])
