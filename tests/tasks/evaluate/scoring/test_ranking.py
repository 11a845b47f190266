import json
import math
import random
from pathlib import Path

import pytest
import pytrec_eval
from chispa import assert_approx_df_equality
from hypothesis import Phase, given, seed, settings
from hypothesis import strategies as st
from pyspark.ml.evaluation import RankingEvaluator
from scipy import stats

import sparkrec
from sparkrec.metrics.ranking import RANKING_METRICS
from tests import oracle
from tests.support import GRADED, SCORED, events, frame, lists, row_of, value_of

ALL = [metric.name for metric in RANKING_METRICS]
CASES = json.loads(Path(__file__).with_name("worked_cases.json").read_text("utf-8"))


@pytest.fixture(scope="module")
def worked(spark):
    """Each case is a segment of users."""

    def of_all(key):
        return [(f"{c['name']}/{user}", value) for c in CASES for user, value in c.get(key, {}).items()]

    truth = [
        (user, item, items[item] if isinstance(items, dict) else 1) for user, items in of_all("truth") for item in items
    ]
    scored = [(user, *pair) for user, pairs in of_all("scored") for pair in pairs]
    return sparkrec.evaluate(
        {"lists": lists(spark, dict(of_all("lists"))), "scored": frame(spark, SCORED, scored)},
        frame(spark, GRADED, truth),
        k={case["k"] for case in CASES},
        metrics=ALL,
        segments=frame(spark, "user_id string, example string", [(u, u.split("/")[0]) for u, _ in of_all("truth")]),
    )


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
@pytest.mark.portable
@pytest.mark.serverless
def test_worked_case(worked, case):
    about = {"model": "lists" if "lists" in case else "scored", "segment_value": case["name"], "k": case["k"]}
    assert {name: value_of(worked, name, **about) for name in case["means"]} == pytest.approx(case["means"], abs=1e-9)


def test_a_thousand_flyers_for_a_hundred_customers(spark):
    flyers, customers = {"shop": map(str, range(1000))}, {"shop": map(str, range(990, 1090))}
    result = sparkrec.evaluate(lists(spark, flyers), events(spark, customers), k=1000, metrics="precision,recall")
    columns = "model string, user_id string, k int, n_relevant int, n_recommended int, hits int"
    expected = frame(
        spark, f"{columns}, precision double, recall double", [("model", "shop", 1000, 100, 1000, 10, 0.01, 0.1)]
    )
    assert_approx_df_equality(result.per_user, expected, 1e-12, ignore_nullable=True)


ITEMS = st.integers(0, 14)
SCORES = st.one_of(st.sampled_from([None, math.nan, 0.0, -0.0, 1.0, 1e300, math.inf]), st.floats(-9, 9))
GRADES = st.sampled_from([-1, 0, 0.3, 1, 2, 7.5])
USERS = st.tuples(st.lists(st.tuples(ITEMS, SCORES), max_size=9), st.lists(st.tuples(ITEMS, GRADES), max_size=6))


def awkward_users():
    """Lists past the length at which the engine cuts them, and lists without a tie, which it never sorts."""
    draw = random.Random(1)
    return [
        (
            [(item, draw.randrange(spread)) for item in draw.sample(range(800), length)],
            [(draw.randrange(800), draw.choice([1, 2.5])) for _ in range(300)],
        )
        for length in (30, 499, 500, 501, 800)
        for spread in (1, 20, 10**9)
    ]


@pytest.mark.parametrize(("id_type", "is_graded"), [("bigint", True), ("string", False)])
@seed(7)
@settings(max_examples=2, deadline=None, database=None, phases=[Phase.explicit, Phase.generate])
@given(users=st.lists(USERS, min_size=70, max_size=70))
def test_agrees_with_the_oracle(spark, id_type, is_graded, users):
    users, cutoffs = dict(enumerate(users + awkward_users())), [1, 3, 8, 70]
    ranked = {user: oracle.by_score(scored) for user, (scored, _) in users.items()}
    truth = [(u, item, grade if is_graded else 1) for u, (_, graded) in users.items() for item, grade in graded]
    rows = [(user, *pair) for user, (scored, _) in users.items() for pair in scored]
    ranks = [(user, item, 3 * i) for user, items in ranked.items() for i, item in enumerate(map(int, items))]
    ids = f"user_id int, item_id {id_type}"
    result = sparkrec.evaluate(
        {
            "scores": frame(spark, f"{ids}, score double", rows).repartition(3),
            "ranks": frame(spark, f"{ids}, rank int", ranks[::-1]).selectExpr("*", "rank AS score"),
            "arrays": frame(
                spark, f"user_id int, items array<{id_type}>", [(u, list(map(int, r))) for u, r in ranked.items()]
            ),
        },
        frame(spark, f"{ids}, relevance double", truth).drop("" if is_graded else "relevance"),
        k=cutoffs,
        metrics=ALL,
    )
    grades = {u: found for u in users if (found := oracle.relevant_grades(row[1:] for row in truth if row[0] == u))}
    found = [row.asDict() for row in result.per_user.collect()]
    assert len(found) == 3 * len(grades) * len(cutoffs)
    for row in found:
        about = row.pop("model"), int(row.pop("user_id")), row.pop("k")
        assert row == pytest.approx(oracle.user_scores(ranked[about[1]], grades[about[1]], about[2]), abs=1e-12), about

    ndcg = [oracle.user_scores(ranked[user], grades[user], 8)["ndcg"] for user in grades]
    mean = row_of(result, model="scores", metric="ndcg", k=8)
    assert mean["value"] == pytest.approx(sum(ndcg) / len(ndcg))
    assert mean["ci_low"] <= mean["value"] <= mean["ci_high"] > mean["ci_low"]
    if len(ndcg) - max(map(ndcg.count, ndcg)) >= 30:
        low, high = stats.ttest_1samp(ndcg, 0).confidence_interval()
        assert (mean["ci_low"], mean["ci_high"]) == pytest.approx((low, high))
    assert (mean["users"], mean["users_served"]) == (len(grades), sum(bool(ranked[user]) for user in grades))


def test_agrees_with_trec_eval_on_ties_and_grades(spark):
    draw = random.Random(2)
    run = {f"u{u}": {str(i): float(draw.randrange(6)) for i in draw.sample(range(120), 30)} for u in range(60)}
    qrels = {user: {str(i): draw.randint(1, 3) for i in draw.sample(range(120), 25)} for user in run}
    theirs = pytrec_eval.RelevanceEvaluator(qrels, {"P", "recall", "map_cut", "ndcg_cut", "success"}).evaluate(run)
    names = {"P": "precision", "recall": "recall", "map_cut": "ap_trec", "ndcg_cut": "ndcg", "success": "hit_rate"}

    def rows(nested):
        return [(user, *pair) for user, items in nested.items() for pair in items.items()]

    result = sparkrec.evaluate(
        frame(spark, SCORED, rows(run)), frame(spark, GRADED, rows(qrels)), k=[5, 10], metrics=ALL
    )
    ours = {(row.user_id, name, row.k): row[names[name]] for row in result.per_user.collect() for name in names}
    assert ours == pytest.approx(
        {(u, name, k): theirs[u][f"{name}_{k}"] for u in run for name in names for k in (5, 10)}
    )


def test_agrees_with_mllib(spark):
    draw = random.Random(3)
    rows = [(u, draw.sample(range(40), draw.randint(1, 15)), draw.sample(range(40), u % 14 + 1)) for u in range(80)]
    both = frame(spark, "user_id int, prediction array<double>, label array<double>", rows)
    result = sparkrec.evaluate(both.drop("label"), both.drop("prediction"), columns=sparkrec.Columns(score=None))
    names = {"map": "meanAveragePrecisionAtK", "ndcg": "ndcgAtK", "precision": "precisionAtK", "recall": "recallAtK"}
    theirs = {name: RankingEvaluator(metricName=names[name], k=10).evaluate(both) for name in names}
    assert {name: value_of(result, name) for name in names} == pytest.approx(theirs, abs=1e-12)


def test_grades_too_large_to_exponentiate(spark):
    truth = frame(spark, GRADED, [("u", "a", 5000), ("u", "b", 4999)])
    result = sparkrec.evaluate(lists(spark, {"u": "ba"}), truth, metrics="ndcg_exp")
    assert value_of(result, "ndcg_exp") == pytest.approx((0.5 + 1 / math.log2(3)) / (1 + 0.5 / math.log2(3)))


@pytest.mark.parametrize("shape", ["array", "ranks"])
def test_an_ordered_truth_has_gains_from_n_down(spark, shape):
    ranks = frame(spark, "user_id string, item_id string, rank int", [("u", "c", 9), ("u", "a", 0), ("u", "b", 4)])
    truth = lists(spark, {"u": "abc"}) if shape == "array" else ranks
    result = sparkrec.evaluate(lists(spark, {"u": "cba"}), truth, metrics="ndcg", ordered_truth=True)
    expected = oracle.user_scores(list("cba"), {"a": 3, "b": 2, "c": 1}, 10)["ndcg"]
    assert value_of(result, "ndcg") == pytest.approx(expected)


@pytest.mark.portable
@pytest.mark.parametrize("id_type", ["string", "int"])
def test_lists_with_a_few_ties_and_repeats(spark, id_type):
    """Most are placed without a sort, and text ids by their hashes. The last list is long enough to be cut."""
    draw = random.Random(4)
    sizes = dict.fromkeys(map(str, range(60)), 30) | {"long": 700}
    scored = {
        user: [(item, float(draw.randrange(8 * size))) for item in draw.sample(range(4 * size), size)]
        for user, size in sizes.items()
    }
    for user in ("0", "1"):
        scored[user].append((scored[user][0][0], 1e3))
    liked = {user: [item for item, _ in rows[:12]] for user, rows in scored.items()}
    result = sparkrec.evaluate(
        frame(spark, f"user_id string, item_id {id_type}, score double", [(u, *r) for u in sizes for r in scored[u]]),
        frame(spark, f"user_id string, item_id {id_type}", [(u, item) for u in sizes for item in liked[u]]),
        k=400,
        metrics="map,jaccard",
    )
    for row in result.per_user.collect():
        expected = oracle.user_scores(
            oracle.by_score(scored[row.user_id]), dict.fromkeys(map(str, liked[row.user_id]), 1), 400
        )
        assert (row.ap, row.jaccard) == pytest.approx((expected["ap"], expected["jaccard"]), abs=1e-12), row.user_id
    assert result.diagnostics["model"]["tied_hits"] > 30
