"""The users at the commonest score, as sums of powers give them, against the kurtosis that SciPy finds."""

import numpy as np
import pytest
from scipy.stats import kurtosis

from sparkrec.stats.moments import POWERS, differing_users
from tests.stats.samples import moments_of


@pytest.mark.parametrize(("users", "odd", "at_zero"), [(100, 3, 0), (5_000, 10, 20), (1_000_000, 5, 0)])
def test_a_few_users_stand_out_from_a_score_between_the_common_ones(users, odd, at_zero):
    others = np.array([0.1] * users + [0.2] * odd)
    scores = np.concatenate([others, np.zeros(at_zero), np.ones(2)])
    powers = {name: np.sum(scores**power) for name, power in POWERS.items()}
    moments = moments_of({"score": scores}, at_low=at_zero, at_high=2, **powers)
    expected = at_zero + 2 + len(others) / kurtosis(others, fisher=False)
    assert differing_users(moments, "score", (0, 1)) == pytest.approx(expected, rel=1e-4)
    assert expected == pytest.approx(at_zero + 2 + odd, rel=0.1)
