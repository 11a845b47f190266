"""Estimates from arrays of per-user scores. NumPy adds up what Spark would, and `Means` does all the rest.

test_coverage.py holds these to the figures that Spark's own sums give.
"""

from dataclasses import replace
from functools import cache
from itertools import combinations_with_replacement

import numpy as np

from sparkrec.metrics.registry import METRICS
from sparkrec.stats.moments import POWERS, Moments, common_scores
from sparkrec.stats.results import Group
from sparkrec.tasks.evaluate.scoring.means import Means

GROUP = Group("model", "all", "all", 10)


def hits(count, users):
    return (np.arange(users) < count).astype(float)


def moments_of(sums, **totals):
    """`sums` has each user's values, by name."""
    values = np.array(list(sums.values()), dtype=float)
    means = values.mean(1)
    centred = values - means[:, None]
    matrix = (centred @ centred.T / max(values.shape[1] - 1, 1)).tolist()
    pairs = combinations_with_replacement(enumerate(sums), 2)
    covariances = {(a, b): matrix[i][j] for (i, a), (j, b) in pairs}
    return Moments(values.shape[1], dict(zip(sums, means.tolist(), strict=True)), covariances, totals)


@cache
def _means(bounds, has_requests, control=None):
    return Means([replace(METRICS["ndcg"], bounds=bounds)], ("user", "request")[: 1 + has_requests], control)


def measured(totals, bounds=(0, 1), counts=None):
    """With `counts`, each user has that many requests, and `totals` has the sum of their scores."""
    scores = np.divide(totals, 1.0 if counts is None else counts)
    at_common = {name: np.count_nonzero(abs(scores - at) < 1e-9) for name, at in common_scores(bounds).items()}
    powers = {name: float(np.sum(scores**power)) for name, power in POWERS.items()}
    requests = {} if counts is None else {"requests": np.sum(counts)}
    found = {"unpaired0": moments_of({"score": scores}, served=len(scores), **requests, **at_common, **powers)}
    found["users"] = Moments(len(scores), totals={"served": len(scores)})
    if counts is not None:
        found["weighted0"] = moments_of({"score": totals, "lists": counts})
    [one] = _means(bounds, counts is not None).measured({GROUP: found})
    return one


def compared(ours, theirs, bounds=(0, 1), counts=None):
    """As `measured`, for two models."""
    gaps = np.subtract(ours, theirs)
    sums = {"gap": gaps, "control": theirs} | ({} if counts is None else {"lists": counts})
    signs = {"higher": np.count_nonzero(gaps > 1e-12), "lower": np.count_nonzero(gaps < -1e-12)}
    paired = moments_of(sums, **signs, requests=0 if counts is None else np.sum(counts))
    found = {"lists": Moments(totals={"beside_control": len(gaps)}), "paired0": paired}
    [one] = _means(bounds, counts is not None, "control").compared({GROUP: found})
    return one


def mean_of(scores, bounds=(0, 1)):
    return measured(scores, bounds).estimate


def ratio_of(totals, counts):
    return measured(totals, counts=counts).estimate


def contrast_of(ours, theirs, bounds=(0, 1)):
    return compared(ours, theirs, bounds).contrast
