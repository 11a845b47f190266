import random
from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import pdist

import sparkrec
from sparkrec.metrics.lists import EXPOSURE_METRICS, VARIETY_METRICS
from tests.support import events, frame, lists, row_of, value_of

draw = random.Random(5)
CATALOGUE = [f"i{n}" for n in range(25)] + ["new"]


def some(n):
    return draw.choices(CATALOGUE[:25], [1 / (i + 1) for i in range(25)], k=n)


TRAIN = {str(user): set(some(4)) for user in range(40)}
# Some users have a list and no truth, some the reverse; lists have repeats, and an item that nobody had.
LISTS = {str(user): [*some(user % 7 + 1), "new"] for user in range(5, 50)}
TRUTH = {str(user): set(some(5)) for user in range(45)}
CATEGORIES = {item: draw.sample("abcd", draw.randint(1, 2)) for item in CATALOGUE}
HAD_BY = Counter(item for items in TRAIN.values() for item in items)
K = 4
TOP = {user: set(items[:K]) for user, items in LISTS.items()}


def mean_distance(vectors):
    return pdist(vectors, "cosine").mean() if len(vectors) > 1 else None


def share(part, whole):
    return len(part) / len(whole) if whole else None


def per_user(user):
    top, had, liked = TOP.get(user, set()), TRAIN.get(user, set()), TRUTH[user]
    popular = set(sorted(HAD_BY, key=lambda item: (HAD_BY[item], item), reverse=True)[:K])
    tail = {i for i in top if not HAD_BY[i] or sum(HAD_BY[other] > HAD_BY[i] for other in CATALOGUE) >= 26 / 5}
    return {
        "novelty": np.mean([-np.log2(max(HAD_BY[i], 1) / len(TRAIN)) for i in top]) if top else None,
        "average_popularity": np.mean([HAD_BY[i] for i in top]) if top else None,
        "long_tail_share": share(tail, top),
        "diversity": mean_distance([[float(c in CATEGORIES[i]) for c in "abcd"] for i in top]),
        "serendipity": len(top & liked - had - popular) / K,
        "recall_repeat": share(top & liked & had, liked & had),
        "recall_new": share(top & liked - had, liked - had),
        "seen_share": share(top & had, top),
    }


@pytest.fixture(scope="module")
def result(spark):
    return sparkrec.evaluate(
        {"model": lists(spark, LISTS)},
        events(spark, TRUTH),
        k=[2, K],
        metrics=[metric.name for metric in (*EXPOSURE_METRICS, *VARIETY_METRICS)],
        train=events(spark, TRAIN),
        items=frame(spark, "item_id string, category array<string>", CATEGORIES.items()),
        columns=sparkrec.Columns(category="category", provider="category"),
        baselines=["popular"],
        control="popular",
    )


@pytest.mark.portable
def test_per_user_values_match_their_definitions(result):
    rows = result.per_user.where(f"model = 'model' AND k = {K}").collect()
    assert len(rows) == len(TRUTH)
    for row in rows:
        expected = per_user(row.user_id)
        assert {name: row[name] for name in expected} == pytest.approx(expected, abs=1e-12), row.user_id


def test_a_mean_is_over_the_users_who_have_a_value(result):
    values = [value for user in TRUTH if (value := per_user(user)["recall_repeat"]) is not None]
    row = row_of(result, model="model", metric="recall_repeat", k=K)
    assert (row["value"], row["users"]) == pytest.approx((np.mean(values), len(values)))


@pytest.mark.portable
def test_exposure_counts_every_list_that_was_served(result):
    shown = Counter(item for top in TOP.values() for item in top)
    counts, n = sorted(shown[item] for item in CATALOGUE), len(CATALOGUE)
    tops = [TOP[user] for user in TRUTH if user in TOP]
    expected = {
        "coverage": np.count_nonzero(counts) / n,
        "gini": sum((2 * i - n - 1) * count for i, count in enumerate(counts, 1)) / (n * sum(counts)),
        "entropy": stats.entropy(list(shown.values()), base=2),
        "personalization": 1 - np.mean([len(a & b) / np.sqrt(len(a) * len(b)) for a, b in combinations(tops, 2)]),
    }
    assert {name: value_of(result, name, model="model", k=K) for name in expected} == pytest.approx(expected)
    assert [value_of(result, name, model="popular", k=K) for name in ("coverage", "personalization")] == pytest.approx(
        [K / n, 0]
    )


def test_a_win_on_a_metric_where_lower_is_better(result):
    row = row_of(result, "comparisons", metric="average_popularity", k=K)
    assert row["difference"] < 0
    assert row["wins"] > row["losses"]


def test_vectors_and_popularity_from_an_items_table(spark):
    items = [("a", [1, 0, 2], 8), ("b", [-3, 1, 0], 2), ("c", [0.5, 4, 1], 1)]
    result = sparkrec.evaluate(
        lists(spark, {"u": "abc"}),
        events(spark, {"u": "a"}),
        metrics="diversity,novelty",
        items=frame(spark, "item_id string, vector array<double>, popularity int", items),
        total_users=16,
    )
    assert value_of(result, "diversity") == pytest.approx(mean_distance([vector for _, vector, _ in items]))
    assert value_of(result, "novelty") == pytest.approx((1 + 3 + 4) / 3)


def test_an_item_counts_for_each_provider_in_its_array(result):
    times = [sum(provider in CATEGORIES.get(item, ()) for top in TOP.values() for item in top) for provider in "abcd"]
    gini = sum(abs(a - b) for a, b in combinations(times, 2)) / len(times) / sum(times)
    assert value_of(result, "provider_gini", model="model", k=K) == pytest.approx(gini)
