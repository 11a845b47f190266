"""A train that holds rows of the truth."""

import pytest

import sparkrec
from sparkrec import Columns, InputError, Source
from sparkrec.data.read import Reader
from sparkrec.tasks.evaluate.checks.leaks import is_leak
from sparkrec.tasks.evaluate.config.calls import EvaluateConfig
from sparkrec.tasks.evaluate.inputs.opening import open_sources


@pytest.fixture(scope="module")
def log(spark):
    """100 users buy their own one item on each of ten days, so every pair of the last days is a repeat."""
    return spark.sql("""SELECT id % 100 AS user_id, id % 20 AS item_id, id DIV 100 AS day_number,
        timestamp(date_add('2026-09-01', int(id DIV 100))) AS timestamp FROM range(1000)""")


def check(truth, train, recs=None, **settings):
    settings |= {"recommendations": recs} if recs else {"baselines": "popular"}
    config = EvaluateConfig(truth=truth, train=train, **settings)
    spark = (truth.data if isinstance(truth, Source) else truth).sparkSession
    return open_sources(Reader(spark, config.columns), config.sources, config)


@pytest.mark.parametrize(
    ("shared", "total", "expected"),
    [(3, 4, False), (4, 20, True), (19, 1000, False), (20, 1000, True), (90, 100_000, False), (101, 100_000, True)],
)
def test_a_stray_few_are_no_leak(shared, total, expected):
    assert is_leak(shared, total) == expected


@pytest.mark.portable
def test_a_day_on_both_sides_is_a_leak_and_repeat_purchases_are_none(log):
    truth = log.where("day_number >= 6")
    with pytest.raises(InputError, match=r"train holds 25.0% of the rows of truth.*leak"):
        check(truth, log.where("day_number <= 6"))
    check(truth, log.where("day_number <= 6"), trust_train=True)
    check(truth, log.where("day_number < 6 OR (day_number = 7 AND user_id < 3)"))
    check(log.where("day_number % 2 = 0"), log.where("day_number % 2 = 1"))


def test_without_times_only_nearly_every_pair_is_asked_about(log):
    pairs = log.drop("timestamp")
    with pytest.raises(InputError, match=r"already has 100% of the relevant pairs.*trust_train"):
        check(pairs, pairs)
    check(pairs, pairs.where("user_id < 80"))


def test_the_log_of_a_baseline_is_held_against_the_truth(log):
    with pytest.raises(InputError, match=r"The log of the baseline leaky holds 100.0%"):
        check(log.where("day_number >= 6"), None, {"leaky": sparkrec.baseline("buy_again", log)})


@pytest.mark.slow
def test_times_in_other_forms(log):
    truth = log.where("day_number >= 6")
    leaks = [
        (
            truth.selectExpr("user_id", "item_id", "concat(date(timestamp), ' 05:00:00') AS timestamp"),
            log.selectExpr("user_id", "item_id", "date(timestamp) AS timestamp"),
        ),
        (truth, log.selectExpr("user_id", "item_id", "unix_seconds(timestamp) AS timestamp")),
        (truth.withColumnRenamed("timestamp", "sold_at"), log.withColumnRenamed("timestamp", "sold_at")),
        (
            truth,
            Source(log.selectExpr("user_id", "array(item_id) items", "timestamp t"), columns=Columns(timestamp="t")),
        ),
    ]
    for inputs in leaks:
        with pytest.raises(InputError, match=r"holds 100.0% of the rows"):
            check(*inputs)
    dummies = log.selectExpr("user_id", "item_id", "0 AS timestamp")
    check(dummies, dummies.where("user_id < 50"))
    orders = log.selectExpr("user_id", "item_id", "trunc(timestamp, 'week') AS timestamp", "day_number AS order_id")
    check(orders.where("order_id = 9"), orders.where("order_id < 9"))


@pytest.mark.slow
def test_with_a_window_the_truth_may_be_the_whole_log(log):
    served = log.where("day_number = 6").selectExpr("user_id", "array(item_id) AS items", "timestamp")
    check(log, log.where("day_number < 6"), served, window="1d")
    with pytest.raises(InputError, match="leak"):
        check(log, log, served, window="1d")
