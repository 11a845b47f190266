"""Logs that are too lopsided to show an effect."""

from datetime import date

import numpy as np
import pytest

import sparkrec
from sparkrec import Costs, Rule
from sparkrec.tasks.impact.flaws import Amounts, amounts_lacking_unevenly, events_end_early, users_in_several_arms
from sparkrec.tasks.impact.rows import IMPACT
from tests.report.terms import unexplained
from tests.tasks.impact.arms import printed, rate


def test_each_flaw_is_told_first_and_nothing_is_claimed(spark):
    """Of 800 users, 200 are in both arms. They enter over ten days, and the orders stop after five."""
    users = spark.range(800).selectExpr(
        "id AS user_id", "date_add(date'2026-06-01', int(id DIV 4 % 10)) AS timestamp", "id % 2 = 0 AS is_new"
    )
    twice = users.where("user_id >= 600").selectExpr("user_id", "timestamp", "NOT is_new AS is_new")
    assignments = users.union(twice).selectExpr("user_id", "timestamp", "if(is_new, 'new', 'control') AS arm")
    orders = users.where("timestamp < '2026-06-06'").selectExpr(
        "user_id", "timestamp", "if(user_id % 4 = 0, NULL, 20) AS revenue"
    )
    result = sparkrec.impact(orders, assignments=assignments, costs=Costs(1, 1), gate=Rule("buyer_share", max_drop=0.5))
    text = printed(result)
    assert text.startswith("The A/B test cannot be trusted, since 25% of its users (200) are in more than one arm.")
    assert "its events end on 2026-06-05, before 50% of its users had entered" in text
    assert "50.0% of the purchases and returns in new have no amount, against 0.0% in control" in text
    rows = result.findings.rows(IMPACT, comparison="arms")
    assert {(row["evidence"], row["lift"], row["break_even_date"]) for row in rows} == {("observational", None, None)}
    assert result.verdict == "inconclusive"
    assert unexplained(result.to_html(), result.findings) == []


def test_what_ordinary_tests_have_is_no_flaw():
    assert not list(users_in_several_arms(300, 9700))
    assert not list(events_end_early(700, 10_000, 5000, date(2026, 6, 13)))
    # Twelve orders may well all come before the last fifth of the users.
    assert not list(events_end_early(20, 100, 12, date(2026, 6, 13)))


@pytest.mark.parametrize(
    ("share", "missing", "least", "most"),
    [(0.5, (0.2, 0.2), 0, 0.003), (0.1, (0.02, 0.02), 0, 0.01), (0.5, (0.5, 0), 1, 1), (0.5, (0.05, 0), 0.9, 1)],
)
def test_how_often_missing_amounts_are_called_uneven(share, missing, least, most):
    """Some users lose all their amounts, and the new arm truly buys half as much again."""
    draw = np.random.default_rng(12)

    def arm(users, mean, missing):
        sales = draw.poisson(draw.exponential(mean, int(users)))
        lacking = sales * (draw.random(len(sales)) < missing)
        return Amounts(*(each.sum() for each in (sales, lacking, sales**2, lacking**2, sales * lacking)))

    def is_flawed():
        arms = {"new": arm(2000 * share, 3, missing[0]), "control": arm(2000 * (1 - share), 2, missing[1])}
        return any(amounts_lacking_unevenly(arms, "new", "control"))

    assert least <= rate(f"uneven {share} {missing}", (is_flawed() for _ in range(2000))) <= most
