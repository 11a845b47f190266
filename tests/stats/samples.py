"""Estimates from arrays of per-user scores. NumPy adds up what Spark would, and `Means` does all the rest.

test_coverage.py holds these to the figures of a real evaluation.
"""

from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np

from sparkrec.metrics.registry import METRICS
from sparkrec.stats.estimates import Moments
from sparkrec.stats.groups import Group
from sparkrec.tasks.evaluate.analysis.means import Means, anchors

GROUP = Group("model", "all", "all", 10)


def hits(count, users):
    return (np.arange(users) < count).astype(float)


def sums_of(*columns):
    values = np.array(columns, dtype=float)
    covariances = np.atleast_2d(np.cov(values))
    pairs = combinations_with_replacement(range(len(values)), 2)
    return [values.shape[1], *values.mean(1).tolist(), *(float(covariances[pair]) for pair in pairs)]


def moments_of(**columns):
    return Moments.read(columns, sums_of(*columns.values()))


def _kurtosis(scores):
    squares = (scores - scores.mean()) ** 2 if len(scores) else scores
    return len(scores) * (squares**2).sum() / squares.sum() ** 2 - 3 if squares.any() else None


def _metrics(bounds):
    return [replace(METRICS["ndcg"], bounds=bounds)]


def measured(totals, bounds=(0, 1), counts=None):
    """With `counts`, each user has that many requests, and `totals` has the sum of their scores."""
    scores = np.divide(totals, 1.0 if counts is None else counts)
    users, mean, variance = sums_of(scores)
    is_at = [abs(scores - anchor) < 1e-9 for anchor in anchors(bounds)]
    shape = [*(int(each.sum()) for each in is_at), _kurtosis(scores[~np.any(is_at, axis=0)])] if is_at else []
    found = {"own0": [users, mean, variance, users, np.sum(counts), None, None, *shape]}
    if counts is not None:
        found["weighted0"] = sums_of(totals, counts)
    [one] = Means(_metrics(bounds), ("user",) if counts is None else ("user", "request")).measured({GROUP: found})
    return one


def mean_of(scores, bounds=(0, 1)):
    return measured(scores, bounds).estimate


def ratio_of(totals, counts):
    return measured(totals, counts=counts).estimate


def contrast_of(ours, theirs, bounds=(0, 1)):
    gaps = np.subtract(ours, theirs)
    found = {"beside_control": [1], "paired0": sums_of(gaps, theirs), "signs0": [(gaps > 0).sum(), (gaps < 0).sum(), 0]}
    [one] = Means(_metrics(bounds), control="control").compared({GROUP: found})
    return one.contrast
