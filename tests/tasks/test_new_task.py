"""The task that docs/architecture.md builds is a call, a verb and a block of a job file, with no other edit."""

import inspect
import json
import statistics
import sys
from importlib import import_module

import pytest

import sparkrec.tasks
from sparkrec.api.task import TASKS
from sparkrec.findings.rows import RESULTS
from sparkrec.report.parts import TASK_REPORTS
from tests.support import code_blocks, stored

EVENTS = [1, 2, 9]


@pytest.fixture
def activity(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.csv").write_text("user_id,item_id\n" + "".join(f"{u},a\n" * n for u, n in enumerate(EVENTS)))
    (tmp_path / "activity").mkdir()
    for block in code_blocks("docs/architecture.md", "python"):
        (tmp_path / "activity" / block.splitlines()[0].removeprefix("# ")).write_text(block)
    monkeypatch.setattr(sparkrec.tasks, "__path__", [*sparkrec.tasks.__path__, str(tmp_path)])
    yield import_module("sparkrec.tasks.activity.calls").activity
    del TASKS["activity"], RESULTS["activity"], TASK_REPORTS["activity"]
    for name in [name for name in sys.modules if name.startswith("sparkrec.tasks.activity")]:
        del sys.modules[name]


def test_it_is_a_call_and_a_verb(spark, activity, cli):
    assert list(inspect.signature(activity).parameters) == ["events", "cap", "columns", "spark"]
    expected = {"measure": "events", "value": 8 / 3, "standard_error": statistics.stdev([1, 2, 5]) / 3**0.5}
    assert activity("log.csv", cap=5).table("activity").first().asDict() == pytest.approx(expected)
    status, out, _ = cli("activity", "log.csv", "--cap", 5)
    assert (status, "2.66" in out) == (0, True)
    assert "cap must be" in cli("activity", "log.csv", "--cap", 0)[2]


@pytest.mark.slow
def test_it_is_a_job_that_is_stored_and_reported(spark, activity, cli, tmp_path):
    (tmp_path / "job.yaml").write_text("activity: {events: log.csv}\noutput: out\n")
    status, out, _ = cli("run", "job.yaml", "--json")
    assert (status, json.loads(out)["activity"][0]["value"]) == (0, 4)
    assert [row["value"] for row in stored("out", "activity")] == [4]
    assert "Events per user" in cli("report", "out", "--markdown")[1]
