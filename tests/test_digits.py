"""The digits that numbers are written with."""

import pytest

from sparkrec.digits import written
from sparkrec.report.figures import figure, percent, with_ends
from sparkrec.stats.reasons import against_bound


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        (with_ends(0.28137, (0.26377, 0.29897)), "0.281 (0.264 to 0.299)"),
        (with_ends(0.0000462, (0.0000331, 0.0000593)), "0.000046 (0.000033 to 0.000059)"),
        (with_ends(468.78, (214.88, 722.67)), "470 (210 to 720)"),
        (with_ends(0.471414, (0.44, 0.50), is_share=True), "47.1% (44.0% to 50.0%)"),
        (with_ends(0.207, (0.003, 0.42), "+", is_share=True), "+21% (+0.3% to +42%)"),
        (with_ends(-0.00003, (-0.012, 0.012), "+"), "0.000 (-0.012 to +0.012)"),
        (figure(-1e-17, "+"), "0.0000"),
        (figure(-0.00003), "-0.00003"),
        (figure(0.5, within=(0.5, 0.5)), "0.5000"),
        (figure(12345.678), "12,346"),
        (percent(-1e-12, "+"), "0.0%"),
        (percent(0.9996, decimals=0), "99.96%"),
        (written(float("inf")), "inf"),
    ],
)
def test_a_number_has_the_digits_that_its_interval_supports(shown, expected):
    assert shown == expected


def test_rounding_does_not_put_a_figure_on_the_limit_that_it_misses():
    assert against_bound(0.22, 0.19996, 0.24, 0.2, is_floor=True).startswith("between 0.19996 and 0.240;")
