"""Each library from Parquet to the collected means, as `(metric, k): value` under sparkrec's names."""

from collections.abc import Sequence

from pyspark.ml.evaluation import RankingEvaluator
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

import sparkrec
from scripts.benchmarks import by_hand
from scripts.benchmarks.workload import Workload

Means = dict[tuple[str, int], float]
Metrics, Cutoffs = Sequence[str], Sequence[int]


def ours(spark: SparkSession, data: Workload, metrics: Metrics, cutoffs: Cutoffs) -> Means:
    with sparkrec.evaluate(*_read(spark, data), k=cutoffs, metrics=metrics) as result:
        return {(metric, k): result.value(f"{metric}@{k}") for metric in metrics for k in cutoffs}


def hand_written(spark: SparkSession, data: Workload, metrics: Metrics, cutoffs: Cutoffs) -> Means:
    return by_hand.ranking(*_read(spark, data), cutoffs)


def mllib(spark: SparkSession, data: Workload, metrics: Metrics, cutoffs: Cutoffs) -> Means:
    """Its rows are cut at k before they are gathered, unless that would keep all of them."""
    recs, truth = _read(spark, data)
    is_cut = "items" not in recs.columns and max(cutoffs) < data.length
    return _by_mllib(by_hand.top(recs, max(cutoffs)) if is_cut else recs, truth, metrics, cutoffs)


def hand_written_without_comet(spark: SparkSession, data: Workload, metrics: Metrics, cutoffs: Cutoffs) -> Means:
    """Stock Spark, within a session that has Comet."""
    spark.conf.set("spark.comet.enabled", "false")
    try:
        return hand_written(spark, data, metrics, cutoffs)
    finally:
        spark.conf.unset("spark.comet.enabled")


def _by_mllib(recs: DataFrame, truth: DataFrame, metrics: Metrics, cutoffs: Cutoffs) -> Means:
    if "items" not in recs.columns:
        order = "score" if "score" in recs.columns else "-rank"
        recs = recs.groupBy("user_id").agg(
            F.expr(f"sort_array(collect_list(struct({order}, item_id)), false).item_id AS items")
        )
    both = recs.join(truth.groupBy("user_id").agg(F.collect_list("item_id").alias("relevant")), "user_id")
    both = both.selectExpr("CAST(items AS ARRAY<DOUBLE>) AS prediction", "CAST(relevant AS ARRAY<DOUBLE>) AS label")
    both = both.cache() if len(metrics) * len(cutoffs) > 1 else both
    names = {"map": "meanAveragePrecisionAtK", "ndcg": "ndcgAtK", "recall": "recallAtK", "precision": "precisionAtK"}
    return {
        (metric, k): RankingEvaluator(metricName=names[metric], k=k).evaluate(both)  # type: ignore[arg-type]
        for metric in metrics
        for k in cutoffs
    }


def replay(spark: SparkSession, data: Workload, metrics: Metrics, cutoffs: Cutoffs) -> Means:
    from replay.metrics import MAP, NDCG, OfflineMetrics, Precision, Recall

    kinds = {"map": MAP, "ndcg": NDCG, "recall": Recall, "precision": Precision}
    measure = OfflineMetrics(
        [kinds[name](list(cutoffs)) for name in metrics], query_column="user_id", rating_column="score"
    )
    found = measure(*_read(spark, data))
    return {(name, k): found[f"{kinds[name].__name__}@{k}"] for name in metrics for k in cutoffs}


def recommenders(spark: SparkSession, data: Workload, metrics: Metrics, cutoffs: Cutoffs) -> Means:
    from recommenders.evaluation.spark_evaluation import SparkRankingEvaluation

    recs, truth = _read(spark, data)
    columns = {"col_user": "user_id", "col_item": "item_id", "col_rating": "rating", "col_prediction": "score"}
    means = {}
    for k in cutoffs:
        evaluation = SparkRankingEvaluation(truth.withColumn("rating", F.lit(1.0)), recs, k=k, **columns)
        means |= {(name, k): getattr(evaluation, f"{name}_at_k")() for name in metrics}
    return means


def rectools(spark: SparkSession, data: Workload, metrics: Metrics, cutoffs: Cutoffs) -> Means:
    import pandas as pd
    from rectools.metrics import MAP, NDCG, Precision, Recall, calc_metrics

    recs, truth = pd.read_parquet(data.recs), pd.read_parquet(data.truth)
    recs["rank"] = recs.groupby("user_id")["score"].rank(method="first", ascending=False).astype(int)
    # RecTools' MAP is map_trec.
    kinds = {"map": MAP, "ndcg": lambda k: NDCG(k, divide_by_achievable=True), "recall": Recall, "precision": Precision}
    found = calc_metrics({f"{name}@{k}": kinds[name](k) for name in metrics for k in cutoffs}, recs, truth)
    return {(name.replace("map", "map_trec"), k): found[f"{name}@{k}"] for name in metrics for k in cutoffs}


def _read(spark: SparkSession, data: Workload) -> tuple[DataFrame, DataFrame]:
    return spark.read.load(data.recs, data.format), spark.read.load(data.truth, data.format)


CONTENDERS = {
    "sparkrec": ours,
    "by_hand": hand_written,
    "by_hand_without_comet": hand_written_without_comet,
    "mllib": mllib,
    "replay": replay,
    "recommenders": recommenders,
    "rectools": rectools,
}
