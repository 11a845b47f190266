"""Erasing a person leaves their id in no file, harms no writer, and changes no verdict."""

import json
import shutil

import pytest
from deltalake import DeltaTable
from pyarrow import parquet

import sparkrec
from sparkrec import Rule
from sparkrec.findings.rows import LARGE
from sparkrec.store.location import Location
from tests.platforms.test_refusals import refuse_sql
from tests.store.support import copy_tables, lean
from tests.store.test_format_1 import TABLES
from tests.support import events, frame, stored

USERS = [f"person-{number:02}" for number in range(40)]


def files_with(folder, text):
    files = folder.rglob("*.parquet")
    return sorted(file for file in files if text in str(parquet.ParquetFile(file).read().to_pylist()))


def evaluated(spark, **settings):
    """The first user's id is the least in each file, and is also a part of their requests' ids."""
    rows = [(user, f"{user}-{request}", ["a", "b"]) for user in USERS for request in "xy"]
    served = frame(spark, "user_id string, request_id string, items array<string>", rows)
    truth = events(spark, {user: "ab"[i % 2] for i, user in enumerate(USERS)})
    return lean(sparkrec.evaluate(served, truth, metrics="mrr", keep_lists=True, **settings))


@pytest.mark.slow
@pytest.mark.portable
def test_an_erased_id_is_in_no_commit_and_the_gate_judges_as_before(spark, cli, tmp_path):
    """`user_metrics` is from an earlier version, and the other two tables of users are new."""
    location = copy_tables(TABLES, tmp_path, "runs", "summary", "user_metrics")
    saved = evaluated(spark).save(location, name="home", as_of="2026-09-01")
    assert cli("prune", location, "--user", USERS[0], "--name", "home", "--yes")[0] == 0
    assert files_with(location, USERS[0]) == []
    for table in LARGE:
        assert {row["user_id"] for row in stored(location, table) if row["name"] == "home"} == set(USERS[1:])
        assert DeltaTable(location / table).to_pyarrow_table(filters=[("user_id", "=", USERS[1])]).num_rows
    logs = [file.read_bytes().lower() for file in location.glob("*/_delta_log/*") if file.is_file()]
    assert not any(word in log for log in logs for word in (b"person-", b"person-".hex().encode()))

    gate, pruned = [Rule("mrr@10", max_drop=0.05, against="previous")], sparkrec.load_run(spark, location, name="home")
    [row] = evaluated(spark, gate=gate, previous=[pruned, saved]).gates.collect()
    assert (row.verdict, row.control_value) == ("pass", pytest.approx(0.75))


@pytest.mark.slow
def test_a_catalog_keeps_the_ids_out_of_its_log_too(spark, cli, tmp_path):
    spark.sql(f"CREATE SCHEMA erasing LOCATION '{tmp_path.as_uri()}'")
    try:
        evaluated(spark).save("erasing", per_user_k=[])
        assert cli("prune", "erasing", "--user", USERS[0], "--yes")[0] == 0
        assert {row.user_id for row in spark.table("erasing.lists").collect()} == set(USERS[1:])
        assert files_with(tmp_path, USERS[0]) == []
        assert not any(b"person-" in file.read_bytes() for file in tmp_path.glob("*/_delta_log/*.json"))
    finally:
        spark.sql("DROP SCHEMA erasing CASCADE")


@pytest.fixture(scope="module")
def replaced(spark, tmp_path_factory):
    """A run with an odd id, stored twice."""
    folder, result = tmp_path_factory.mktemp("replaced"), evaluated(spark)
    for _ in range(2):
        result.save(folder, run_id="10:00+02/ü %20 it's", replace=True, keep_lists=False)
    return folder


@pytest.fixture
def location(replaced, tmp_path):
    return shutil.copytree(replaced, tmp_path / "a place ü")


@pytest.mark.slow
def test_replaced_attempts_deletion_vectors_change_data_and_old_filters_lose_the_id(spark, location):
    table, runs = f"delta.`{location}/user_metrics`", DeltaTable(location / "runs")
    features = "delta.enableDeletionVectors = true, delta.enableChangeDataFeed = true"
    spark.sql(f"ALTER TABLE {table} SET TBLPROPERTIES ({features})")
    inputs = json.loads(stored(location, "runs")[0]["inputs"])
    inputs[0]["where"] = f"user_id != 'a' AND referrer != '{USERS[7]}'"
    runs.update(new_values={"inputs": json.dumps(inputs).replace("'", "''")})
    killed = next(location.glob("request_metrics/run_id=*")) / "part-00000-killed.parquet"
    killed.write_text(f"PAR1 {USERS[7]}")

    erased = sparkrec.prune(spark, location, user=USERS[7], yes=True)
    assert (list(erased.steps_left), killed.exists(), files_with(location, USERS[7])) == ([], False, [])
    loaded = sparkrec.load_run(spark, location)
    assert {row.user_id for row in loaded.per_user.collect()} == set(USERS) - {USERS[7]}
    assert (loaded.per_request.count(), loaded.findings.inputs[0]["where"]) == (
        2 * 39,
        "user_id != '***' AND referrer != '***'",
    )
    assert spark.conf.get("spark.databricks.delta.retentionDurationCheck.enabled") == "true"


@pytest.mark.slow
def test_without_a_lock_the_files_that_a_writer_may_still_commit_stay(spark, replaced, tmp_path, cli, monkeypatch):
    """As on HDFS or in cloud storage. One such file has the id, and one is of a table that has never had it."""
    location = copy_tables(replaced, tmp_path, "runs", "user_metrics")
    monkeypatch.setattr(Location, "has_lock", lambda _: False)
    held, other = files_with(location / "user_metrics", USERS[7])[0], next(location.glob("runs/run_id=*/*.parquet"))
    held, other = (shutil.copy(file, file.with_name("part-00000-uncommitted.parquet")) for file in (held, other))
    status, printed, _ = cli("prune", location, "--user", USERS[7], "--yes")
    assert (status, "not erased yet" in printed, "--single-writer" in printed) == (1, True, True)
    assert files_with(location, USERS[7]) == [held]
    assert cli("prune", location, "--user", USERS[7], "--yes", "--single-writer")[0] == 0
    assert (files_with(location, USERS[7]), other.exists()) == ([], True)


@pytest.mark.slow
def test_a_platform_that_forbids_the_vacuum_gets_the_step_that_is_left(spark, location, monkeypatch):
    refuse_sql(monkeypatch, spark, "^VACUUM", "The retention period is too low.")
    erased = sparkrec.prune(spark, location, user=USERS[7], yes=True)
    assert [step.rpartition("/")[2] for step in erased.steps_left] == ["user_metrics`.", "request_metrics`."]
    assert "too low. To finish, run REORG" in erased.steps_left[0]
    assert USERS[7] not in {row["user_id"] for row in stored(location, "user_metrics")}


@pytest.mark.slow
def test_an_id_in_an_old_commits_statistics_is_reported(spark, tmp_path):
    location = copy_tables(TABLES, tmp_path, "runs", "user_metrics")
    table = f"delta.`{location}/user_metrics`"
    spark.sql(f"UPDATE {table} SET user_id = concat('person-', user_id)")
    [step] = sparkrec.prune(spark, location, user="person-u", yes=True).steps_left
    assert ("log of user_metrics" in step, files_with(location, "person-u")) == (True, [])
