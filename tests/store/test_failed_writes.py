"""A write that fails loses nothing that was there before."""

import os
import resource
import shutil
import subprocess
import time

import pytest
from deltalake import DeltaTable

import sparkrec
from sparkrec import ConfigError, Rule, StoreError, load_run
from sparkrec.config.identity import Run
from sparkrec.engine import documents
from sparkrec.store.location import Location
from sparkrec.store.past_runs import past_runs
from tests.store.support import Stopped, at_commit, attempts, lean_result, stop

FIRST, SECOND = ({"name": "home", "as_of": f"2026-09-0{day}"} for day in (1, 2))


def backdate_commits(table, days):
    then = time.time() - days * 24 * 3600
    for file in table.glob("_delta_log/*.json"):
        os.utime(file, (then + int(file.stem), then + int(file.stem)))


@pytest.fixture(scope="module")
def half_replaced(spark, one_night, tmp_path_factory):
    """Both nights have an MRR of 1, and are over a week old. The first one's replacement wrote two tables."""
    folder = shutil.copytree(one_night, tmp_path_factory.mktemp("replaced") / "tables")
    lean_result(spark).save(folder, **SECOND)
    for table in ("summary", "user_metrics"):
        backdate_commits(folder / table, days=9)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Stopped):
        at_commit(patch, 3, stop)
        lean_result(spark, "ba").save(folder, **FIRST, replace=True)
    return folder


@pytest.mark.slow
@pytest.mark.portable
def test_the_earlier_attempt_still_loads_and_reports(spark, half_replaced):
    assert all(len(held) == 1 for held in attempts(half_replaced).values())
    loaded = load_run(spark, half_replaced, run_id="home-2026-09-01")
    assert (loaded.value("mrr@10"), [row.mrr for row in loaded.per_user.collect()]) == (1, [1, 1])
    listed = sparkrec.history(spark, half_replaced).runs
    assert [(run["is_finished"], run["summary"][0]["value"]) for run in listed] == [(True, 1)] * 2
    latest = load_run(spark, half_replaced)
    assert "on 2026-09-01" in latest.to_html()
    assert "home-2026-09-01" in latest.to_markdown()


@pytest.mark.slow
def test_the_earlier_attempt_still_counts_for_the_gate(spark, half_replaced):
    tonight, rule = Run.new_attempt("home", "2026-09-03", None), Rule("mrr@10", max_drop=0.1, against="previous")
    accepted = past_runs(Location.open(spark, half_replaced), tonight, None, [rule]).accepted
    assert [[row["value"] for row in run.tables["summary"]] for run in accepted] == [[1], [1]]


@pytest.mark.slow
def test_it_brings_back_no_erased_user_and_needs_a_retry_once_delta_has_lost_it(spark, half_replaced, tmp_path):
    location = shutil.copytree(half_replaced, tmp_path / "copy")
    sparkrec.prune(spark, location, user="u", yes=True)
    loaded = load_run(spark, location, run_id="home-2026-09-01")
    assert (loaded.value("mrr@10"), loaded.per_user.count()) == (1, 0)
    assert DeltaTable(location / "summary").vacuum(0, dry_run=False, enforce_retention_duration=False)
    with pytest.raises(StoreError, match="needs a retry"):
        load_run(spark, location, run_id="home-2026-09-01")


@pytest.fixture
def small_disk(tmp_path):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=3m", "small", tmp_path], capture_output=True).returncode:
        pytest.skip("Mounting a small disk needs root")
    yield tmp_path
    subprocess.run(["umount", "-l", tmp_path], check=True)


@pytest.mark.slow
def test_a_full_disk_gives_one_sentence_and_keeps_the_run(spark, one_night, small_disk):
    shutil.copytree(one_night, small_disk / "out")
    (small_disk / "filler").write_bytes(bytes(shutil.disk_usage(small_disk).free - 36 * 1024))
    with pytest.raises(StoreError, match=r"disk is full \(No space left on device\)") as refusal:
        lean_result(spark, "ba").save(small_disk / "out", **FIRST, replace=True)
    assert len(str(refusal.value)) < 300
    assert load_run(spark, small_disk / "out").value("mrr@10") == 1


def test_a_report_that_fails_leaves_yesterdays_and_one_that_works_keeps_its_link_and_permissions(spark, tmp_path):
    file, link = tmp_path / "report.html", tmp_path / "latest.html"
    file.write_text("yesterday")
    file.chmod(0o640)
    link.symlink_to(file)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
    try:
        with pytest.raises(ConfigError, match="File too large"):
            documents.write_report(spark, "x" * 2**21, link)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (file.read_text(), len(list(tmp_path.iterdir()))) == ("yesterday", 2)
    documents.write_report(spark, "today", link)
    assert (file.read_text(), file.stat().st_mode & 0o777, link.is_symlink()) == ("today", 0o640, True)


@pytest.mark.slow
def test_a_report_at_a_url_that_does_not_fit_leaves_yesterdays(spark, small_disk):
    """Hadoop's viewfs gives the small disk a URL, so that Spark writes there."""
    session = spark.newSession()
    session.conf.set("fs.viewfs.mounttable.small.link./disk", small_disk.as_uri())
    url = "viewfs://small/disk/report.html"

    def texts():
        return [file.read_text() for file in sorted(small_disk.glob("*/part-*"))]

    for text in ("the day before", "yesterday"):
        documents.write_report(session, text, url)
    assert texts() == ["\n", "yesterday\n"]
    with pytest.raises(ConfigError, match="the disk is full"):
        documents.write_report(session, "x" * 2**22, url)
    assert texts()[-1] == "yesterday\n"
