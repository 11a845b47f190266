"""Tests that need a Spark Connect server. test_connect.py starts one, and runs them."""

import pytest
from filelock import FileLock, Timeout
from pyspark.errors import PySparkException

import sparkrec
from sparkrec.store.guards import check_safe
from sparkrec.store.location import LOCK_FILE, Location
from tests.store.support import small_result
from tests.store.test_failed_writes import backdate_commits
from tests.support import events, lists, stored

# Each process's own working directory: one path, which leads to another folder on the server than on the client.
APART = "/proc/self/cwd"


@pytest.fixture(autouse=True)
def clients_disk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_a_path_is_checked_on_the_server_and_not_on_the_client(spark, clients_disk):
    result = small_result(spark)
    spark.range(1).write.csv(f"{APART}/theirs")
    with pytest.raises(sparkrec.StoreError, match="not sparkrec's"):
        result.save(f"{APART}/theirs", single_writer=True)
    with pytest.raises(sparkrec.StoreError, match=r"Spark Connect server.*single_writer"):
        result.save(f"{APART}/ours")
    (clients_disk / "ours/runs").mkdir(parents=True)
    saved = result.save(f"{APART}/ours", single_writer=True, per_user_k=[])
    assert sparkrec.load_run(spark, f"{APART}/ours").run == saved.run
    assert sorted(path.name for path in clients_disk.rglob("*")) == ["ours", "runs"]


def test_a_folder_that_both_see_is_locked(spark, tmp_path):
    location = Location.open(spark, tmp_path / "new")
    check_safe(location, single_writer=False)
    with location.locked(), pytest.raises(Timeout):
        FileLock(tmp_path / "new" / LOCK_FILE).acquire(timeout=0)


def test_only_the_log_store_that_the_server_started_with_counts(spark):
    """The guard makes no request, and this Spark has no S3 client to make one."""
    check_safe(Location.open(spark, "s3://bucket/evaluations"), single_writer=False)
    spark.conf.set("spark.delta.logStore.s3a.impl", spark.conf.get("spark.delta.logStore.s3.impl"))
    with pytest.raises(sparkrec.StoreError, match="no effect in a running session"):
        check_safe(Location.open(spark, "s3a://bucket/evaluations"), single_writer=False)


def test_a_source_of_over_a_week_ago_may_get_a_commit_during_the_run(spark, tmp_path):
    """One source is given by its path, and one by its name."""
    lists(spark, {"u": "ab"}).write.format("delta").save(str(tmp_path / "lists"))
    events(spark, {"u": "b"}).write.format("delta").option("path", str(tmp_path / "truth")).saveAsTable("old_truth")
    for table in ("lists", "truth"):
        backdate_commits(tmp_path / table, days=9)
    result = sparkrec.evaluate(tmp_path / "lists", "old_truth", metrics="mrr", spark=spark)
    lists(spark, {"v": "ab"}).write.format("delta").mode("append").save(str(tmp_path / "lists"))
    events(spark, {"v": "a"}).write.format("delta").mode("append").saveAsTable("old_truth")
    with pytest.raises(PySparkException, match="deletedFileRetentionDuration"):
        spark.read.format("delta").option("versionAsOf", 0).load(str(tmp_path / "lists")).collect()
    result.save(tmp_path / "out")
    assert [(row["user_id"], row["mrr"]) for row in stored(tmp_path / "out", "user_metrics")] == [("u", 0.5)]
