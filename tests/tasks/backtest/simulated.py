"""A backtest's analysis without Spark: NumPy adds up what Spark would, and sparkrec's own code does the rest."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sparkrec.stats.evidence import judge
from sparkrec.stats.results import Group, comparison_rows, summary_row
from sparkrec.tasks.backtest.pooling import FoldIntervals
from sparkrec.tasks.evaluate.config.settings import Settings
from tests.stats import samples

SETTINGS = Settings(metrics="ndcg", control="old", gate=[{"metric": "ndcg@10", "max_drop": 0}])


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


def _by_user(fold):
    """Each user's total score with both models, and their lists."""
    lists = np.bincount(fold.users)
    return [each[lists > 0] for each in (np.bincount(fold.users, fold.new), np.bincount(fold.users, fold.old), lists)]


def analysed(folds, step=1.0):
    """`step` is how far apart the cuts are, in horizons."""
    sums = {Group("new", "cut", str(i), 10): _by_user(fold) for i, fold in enumerate(folds)}
    sums[Group("new", "all", "all", 10)] = _by_user(Fold(*map(np.concatenate, zip(*folds, strict=True))))
    over = FoldIntervals({str(i): i * step for i in range(len(folds))})
    own = [replace(samples.measured(total, counts=lists), group=group) for group, (total, _, lists) in sums.items()]
    paired = [
        replace(samples.compared(new, old, counts=lists), group=group) for group, (new, old, lists) in sums.items()
    ]
    measured, compared = over.widened(own), over.widened(paired)
    [gate] = judge(SETTINGS, ["new", "old"], measured, compared)
    [comparison] = comparison_rows(compared[-1:], "old", {})
    return Rows(summary_row(measured[-1], ""), comparison, gate, [each["of"] for each in over.limited])
