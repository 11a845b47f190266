"""Finding runs among many. The job `fixture` ran on 1 September 2026, and its copies on earlier dates far apart."""

import json
import shutil
from datetime import date, timedelta

import pytest

import sparkrec
from sparkrec import Rule
from sparkrec.config.identity import Run
from sparkrec.engine import delta
from sparkrec.store import runs
from sparkrec.store.location import Location
from sparkrec.store.past_runs import past_runs
from tests.store.test_format_1 import TABLES
from tests.support import stored
from tests.tasks.compare.test_stored import copy_run

# By run, how many days before that date it is.
AGES = {1: 1, 2: 2, 3: 2, 4: 3, 5: 200, 6: 3000}


@pytest.fixture(scope="module")
def location(spark, tmp_path_factory):
    """The run night-2 has named night-5 as `previous`, and its gate stopped night-4."""
    folder, [run] = tmp_path_factory.mktemp("nights"), stored(TABLES, "runs")
    changes = {2: {"config": json.dumps(json.loads(run["config"]) | {"previous": "night-5"})}, 4: {"verdict": "fail"}}
    for table in ("runs", "summary"):
        shutil.copytree(TABLES / table, folder / table)
    for night, age in AGES.items():
        as_of, ended = date(2026, 9, 1) - timedelta(age), run["finished_at"] - timedelta(night)
        copy_run(folder, "runs", night, as_of=as_of, finished_at=ended, **changes.get(night, {}))
        copy_run(folder, "summary", night, as_of=as_of)
    return Location.open(spark, folder)


@pytest.mark.portable
def test_each_run_comes_once_and_in_order_whatever_the_gaps(location):
    found = runs.latest_runs(location, "true", days=1, until=date(2026, 8, 31))
    assert [row["run_id"] for row in found] == [f"night-{night}" for night in AGES]


def test_the_bar_goes_back_to_the_run_that_was_last_named(location):
    tonight, rule = Run.new_attempt("fixture", "2026-08-31", None), Rule("mrr@2", max_drop=0.1, against="previous")
    accepted = past_runs(location, tonight, None, [rule]).accepted
    assert [each.run.run_id for each in accepted] == ["night-1", "night-2", "night-3", "night-5"]


def test_a_limit_within_a_date_makes_no_run_look_unfinished(spark, location):
    listed = sparkrec.history(spark, location.path, limit=3).runs
    assert [(run["run_id"], run["is_finished"]) for run in listed] == [
        (run_id, True) for run_id in ("fixture-2026-09-01", "night-1", "night-2")
    ]


def test_a_log_on_disk_is_read_as_delta_describes_it(spark, location):
    described = list(delta.commits(spark, location.reference("summary")))
    assert [commit.version for commit in described] == list(range(len(AGES), -1, -1))
    assert (described[-1].rows, described[-1].tag[:12]) == (len(stored(TABLES, "summary")), "sparkrec run")
    assert list(location.commits("summary")) == described
