import math
import random

import numpy as np
import pytest
from pyspark.ml.evaluation import RegressionEvaluator
from pyspark.ml.recommendation import ALS
from sklearn import metrics as judge

import sparkrec
from sparkrec.tasks.evaluate.rows import CURVES
from tests.support import EVENTS, SCORED, frame, lists, row_of, value_of

PAIR, RATED = "user_id int, item_id int", f"{EVENTS}, rating double"
ERRORS = ["mse", "rmse", "mae", "r2"]


def test_a_missing_prediction_is_counted_and_not_taken_as_zero(spark):
    """The user 2 gives every item the same rating."""
    ratings = [(1, 7, 4), (1, 8, 2), (1, 9, 5), (2, 7, 0.1), (2, 8, 0.1), (2, 9, 0.1)]
    result = sparkrec.evaluate(
        {
            "model": frame(spark, f"{PAIR}, score double", [(1, 7, 3), (1, 8, 2), (1, 9, math.nan)]),
            "flat": frame(spark, f"{PAIR}, score double", [(2, item, 1) for item in (7, 8, 9)]),
        },
        frame(spark, f"{PAIR}, rating double", ratings),
        metrics=ERRORS,
    )
    assert value_of(result, "rmse", model="model") == pytest.approx(math.sqrt(0.5))
    assert [result.diagnostics["model"][name] for name in ("rated_pairs", "pairs_without_prediction")] == [6, 4]
    assert value_of(result, "r2", model="flat") is None
    assert "pairs without a prediction" in str(result)


def test_als_scores_as_in_mllib(spark):
    ratings = spark.range(1500, numPartitions=1).selectExpr(
        "int(id DIV 15) AS user_id", "int(id % 15) AS item_id", "float(1 + id % 3 + pmod(hash(id), 3)) AS rating"
    )
    in_test = "user_id < 5 OR hash(user_id, item_id) % 4 = 0"
    als = ALS(userCol="user_id", itemCol="item_id", rank=2, maxIter=1, numUserBlocks=1, numItemBlocks=1, seed=1)
    predicted = als.fit(ratings.where(f"NOT ({in_test})")).transform(ratings.where(in_test)).cache()
    result = sparkrec.evaluate(predicted, ratings.where(in_test), metrics=ERRORS)
    theirs = {
        name: RegressionEvaluator(labelCol="rating", metricName=name).evaluate(predicted.dropna()) for name in ERRORS
    }
    assert {name: value_of(result, name) for name in ERRORS} == pytest.approx(theirs)
    assert result.diagnostics["model"]["pairs_without_prediction"] == 5 * 15


@pytest.fixture(scope="module")
def pairs():
    """User, item, rating, and the scores of a model with many ties and of one with none, which are probabilities."""
    draw = random.Random(6)
    rated = [(user, item, draw.randint(1, 5)) for user in range(30) for item in range(user % 40 + 1)]
    return [(*row, round(row[2] + draw.gauss(0, 2)), 1 / (1 + math.exp(draw.gauss(3 - row[2], 1)))) for row in rated]


@pytest.fixture(scope="module")
def result(spark, pairs):
    both = frame(spark, f"{PAIR}, rating double, tied double, fine double", pairs)
    return sparkrec.evaluate(
        {name: both.selectExpr("user_id", "item_id", f"{name} AS score") for name in ("tied", "fine")},
        both,
        metrics="auc,auc_user,pr_auc,log_loss,mae",
        threshold=4,
        score_threshold=3.3,
        control="tied",
    )


@pytest.mark.parametrize(("model", "column"), [("tied", 3), ("fine", 4)])
@pytest.mark.portable
def test_auc_and_curves_match_scikit_learn(result, pairs, model, column):
    users, labels, scores = map(np.array, zip(*((row[0], row[2] >= 4, row[column]) for row in pairs), strict=True))
    each = [
        judge.roc_auc_score(labels[users == u], scores[users == u])
        for u in set(users)
        if len(set(labels[users == u])) > 1
    ]
    assert value_of(result, "auc", model=model) == pytest.approx(judge.roc_auc_score(labels, scores), abs=1e-12)
    assert value_of(result, "auc_user", model=model) == pytest.approx(np.mean(each), abs=1e-12)
    assert result.value("pr_auc", model) == pytest.approx(judge.average_precision_score(labels, scores), abs=1e-12)
    log_loss = pytest.approx(judge.log_loss(labels, scores)) if model == "fine" else None
    assert value_of(result, "log_loss", model=model) == log_loss
    assert result.diagnostics[model].get("scores_not_probabilities", 0) == ((scores < 0) | (scores > 1)).sum()
    assert result.diagnostics[model]["negatives"] == (~labels).sum()

    points = result.findings.rows(CURVES, model=model)
    assert 10 < len(points) <= 202
    assert [point["threshold"] for point in points if point["is_chosen"]] == [3.3]
    for point in points:
        found = [point[name] for name in ("true_negatives", "false_positives", "false_negatives", "true_positives")]
        assert found == list(judge.confusion_matrix(labels, scores >= point["threshold"]).ravel())


def test_rating_errors_are_compared_on_the_same_pairs(result, pairs):
    ratings, tied, fine = list(zip(*pairs, strict=True))[2:]
    row = row_of(result, "comparisons", metric="mae")
    assert row["difference"] == pytest.approx(
        judge.mean_absolute_error(ratings, fine) - judge.mean_absolute_error(ratings, tied)
    )
    assert row["wins"] < row["losses"]


def test_a_metric_of_scores_says_that_it_needs_them(spark):
    with pytest.raises(sparkrec.InputError, match="auc needs a score"):
        sparkrec.evaluate(lists(spark, {"u": "a"}), frame(spark, EVENTS, [("u", "a")]), metrics="auc")


@pytest.mark.parametrize(
    ("scores", "ratings", "message"), [([4, 1], [4, 4], "scores 1.0 and 4.0"), ([4], [2, 4], "ratings")]
)
def test_two_values_for_one_pair_are_refused(spark, scores, ratings, message):
    predicted, rated = ([("u", "a", value) for value in values] for values in (scores, ratings))
    with pytest.raises(sparkrec.InputError, match=f"the user u has the {message}"):
        sparkrec.evaluate(frame(spark, SCORED, predicted), frame(spark, RATED, rated), metrics="rmse")
