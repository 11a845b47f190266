"""Nights without a run. The job `home` is refused on 1 September, stored on the 2nd, and crashes on the 3rd."""

import json
import re
import shutil
from datetime import date, datetime, timedelta, timezone

import pytest

import sparkrec
from sparkrec.store import commits
from tests.store.support import at_commit, lean_result
from tests.support import documented_queries, duckdb_with_delta, stored, versions

NO_FILES = ("evaluate", "--recs", "customer-4711.csv", "--truth", "b.csv", "--name", "home")


def crash(*_):
    raise OSError("No space left for customer-4711")


@pytest.fixture(scope="module")
def result(spark):
    return lean_result(spark)


@pytest.fixture(scope="module")
def nights(spark, result, tmp_path_factory):
    folder = tmp_path_factory.mktemp("nights")
    first, third = ({"name": "home", "as_of": f"2026-09-0{day}"} for day in (1, 3))
    with pytest.raises(sparkrec.InputError), sparkrec.record_failures(spark, folder, **first):
        sparkrec.evaluate("customer-4711.csv", "b.csv")
    result.save(folder, name="home", as_of="2026-09-02", per_user_k=[])
    with pytest.MonkeyPatch.context() as patch, pytest.raises(OSError, match="No space"):
        at_commit(patch, 1, crash)
        with sparkrec.record_failures(spark, folder, **third):
            result.save(folder, **third)
    return folder


def test_each_attempt_has_one_row_without_anything_of_the_data(nights):
    rows = sorted(stored(nights, "failures"), key=lambda row: row["as_of"])
    assert [(row["run_id"], row["exit_status"], row["fault"], row["error_type"]) for row in rows] == [
        ("home-2026-09-01", 2, "input", "InputError"),
        ("home-2026-09-03", 1, "crash", "OSError"),
    ]
    assert timedelta(0) < datetime.now(timezone.utc) - rows[0]["failed_at"] < timedelta(minutes=30)
    assert not any(b"customer" in file.read_bytes() for file in (nights / "failures").rglob("*") if file.is_file())


@pytest.mark.portable
def test_history_and_the_trend_show_them(spark, nights):
    rows = sparkrec.history(spark, nights).sections()[0].rows
    assert [row[3] for row in rows] == ["failed (crash)", "finished", "refused (input)"]
    page = sparkrec.load_run(spark, nights).to_html()
    assert "no figures: 2026-09-01 refused (input), 2026-09-03 failed (crash)." in page


def test_diagnostics_are_a_table(nights, result):
    rows = {(row["model"], row["diagnostic"]): row["value"] for row in stored(nights, "diagnostics")}
    assert (rows["model", "users"], rows["model", "users_without_list"]) == (2, 0)
    assert rows == {(row.model, row.diagnostic): row.value for row in result.table("diagnostics").collect()}
    assert len(rows) == len(result.diagnostics["model"])


@pytest.mark.slow
def test_a_retry_mends_its_night_and_a_refused_replacement_leaves_the_run(spark, nights, result, cli, tmp_path):
    location = shutil.copytree(nights, tmp_path / "tables")
    saved = result.save(location, name="home", as_of="2026-09-03", per_user_k=[])
    assert cli(*NO_FILES, "--output", location, "--as-of", "2026-09-02", "--replace")[0] == 2
    listed = json.loads(cli("history", location, "--json", "--limit", 2)[1])
    assert [(run["is_finished"], run["failure"] and run["failure"]["fault"]) for run in listed] == [
        (True, None),
        (True, "input"),
    ]
    assert "no figures: 2026-09-01 refused (input).<" in saved.to_html()


@pytest.mark.slow
def test_the_nights_can_be_queried_before_any_has_failed(one_night, tmp_path):
    database = duckdb_with_delta(tmp_path)
    for table in ("runs", "failures"):
        database.sql(f"CREATE VIEW {table} AS FROM delta_scan('{one_night}/{table}')")
    query = documented_queries()["The nights of a job"].replace("homepage", "home")
    assert database.sql(query).fetchall() == [(date(2026, 9, 1), "stored", None)]


def test_a_fault_in_a_job_file_is_recorded_only_for_a_night_that_was_to_run(spark, cli, tmp_path):
    job, location = tmp_path / "home.yaml", tmp_path / "tables"
    job.write_text(f"recs: a.csv\ntruth: b.csv\nmetrics: [ndgc]\noutput: {location}\n")
    told = [cli("run", job, *flags) for flags in ([], ["--as-of", "2026-09-01", "--check"])]
    assert not location.exists()
    assert [cli("run", job, "--as-of", "2026-09-01")] * 2 == told
    assert [(row["run_id"], row["fault"]) for row in stored(location, "failures")] == [("home-2026-09-01", "settings")]


def test_a_record_that_cannot_be_written_hides_nothing(spark, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(commits, "append_rows", crash)
    status, _, message = cli(*NO_FILES, "--output", tmp_path)
    assert (status, versions(tmp_path)) == (2, {})
    assert "is not recorded" in message
    assert "customer-4711.csv" in message.splitlines()[-1]


def test_a_bad_location_gets_no_record(spark, cli, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    status, _, message = cli(*NO_FILES, "--output", tmp_path)
    assert (status, message.count("not sparkrec's")) == (2, 1)
    assert [file.name for file in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.slow
def test_a_stopped_night_shows_why_although_its_headline_is_flat(spark, tmp_path):
    lists = spark.range(40).selectExpr("id AS user_id", "array(id) AS items")
    rules = [sparkrec.Rule("fill_rate", at_least=0.9), sparkrec.Rule("unknown_item_share", at_most=0.1)]
    for day, in_stock in ((1, 30), (2, 40)):
        checked = sparkrec.monitor({"als": lists}, items=spark.range(in_stock).toDF("item_id"), k=1, gate=rules)
        saved = checked.save(tmp_path, name="home", as_of=f"2026-09-0{day}", per_user_k=[])
    why = "fails: lists hold items that are not in the catalogue: 0.25; the rule allows at most 0.1."
    notes = sparkrec.history(spark, tmp_path).sections()[0].notes
    assert notes == [f'home-2026-09-01: The rule "als: unknown_item_share@1 <= 0.1" {why}']
    trend = saved.to_html().partition('id="trend"')[2].partition("</section>")[0]
    assert re.findall("<figcaption>(.*?)<", trend) == ["fill_rate@1", "unknown_item_share@1"]
    assert why in trend
