import pytest
from scipy import stats

from sparkrec.analysis.stats import chi_square_p, critical_t, holm, two_sided_p


@pytest.mark.parametrize("degrees", [1, 2, 3.7, 30, 1907, 200_000, 10**8])
def test_the_t_distribution_matches_scipy(degrees):
    assert critical_t(degrees) == pytest.approx(stats.t.ppf(0.975, degrees), rel=1e-8)
    for t in (0, 0.01, 1.13, 5, 20, 1e4):
        assert two_sided_p(t, degrees) == pytest.approx(2 * stats.t.sf(t, degrees), rel=1e-7, abs=1e-100)


def test_holm_steps_down_and_never_reorders():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_arm_sizes_match_scipy():
    assert chi_square_p([480, 260, 260], [2, 1, 1]) == pytest.approx(
        stats.chisquare([480, 260, 260], [500, 250, 250]).pvalue
    )
