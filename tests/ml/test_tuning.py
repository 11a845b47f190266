"""TopK and Evaluator, against lists that NumPy works out from ALS's own factors."""

import math
import random

import numpy as np
import pytest
from pyspark.ml import Pipeline
from pyspark.ml.evaluation import RegressionEvaluator
from pyspark.ml.feature import SQLTransformer, StringIndexer
from pyspark.ml.recommendation import ALS
from pyspark.ml.tuning import (
    CrossValidator,
    CrossValidatorModel,
    ParamGridBuilder,
    TrainValidationSplit,
    TrainValidationSplitModel,
)
from pyspark.sql.utils import is_remote

import sparkrec
from sparkrec import ConfigError, InputError, Metric
from sparkrec.ml import Evaluator, TopK, TopKModel
from tests.support import frame

RATED = "user int, item int, rating double"
LISTED = "user int, items array<int>, held_out array<struct<item: int, rating: double>>"
COLD = 99


def quick_als(**params):
    return ALS(**{"implicitPrefs": True, "maxIter": 2, "numUserBlocks": 1, "numItemBlocks": 1, "seed": 1} | params)


def listed(model, rows):
    return {row[0]: row["items"] for row in model.transform(rows).collect()}


def ndcg(items, relevant, k):
    found = sum(1 / math.log2(i + 2) for i, item in enumerate(items[:k]) if item in relevant)
    return found / sum(1 / math.log2(i + 2) for i in range(min(k, len(relevant))))


@pytest.fixture(scope="module")
def events():
    """Four tastes of 20 items each. User 0 has seen so much that the list must be sought further down."""
    draw = random.Random(1)
    pairs = {(user, user % 4 * 20 + item) for user in range(1, 60) for item in draw.sample(range(20), 10)}
    return [(user, item, draw.randint(1, 5)) for user, item in sorted(pairs | {(0, item) for item in range(70)})]


@pytest.fixture
def needs_ml(spark):
    if is_remote() and spark.version < "4":
        pytest.skip("pyspark.ml works over Spark Connect from Spark 4 on")


def test_lists_are_the_best_of_the_whole_catalogue_and_a_cold_user_scores_zero(spark, events):
    model = TopK(quick_als(), k=5).fit(frame(spark, RATED, events))
    users, items = (
        {row.id: np.array(row.features) for row in factors.collect()}
        for factors in (model.model.userFactors, model.model.itemFactors)
    )
    seen = {(user, item) for user, item, _ in events}
    best = {user: sorted(items, key=lambda item: -users[user] @ items[item]) for user in (0, 1, 2)}
    unseen = {user: [item for item in best[user] if (user, item) not in seen][:5] for user in best} | {COLD: []}
    held_out = {0: [unseen[0][1]], 1: [unseen[1][0], 500], 2: [best[2][-1]], COLD: [1]}
    validation = frame(spark, RATED, [(user, item, 3) for user in held_out for item in held_out[user]])

    lists = model.transform(validation)
    rows = lists.collect()
    assert {row.user: row["items"] for row in rows} == unseen
    expected = np.mean([ndcg(unseen[user], held_out[user], 5) for user in held_out])
    assert Evaluator("ndcg@5").evaluate(lists) == pytest.approx(expected)
    assert listed(model.copy({model.excludeSeen: False, model.k: 3}), validation.select("user"))[1] == best[1][:3]
    with pytest.raises(ConfigError, match="top 10, but the lists end at 5"):
        Evaluator().evaluate(lists)


def test_held_out_pairs_give_rating_error_but_no_ranking(spark):
    rows = [(1, 7, 4, 3.0), (1, 7, 4, 3.0), (2, 7, 1, 3.0), (3, 8, 5, "NaN")]
    predictions = frame(spark, "customer int, sku int, rating double, prediction double", rows)
    assert Evaluator("rmse").evaluate(predictions) == pytest.approx(math.sqrt(6 / 3))
    assert [Evaluator(name).isLargerBetter() for name in ("rmse", "mae", "r2", "map@5")] == [False, False, True, True]
    with pytest.raises(InputError, match=r"only the held-out pairs.*TopK"):
        Evaluator("ndcg@10").evaluate(predictions)
    with pytest.raises(InputError, match=r"no column 'stars'.*ratingCol"):
        Evaluator("rmse", ratingCol="stars").evaluate(predictions)


def test_a_bad_rating_is_no_hit_and_nothing_stays_cached(spark):
    lists = frame(spark, LISTED, [(1, [7, 8], [{"item": 7, "rating": 1}, {"item": 8, "rating": 5}])])
    spark.catalog.clearCache()
    assert Evaluator("mrr@2", threshold=4).evaluate(lists) == 0.5
    assert spark._jsparkSession.sharedState().cacheManager().isEmpty()
    with pytest.raises(InputError, match=r"from 1.0 to 5.0.*threshold=4"):
        Evaluator("mrr@2").evaluate(lists)
    shares = [{"item": item, "rating": rating} for item, rating in ((6, 0), (7, 0.1), (8, 1))]
    with pytest.raises(InputError, match=r"from 0.0 to 1.0.*threshold=1"):
        Evaluator("mrr@2").evaluate(frame(spark, LISTED, [(1, [7, 8], shares)]))
    with pytest.raises(InputError, match="without TopK"):
        Evaluator("rmse").evaluate(lists)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Evaluator("ndgc@10"), "Did you mean 'ndcg'"),
        (lambda: Evaluator("ndcg@0"), "k must be"),
        (lambda: Evaluator("ndcg@1..5"), "one k"),
        (lambda: Evaluator("rmse@10"), "no cut-off"),
        (lambda: Evaluator("coverage@10"), "more than the validation rows"),
        (lambda: TopK("als"), "wraps a pyspark.ml Estimator"),
        (lambda: TopK(k=0), "k must be"),
        (lambda: TopK().getEstimator(), "no estimator"),
    ],
)
def test_what_cannot_be_meant_is_refused_before_any_fitting(make, message):
    with pytest.raises(ConfigError, match=message):
        make()


@pytest.mark.slow
def test_any_estimator_is_asked_about_every_item(spark):
    nearest = Pipeline(
        stages=[SQLTransformer(statement="SELECT *, -abs(item_id - user_id) AS prediction FROM __THIS__")]
    )
    train = frame(spark, "user_id int, item_id int", [(3, 3), (1, 1), (1, 2), (1, 4), (1, 6)])
    model = TopK(nearest, k=3).fit(train)
    assert listed(model, train) == {3: [4, 2, 1], 1: [3]}
    second = Metric("second", per_hit="double(position = 2)")
    assert Evaluator(second).evaluate(model.transform(frame(spark, train.schema, [(3, 2), (1, 3)]))) == 0.5
    assert Evaluator("ndcg").evaluate(model.transform(frame(spark, train.schema, [(COLD, 2)]))) == 0
    with pytest.raises(ConfigError, match="needs a number in 'score'"):
        TopK(nearest, predictionCol="score").fit(train).transform(train)


@pytest.mark.slow
@pytest.mark.portable
def test_cross_validation_in_parallel_saved_and_loaded(spark, needs_ml, events, tmp_path):
    rows = frame(spark, "customer string, sku string, n double", [(f"c{u}", f"s{i}", n) for u, i, n in events])
    als = quick_als(ratingCol="n")
    indexer = StringIndexer(inputCols=["customer", "sku"], outputCols=["user", "item"])
    tuner = CrossValidator(
        estimator=TopK(Pipeline(stages=[indexer, als]), k=5),
        estimatorParamMaps=ParamGridBuilder().addGrid(als.rank, [1, 4]).build(),
        evaluator=Evaluator("recall@5"),
        numFolds=2,
        parallelism=2,
        seed=1,
    )
    tuned = tuner.fit(rows)
    # One factor cannot tell four tastes apart.
    assert tuned.avgMetrics[1] > 1.5 * tuned.avgMetrics[0]
    assert tuned.bestModel.model.stages[-1].rank == 4

    tuned.save(str(tmp_path / "tuned"))
    loaded = CrossValidatorModel.load(str(tmp_path / "tuned"))
    assert isinstance(loaded.bestModel, TopKModel)
    assert listed(loaded, rows) == listed(tuned, rows)
    assert loaded.getEvaluator().getOrDefault("metric") == "recall@5"
    top_k = loaded.getEstimator().copy(loaded.getEstimatorParamMaps()[1])
    assert (top_k.getOrDefault("k"), top_k.getEstimator().getStages()[-1].getRank()) == (5, 4)


@pytest.mark.slow
@pytest.mark.portable
def test_overwriting_and_saving_beside_an_evaluator_of_sparks(spark, needs_ml, tmp_path):
    own = Metric("patient", per_hit="pow(0.95, position - 1)", lower_is_better=True)
    for metric in ("ndcg@3", own):
        Evaluator(metric).write().overwrite().save(str(tmp_path / "evaluator"))
    assert not Evaluator.load(str(tmp_path / "evaluator")).isLargerBetter()
    tuner = TrainValidationSplit(estimator=TopK(ALS(), 7), estimatorParamMaps=[{}], evaluator=RegressionEvaluator())
    tuner.save(str(tmp_path / "tuner"))
    assert TrainValidationSplit.load(str(tmp_path / "tuner")).getEstimator().getOrDefault("k") == 7


@pytest.mark.slow
@pytest.mark.thorough
def test_implicit_als_is_tuned_on_the_retail_data_and_mlflow_shows_the_result(spark, real_data, mlflow):
    train = spark.read.parquet(str(real_data / "retail/train.parquet"))
    bought = train.groupBy("user_id", "item_id").count()
    als = quick_als(userCol="user_id", itemCol="item", ratingCol="count", maxIter=5)
    tuned: TrainValidationSplitModel = TrainValidationSplit(
        estimator=TopK(Pipeline(stages=[StringIndexer(inputCol="item_id", outputCol="item"), als])),
        estimatorParamMaps=ParamGridBuilder().addGrid(als.rank, [2, 16]).build(),
        evaluator=Evaluator("ndcg@10"),
        parallelism=2,
        seed=1,
    ).fit(bought)
    assert tuned.bestModel.model.stages[-1].rank == 16

    truth = spark.read.parquet(str(real_data / "retail/truth.parquet"))
    lists = tuned.transform(truth.select("user_id"))
    new_to_user = sparkrec.Exclude(seen=True)
    with sparkrec.evaluate({"als": lists}, truth, train=train, baselines="popular", exclude=new_to_user) as result:
        shown = mlflow.get_run(result.to_mlflow()).data.metrics
        assert shown["als/ndcg_at_10"] == result.value("ndcg@10", "als")
        assert shown["als/ndcg_at_10"] > shown["popular/ndcg_at_10"]
