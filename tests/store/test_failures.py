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
    lean_result,
    stop,
)
from tests.store.writer import start_writer
from tests.support import stored

pytestmark = pytest.mark.slow
RUN = {"name": "home", "as_of": "2026-09-01"}


@pytest.fixture(scope="module")
def result(spark):
    return lean_result(spark)


@pytest.mark.parametrize(
    ("is_replacement", "steps"),
    [pytest.param(False, range(8), marks=pytest.mark.thorough), (True, [0, 1, 3, 6, 7])],
)
def test_a_stop_before_and_after_each_commit(spark, result, one_night, tmp_path, is_replacement, steps):
    """Each attempt is the retry of the one before, and gets further. The last has made every commit.

    A stop after one commit leaves the same tables as a stop before the next, so a replacement has only one of them.
    """
    location = shutil.copytree(one_night, tmp_path / "tables") if is_replacement else tmp_path
    result.save(location, name="mail", as_of="2026-09-01")
    others = {key: held for key, held in attempts(location).items() if key[1] != "home-2026-09-01"}
    finished = []
    for step in steps:
        with pytest.MonkeyPatch.context() as patch, pytest.raises(Stopped):
            at_commit(patch, step, stop)
            result.save(location, **RUN, replace=is_replacement and step < 2)
        finished.append(check_whole_or_unfinished(spark, location, "home-2026-09-01", others))
    assert finished == [is_replacement, *[False] * (len(steps) - 2), True]


def test_a_killed_driver_frees_its_lock_and_the_retry_heals(spark, result, one_night, tmp_path):
    """The driver finds the files of a write that never committed, and must not take them for someone else's."""
    shutil.copytree(one_night / "summary", tmp_path / "summary", ignore=shutil.ignore_patterns("*.json", "*.crc"))
    assert start_writer(tmp_path, "home", "--die-at", 3).wait() == -signal.SIGKILL
    check_retry_heals(spark, result, tmp_path, {})
    assert {row["mrr"] for row in stored(tmp_path, "user_metrics")} == {1}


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
            lean_result(spark, "ba").save(tmp_path, **RUN)
            after_retry.update(attempts(tmp_path))
        return locked(location)

    monkeypatch.setattr(Location, "locked", stalling)
    with pytest.raises(RunExistsError, match="finished by another attempt"):
        result.save(tmp_path, **RUN, replace=True)
    assert attempts(tmp_path) == after_retry
    assert [row["value"] for row in stored(tmp_path, "summary")] == [0.5]
