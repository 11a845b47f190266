from collections import Counter

import pytest
from scipy import stats

import sparkrec
from sparkrec import Baseline, Exclude
from tests.support import EVENTS, SCORED, events, frame, lists, value_of

# By distinct users: a 3; then 9, 10 and b with 2 each; c 1, though it was bought most often.
TRAIN = [
    *[(user, "a", "2026-01-01") for user in "123"],
    *[(user, item, "2026-01-02") for user in "12" for item in ("9", "10")],
    *[("1", "b", "2026-03-01"), ("3", "b", "2026-03-01")],
    *[("3", "c", "2026-03-02")] * 5,
]


@pytest.fixture(scope="module")
def train(spark):
    return frame(spark, f"{EVENTS}, timestamp date", TRAIN)


def top(kind, train, **options):
    users = frame(train.sparkSession, "user_id string", [("cold",)])
    return dict(sparkrec.baseline(kind, train, users=users, **options).collect())


def test_popular_counts_users_and_serves_cold_ones(train):
    assert top("popular", train, k=4) == dict.fromkeys(["1", "2", "3", "cold"], ["a", "b", "9", "10"])  # noqa: RUF024


def test_recent_popular_fills_up_with_older_items(train):
    assert top(Baseline("recent_popular", days=7), train, k=3)["cold"] == ["b", "c", "a"]


def test_buy_again_puts_the_users_own_most_bought_first(train):
    found = top("buy_again", train, k=4)
    assert (found["3"], found["cold"]) == (["c", "b", "a", "9"], ["a", "b", "9", "10"])


def test_a_baseline_still_fills_k_when_items_are_excluded(train):
    found = top("popular", train, k=2, exclude=Exclude(seen=True, items=["b"]))
    assert found == {"1": ["c"], "2": ["c"], "3": ["9", "10"], "cold": ["a", "9"]}


def test_random_is_even_seeded_and_free_of_partitioning(spark):
    train = spark.range(1500).selectExpr("id AS user_id", "id % 30 AS item_id")
    first = top("random", train, k=5)
    assert {len(set(items)) for items in first.values()} == {5}
    assert stats.chisquare(list(Counter(item for items in first.values() for item in items).values())).pvalue > 0.001
    assert top("random", train.repartition(7), k=5) == first != top(Baseline("random", seed=1), train, k=5)


@pytest.mark.portable
def test_exclusions_leave_lists_and_truth_before_the_cut(spark, train):
    ranked = {"2": ["a", "9", "x", "c", "y"], "3": ["c", "x"], "1": ["y"]}
    rows = [(user, item, -i) for user, items in ranked.items() for i, item in enumerate(items)]
    result = sparkrec.evaluate(
        {"arrays": lists(spark, ranked), "rows": frame(spark, SCORED, rows)},
        events(spark, {"2": ["a", "c", "x"], "3": ["y"], "1": ["a"]}),
        k=2,
        metrics="recall",
        train=train,
        baselines=[Baseline("fixed", name="flyer", items=["x", "y"])],
        exclude=Exclude(popular=1, items=["x"], seen=True),
    )
    # User 2 is left with c and y against c, user 3 with nothing against y, and user 1 with nothing relevant.
    assert [value_of(result, "recall", model=model) for model in ("arrays", "rows", "flyer")] == [0.5, 0.5, 0.5]
    counted = {"excluded_items": 4, "lists_left_short": 1, "truth_rows_excluded": 3, "users_with_truth_excluded": 1}
    assert counted.items() <= result.diagnostics["rows"].items()
    assert "Excluded from lists and truth: the 1 most popular items, 1 given items, each user's seen" in str(result)
