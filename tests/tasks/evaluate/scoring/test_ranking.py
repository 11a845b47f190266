import json
import math
import random
from pathlib import Path

import pyarrow as pa
import pytest
import pytrec_eval
from hypothesis import Phase, given, seed, settings
from hypothesis import strategies as st
from pyarrow import parquet
from pyspark.ml.evaluation import RankingEvaluator
from scipy import stats

import sparkrec
from sparkrec.metrics.ranking import RANKING_METRICS
from tests import oracle
from tests.support import GRADED, SCORED, frame, lists, row_of, value_of

ALL = [metric.name for metric in RANKING_METRICS]
CASES = json.loads(Path(__file__).with_name("worked_cases.json").read_text("utf-8"))
FLYERS = {"lists": {"shop": [*map(str, range(1000))]}, "truth": {"shop": [*map(str, range(990, 1090))]}}
HUGE_GRADES = {"lists": {"u": ["b", "a"]}, "truth": {"u": {"a": 5000, "b": 4999}}}
draw = random.Random(2)
RUN = {f"u{u}": {str(i): float(draw.randrange(6)) for i in draw.sample(range(120), 30)} for u in range(60)}
QRELS = {user: {str(i): draw.randint(1, 3) for i in draw.sample(range(120), 25)} for user in RUN}
FURTHER = [
    {"name": "flyers", "k": 1000, **FLYERS},
    {"name": "huge grades", "k": 10, **HUGE_GRADES},
    {"name": "trec", "k": 5, "scored": {user: scores.items() for user, scores in RUN.items()}, "truth": QRELS},
]


@pytest.fixture(scope="module")
def worked(spark):
    """Each case is a segment of users."""
    cases = CASES + FURTHER

    def of_all(key):
        return [(f"{c['name']}/{user}", value) for c in cases for user, value in c.get(key, {}).items()]

    truth = [
        (user, item, items[item] if isinstance(items, dict) else 1) for user, items in of_all("truth") for item in items
    ]
    scored = [(user, *pair) for user, pairs in of_all("scored") for pair in pairs]
    return sparkrec.evaluate(
        {"lists": lists(spark, dict(of_all("lists"))), "scored": frame(spark, SCORED, scored)},
        frame(spark, GRADED, truth),
        k={case["k"] for case in cases},
        metrics=ALL,
        segments=frame(spark, "user_id string, example string", [(u, u.split("/")[0]) for u, _ in of_all("truth")]),
    )


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
@pytest.mark.portable
@pytest.mark.serverless
def test_worked_case(worked, case):
    about = {"model": "lists" if "lists" in case else "scored", "segment_value": case["name"], "k": case["k"]}
    assert {name: value_of(worked, name, **about) for name in case["means"]} == pytest.approx(case["means"], abs=1e-9)


@pytest.fixture(scope="module")
def user_table(worked):
    return worked.per_user


@pytest.fixture(scope="module")
def per_user(user_table):
    return {(row.model, row.user_id, row.k): row for row in user_table.collect()}


def test_a_thousand_flyers_for_a_hundred_customers(user_table, per_user):
    row = per_user["lists", "flyers/shop", 1000]
    expected = {"n_relevant": 100, "n_recommended": 1000, "hits": 10, "precision": 0.01, "recall": 0.1}
    assert {name: row[name] for name in expected} == pytest.approx(expected, abs=1e-12)
    sizes = [(name, "int") for name in ("k", "n_relevant", "n_recommended", "hits")]
    scores = [(metric.column, "double") for metric in RANKING_METRICS]
    assert user_table.dtypes == [("model", "string"), ("user_id", "string"), *sizes, *scores]


def test_agrees_with_trec_eval_on_ties_and_grades(per_user):
    theirs = pytrec_eval.RelevanceEvaluator(QRELS, {"P", "recall", "map_cut", "ndcg_cut", "success"}).evaluate(RUN)
    names = {"P": "precision", "recall": "recall", "map_cut": "ap_trec", "ndcg_cut": "ndcg", "success": "hit_rate"}
    figures = [(user, name, k) for user in RUN for name in names for k in (5, 10)]
    ours = [per_user["scored", f"trec/{user}", k][names[name]] for user, name, k in figures]
    assert ours == pytest.approx([theirs[user][f"{name}_{k}"] for user, name, k in figures])


def test_grades_too_large_to_exponentiate(worked):
    found = value_of(worked, "ndcg_exp", model="lists", segment_value="huge grades", k=10)
    assert found == pytest.approx((0.5 + 1 / math.log2(3)) / (1 + 0.5 / math.log2(3)))


ITEMS = st.integers(0, 14)
SCORES = st.one_of(st.sampled_from([None, math.nan, 0.0, -0.0, 1.0, 1e300, math.inf]), st.floats(-9, 9))
GRADES = st.sampled_from([-1, 0, 0.3, 1, 2, 7.5])
USERS = st.tuples(
    st.lists(st.tuples(ITEMS, SCORES), max_size=9), st.lists(st.tuples(ITEMS, GRADES), min_size=1, max_size=6)
)


def awkward_users():
    """Lists that are shorter and far longer than k, with nothing but ties, some ties, and none."""
    draw = random.Random(1)
    return [
        (
            [(item, draw.randrange(spread)) for item in draw.sample(range(800), length)],
            [(draw.randrange(800), draw.choice([1, 2.5])) for _ in range(300)],
        )
        for length in (30, 70, 71, 800)
        for spread in (1, 20, 10**9)
    ]


@pytest.fixture(scope="module")
def drawn_users():
    """Each of Hypothesis's examples is one user, so that one evaluation scores them all."""
    found = []

    @seed(7)
    @settings(max_examples=120, deadline=None, database=None, phases=[Phase.explicit, Phase.generate])
    @given(user=USERS)
    def add(user):
        found.append(user)

    add()
    assert sum(bool({item for item, _ in scored} & {item for item, _ in graded}) for scored, graded in found) >= 40
    return found


def saved(spark, file, rows, **types):
    """Thousands of rows are read faster from a file than from a literal, which every plan would carry."""
    parquet.write_table(pa.table(dict(zip(types, zip(*rows, strict=True), strict=True))).cast(pa.schema(types)), file)
    return spark.read.parquet(str(file))


@pytest.mark.parametrize(("id_type", "is_graded"), [("int64", True), ("string", False)])
def test_agrees_with_the_oracle(spark, tmp_path, drawn_users, id_type, is_graded):
    users, cutoffs = dict(enumerate(drawn_users + awkward_users())), [1, 3, 8, 70]
    ranked = {user: oracle.by_score(scored) for user, (scored, _) in users.items()}
    truth = [(u, item, grade if is_graded else 1) for u, (_, graded) in users.items() for item, grade in graded]
    rows = [(user, *pair) for user, (scored, _) in users.items() for pair in scored]
    ranks = [(user, item, 3 * i) for user, items in ranked.items() for i, item in enumerate(map(int, items))]
    item_type = pa.type_for_alias(id_type)
    ids = {"user_id": pa.int32(), "item_id": item_type}
    arrays = [(user, list(map(int, items))) for user, items in ranked.items()]
    result = sparkrec.evaluate(
        {
            "scores": saved(spark, tmp_path / "scores", rows, **ids, score=pa.float64()).repartition(3),
            "ranks": saved(spark, tmp_path / "ranks", ranks[::-1], **ids, rank=pa.int32()).selectExpr(
                "*", "rank AS score"
            ),
            "arrays": saved(spark, tmp_path / "arrays", arrays, user_id=pa.int32(), items=pa.list_(item_type)),
        },
        saved(spark, tmp_path / "truth", truth, **ids, relevance=pa.float64()).drop("" if is_graded else "relevance"),
        k=cutoffs,
        metrics=ALL,
    )
    grades = {u: found for u in users if (found := oracle.relevant_grades(row[1:] for row in truth if row[0] == u))}
    found = [row.asDict() for row in result.per_user.collect()]
    assert len(found) == 3 * len(grades) * len(cutoffs)
    for row in found:
        about = row.pop("model"), int(row.pop("user_id")), row.pop("k")
        assert row == pytest.approx(oracle.user_scores(ranked[about[1]], grades[about[1]], about[2]), abs=1e-12), about
        for metric in RANKING_METRICS:
            assert metric.bounds[0] - 1e-9 <= row[metric.column] <= metric.bounds[1] + 1e-9, (metric.name, about)

    ndcg = [oracle.user_scores(ranked[user], grades[user], 8)["ndcg"] for user in grades]
    mean = row_of(result, model="scores", metric="ndcg", k=8)
    assert mean["value"] == pytest.approx(sum(ndcg) / len(ndcg))
    assert len(ndcg) - max(map(ndcg.count, ndcg)) >= 30, "With fewer users who differ, the interval is not Student's."
    assert (mean["ci_low"], mean["ci_high"]) == pytest.approx(tuple(stats.ttest_1samp(ndcg, 0).confidence_interval()))
    assert (mean["users"], mean["users_served"]) == (len(grades), sum(bool(ranked[user]) for user in grades))


def test_agrees_with_mllib(spark):
    draw = random.Random(3)
    rows = [(u, draw.sample(range(40), draw.randint(1, 15)), draw.sample(range(40), u % 14 + 1)) for u in range(80)]
    both = frame(spark, "user_id int, prediction array<double>, label array<double>", rows)
    result = sparkrec.evaluate(both.drop("label"), both.drop("prediction"), columns=sparkrec.Columns(score=None))
    names = {"map": "meanAveragePrecisionAtK", "ndcg": "ndcgAtK", "precision": "precisionAtK", "recall": "recallAtK"}
    theirs = {name: RankingEvaluator(metricName=names[name], k=10).evaluate(both) for name in names}
    assert {name: value_of(result, name) for name in names} == pytest.approx(theirs, abs=1e-12)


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
    """The last list is longer than k."""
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
