"""The table in docs/other-libraries.md, on graded truth in which some users have nothing relevant."""

import random

import pytest
import pytrec_eval
from pyspark.ml.evaluation import RankingEvaluator

import sparkrec
from tests.support import frame

K = 10
draw = random.Random(8)
# The last users have no list, and every fifth has only low ratings.
RUN = {str(user): {str(item): draw.random() for item in draw.sample(range(30), 14)} for user in range(36)}
RATINGS = {
    str(user): {str(item): draw.randint(1, 5 if user % 5 else 3) for item in draw.sample(range(30), 8)}
    for user in range(40)
}
RELEVANT = {user: {item: r if r >= 4 else 0 for item, r in rated.items()} for user, rated in RATINGS.items()}


@pytest.fixture(scope="module")
def result(spark):
    def rows(nested):
        return [(int(user), int(item), n) for user, items in nested.items() for item, n in items.items()]

    return sparkrec.evaluate(
        frame(spark, "user_id int, item_id int, score double", rows(RUN)),
        frame(spark, "user_id int, item_id int, relevance double", rows(RATINGS)),
        k=K,
        threshold=4,
        population="in_truth",
        metrics="map,map_trec,ndcg,ndcg_exp,ndcg_binary,precision,recall,f1,mrr,hit_rate,r_precision,rbp",
    )


def test_trec_eval(result):
    names = {"map_cut_10": "map_trec", "ndcg_cut_10": "ndcg", "P_10": "precision", "recall_10": "recall"}
    names |= {"success_10": "hit_rate", "Rprec": "r_precision"}
    judge = pytrec_eval.RelevanceEvaluator(RELEVANT, {"map_cut", "ndcg_cut", "P", "recall", "success", "Rprec"})
    by_topic = judge.evaluate(RUN).values()
    theirs = {ours: sum(topic[name] for topic in by_topic) / len(RELEVANT) for name, ours in names.items()}
    assert {name: result.value(name) for name in theirs} == pytest.approx(theirs)
    counted = result.diagnostics["model"]["users_with_nothing_relevant"]
    assert 8 <= counted == sum(not any(grades.values()) for grades in RELEVANT.values())


def test_ranx(result, monkeypatch):
    # Compiling ranx's metrics would take a minute.
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    import ranx

    def theirs(grades, name):
        return ranx.evaluate(ranx.Qrels(grades), ranx.Run(RUN), name, make_comparable=True)

    names = {"map": "map_trec", "ndcg_burges": "ndcg_exp"} | {
        n: n for n in ("ndcg", "precision", "recall", "f1", "mrr")
    }
    expected = {ours: theirs(RELEVANT, f"{name}@{K}") for name, ours in (names | {"hit_rate": "hit_rate"}).items()}
    assert {name: result.value(name) for name in expected} == pytest.approx(expected)
    binary = {user: {item: min(grade, 1) for item, grade in grades.items()} for user, grades in RELEVANT.items()}
    top = {user: dict(sorted(scores.items(), key=lambda pair: -pair[1])[:K]) for user, scores in RUN.items()}
    assert result.value("rbp") == pytest.approx(
        ranx.evaluate(ranx.Qrels(binary), ranx.Run(top), "rbp.8", make_comparable=True)
    )


def test_mllib_has_the_binary_ndcg(spark, result):
    pairs = [
        (sorted(map(int, RUN.get(user, {})), key=lambda item: -RUN[user][str(item)]), [int(i) for i in g if g[i]])
        for user, g in RELEVANT.items()
    ]
    both = frame(spark, "prediction array<double>, label array<double>", pairs)
    for theirs, ours in {"ndcgAtK": "ndcg_binary", "meanAveragePrecisionAtK": "map"}.items():
        assert result.value(ours) == pytest.approx(RankingEvaluator(metricName=theirs, k=K).evaluate(both))
    assert result.value("ndcg") != pytest.approx(result.value("ndcg_binary"), abs=1e-4)
