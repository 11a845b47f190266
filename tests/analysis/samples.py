"""Estimates from arrays of per-user scores, with the moments that Spark would aggregate."""

from itertools import combinations_with_replacement

import numpy as np

from sparkrec.analysis.contrasts import Contrast
from sparkrec.analysis.stats import Moments


def hits(count, users):
    return (np.arange(users) < count).astype(float)


def moments_of(**columns):
    values = np.array(list(columns.values()), dtype=float)
    covariances = np.atleast_2d(np.cov(values))
    pairs = combinations_with_replacement(range(len(values)), 2)
    return Moments.read(columns, [values.shape[1], *values.mean(1).tolist(), *(float(covariances[p]) for p in pairs)])


def differing(scores):
    return len(scores) - np.unique(scores, return_counts=True)[1].max()


def mean_of(scores, bounds=(0, 1)):
    return moments_of(score=scores).estimate(lambda s: s.score).guarded(bounds, differing(scores), len(scores))


def ratio_of(totals, counts):
    moments = moments_of(total=totals, count=counts)
    ratio = moments.estimate(lambda s: s.total / s.count)
    return ratio.guarded((0, 1), differing(totals / counts), moments.effective_users("count"))


def contrast_of(ours, theirs, bounds=(0, 1)):
    gaps = np.subtract(ours, theirs)
    moments = moments_of(gap=gaps, control=theirs)
    return Contrast.paired(
        moments, lambda s: s.gap, lambda s: s.control, differing=np.count_nonzero(gaps), bounds=bounds
    )
