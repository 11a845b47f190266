"""What a model lacks counts against it: an answer to a request, an item in a slot, or a real item behind an id."""

import math
from collections import Counter
from itertools import permutations

import pytest

import sparkrec
from sparkrec import Rule
from tests.support import events, frame, lists, value_of

HAD = {f"t{user}": "abcdef"[: user + 1] for user in range(6)}
HAD_BY = Counter(item for items in HAD.values() for item in items)
# The catalogue lacks f, which train has, and the made-up x and y.
CATEGORIES = {"a": "p", "b": "p", "c": "q", "d": "r", "e": "s"}
SHOWN = {"u": ["a", None, "c"], "v": ["x", "b", "f"], "w": ["a", "d", None], "z": ["e", "y", "a"], "s": ["b", "c", "e"]}
TOPS = {user: items[:-1] if items[-1] is None else items for user, items in SHOWN.items()}


def over_slots(worth, worst):
    return sum(
        sum(worth(item) if item in CATEGORIES else worst for item in top) / len(top) for top in TOPS.values()
    ) / len(TOPS)


def mean_over_pairs(things, worth):
    return sum(worth(*pair) for pair in permutations(things, 2)) / (len(things) * (len(things) - 1))


def known(top):
    return {item for item in top if item in CATEGORIES}


def distance(one, other):
    cosine = len(known(one) & known(other)) / math.sqrt(len(one) * len(other))
    return min(len(known(top)) / len(top) for top in (one, other)) - cosine


def are_unlike(one, other):
    return one in CATEGORIES and other in CATEGORIES and CATEGORIES[one] != CATEGORIES[other]


@pytest.mark.portable
def test_an_empty_slot_and_an_id_that_the_catalogue_lacks_get_each_metrics_worst_value(spark):
    places, shown = sum(map(len, TOPS.values())), Counter(item for top in TOPS.values() for item in known(top))
    ascending = sorted(shown[item] for item in CATEGORIES)
    ascending[-1] += places - shown.total()
    expected = {
        "mrr": (1 / 3 + 0 + 0 + 0 + 1 / 2) / 5,
        "commonest_list_share": 1 / 5,
        "fill_rate": (2 + 3 + 2 + 3 + 3) / 15,
        "unknown_item_share": over_slots(lambda _: 0, 1),
        "novelty": over_slots(lambda item: math.log2(6 / HAD_BY[item]), 0),
        "average_popularity": over_slots(HAD_BY.get, 6),
        "long_tail_share": over_slots(lambda item: item != "a", 0),
        "diversity": sum(mean_over_pairs(top, are_unlike) for top in TOPS.values()) / 5,
        "entropy": sum(count / places * math.log2(places / count) for count in ascending if count),
        "personalization": mean_over_pairs(TOPS.values(), distance),
        "gini": sum((2 * i - 6) * count for i, count in enumerate(ascending, 1)) / (5 * places),
    }
    result = sparkrec.evaluate(
        lists(spark, SHOWN),
        events(spark, dict.fromkeys(SHOWN, "c")),
        train=events(spark, HAD),
        items=frame(spark, "item_id string, category string", CATEGORIES.items()),
        k=3,
        metrics=list(expected),
    )
    assert {name: value_of(result, name) for name in expected} == pytest.approx(expected)
    assert [result.diagnostics["model"][name] for name in ("empty_slots", "unknown_items_shown")] == [1, 3]


@pytest.mark.slow
def test_made_up_ids_do_not_hide_one_list_for_all(spark):
    shown, items = {user: ["a", user] for user in "uvw"}, frame(spark, "item_id string", [("a",), ("b",)])
    expected = {"commonest_list_share": 1, "entropy": 0, "personalization": 0}
    result = sparkrec.monitor(lists(spark, shown), items=items, metrics=list(expected))
    assert {name: result.value(name) for name in expected} == pytest.approx(expected)


@pytest.mark.slow
def test_a_made_up_id_is_in_no_band_of_popularity(spark):
    result = sparkrec.evaluate(
        lists(spark, {"u": "ax"}),
        events(spark, {"u": "a"}),
        train=events(spark, HAD),
        items=frame(spark, "item_id string", [("a",), ("new",)]),
        item_groups="popularity",
        metrics="mrr",
    )
    shares = {row.item_group: row.value for row in result.item_groups.collect() if row.metric == "exposure_share"}
    assert {group: share for group, share in shares.items() if share} == {"head": 0.5, "unknown": 0.5}


def test_requests_that_no_model_answers_score_0_and_the_result_says_so_first(spark):
    truth = spark.range(200).selectExpr("id AS user_id", "id AS request_id", "7 AS item_id")
    served = spark.range(100).selectExpr("id AS user_id", "id AS request_id", "array(7, 8) AS items")
    result = sparkrec.evaluate(served, truth, metrics="mrr,served_share", gate=Rule("served_share", at_least=0.99))
    assert (result.value("mrr"), result.value("served_share"), result.verdict) == (0.5, 0.5, "fail")
    opening = " ".join(str(result).split())
    assert opening.startswith("No model answered 100 of the truth's 200 requests (50%)")
    remedied = sparkrec.evaluate(served, truth, metrics="mrr", population="served")
    assert remedied.value("mrr") == 1
    assert "No model answered" not in str(remedied)


def test_each_segment_has_its_own_commonest_list(spark):
    shown = "CASE WHEN id >= 96 THEN 900 WHEN id < 6 THEN 800 ELSE id END"
    users = spark.range(100).selectExpr("id AS user_id", "if(id >= 96, 'KR', 'US') AS country", f"{shown} AS first")
    models = {
        "old": users.selectExpr("user_id", "array(if(user_id < 48, 0, user_id), 1000) AS items"),
        "new": users.selectExpr("user_id", "array(first, 1000) AS items"),
    }
    result = sparkrec.monitor(
        models, k=2, segments=users.drop("first"), metrics=["commonest_list_share", "fill_rate"], control="old"
    )
    shares = [value_of(result, "commonest_list_share", model="new", segment_value=each) for each in ("all", "KR", "US")]
    assert shares == pytest.approx([6 / 100, 1, 6 / 96])
    compared = result.comparisons.where("metric = 'commonest_list_share'").collect()
    differences = {row.segment_value: row.difference for row in compared}
    assert differences == pytest.approx({"all": (6 - 48) / 100, "KR": 1 - 1 / 4, "US": (6 - 48) / 96})
    per_user = result.per_user.where("model = 'new'").collect()
    assert (len(per_user), sum(row.commonest_list_share for row in per_user)) == (100, 6)


def test_one_repeated_item_in_each_list_wastes_a_slot_and_is_no_sign_of_several_lists(spark):
    rows = spark.range(300).selectExpr("id DIV 10 AS user_id", "id % 10 + 1 AS rank", "id DIV 10 + id % 10 % 9 item_id")
    models = {"ranks": rows, "scores": rows.selectExpr("user_id", "item_id", "1 / rank AS score")}
    result = sparkrec.monitor(models, metrics="fill_rate")
    assert [result.value("fill_rate", model) for model in models] == pytest.approx([0.9, 0.9])


@pytest.mark.slow
def test_an_algorithm_that_splits_each_users_rows_into_whole_lists_is_asked_about(spark):
    """One's scores are all above the other's, so the top k shows only one."""
    rows = spark.range(600).selectExpr(
        "id DIV 20 AS user_id", "if(id % 20 < 10, 'als', 'knn') AS algorithm", "id % 50 AS item_id", "-id AS score"
    )
    truth = spark.range(30).selectExpr("id AS user_id", "id * 20 % 50 AS item_id")
    with pytest.raises(sparkrec.InputError, match=r"'algorithm' seems to tell several lists apart.*model=algorithm"):
        sparkrec.evaluate(rows, truth, k=3, metrics="hit_rate")
    result = sparkrec.evaluate(rows, truth, k=3, metrics="hit_rate", columns=sparkrec.Columns(model="algorithm"))
    assert [result.value("hit_rate", model) for model in ("als", "knn")] == [1, 0]
