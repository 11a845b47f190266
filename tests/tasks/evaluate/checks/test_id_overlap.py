"""Inputs that do not meet are refused, with ids from both sides."""

import pytest

import sparkrec
from sparkrec import Exclude, InputError
from tests.support import events, lists, value_of


def pairs(spark, users, item):
    return spark.range(users, numPartitions=1).selectExpr("id AS user_id", f"{item} AS item_id", "1 AS rank")


@pytest.mark.parametrize(
    ("item", "sample"), [("id + 500", "500"), pytest.param("concat('SKU-', id)", "SKU-0", marks=pytest.mark.slow)]
)
def test_lists_and_truth_without_an_item_in_common(spark, item, sample):
    with pytest.raises(InputError, match=f"no item in common.*'0'.*'{sample}'.*trust_ids"):
        sparkrec.evaluate(pairs(spark, 20, "id"), pairs(spark, 20, item), metrics="mrr")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("users", "item", "trust_ids"),
    [(5, "id + 500", False), (20, "id + 1", False), (20, "id + 500", True)],
    ids=["a handful", "other users' items", "trusted"],
)
def test_users_who_all_miss_are_scored(spark, users, item, trust_ids):
    result = sparkrec.evaluate(pairs(spark, users, "id"), pairs(spark, users, item), metrics="mrr", trust_ids=trust_ids)
    assert value_of(result, "mrr") == 0


@pytest.mark.slow
def test_train_needs_a_user_in_common_only_where_its_history_is_used(spark):
    given = lists(spark, {"7": "ab"}), events(spark, {"7": "a"})
    train = events(spark, {"cust7": "a"})
    with pytest.raises(InputError, match=r"no user in common.*'cust7'.*'7'"):
        sparkrec.evaluate(*given, train=train, metrics="seen_share")
    result = sparkrec.evaluate(*given, train=train, metrics="mrr", baselines=["popular"])
    assert value_of(result, "mrr", model="popular") == 1


def test_an_exclusion_that_only_nearly_matches(spark):
    with pytest.raises(InputError, match="no item is '706', but the inputs have '0706'"):
        sparkrec.evaluate(lists(spark, {"u": ["0706", "b"]}), events(spark, {"u": "b"}), exclude=Exclude(items=[706]))


@pytest.mark.slow
def test_an_exclusion_may_be_absent_or_have_a_namesake(spark):
    exclude = Exclude(items=["a", "absent"])
    result = sparkrec.evaluate(lists(spark, {"u": "aA"}), events(spark, {"u": "A"}), metrics="mrr", exclude=exclude)
    assert value_of(result, "mrr") == 1


@pytest.mark.slow
def test_near_misses_are_found_in_a_sample_of_a_large_input(spark):
    rows = spark.range(1_100_000).selectExpr("id DIV 50 AS user_id", "id % 500 AS number", "double(id) AS score")
    lists = rows.selectExpr("user_id", "score", "lpad(string(number), 3, '0') AS item_id")
    with pytest.raises(sparkrec.InputError, match="more would match except for leading zeros"):
        sparkrec.evaluate(lists, rows.where("score % 7 = 0").selectExpr("user_id", "string(number) AS item_id"))
