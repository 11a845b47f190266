"""Intervals and tests against SciPy, and against their definitions."""

import math

import numpy as np
import pytest
from scipy import stats

from sparkrec.stats.distribution import chi_square_p, critical_t, holm, two_sided_p
from sparkrec.stats.estimates import UNBOUNDED
from sparkrec.stats.two_sample import TwoSample, Variances
from tests.stats.samples import contrast_of, hits, mean_of


@pytest.mark.parametrize("degrees", [1, 2, 3.7, 29, 30, 100, 1907, 200_000, 10**8])
def test_the_t_distribution_matches_scipy(degrees):
    for alpha in (0.05, 1e-5):
        assert critical_t(degrees, alpha) == pytest.approx(stats.t.isf(alpha / 2, degrees), rel=1e-8)
    for t in (0, 0.01, 1.13, 5, 7, 12, 20, 1e4):
        assert two_sided_p(t, degrees) == pytest.approx(2 * stats.t.sf(t, degrees), rel=1e-7, abs=1e-15)


def test_holm_steps_down_and_never_reorders():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_arm_sizes_match_scipy():
    assert chi_square_p([480, 260, 260], [2, 1, 1]) == pytest.approx(
        stats.chisquare([480, 260, 260], [500, 250, 250]).pvalue
    )


@pytest.mark.parametrize(("hit", "users"), [(0, 30), (2, 2), (2, 5), (29, 5000), (4990, 5000)])
def test_few_hits_get_wilsons_interval(hit, users):
    wilson = stats.binomtest(hit, users).proportion_ci(method="wilson")
    assert mean_of(hits(hit, users)).interval() == pytest.approx(tuple(wilson))


def test_a_single_hit_proves_no_more_than_markovs_inequality():
    wilson = stats.binomtest(1, 58).proportion_ci(method="wilson")
    assert mean_of(hits(1, 58)).interval() == pytest.approx((0.05 / 58, wilson.high))


def test_thirty_hits_get_the_t_interval():
    scores = hits(30, 100)
    assert mean_of(scores).interval() == pytest.approx(tuple(stats.ttest_1samp(scores, 0).confidence_interval()))


def test_an_unbounded_score_gets_t_and_without_variance_nothing():
    test = stats.ttest_1samp([1, 2, 6], 0)
    assert mean_of([1, 2, 6], UNBOUNDED).interval() == pytest.approx(tuple(test.confidence_interval()))
    constant = mean_of([0.3, 0.1 + 0.2] * 50, (0, math.inf))
    assert (constant.interval(), constant.p_value) == ((None, None), None)
    assert contrast_of([3] * 50, [2] * 50, UNBOUNDED).lift() == (0.5, None, None)


def test_each_end_of_an_interval_has_a_p_value_of_five_percent():
    for scores in ([0.2, 0, 0, 0.7, 0.1], [0.4] * 50, hits(1, 9), hits(40, 90)):
        mean = mean_of(scores)
        assert [mean.p_against(end) for end in mean.interval()] == pytest.approx([0.05, 0.05])


def test_two_users_prove_nothing():
    assert contrast_of([1, 1], [0, 0]).margin().p_value == pytest.approx(2 * stats.norm.sf(math.sqrt(2)))


def test_a_lifts_ends_are_where_the_paired_t_test_is_critical():
    ours, theirs = np.random.default_rng(0).random((2, 80))
    _, *ends = contrast_of(ours, theirs).lift()
    assert [stats.ttest_rel(ours, (1 + end) * theirs).pvalue for end in ends] == pytest.approx([0.05, 0.05])


def test_a_lift_stays_within_what_is_possible():
    assert contrast_of(hits(100, 200)[::-1], hits(2, 200)).lift() == (pytest.approx(49), None, None)
    assert contrast_of([6, 7, 5], [-9, -8, -10], UNBOUNDED).lift() == (None, None, None)
    lift, low, high = contrast_of(hits(0, 200), hits(100, 200)).lift()
    # No hit among 200 users leaves room for about 3.84 of them.
    assert (lift, low, high) == (-1, -1, pytest.approx(3.84 / 100 - 1, abs=0.005))


def test_two_arms_with_few_hits_get_newcombes_interval():
    many, none = mean_of(hits(56, 70)), mean_of(hits(0, 10))
    sides, swapped = (TwoSample.of(*both, [Variances.welch(*both)], floor=0) for both in ((many, none), (none, many)))
    wilson = [stats.binomtest(*side).proportion_ci(method="wilson") for side in ((56, 70), (0, 10))]
    expected = 0.8, 0.8 - math.hypot(0.8 - wilson[0].low, wilson[1].high), wilson[0].high
    assert (sides.difference, *sides.margin().interval()) == pytest.approx(expected)
    assert swapped.lift()[1:] == pytest.approx((-1, -0.65), abs=0.01)
