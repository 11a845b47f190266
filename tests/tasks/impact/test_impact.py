import json
import math
from datetime import date, timedelta

import pytest
from scipy import stats

import sparkrec
from sparkrec import Costs
from sparkrec.metrics.business import MEASURES
from sparkrec.stats.contrasts import Measurement
from sparkrec.stats.two_sample import overlapping
from sparkrec.tasks.impact.effects import break_even
from sparkrec.tasks.impact.observational import measure_sides, side
from tests.support import frame, row_of

SPENT = {"control": [10, 0, 30, 20], "new": [50, 20, 0, 90, 40]}


def test_the_user_is_the_unit(spark):
    users = [("A", 0, 100), ("A", 0, 100), ("A", 40, 200), ("B", 0, 100), ("B", 0, 100), ("B", 60, 200)]
    rows = [
        (user, arm, event)
        for user, (arm, clicks, shown) in enumerate(users)
        for event in ["Tap"] * clicks + ["impression"] * shown
    ]
    log = frame(spark, "user_id int, arm string, event string", [*rows, (9, "A", "scroll"), (9, "B", "scroll")])
    result = sparkrec.impact(log, event_names={"click": "tap"})
    row = row_of(result, "impact", comparison="arms")
    assert (row["measure"], row["evidence"], row["lift"]) == ("click_through_rate", "effect", pytest.approx(0.5))
    assert row["z"] == pytest.approx(0.37, abs=0.005)
    for words in ("1 users in more than one arm", "'scroll'", "Not measured: revenue_per_user, which needs purchase"):
        assert words in str(result)


@pytest.fixture(scope="module")
def shop(spark):
    """Ten days. Each user sees two recommended items and two others, and buys two units at most once."""
    rows = []
    for arm, amounts in SPENT.items():
        for i, spent in enumerate(amounts):
            steps = [("impression", place, None, 1) for place in (True, True, False, False)] + [
                ("click", True, None, 1)
            ]
            steps += [("zoom", True, None, 1), ("view", False, None, 10)] * (i == 0)
            steps += [("purchase", i == 0, spent / 2, 10 if arm == "new" else 1)] * (spent > 0)
            rows += [
                (f"{arm}{i}", arm, event, place, price, price and 2, price and "o", "v", event, f"2026-06-{day:02}")
                for event, place, price, day in steps
            ]
    columns = "price double, quantity int, order_id string, visit_id string, item_id string, timestamp string"
    log = frame(spark, f"user_id string, arm string, event string, recommended boolean, {columns}", rows)
    return sparkrec.impact(log, launch="2026-06-06", costs=Costs(setup=100, margin=0.5, per_day=1.25))


@pytest.mark.parametrize(
    ("comparison", "variant", "measure", "value", "control"),
    [
        ("placement", "recommended", "click_through_rate", 9 / 18, 0),
        ("placement", "recommended", "interest_rate", 2 / 18, 0),
        ("placement", "recommended", "conversion_rate", 2 / 18, 5 / 18),
        ("overall", "all", "unit_share", 2 / 7, None),
        ("overall", "all", "revenue_share", 60 / 260, None),
        ("period", "2026-06-01", "revenue_share", 10 / 60, None),
        ("period", "2026-06-08", "revenue_share", 50 / 200, None),
        ("arms", "new", "items_per_visit", 6 / 5, 5 / 4),
        ("arms", "new", "items_per_order", 2, 2),
        ("launch", "after", "revenue_per_user", 200 / 5, 60 / 9),
    ],
)
@pytest.mark.portable
def test_each_measure(shop, comparison, variant, measure, value, control):
    row = row_of(shop, "impact", comparison=comparison, variant=variant, measure=measure)
    assert (row["value"], row.get("control_value")) == pytest.approx((value, control))
    assert row["evidence"] == ("effect" if comparison == "arms" else "observational")


def test_revenue_between_arms_is_welchs_test_and_an_unproven_gain_has_no_break_even(shop):
    row = row_of(shop, "impact", comparison="arms", measure="revenue_per_user")
    tests = [stats.ttest_ind(SPENT["new"], SPENT["control"], equal_var=pooled) for pooled in (False, True)]
    test = max(tests, key=lambda each: each.pvalue)
    found = row["p_value"], row["difference_ci_low"], row["difference_ci_high"]
    assert found == pytest.approx((test.pvalue, *test.confidence_interval()))
    assert (row["standard_error"], row["z"]) == pytest.approx((stats.sem(SPENT["new"]), test.statistic))
    assert row_of(shop, "impact", measure="extra_revenue_per_day")["value"] == pytest.approx((40 - 15) * 9 / 10)
    even = shop.impact.where("measure = 'break_even_days'").first()
    assert (even.value, even.break_even_date, even.earliest_date) == (None, None, None)


def test_a_partial_week_is_marked_and_not_drawn(shop):
    assert "2026-06-08 (partial)" in shop.to_text()
    assert "Share of revenue through recommendations" not in shop.to_html()


def test_a_launch_of_under_two_weeks_has_no_test(shop):
    row = row_of(shop, "impact", comparison="launch", measure="revenue_per_user")
    assert (row["p_value"], row["difference_ci_low"], row["lift_ci_low"]) == (None, None, None)


@pytest.mark.parametrize(
    ("extra", "days", "note"),
    [
        (Measurement(10, 8, 12), None, "never"),
        (Measurement(100, 40, 160), None, "not proven"),
        (Measurement(100), None, "no interval"),
        (Measurement(100, 60, 140), 100 / (10 - 5), None),
    ],
)
def test_a_break_even_needs_the_low_end_to_cover_the_daily_cost(extra, days, note):
    found, why_not = break_even(extra, Costs(setup=100, margin=0.1, per_day=5))
    assert found.value == days
    assert note in why_not if note else why_not is None


def test_a_launch_allows_for_how_weeks_differ(spark):
    """Everyone spends the same within a week, so the users alone would leave no doubt."""
    weekly = [100, 104, 98, 150, 147, 153]
    log = spark.range(42 * 40).selectExpr(
        "id % 40 AS user_id",
        "'purchase' AS event",
        f"array{tuple(weekly)}[int(id DIV 280)] / 7 AS revenue",
        "date_add(DATE '2026-06-01', int(id DIV 40)) AS timestamp",
    )
    result = sparkrec.impact(log, launch="2026-06-22", costs=Costs(setup=1000, margin=0.5))
    levels = [302 / 3, 150]
    steps = [4 / levels[0], -6 / levels[0], -3 / levels[1], 6 / levels[1]]
    walk = sum(step**2 for step in steps) / 4 * (2 * 3**2 + 1) / (3 * 3)
    error = math.sqrt(walk * (302**2 + 450**2) / 2)
    row = row_of(result, "impact", comparison="launch", measure="revenue_per_user")
    assert (row["difference"], row["p_value"]) == pytest.approx((148, 2 * stats.t.sf(148 / error, 4)))
    extra = row_of(result, "impact", measure="extra_revenue_per_day")
    assert extra["ci_low"] == pytest.approx((148 - stats.t.ppf(0.975, 4) * error) * 40 / 21)
    assert row_of(result, "impact", measure="break_even_days")["value"] == pytest.approx(1000 / (148 * 40 / 21 / 2))


@pytest.mark.usefixtures("codegen")
def test_intervals_cover_a_known_lift_nineteen_times_in_twenty(spark):
    """Users differ widely in how much they click, so counting impressions would give far too narrow intervals."""
    trials, users, lift = 400, 200, 0.25

    def chance(*keys):
        return f"pmod(xxhash64({', '.join(keys)}), 1000000) / 1e6"

    shown = spark.range(trials * users * 10).selectExpr("id", "id DIV 10 AS user")
    rate = f"pow({chance('user')}, 2) * 0.8 * if(user % 2 = 0, 1, {1 + lift})"
    log = shown.selectExpr(
        "user",
        f"explode(if({chance('id', '1')} < {rate}, array('impression', 'click'), array('impression'))) AS kind",
        "0D AS revenue",
    )
    sides = [side("placement", f"string(user DIV {users})", "user % 2 = 0")]
    measured = measure_sides(log, sides, [MEASURES["click_through_rate"]])
    both = (measured["placement", str(trial), "click_through_rate"] for trial in range(trials))
    intervals = [overlapping(*each, is_share=True).lift()[1:] for each in both]
    covered = sum(low <= lift <= high for low, high in intervals)
    assert stats.binom.ppf(0.001, trials, 0.95) <= covered <= stats.binom.ppf(0.999, trials, 0.95)


def test_a_roll_out_is_asked_about_and_the_suggested_end_gives_the_effect(spark):
    """Seven days of a test in which `new` spends 2 more, three later weeks, and a phone with a wrong clock."""
    log = spark.range(28 * 40).selectExpr("int(id DIV 40) AS day", "id % 40 AS user_id")
    log = log.union(spark.sql("SELECT 365, 999")).selectExpr(
        "user_id",
        "explode(array('impression', 'purchase')) AS event",
        "CASE WHEN day < 7 THEN if(user_id % 2 = 0, 'control', 'new') WHEN day < 14 THEN 'new' END AS arm",
        "10 + user_id % 5 + if(day < 7 AND user_id % 2 = 1, 2, 0) AS revenue",
        "date_add(DATE '2026-06-01', day) AS timestamp",
    )
    with pytest.raises(sparkrec.InputError, match=r'as after a roll-out.*end="2026-06-08"'):
        sparkrec.impact(log)
    result = sparkrec.impact(log, end="2026-06-08", costs=Costs(setup=1000, margin=0.5, per_day=5))
    assert row_of(result, "impact", comparison="arms", measure="revenue_per_user")["lift"] == pytest.approx(2 / 12)
    even = row_of(result, "impact", measure="break_even_days")
    assert (even["value"], even["break_even_date"]) == (
        pytest.approx(1000 / (0.5 * 2 * 40 - 5)),
        date(2026, 6, 8) + timedelta(29),
    )
    printed = " ".join(str(result).split())
    assert f"it would break even on {even['break_even_date']}" in " ".join(str(result).split("\n\n")[0].split())
    assert "Both arms ran from 2026-06-01 to 2026-06-07 (7 days)" in printed
    assert "Costs: 1,000 to set up and 5 a day, with 50% of revenue as profit" in printed


def test_returns_lower_revenue_and_are_no_conversion(spark):
    """Half of each arm buys for 20. In A, all of it is returned, in four ways of logging that.

    A fourth arm, C, has twice as many users as the others, and they only look.
    """
    rows = [(user, "impression", None, None, None) for user in range(200)]
    rows += [(user, "purchase", 1, 20, "carousel" if user % 2 else "search") for user in range(60)]
    ways = [("purchase", -1, 20), ("purchase", 1, -20), ("purchase", -1, -20), ("Refund", 1, 20)]
    rows += [(user, *ways[user % 4], "search") for user in range(1, 60, 3)]
    log = frame(spark, "user_id int, event string, quantity int, revenue double, recommended string", rows)
    log = log.selectExpr("*", "if(user_id < 120, array('control', 'A', 'B')[user_id % 3], 'C') AS arm")
    result = sparkrec.impact(log, recommended_values="carousel", arm_shares={"control": 1, "A": 1, "B": 1, "C": 2})
    returned = {row["measure"]: row for row in result.impact.where("variant = 'A'").collect()}
    assert (returned["conversion_rate"].value, returned["conversion_rate"].control) == (pytest.approx(0.5), "control")
    assert (returned["revenue_per_user"].value, returned["revenue_per_user"].lift) == (0, -1)
    assert row_of(result, "impact", measure="unit_share")["value"] == pytest.approx(0.5)
    wilson = stats.binomtest(20, 40).proportion_ci(method="wilson")
    assert (returned["conversion_rate"].ci_low, returned["conversion_rate"].ci_high) == pytest.approx(tuple(wilson))


@pytest.mark.slow
def test_arms_that_are_logged_once_need_the_tests_end(spark, cli, tmp_path):
    rows = [f"{user},assigned,{'AB'[user % 2]},,2026-06-01" for user in range(20)]
    rows += [f"{user},purchase,,{1 + user % 2},2026-06-{day:02}" for user in range(20) for day in range(1, 9)]
    (tmp_path / "log.csv").write_text("\n".join(["user_id,event,arm,revenue,timestamp", *rows]))
    status, _, error = cli("impact", tmp_path / "log.csv")
    assert (status, "unclear when the test ended" in " ".join(error.split())) == (2, True)
    _, out, _ = cli("impact", tmp_path / "log.csv", "--start", "2026-06-01", "--end", "2026-06-06", "--json")
    [extra] = [row for row in json.loads(out)["impact"] if row["measure"] == "extra_revenue_per_day"]
    assert (extra["value"], extra["days"]) == (pytest.approx(20), 5)
