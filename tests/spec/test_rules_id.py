"""What changes `rules_id`, and what does not."""

import hashlib

import pytest

import sparkrec
from sparkrec.spec.rules_id import split_rule, without_dates
from tests.support import frame, lists, row_of


@pytest.mark.parametrize(
    ("tonight", "tomorrow"),
    [
        ("day = '2026-09-30' AND kind = 'buy'", "day  = '2026-10-01' AND kind = 'buy'"),
        ("at >= TIMESTAMP '2026-09-30 02:00:00'", "at >= TIMESTAMP '2026-10-01 02:15:07'"),
        ("dt BETWEEN 20260923 AND 20260930", "dt BETWEEN 20260924 AND 20261001"),
        ("at > 1790000000000 AND at < 1790086400000", "at > 1790086400000 AND at < 1790172800000"),
        ("year = 2026 AND month = 9 AND day = 30", "year = 2026 AND month = 10 AND day = 1"),
        ("/cohorts/2026/09/30/users.csv", "/cohorts/2026/10/01/users.csv"),
        ("prod.active_20260930", "prod.active_20261001"),
    ],
)
def test_dates_that_move_are_no_change(tonight, tomorrow):
    assert without_dates(tonight) == without_dates(tomorrow)


@pytest.mark.parametrize(
    ("one", "other"),
    [("price > 2000", "price > 2010"), ("shop = 10203040", "shop = 10203041"), ("stars >= 3.5", "stars >= 4.5")],
)
def test_other_numbers_are_a_change(one, other):
    assert without_dates(one) != without_dates(other)


def test_a_split_counts_by_its_window_and_not_its_dates():
    def rule(cut, end):
        return split_rule({"cut": cut, "end": end, "last": None, "timezone": "Europe/Berlin"})

    assert rule("2026-03-01", "2026-03-08") == rule("2026-03-25", "2026-04-01") != rule("2026-03-01", "2026-03-15")


@pytest.mark.slow
def test_the_population_and_the_truths_filter_are_part_of_it(spark):
    truth = frame(spark, "user_id string, item_id string, kind string", [("u", "a", "buy"), ("v", "b", "view")])

    def rules_id(truth, **settings):
        with sparkrec.evaluate(lists(spark, {"u": "ax", "v": "ax"}), truth, metrics="mrr", **settings) as result:
            return row_of(result)["rules_id"]

    found = [rules_id(truth, population=users) for users in (None, ["u"], ["v"])]
    assert len({*found, rules_id(sparkrec.Source(truth, where="kind = 'buy'"))}) == 4
    # A job without any rule has the hash that it had in format 1.
    assert found[0] == hashlib.sha256(b"{}").hexdigest()[:12]
