"""format_1 holds every table as version 0.1.0 wrote it. Never write it again: later versions must open it as it is.

Its run has the users u and v, each with the relevant item a. The model `good` scores a above b, and `poor` b above a.
Of three impressions in its event log, one is clicked.
"""

import re
from pathlib import Path

import pytest
from deltalake import DeltaTable

import sparkrec
from sparkrec.findings.rows import LARGE, RESULTS, SUMMARY
from sparkrec.findings.table import Column
from sparkrec.tasks.impact.rows import IMPACT
from tests.store.support import copy_tables, lean
from tests.support import duckdb_with_delta, events, frame, stored, value_of, versions

TABLES = Path(__file__).with_name("format_1")


@pytest.mark.portable
def test_it_opens_whole(spark):
    result = sparkrec.load_run(spark, TABLES)
    assert [value_of(result, "mrr", model=model, k=2) for model in ("good", "poor")] == [1, 0.5]
    assert [value_of(result, "auc", model=model) for model in ("good", "poor")] == [1, 0]
    assert (result.per_user.count(), result.verdict, result.labels) == (4, "pass", {})
    assert result.findings.rows(IMPACT)[0]["value"] == pytest.approx(1 / 3)
    for table in {folder.name for folder in TABLES.iterdir()} - {"runs", "user_metrics"}:
        assert len(result.findings.rows(RESULTS[table])) == len(stored(TABLES, table)) > 0
    assert "good passes the gate" in result.to_html()
    assert re.search("poor +mrr@2 .* -50.0%", result.to_text())


@pytest.mark.slow
def test_it_takes_new_columns_an_own_metric_and_requests(spark, tmp_path, monkeypatch, cli):
    """In the new run, u has a hit in first place for one request, and in second place for the other."""
    location = copy_tables(TABLES, tmp_path, "runs", "summary", "user_metrics")
    monkeypatch.setitem(SUMMARY.columns, "added_later", Column("DOUBLE", "A column of a later version"))
    meaning = "It's ${env:HOME} \\ per hit."
    own = sparkrec.Metric("order", meaning, per_hit="position")
    served = frame(
        spark, "user_id string, request_id int, items array<string>", [("u", 1, ["a"]), ("u", 2, ["b", "a"])]
    )
    lean(sparkrec.evaluate(served, events(spark, {"u": "a"}), metrics=[own])).save(location, name="later")
    assert {row["added_later"] for row in stored(location, "summary")} == {None}
    for table, scores in (("user_metrics", {None, 1.5}), ("request_metrics", {1, 2})):
        assert {row["order"] for row in stored(location, table)} == scores
        [column] = [field for field in DeltaTable(location / table).schema().fields if field.name == "order"]
        assert column.metadata["comment"] == meaning
    later = sparkrec.load_run(spark, location, name="later")
    assert (later.value("order"), later.per_request.count()) == (1.5, 2)
    assert "per hit." in later.to_html()
    assert cli("prune", location, "--user", "u", "--yes")[0] == 0
    assert [row["user_id"] for table in LARGE if table in versions(location) for row in stored(location, table)] == [
        "v"
    ] * 2
    assert value_of(sparkrec.load_run(spark, location, name="fixture"), "mrr", model="poor", k=2) == 0.5


def test_duckdb_reads_it(tmp_path):
    database = duckdb_with_delta(tmp_path)
    query = "SELECT model, avg(mrr) FROM delta_scan(?) GROUP BY model ORDER BY model"
    assert database.execute(query, [str(TABLES / "user_metrics")]).fetchall() == [("good", 1), ("poor", 0.5)]
