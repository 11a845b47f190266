import json
import shutil
from datetime import date

import pyarrow
import pytest
from chispa import assert_df_equality
from deltalake import DeltaTable, write_deltalake

import sparkrec
from sparkrec import Rule, RunExistsError, Source, StoreError, load_run
from sparkrec.findings.rows import SUMMARY, TABLES
from sparkrec.store import commits
from tests.store.support import Stopped, at_commit, attempts, lean_result, stop
from tests.support import GRADED, SCORED, events, frame, lists, stored, value_of, versions

ODD_ID = 'it\'s a `run`: 10:00+02/ü \\ "x" %20 =;'
LABELS = {"model_version": "v8", ODD_ID: "${env:HOME} " + ODD_ID}


@pytest.fixture(scope="module")
def good(spark):
    return lean_result(spark, k=["1..3", 2], gate=[Rule("mrr@2", at_least=0.5)])


@pytest.fixture(scope="module")
def poor(spark):
    return lean_result(spark, "ba", k=2)


@pytest.fixture(scope="module")
def written(good, poor, tmp_path_factory):
    """The job `home` has a run with labels for 2 September, then one for the day before."""
    folder = tmp_path_factory.mktemp("store") / "it's a `place` ü"
    good.save(folder, name="home", as_of="2026-09-02", labels=LABELS)
    poor.save(folder, name="home", as_of="2026-09-01", run_id=ODD_ID)
    return folder


@pytest.fixture
def location(written, tmp_path):
    return shutil.copytree(written, tmp_path / "copy")


def test_tables_are_plain_delta_and_runs_says_what_they_hold(written):
    [run] = [row for row in stored(written, "runs") if row["run_id"] == "home-2026-09-02"]
    for name, promised in json.loads(run["tables"]).items():
        protocol, rows = DeltaTable(written / name).protocol(), stored(written, name, promised["version"])
        assert (protocol.min_reader_version, protocol.min_writer_version) == (1, 2)
        assert (len(rows), set(rows[0])) == (promised["rows"], set(TABLES[name].columns))
        assert {row["as_of"] for row in rows} == {date(2026, 9, 2)}
    assert {row["run_id"] for row in stored(written, "summary")} == {"home-2026-09-02", ODD_ID}
    assert {row["label"]: row["value"] for row in stored(written, "labels")} == LABELS
    assert {row["k"] for row in stored(written, "user_metrics") if row["run_id"] != ODD_ID} == {2}


@pytest.mark.portable
def test_the_latest_run_has_the_greatest_date_and_loads_as_it_was(spark, written, good):
    loaded = load_run(spark, written, name="home")
    assert (str(loaded), loaded.diagnostics, loaded.labels) == (str(good), good.diagnostics, LABELS)
    assert_df_equality(
        loaded.per_user, good.per_user.where("k = 2"), ignore_row_order=True, ignore_nullable=True, ignore_metadata=True
    )
    assert "The trend" in loaded.to_html()


def test_a_finished_run_is_refused_and_another_jobs_is_never_replaced(location, good):
    before = versions(location)
    with pytest.raises(RunExistsError, match="--replace"):
        good.save(location, name="home", run_id=ODD_ID)
    assert versions(location) == before
    with pytest.raises(StoreError, match="belongs to the job 'home'"):
        good.save(location, name="mail", run_id=ODD_ID, replace=True)
    assert versions(location) == before | {"failures": before["failures"] + 1}


@pytest.mark.slow
def test_a_stopped_replacement_is_never_shown_and_its_retry_leaves_no_earlier_row(spark, location, poor, monkeypatch):
    others = {key: found for key, found in attempts(location).items() if key[1] == ODD_ID}
    at_commit(monkeypatch, 5, stop)
    with pytest.raises(Stopped):
        poor.save(location, name="home", as_of="2026-09-02", replace=True, labels={"new": "v9"}, per_user_k=[])
    assert [row["value"] for row in stored(location, "labels")] == ["v9"]
    loaded = load_run(spark, location)
    assert (loaded.value("mrr@2"), loaded.labels) == (1, LABELS)
    attempt = poor.save(location, name="home", as_of="2026-09-02", per_user_k=[]).run.attempt_id
    assert attempts(location) == others | {
        (table, "home-2026-09-02"): {attempt} for table in ("summary", "diagnostics", "runs")
    }


def test_prune_shows_first_and_keeps_runs_whole(spark, location, cli):
    before = versions(location)
    assert "Nothing was changed" in cli("prune", location, "--before", "2026-09-02")[1]
    assert versions(location) == before
    assert cli("prune", location, "--user", "u", "--before", "2026-09-02", "--yes")[0] == 0
    assert sorted((row["as_of"].day, row["user_id"]) for row in stored(location, "user_metrics")) == [
        (1, "v"),
        (2, "u"),
        (2, "v"),
    ]
    assert value_of(load_run(spark, location, run_id=ODD_ID), "mrr") == 0.5


def test_reuse_refuses_other_settings_and_labels_by_name(written, poor):
    said = r"k was \[1, 2, 3\], and is now \[2\];.* gate was .*at_least: 0.5.*model_version was v8, and is now v9"
    with pytest.raises(RunExistsError, match=said):
        poor.save(written, name="home", as_of="2026-09-02", reuse=True, labels=LABELS | {"model_version": "v9"})


@pytest.mark.slow
def test_a_run_stays_finished_after_its_owners_delete_optimize_and_vacuum(spark, location, good, poor):
    DeltaTable(location / "user_metrics").delete("user_id = 'u'")
    spark.sql(f"DELETE FROM delta.`{location / 'gates'}`")
    spark.sql(f"OPTIMIZE delta.`{location / 'user_metrics'}` ZORDER BY (user_id)")
    for table in ("user_metrics", "gates"):
        assert DeltaTable(location / table).vacuum(0, dry_run=False, enforce_retention_duration=False)
    with pytest.raises(RunExistsError, match="has already finished"):
        poor.save(location, name="home", as_of="2026-09-02")
    loaded = good.save(location, name="home", as_of="2026-09-02", reuse=True, labels=LABELS)
    assert (loaded.value("mrr@2"), loaded.verdict) == (1, good.verdict)
    assert [row.user_id for row in loaded.per_user.collect()] == ["v"]
    assert "1.00 on mrr@2" in loaded.to_markdown()


@pytest.mark.slow
def test_a_table_without_rows_takes_no_commit_and_no_retry(spark, tmp_path):
    """Beside it lie the owner's own `labels`, which are in the way only of a run with labels."""
    write_deltalake(tmp_path / "labels", pyarrow.table({"user_id": ["u"]}))
    scored, truth = frame(spark, SCORED, [("u", "b", 0.5)]), frame(spark, GRADED, [("u", "a", 1), ("u", "b", 0)])
    result = sparkrec.evaluate(scored, truth, metrics="auc_user")
    result.save(tmp_path)
    assert json.loads(stored(tmp_path, "runs")[0]["tables"])["user_metrics"]["rows"] == 0
    with pytest.raises(StoreError, match="a table 'labels' that is not sparkrec's"):
        result.save(tmp_path, labels=LABELS)
    assert versions(tmp_path)["labels"] == 1


@pytest.mark.slow
def test_a_table_that_never_keeps_its_commit_ends_the_attempt(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(commits, "last_commit", lambda *_: None)
    with pytest.raises(StoreError, match="summary was written 4 times"):
        lean_result(spark).save(tmp_path, per_user_k=[])


@pytest.mark.parametrize("stranger", ["notes.txt", "summary/data.csv", "table", "summary table"])
def test_someone_elses_files_are_left_untouched(poor, tmp_path, stranger):
    if stranger.endswith("table"):
        write_deltalake(tmp_path / stranger.removesuffix("table").strip(), pyarrow.table({"id": [0]}))
    else:
        (tmp_path / stranger).parent.mkdir(exist_ok=True)
        (tmp_path / stranger).write_text("mine")
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(StoreError, match="not sparkrec's"):
        poor.save(tmp_path)
    assert sorted(tmp_path.rglob("*")) == before


def test_a_location_that_cannot_be_written_fails_before_any_reading(spark, cli, tmp_path):
    (tmp_path / "file").write_text("")
    status, _, err = cli("evaluate", "--recs", "a.csv", "--truth", "b.csv", "--output", tmp_path / "file" / "out")
    assert (status, "Nothing can be written" in err, "Reading" in err) == (2, True, False)


def test_s3_with_the_default_log_store_is_refused(poor):
    """The refusal comes before any request, and this Spark has no S3 client to make one."""
    with pytest.raises(StoreError, match=r"S3DynamoDBLogStore.*single_writer"):
        poor.save("s3a://bucket/evaluations")


@pytest.mark.portable
def test_in_a_catalog_users_text_stays_text_and_credentials_stay_out(spark, tmp_path):
    text = "${env:HOME} ' \" ` : / \\"
    lists(spark, {"u": "a"}).write.parquet(str(tmp_path / "recs"))
    result = sparkrec.evaluate(
        {text: Source(tmp_path / "recs", options={"fs.azure.account.key": "hunter2"})},
        events(spark, {"u": "a"}),
        metrics="coverage",
        train=events(spark, {"u": "ab"}),
    )
    saved = result.save("spark_catalog.evaluations", name=text, run_id=ODD_ID)
    [row] = spark.table("evaluations.latest_summary").collect()
    assert (row.model, row["name"], row.run_id, row.value) == (text, text, ODD_ID, 0.5)
    assert "hunter2" not in f"{spark.table('evaluations.runs').collect()}{saved.to_html()}"


def test_changed_rules_change_the_rules_id(spark, good, poor):
    ids = [r.findings.rows(SUMMARY)[0]["rules_id"] for r in (good, poor, lean_result(spark, population=["u"]))]
    assert ids[0] == ids[1] != ids[2]
