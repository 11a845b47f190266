"""How often the new intervals and verdicts err, on seeded nights that NumPy adds up."""

import numpy as np
import pytest

from sparkrec import Rule
from sparkrec.findings.findings import Figure
from sparkrec.stats.results import summary_row
from sparkrec.tasks.compare.pair import Both, symptoms
from sparkrec.tasks.evaluate.item_groups import contrast_of
from sparkrec.tasks.monitor.config import MonitorConfig
from tests.run_history.nights import held_to, night
from tests.stats.samples import mean_of, measured, moments_of

TRIALS = 1000


def is_commonest(draw, users, share):
    """That `share` of the users get the bestsellers, and the others one of very many lists."""
    codes = np.where(draw.random(users) < share, 0, draw.integers(1, 10**6, users))
    values, counts = np.unique(codes, return_counts=True)
    return (codes == values[counts.argmax()]).astype(float)


@pytest.mark.parametrize(("users", "share"), [(100, 0.05), (1000, 0.02), (1000, 0.4)])
def test_the_interval_of_the_commonest_list_holds_although_the_data_picks_the_list(users, share):
    draw = np.random.default_rng(1)
    intervals = (mean_of(is_commonest(draw, users, share)).interval() for _ in range(TRIALS))
    assert np.mean([low <= share <= high for low, high in intervals]) >= 0.93


@pytest.mark.parametrize(("users", "share"), [(100, 0.02), (100, 0.3), (2000, 0.1)])
def test_the_interval_of_a_difference_in_exposure_holds(users, share):
    """Users differ in their taste for the group, and each model has lists of its own length, or none."""
    draw, held = np.random.default_rng(2), 0
    for _ in range(TRIALS):
        taste = draw.beta(2 * share, 2 * (1 - share), users)
        whole, theirs = draw.integers(0, 11, users), draw.integers(1, 11, users)
        sums = {"part": draw.binomial(whole, 0.8 * taste), "control_part": draw.binomial(theirs, taste)}
        differing = np.count_nonzero(sums["part"] * theirs != sums["control_part"] * whole)
        moments = moments_of(sums | {"whole": whole, "control_whole": theirs}, differing=differing)
        low, high = contrast_of(moments).margin().interval()
        held += low <= -0.2 * share <= high
    assert held / TRIALS >= 0.93


@pytest.mark.parametrize("share", [0, 0.02])
def test_good_nights_seldom_stop_against_earlier_ones_and_a_fall_back_always_does(share):
    draw, metric = np.random.default_rng(3), "commonest_list_share"
    config = MonitorConfig("lists", metrics=metric, gate=Rule(metric, max_drop=0.1, against="previous"))

    def verdicts(tonight, trials):
        for _ in range(trials):
            *earlier, last = (night(is_commonest(draw, 1000, each), config) for each in (*[share] * 3, tonight))
            yield held_to(earlier, last, config).verdict

    assert np.mean([verdict != "pass" for verdict in verdicts(share, 200)]) <= 0.025
    assert set(verdicts(0.2, 20)) == {"fail"}


def test_compare_seldom_sees_a_fall_back_between_two_like_nights():
    draw, figure = np.random.default_rng(4), Figure("als", "commonest_list_share", 10)

    def rows():
        return {("all", "all"): summary_row(measured(is_commonest(draw, 100, 0.2)), "")}

    assert np.mean([bool(symptoms({figure: Both(rows(), rows())}, figure)) for _ in range(TRIALS)]) <= 0.005
