"""Arms that were filled at different times."""

import numpy as np
import pytest

import sparkrec
from sparkrec import InputError
from sparkrec.tasks.impact.arms import days_later
from tests.stats.samples import moments_of
from tests.tasks.impact.arms import arm_row, rate

SHARES = {"control": 0.7, "new": 0.3}


@pytest.fixture(scope="module")
def ramped(spark):
    """A hundred users enter each day. The new arm gets 10% of them in the first week, and 50% in the second."""
    return spark.range(1400).selectExpr(
        "id AS user_id",
        "if(id % 10 < if(id < 700, 1, 5), 'new', 'control') AS arm",
        "date_add(date'2026-06-01', int(id DIV 100)) AS timestamp",
    )


@pytest.fixture(scope="module")
def log(ramped):
    """From entering on, everyone looks and spends 10 each day until June 21."""
    days = ramped.selectExpr("user_id", "arm", "explode(sequence(timestamp, date'2026-06-21')) AS timestamp")
    return days.selectExpr("*", "stack(2, 'view', NULL, 'purchase', 10) AS (event, revenue)")


@pytest.mark.portable
@pytest.mark.parametrize("dropped", [None, [], ["timestamp"]], ids=["log", "assignments", "assignments without times"])
def test_a_ramp_is_not_taken_for_a_loss(ramped, log, dropped):
    """Five sixths of the new arm and five fourteenths of the control entered a week late.

    The log's first day is too thin to start the period, so its users' entries are measured from the second.
    """
    gap = 7 * (5 / 6 - 5 / 14) + (0 if dropped == [] else 10 / 420 - 90 / 980)
    settings = {} if dropped is None else {"assignments": ramped.drop(*dropped)}
    with pytest.raises(InputError, match=f"'new' entered {gap:.2f} days later"):
        sparkrec.impact(log, **settings, arm_shares=SHARES, window=None if dropped else "7d")


@pytest.mark.slow
def test_without_any_times_of_entry_a_ramp_shows_in_the_first_orders(ramped, log):
    orders = log.where("event = 'purchase'").drop("arm")
    with pytest.raises(InputError, match=r"'new' entered 3.\d+ days later.*by their first events"):
        sparkrec.impact(orders, assignments=ramped.drop("timestamp"), arm_shares=SHARES, start="2026-06-01")


@pytest.mark.slow
def test_days_are_forecast_from_the_last_weeks_entries_and_not_for_a_closed_cohort(spark):
    """Of 1,000 users, 860 enter on the first of fourteen days, and twenty on each day of the second week."""
    entered = "date_add(date'2026-06-01', int(if(id < 860, 0, 7 + id DIV 2 % 7))) AS timestamp"
    users = spark.range(1000).selectExpr("id AS user_id", "if(id % 2 = 0, 'control', 'new') AS arm", entered)
    days = "explode(sequence(timestamp, date'2026-06-14')) AS timestamp"
    log = users.selectExpr("user_id", "arm", days, "user_id DIV 2 % 10 + user_id % 2 / 10 AS minutes")
    row, closed = (
        arm_row(sparkrec.impact(rows, outcomes="minutes"), "minutes") for rows in (log, log.where("user_id < 860"))
    )
    assert row["more_days"] == pytest.approx(row["more_users"] / 20, abs=1)
    assert (closed["more_users"] > 0, closed["more_days"]) == (True, None)


def test_the_users_of_one_split_can_be_compared(ramped, log):
    result = sparkrec.impact(log, assignments=ramped.where("timestamp >= '2026-06-08'"), metrics="revenue_per_user")
    assert (arm_row(result)["value"], arm_row(result)["control_value"]) == pytest.approx((110, 110))


def test_an_arm_whose_users_come_more_often_is_seen_earlier_and_is_not_refused(spark):
    """Users come every fourth day, or every second day in the new arm, so its first events are a day earlier."""
    days = spark.range(400 * 12).selectExpr("id DIV 12 AS user_id", "int(id % 12) AS day", "id < 2400 AS is_new")
    visits = days.where("(day + user_id) % if(is_new, 2, 4) = 0").selectExpr(
        "user_id", "if(is_new, 'new', 'control') AS arm", "date_add(date'2026-06-01', day) AS timestamp", "5 AS minutes"
    )
    row = arm_row(sparkrec.impact(visits, outcomes="minutes"), "minutes")
    assert (row["value"], row["control_value"]) == (30, 15)


def filling(entered, seen):
    return moments_of({"entered": entered, "seen": seen})


def assigned(draw, users, _):
    """Most users enter in the first days."""
    entered = np.minimum(draw.exponential(3, users), 14)
    return filling(entered, entered)


def arriving(draw, users, activity):
    """Users are logged as they enter, and then come back at random."""
    entered, visits = draw.uniform(0, 14, users), draw.poisson(4 * activity, users)
    later = np.bincount(np.repeat(np.arange(users), visits), draw.random(visits.sum()), users)
    return filling(entered, entered + (21 - entered) * later / (1 + visits))


def only_clicking(draw, users, activity):
    """Everyone is in the test from its start, but is logged only when they click."""
    clicks = 1 + draw.poisson(4 * activity, users)
    days, firsts = draw.uniform(0, 14, clicks.sum()), np.cumsum(clicks) - clicks
    return filling(np.minimum.reduceat(days, firsts), np.add.reduceat(days, firsts) / clicks)


@pytest.mark.parametrize(
    ("arm", "activity"), [(assigned, 1), (arriving, 1), (arriving, 1.5), (only_clicking, 1), (only_clicking, 1.5)]
)
def test_arms_that_were_filled_alike_are_hardly_ever_refused(arm, activity):
    draw = np.random.default_rng(10)
    sizes = [(500, 500), (100, 900)] * 1000
    refused = (days_later(arm(draw, ours, activity), arm(draw, theirs, 1)) != 0 for ours, theirs in sizes)
    assert rate(f"refused, {arm.__name__} {activity}", refused) <= 0.003


def test_a_ramp_in_a_log_is_found():
    draw = np.random.default_rng(11)

    def is_found(users=1000):
        entered = draw.uniform(0, 14, users)
        seen = entered + (21 - entered) * draw.random((5, users)).sum(axis=0) / 6
        is_new = draw.random(users) < np.where(entered < 7, 0.1, 0.5)
        return days_later(*(filling(entered[arm], seen[arm]) for arm in (is_new, ~is_new))) > 0

    assert rate("ramp found", (is_found() for _ in range(1000))) >= 0.99
