import math

import pytest

import sparkrec
from sparkrec import Columns, InputError, SparkrecError
from tests.support import EVENTS, GRADED, LISTS, SCORED, events, frame, lists, row_of, value_of


@pytest.mark.portable
@pytest.mark.serverless
def test_every_case_is_counted_and_shown(spark):
    recs = [
        *[("tied", "a", 1), ("tied", "b", 1), ("repeat", "a", 2), ("repeat", "a", 1)],
        *[("unscored", "a", None), ("unscored", "b", math.nan), ("unscored", "c", 1)],
        *[(None, "a", 1), ("tied", None, 1), ("no truth", "a", 1), ("dislikes", "a", 1)],
    ]
    truth = [
        *[("tied", "a", 1), ("tied", "a", 0), ("repeat", "a", 1), ("unscored", "a", 1), ("no list", "a", 1)],
        *[("dislikes", "a", 0), (None, "a", 1), ("tied", None, 1), ("tied", "z", None)],
    ]
    result = sparkrec.evaluate(frame(spark, SCORED, recs), frame(spark, GRADED, truth), k=2, metrics="mrr")
    assert {name: count for name, count in result.diagnostics["model"].items() if count} == {
        "users": 4,
        "users_served": 3,
        "users_with_list": 5,
        "users_in_both": 4,
        "users_without_list": 1,
        "users_without_truth": 2,
        "lists_only_counted": 1,
        "rows": 11,
        "rows_without_id": 2,
        "rows_without_score": 2,
        "tied_hits": 1,
        "repeated_items": 1,
        "truth_rows": 9,
        "truth_rows_without_id": 2,
        "truth_rows_without_relevance": 1,
        "truth_repeats": 1,
        "truth_not_relevant": 1,
    }
    assert value_of(result, "mrr") == (1 / 2 + 1) / 4
    assert "users without a list" in str(result)
    assert "excluded" not in str(result)
    assert "<table" in result._repr_html_()


@pytest.mark.parametrize(("population", "users", "hit_rate"), [("served", 1, 1), (["1", "3", "9"], 2, 0.5)])
def test_a_population_narrows_the_users_of_every_model(spark, population, users, hit_rate):
    recs = frame(spark, "model string, user_id int, items array<int>", [("a", 1, [7]), ("a", 2, [8]), ("b", 1, [8])])
    truth = frame(spark, "user_id int, item_id int", [(user, 7) for user in (1, 2, 3)])
    result = sparkrec.evaluate(recs, truth, population=population, metrics="hit_rate")
    assert [row_of(result, model=model)["users"] for model in "ab"] == [users, users]
    assert value_of(result, "hit_rate", model="a") == hit_rate
    assert result.diagnostics["b"]["users_outside_population"] == 3 - users


@pytest.mark.portable
def test_one_id_in_many_types(spark):
    big = 2**62 + 1

    def one_list(kind, user, items):
        return frame(spark, f"user_id {kind}, items array<{kind}>", [(user, items)])

    recs = {
        "int": one_list("int", 1, [7]),
        "double": one_list("double", 1.0, [7.0]),
        "decimal": one_list("decimal(9,2)", 1, [7]),
        "pointed": one_list("string", "1.0", ["7.0"]),
        "long": one_list("bigint", 1, [big - 1, big]),
        "others": one_list("string", "1", ["007", "7D", "7.5"]),
        "als": frame(spark, "user_id int, recommendations array<struct<sku:int,rating:float>>", [(1, [{"sku": 7}])]),
    }
    result = sparkrec.evaluate(recs, events(spark, {"1": ["7", str(big)]}), metrics="mrr", trust_ids=True)
    expected = dict.fromkeys(recs, 1) | {"long": 0.5, "others": 0}
    assert {model: value_of(result, "mrr", model=model) for model in recs} == expected


def test_names_match_whatever_their_case_and_each_source_has_its_own(spark):
    recs = frame(spark, "`User Id` string, itemID string, `p.1` double", [("u", "a", 1), ("u", "b", 2)])
    truth = frame(spark, "who string, ITEM_ID string, Rating int", [("u", "a", 4), ("u", "b", 3)])
    own = sparkrec.Source(truth, columns=Columns(user="who"))
    result = sparkrec.evaluate(recs, own, columns=Columns(score="p.1"), threshold=4, metrics="mrr")
    assert value_of(result, "mrr") == 0.5


ONE = (EVENTS, [("u", "a")])
REFUSED = {
    "no common user": ((LISTS, [("v", ["a"])]), ONE, "no user in common.*'v'.*'u'.*trust_ids"),
    "no common integer user": (
        ("user_id int, items array<int>", [(1, [1])]),
        ("user_id int, item_id int", [(2, 1)]),
        "no user in common.*'1'.*'2'",
    ),
    "lost zeros": ((LISTS, [("u", ["7"])]), (EVENTS, [("u", "007")]), "'7' here and '007' there"),
    "case and padding": ((LISTS, [("u", ["a"]), ("V ", ["a"])]), (EVENTS, [("u", "a"), ("v", "a")]), "'V ' here"),
    "no recommendations": ((SCORED, []), ONE, "no recommendations"),
    "no truth": ((LISTS, [("u", ["a"])]), (EVENTS, []), "no rows"),
    "nothing relevant": ((LISTS, [("u", ["a"])]), (GRADED, [("u", "a", 0)]), "none of the 1 rows is relevant"),
    "ratings": (
        (LISTS, [("u", ["a"])]),
        (f"{EVENTS}, rating int", [("u", "a", 1), ("u", "b", 5)]),
        "nothing says which are relevant",
    ),
    "no order": (("user_id int, item_id int", [(1, 1)]), ONE, "nothing says which item comes first"),
    "no user column": (("customer string, items array<string>", []), ONE, "no user column.*'customer', 'items'"),
    "two user columns": ((f"userId string, {LISTS}", []), ONE, "'userId', 'user_id' could each be"),
    "rounded id": (("user_id double, items array<string>", [(2.0**60, ["a"])]), ONE, "cannot keep all its digits"),
    "infinite grade": ((LISTS, [("u", ["a"])]), (GRADED, [("u", "a", math.inf)]), "must be finite"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_misleading_input_is_refused(spark, case):
    recs, truth, message = REFUSED[case]
    with pytest.raises(InputError, match=message):
        sparkrec.evaluate(frame(spark, *recs), frame(spark, *truth), metrics="mrr")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"k": 0}, "k must be a whole number"),
        ({"k": 10**6}, "from 1 to 10,000"),
        ({"k": "1..500"}, "from 1 to 200 values"),
        ({"metrics": ["ndgc"]}, "Did you mean 'ndcg'"),
        ({"metrics": ["coverage"]}, "needs the input `train` or `items`"),
        ({"baselines": ["popular"]}, "needs the input `train`"),
        ({"control": "modle"}, "no such model"),
        ({"columns": Columns(relevance="stars")}, "no relevance column 'stars'"),
        ({"threshold": 3}, "a threshold needs a relevance column"),
    ],
)
def test_wrong_arguments_are_named(spark, arguments, message):
    with pytest.raises(SparkrecError, match=message):
        sparkrec.evaluate({"model": lists(spark, {"u": "a"})}, frame(spark, *ONE), **arguments)


@pytest.fixture(scope="module")
def released(spark):
    """The session's settings before an evaluation; its result, once released; and whether nothing was left cached."""
    spark.catalog.clearCache()
    before, items = spark.sql("SET").collect(), [f"i{n}" for n in range(21)]
    with sparkrec.evaluate(lists(spark, {"u": [*items, "X"]}), events(spark, {"u": [*items, "x"]}), k=22) as result:
        assert value_of(result, "map") == pytest.approx(21 / 22)
    return before, result, spark._jsparkSession.sharedState().cacheManager().isEmpty()


def test_a_few_near_misses_are_counted_and_not_refused(released):
    _, result, _ = released
    assert result.diagnostics["model"]["item_ids_nearly_matching"] == 1


def test_the_session_is_left_as_it_was(spark, released):
    before, _, is_cache_empty = released
    assert spark.sql("SET").collect() == before
    assert is_cache_empty
