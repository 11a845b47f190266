"""Stopped, killed, stalled and racing writers. scripts/crash_trials.py repeats these with more processes."""

import shutil
import signal

import pytest

from sparkrec import RunExistsError
from sparkrec.store.location import Location
from tests.store.support import (
    Stopped,
    at_commit,
    attempts,
    check_retry_heals,
    check_whole_or_unfinished,
    small_result,
    stop,
)
from tests.store.writer import start_writer
from tests.support import stored

pytestmark = pytest.mark.slow
RUN = {"name": "home", "as_of": "2026-09-01"}
STEPS = range(10)


@pytest.fixture(scope="module")
def result(spark):
    return small_result(spark)


@pytest.fixture(scope="module")
def shared(result, tmp_path_factory):
    """Another job has a run for the same date."""
    folder = tmp_path_factory.mktemp("shared")
    result.save(folder, name="mail", as_of="2026-09-01")
    return folder


@pytest.mark.parametrize("is_replacement", [pytest.param(False, marks=pytest.mark.thorough), True])
def test_a_stop_before_and_after_each_commit(spark, result, shared, tmp_path, is_replacement):
    """Each attempt is the retry of the one before, and gets one step further. The last has made every commit."""
    location, others = shutil.copytree(shared, tmp_path / "tables"), attempts(shared)
    if is_replacement:
        result.save(location, **RUN)
    finished = []
    for step in STEPS:
        with pytest.MonkeyPatch.context() as patch, pytest.raises(Stopped):
            at_commit(patch, step, stop)
            result.save(location, **RUN, replace=is_replacement and step < 2)
        finished.append(check_whole_or_unfinished(spark, location, "home-2026-09-01", others))
    assert finished == [is_replacement, *[False] * 8, True]


def test_a_killed_driver_frees_its_lock_and_the_retry_heals(spark, result, tmp_path):
    assert start_writer(tmp_path, "home", "--die-at", 3).wait() == -signal.SIGKILL
    check_retry_heals(spark, result, tmp_path, {})
    assert {row["mrr"] for row in stored(tmp_path, "user_metrics")} == {1}


def test_files_of_a_write_that_never_committed_are_not_someone_elses(spark, result, shared, tmp_path):
    shutil.copytree(shared / "summary", tmp_path / "summary", ignore=shutil.ignore_patterns("*.json", "*.crc"))
    check_retry_heals(spark, result, tmp_path, {})


@pytest.mark.thorough
def test_eight_runs_at_once_into_a_new_location(tmp_path):
    location = tmp_path / "not" / "there"
    writers = [start_writer(location, *jobs) for jobs in ("abcd", "efgh")]
    assert [writer.wait() for writer in writers] == [0, 0]
    for table, rows_each in (("runs", 1), ("summary", 1), ("user_metrics", 2)):
        assert sorted(row["name"] for row in stored(location, table)) == sorted("abcdefgh" * rows_each)


def test_a_stalled_attempt_that_wakes_after_its_retry_harms_nothing(spark, result, tmp_path, monkeypatch):
    locked, turns, after_retry = Location.locked, iter(range(100)), {}

    def stalling(location):
        if next(turns) == 1:
            small_result(spark, "ba").save(tmp_path, **RUN)
            after_retry.update(attempts(tmp_path))
        return locked(location)

    monkeypatch.setattr(Location, "locked", stalling)
    with pytest.raises(RunExistsError, match="finished by another attempt"):
        result.save(tmp_path, **RUN, replace=True)
    assert attempts(tmp_path) == after_retry
    assert [row["value"] for row in stored(tmp_path, "summary")] == [0.5]
