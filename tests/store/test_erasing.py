"""Erasing a person leaves their id in no commit, and changes no verdict."""

import shutil

import pytest
from deltalake import DeltaTable

import sparkrec
from sparkrec import Rule
from sparkrec.findings.tables import LARGE
from tests.store.test_format_1 import TABLES
from tests.support import events, frame, stored

USERS = [f"person-{number:02}" for number in range(40)]


def evaluated(spark, **settings):
    """The first user's id is the least in each file, and is also a part of their requests' ids."""
    rows = [(user, f"{user}-{request}", ["a", "b"]) for user in USERS for request in "xy"]
    served = frame(spark, "user_id string, request_id string, items array<string>", rows)
    truth = events(spark, {user: "ab"[i % 2] for i, user in enumerate(USERS)})
    return sparkrec.evaluate(served, truth, metrics="mrr", keep_lists=True, **settings)


@pytest.mark.slow
@pytest.mark.portable
def test_an_erased_id_is_in_no_commit_and_the_gate_judges_as_before(spark, cli, tmp_path):
    """`user_metrics` is from an earlier version, and the other two tables of users are new."""
    location = shutil.copytree(TABLES, tmp_path / "tables")
    saved = evaluated(spark).save(location, name="home", as_of="2026-09-01")
    assert cli("prune", location, "--user", USERS[0], "--name", "home", "--yes")[0] == 0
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
        assert not any(b"person-" in file.read_bytes() for file in tmp_path.glob("*/_delta_log/*.json"))
    finally:
        spark.sql("DROP SCHEMA erasing CASCADE")
