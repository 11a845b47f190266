"""Seeded simulations: intervals hold the truth as often as they claim, and agree with their p-values."""

from itertools import product

import numpy as np
import pytest
from scipy import stats

from sparkrec.data.segments import Segments
from sparkrec.metrics.registry import METRICS
from sparkrec.stats.query import fetch
from sparkrec.stats.results import Group
from sparkrec.stats.two_sample import TwoSample
from sparkrec.tasks.evaluate.scoring.means import Means
from tests.stats.samples import contrast_of, hits, mean_of, ratio_of
from tests.support import frame

USERS = (5, 15, 50, 200, 1000, 5000)
RATES = (0.003, 0.03, 0.2, 0.6)
TRIALS = 250
# What a hit scores: always 1 for a hit rate, and by its position for MRR.
GAINS = {"hit_rate": np.ones(1), "mrr": 1 / np.arange(1, 11)}


def scores(draw, users, rate, gains, luck=None):
    return ((draw.random(users) if luck is None else luck) < rate) * draw.choice(gains, users)


def assert_reliable(coverages):
    """As the manual states it."""
    assert np.mean(coverages) >= 0.95
    assert min(coverages) >= 0.88


def holds(interval, truth):
    return interval[0] <= truth <= interval[1]


def test_a_hit_rates_interval_holds_at_every_rate():
    """Exactly, by the binomial distribution, so that no dip between two simulated rates can hide."""
    rates, coverages = np.geomspace(0.003, 0.6, 300), []
    for users in (5, 10, 30, 58, 100, 400):
        counts = np.arange(users + 1)[:, None]
        low, high = np.array([mean_of(hits(count, users)).interval() for count in range(users + 1)]).T[:, :, None]
        coverages += list((stats.binom.pmf(counts, users, rates) * (low <= rates) * (rates <= high)).sum(0))
    assert_reliable(coverages)


@pytest.mark.parametrize("gains", GAINS.values(), ids=GAINS)
def test_a_means_interval_holds(gains):
    draw = np.random.default_rng(1)

    def trial(users, rate):
        return holds(mean_of(scores(draw, users, rate, gains)).interval(), rate * gains.mean())

    assert_reliable([np.mean([trial(*case) for _ in range(TRIALS)]) for case in product(USERS, RATES)])


@pytest.mark.parametrize("others", [(0.2,), (0, 0.2), (0.2, 0.9), (0.2, 0.2, 0.2, 0.3, 0.5)])
def test_a_means_interval_holds_where_most_users_have_one_score_between_the_bounds(others):
    """As for precision@10, where most users hit their one item."""
    draw = np.random.default_rng(5)

    def trial(users, rate):
        found = np.where(draw.random(users) < rate, draw.choice(others, users), 0.1)
        return holds(mean_of(found).interval(), 0.1 * (1 - rate) + rate * np.mean(others))

    assert_reliable([np.mean([trial(*case) for _ in range(TRIALS)]) for case in product(USERS, RATES)])


def test_the_simulations_get_the_intervals_that_sparks_sums_give(spark):
    """Each model gives each user so many hits in their top 10."""
    counts = {
        "sparse": [0] * 95 + [1, 1, 2, 3, 10],
        "alike": [1] * 100,
        "peaked": [1] * 96 + [2, 2, 5, 0],
        "spread": [user % 11 for user in range(100)],
    }
    rows = [(model, user, 10, 10, n / 10) for model, of_users in counts.items() for user, n in enumerate(of_users)]
    scored = frame(spark, "model string, user int, k int, n_recommended int, precision double", rows)
    means = Means([METRICS["precision"]], control="alike")
    [fetched] = fetch(Group, [means.query(scored, Segments())])
    intervals = {each.group.model: each.estimate.interval(0, 1) for each in means.measured(fetched)}
    for model, of_users in counts.items():
        assert intervals[model] == pytest.approx(mean_of(np.divide(of_users, 10)).interval(0, 1))
    [peaked] = (each.contrast for each in means.compared(fetched) if each.group.model == "peaked")
    simulated = contrast_of(np.divide(counts["peaked"], 10), [0.1] * 100)
    assert peaked.margin().interval() == pytest.approx(simulated.margin().interval())


@pytest.mark.parametrize(("gains", "lift"), [(GAINS["hit_rate"], 0), (GAINS["hit_rate"], -0.9), (GAINS["mrr"], 0.3)])
def test_the_intervals_of_a_difference_and_a_lift_hold_and_agree_with_the_p_value(gains, lift):
    draw, coverages, lifts = np.random.default_rng(2), [], []
    for users, rate in product(USERS, RATES):
        held = []
        for _ in range(TRIALS):
            # Half of the users are as lucky with one model as with the other.
            luck = draw.random(users)
            shared = np.where(draw.random(users) < 0.5, luck, draw.random(users))
            contrast = contrast_of(
                scores(draw, users, rate * (1 + lift), gains, shared), scores(draw, users, rate, gains, luck)
            )
            difference, (_, *ends) = contrast.margin(), contrast.lift()
            held.append(holds(difference.interval(), lift * rate * gains.mean()))
            assert holds(difference.interval(), 0) == (difference.p_value >= 0.05)
            if ends[0] is not None:
                assert ends[0] >= -1
                assert holds(ends, 0) == (difference.p_value >= 0.05)
                lifts.append(holds(ends, lift))
        coverages.append(np.mean(held))
    assert_reliable(coverages)
    assert np.mean(lifts) >= 0.94


def correlated_requests(draw, users, rate):
    """Each user's hits and requests. Users differ widely in both, so their requests are far from independent."""
    requests = draw.geometric(0.2, users)
    return draw.binomial(requests, draw.beta(2 * rate, 2 * (1 - rate), users)), requests


def test_the_interval_over_correlated_requests_holds():
    draw = np.random.default_rng(3)

    def coverage(users, rate, trials):
        return np.mean(
            [holds(ratio_of(*correlated_requests(draw, users, rate)).interval(), rate) for _ in range(trials)]
        )

    assert_reliable([coverage(*case, TRIALS) for case in product(USERS, RATES)])
    assert coverage(500, 0.2, 2000) == pytest.approx(0.95, abs=0.015)


def test_the_intervals_between_two_arms_hold_and_agree_with_the_p_value():
    draw, coverages, lifts = np.random.default_rng(4), [], []
    for users, rate in product((15, 200, 2000), RATES):
        held = []
        for _ in range(100):
            arms = correlated_requests(draw, users, 1.2 * rate), correlated_requests(draw, 2 * users, rate)
            sides = TwoSample.of_arms(*(ratio_of(*arm) for arm in arms), floor=0)
            difference, (_, *ends), is_noise = (
                sides.margin().interval(),
                sides.lift(),
                sides.margin().p_against(0) >= 0.05,
            )
            held.append(holds(difference, 0.2 * rate))
            assert holds(difference, 0) == is_noise
            if ends[0] is not None:
                assert holds(ends, 0) == is_noise
                lifts.append(holds(ends, 0.2))
        coverages.append(np.mean(held))
    assert_reliable(coverages)
    assert np.mean(lifts) >= 0.93
