"""Reads the plans that Spark really ran, from its own record of them."""

import re
from contextlib import contextmanager

import pytest

import sparkrec
from sparkrec.data import id_checks as ids
from sparkrec.engine.cache import Cache
from sparkrec.metrics.ranking import RANKING_METRICS
from sparkrec.metrics.registry import METRICS
from tests.support import ROOT

USERS, ITEMS = 300, 40
# These metrics need inputs that the files here lack.
NEED_MORE = (
    "expected_clicks",
    "churn",
    "provider_coverage",
    "provider_gini",
    "kept",
    "lost",
    "lost_to_slots",
    "hit_value",
    "value_recall",
)


@pytest.fixture(scope="module")
def files(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plan")
    pairs = spark.range(USERS * ITEMS).selectExpr(f"id DIV {ITEMS} AS user_id", f"id % {ITEMS} AS item_id", "id")
    frames = {
        "recs": pairs.selectExpr("user_id", "item_id", "hash(id) / 1e9 AS score"),
        "truth": pairs.where("hash(id, 1) % 5 = 0").selectExpr("user_id", "item_id", "id % 5 + 1 AS relevance"),
        "train": pairs.where("hash(id, 2) % 5 = 0").drop("id"),
        "items": spark.range(ITEMS).selectExpr("id AS item_id", "id % 4 AS category"),
        "segments": spark.range(USERS).selectExpr("id AS user_id", "id % 3 AS tier"),
    }
    for name, rows in frames.items():
        rows.write.parquet(str(folder / name))
    return {name: str(folder / name) for name in frames}


@contextmanager
def watching(spark):
    """Gives the `plans` of the block's queries, their `shuffles`, each stage's `rows_read`, and the `big_reads` of all
    the lists."""
    sql, stages = spark._jsparkSession.sharedState().statusStore(), spark._jsc.sc().statusStore()
    as_list = spark._jvm.scala.collection.JavaConverters.seqAsJavaList

    def settled():
        spark._jsc.sc().listenerBus().waitUntilEmpty()
        empty = spark._jvm.java.util.ArrayList()
        none = spark._sc._gateway.new_array(spark._jvm.double, 0)
        return list(as_list(stages.stageList(None, False, False, none, empty)))

    first_stage = max((stage.stageId() for stage in settled()[:1]), default=-1)
    first_query = sql.executionsList().last().executionId()
    seen = {}
    yield seen
    ran = [stage for stage in settled() if stage.stageId() > first_stage]
    queries = [query for query in as_list(sql.executionsList()) if query.executionId() > first_query]
    seen["plans"] = "\n".join(query.physicalPlanDescription() for query in queries)
    seen["shuffles"] = sum(stage.shuffleWriteRecords() > 0 for stage in ran)
    seen["rows_read"] = [stage.inputRecords() for stage in ran]
    seen["big_reads"] = sum(rows >= USERS * ITEMS for rows in seen["rows_read"])


def test_fourteen_metrics_at_five_cutoffs_scan_and_shuffle_like_one(spark, files):
    with watching(spark) as one:
        sparkrec.evaluate(files["recs"], files["truth"], k=10, metrics="ndcg")
    with watching(spark) as many:
        sparkrec.evaluate(
            files["recs"], files["truth"], k=[1, 5, 10, 20, 40], metrics=[m.name for m in RANKING_METRICS]
        )
    # Once for their tops, and once for the totals.
    assert one["big_reads"] == many["big_reads"] == 2
    assert 0 < many["shuffles"] <= one["shuffles"]
    # Only the Bloom filter, whose size has a bound, is held in memory.
    assert not re.search("ShuffledHashJoin|BroadcastHashJoin (?!.*LeftSemi)", many["plans"])


@pytest.mark.slow
def test_segments_and_comparisons_do_not_read_the_lists_again(spark, files):
    with watching(spark) as seen:
        result = sparkrec.evaluate(
            {"model": files["recs"]},
            files["truth"],
            metrics=[name for name, metric in METRICS.items() if metric.has_cutoff and name not in NEED_MORE],
            baselines=["popular", "random", "buy_again"],
            control="popular",
            **{name: files[name] for name in ("train", "items", "segments")},
        )
        result.to_html()
        result.summary.collect()
    assert seen["big_reads"] == 2
    assert "Window" in seen["plans"]
    assert not re.search("EvalPython|InPandas|InArrow|ExistingRDD|UDF|CartesianProduct", seen["plans"])


@pytest.mark.parametrize(("grades", "k"), [(None, 1), ("relevance", 10), ("rating", 1)])
def test_held_out_purchases_and_ratings_take_no_further_pass_under_a_gate(spark, files, grades, k):
    truth = spark.read.parquet(files["truth"])
    truth = truth.withColumnRenamed("relevance", grades) if grades else truth.drop("relevance")
    rows = truth.count()
    models, gate = {"old": files["recs"], "new": files["recs"]}, sparkrec.Rule("ndcg", max_drop=0.5)
    with watching(spark) as seen:
        sparkrec.evaluate(models, truth, k=k, metrics="ndcg", threshold=grades and 4, control="old", gate=gate)
    # Once for the users, and once for their items.
    assert seen["rows_read"].count(rows) == 2


def test_the_check_of_ids_reads_the_truth_once_for_all_inputs(spark, files):
    truth = spark.read.parquet(files["truth"]).selectExpr("string(item_id) AS item")
    inputs = {name: spark.range(1, 4).selectExpr(f"concat('{name}', id) AS item") for name in ("", "0", "x")}
    with watching(spark) as seen:
        found = ids.near_misses([ids.sides(name, "item", rows, truth) for name, rows in inputs.items()])
    assert {row["input"]: (row["exact"], row["near"]) for row in found} == {"": (3, 0), "0": (0, 3), "x": (0, 0)}
    assert sum(seen["rows_read"]) == truth.count() + 3 * len(inputs)


@pytest.mark.parametrize(("chosen", "partitions"), [(None, 1), ("false", 20)])
def test_a_few_kept_rows_take_few_partitions_and_the_session_stays_as_it_was(spark, chosen, partitions):
    key, session = "spark.sql.optimizer.canChangeCachedPlanOutputPartitioning", spark.newSession()
    session.conf.set("spark.sql.adaptive.enabled", "true")
    session.conf.set("spark.sql.shuffle.partitions", "20")
    if chosen:
        session.conf.set(key, chosen)
    kept = Cache().keep(session.range(1000).selectExpr("id % 500 AS user").distinct())
    assert len({row[0] for row in kept.selectExpr("spark_partition_id()").collect()}) == partitions
    assert session.conf.get(key, None) == chosen


def test_no_source_file_uses_a_udf_an_rdd_or_the_jvm():
    banned = re.compile(r"\budf\b|pandas_udf|[.]rdd\b|sparkContext|_jvm|_jdf|toPandas|toLocalIterator|\brand\(")
    assert [file.name for file in (ROOT / "sparkrec").rglob("*.py") if banned.search(file.read_text("utf-8"))] == []
