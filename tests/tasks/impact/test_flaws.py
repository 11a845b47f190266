"""Logs that are too lopsided to show an effect."""

from datetime import date

import numpy as np
import pytest

import sparkrec
from sparkrec import Columns, Costs, InputError, Rule
from sparkrec.tasks.impact.arms import events_end_early, missing_unevenly, users_in_several_arms
from sparkrec.tasks.impact.interleaving import Teams, unequal_slots
from sparkrec.tasks.impact.rows import IMPACT
from tests.report.terms import unexplained
from tests.stats.samples import moments_of
from tests.stats.test_dominance import HEAVY_TAILED, dominant_share
from tests.tasks.impact.arms import arm_row, printed, rate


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
    assert "all held" not in text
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
        return moments_of({"due": sales, "lacking": lacking})

    def is_flawed():
        arms = {"new": arm(2000 * share, 3, missing[0]), "control": arm(2000 * (1 - share), 2, missing[1])}
        return any(missing_unevenly(arms, "new", "control", "purchases", "amount"))

    assert least <= rate(f"uneven {share} {missing}", (is_flawed() for _ in range(2000))) <= most


@pytest.fixture(scope="module")
def people(spark):
    return spark.range(600).selectExpr("id AS user_id", "if(id % 2 = 0, 'control', 'new') AS arm", "id DIV 2 AS n")


def test_an_outcome_that_one_arm_lacks_stops_the_claim(people):
    rows = people.selectExpr("*", "if(arm = 'new' AND n % 5 = 0, NULL, 30 + n % 7) AS minutes")
    result = sparkrec.impact(rows, outcomes="minutes", gate=Rule("minutes", max_drop=0.5))
    assert "20.0% of the rows in new have no minutes, against 0.0% in control" in printed(result)
    assert (result.verdict, arm_row(result, "minutes")["lift"]) == ("inconclusive", None)


@pytest.mark.slow
def test_an_outcome_that_every_arm_often_lacks_is_asked_about(people):
    rows = people.selectExpr("*", "if(n % if(arm = 'new', 2, 4) = 0, 10, NULL) AS spend")
    with pytest.raises(InputError, match="missing_as_zero='spend'"):
        sparkrec.impact(rows, outcomes="spend")
    assert arm_row(sparkrec.impact(rows, outcomes="spend", missing_as_zero="spend"), "spend")["lift"] == pytest.approx(
        1
    )


@pytest.mark.slow
def test_a_rule_on_amounts_that_are_all_missing_never_passes(people):
    log = people.selectExpr("*", "explode(array('view', 'purchase')) AS event", "if(n = 0, 5D, NULL) AS revenue")
    rules = [Rule("revenue_per_user", max_drop=0.01), Rule("revenue_per_user", at_most=100)]
    result = sparkrec.impact(log, running=True, gate=rules)
    assert {row.verdict for row in result.gates.collect()} == {"inconclusive"}


def test_a_bot_is_named_in_the_log_alone_and_nothing_passes(spark, people, caplog):
    """People click 40% less in the new arm, where the bot clicks everything."""
    clicks = people.where("n % 10 < if(arm = 'new', 3, 5)").selectExpr("user_id", "arm", "'click' AS event")
    bot = spark.range(5000).selectExpr("987654321 AS user_id", "'new'", "explode(array('impression', 'click'))")
    log = people.selectExpr("user_id", "arm", "'impression' AS event").union(clicks).union(bot)
    result = sparkrec.impact(log, gate=Rule("click_through_rate", max_drop=0.01), running=True)
    assert "one id holds 94% of the impressions" in printed(result)
    assert (result.verdict, arm_row(result, "click_through_rate")["lift"]) == ("inconclusive", None)
    assert "987654321" in caplog.text
    assert "987654321" not in repr(result.findings)


def test_a_guest_id_with_many_orders_passes_nothing_and_a_big_spender_is_no_flaw(spark, people):
    """People spend 40% less in the new arm. One id there buys 600 lines: in 600 orders, or in one."""
    orders = people.selectExpr("user_id", "n AS order_id", "n AS item_id", "(20 + n % 7) * if(arm = 'new', 0.6, 1)")
    settings = {"assignments": people, "metrics": "revenue_per_user", "running": True}

    def with_one_id(order):
        rows = spark.range(600).selectExpr("1 AS user_id", f"{order} AS order_id", "id AS item_id", "id AS revenue")
        return sparkrec.impact(rows.union(orders), **settings, gate=Rule("revenue_per_user", max_drop=0.01))

    guests, big_spender = with_one_id("id"), with_one_id("0")
    assert (guests.verdict, arm_row(guests)["lift"]) == ("inconclusive", None)
    assert printed(guests).count(f"one id holds {600 / 899:.0%} of the sales") == 3
    assert arm_row(big_spender)["evidence"] == "effect"


def test_a_bot_that_only_clicks_leaves_the_click_rate_without_an_interval(spark, people):
    events = "explode(if(n % 2 = 0, array('impression', 'click'), array('impression'))) AS event"
    result = sparkrec.impact(people.selectExpr("user_id", events).union(spark.range(900).selectExpr("0", "'click'")))
    [row] = result.findings.rows(IMPACT)
    assert (row["value"], row["ci_low"]) == (pytest.approx(1200 / 600), None)


@pytest.mark.slow
@pytest.mark.parametrize("tail", HEAVY_TAILED)
def test_how_often_one_id_seems_to_dominate_a_sound_arm(tail):
    """Its 1,000 users have heavy-tailed impressions. A tenth of those are clicked, and a tenth of those bought."""
    draw = np.random.default_rng(16)

    def is_dominated():
        shown = HEAVY_TAILED[tail](draw, 1000).astype(int)
        clicks = draw.binomial(shown, 0.1)
        return any(dominant_share(n[n > 0]) for n in (shown, clicks, draw.binomial(clicks, 0.1)) if n.any())

    assert rate(f"dominated {tail}", (is_dominated() for _ in range(4000))) <= 0.01


@pytest.mark.slow
def test_teams_with_unequal_slots_give_no_preference(people):
    """The new ranker always has the first of two slots, and only that one is clicked."""
    rows = "stack(3, 'impression', 'new', 1, 'impression', 'old', 2, 'click', 'new', 1) AS (event, team, slot)"
    log, rule = people.selectExpr("user_id", rows), Rule("preference", at_least=0.5)
    result = sparkrec.impact(log, control_arm="old", columns=Columns(position="slot"), gate=rule)
    assert "unequal slots: new has 60% of the impressions" in printed(result)
    assert (result.verdict, "users prefer" in printed(result)) == ("inconclusive", False)


@pytest.mark.parametrize(("first_pick", "least", "most"), [(0.5, 0, 0.004), (0.7, 0.99, 1)])
def test_how_often_slots_are_called_unequal(first_pick, least, most):
    """Each of 500 users sees a few lists of five, whose slots go to the two teams in turn."""
    draw, weights = np.random.default_rng(14), 1 / np.arange(2, 7)

    def is_flawed():
        lists = 1 + draw.poisson(2, 500)
        firsts = draw.binomial(lists, first_pick)
        new = firsts * weights[::2].sum() + (lists - firsts) * weights[1::2].sum()
        return any(unequal_slots(moments_of({"new": new, "both": lists * weights.sum()}), Teams("new", "old")))

    assert least <= rate(f"slots {first_pick}", (is_flawed() for _ in range(2000))) <= most
