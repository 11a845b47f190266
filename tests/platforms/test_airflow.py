"""What Airflow makes of the DAG. test_hadoop.py has it submit real jobs."""

import json
import os
import sqlite3
import subprocess
from contextlib import closing
from datetime import datetime, timedelta, timezone

import pytest

from tests.platforms import shop
from tests.platforms.servers import wait_for

pytestmark = pytest.mark.slow
MERGED = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}


def test_the_manuals_backfill_has_every_night_and_runs_one_at_a_time(airflow):
    _, *arguments = shop.documented_command("airflow backfill")
    done = subprocess.run([airflow.command, *arguments], env=os.environ | airflow.variables, **MERGED)
    assert done.returncode == 0, done.stdout[-5000:]
    with closing(sqlite3.connect(airflow.database)) as database:
        days = database.execute("SELECT date(logical_date) FROM backfill_dag_run ORDER BY sort_ordinal").fetchall()
        assert days == [(f"2026-08-{day:02}",) for day in range(1, 32)]
        assert database.execute("SELECT max_active_runs FROM backfill").fetchall() == [(1,)]


def test_the_dags_jobs_share_one_slot(airflow):
    with closing(sqlite3.connect(airflow.database)) as database:
        [(dag,)] = database.execute("SELECT data FROM serialized_dag").fetchall()
        slots = dict(database.execute("SELECT pool, slots FROM slot_pool"))
    tasks = [task["__var"] for task in json.loads(dag)["dag"]["tasks"]]
    [pool] = {task.get("pool") for task in tasks if task["task_type"] == "SparkSubmitOperator"}
    assert slots[pool] == 1


@pytest.mark.parametrize(
    ("days_ago", "status", "jobs", "publishing"),
    [
        (0, 0, ["lists.yaml", "models.yaml"], "success"),
        (0, 3, ["lists.yaml", "lists.yaml", "models.yaml"], "upstream_failed"),
        (1, 0, ["models.yaml"], "skipped"),
    ],
    ids=["tonight", "a failed check", "last night"],
)
def test_a_manual_run_publishes_only_the_newest_nights_checked_lists(
    airflow, tmp_path, days_ago, status, jobs, publishing
):
    """In place of spark-submit, a script notes its job, and ends the check with this status."""
    script, submitted = tmp_path / "spark-submit", tmp_path / "submitted"
    script.write_text(f'#!/bin/sh\necho "$@" >>{submitted}\ncase "$*" in *--replace) exit {status} ;; esac\n')
    script.chmod(0o755)
    # The night must not change during the test.
    wait_for(lambda: not "02:57" <= f"{datetime.now(timezone.utc):%H:%M}" < "03:00", seconds=200)
    day = (datetime.now(timezone.utc) - timedelta(days=days_ago, hours=3)).date()
    variables = {
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "AIRFLOW__CORE__DEFAULT_TASK_RETRY_DELAY": "1",
        "AIRFLOW_CONN_SPARK_DEFAULT": json.dumps({"conn_type": "spark", "host": "local"}),
        "AIRFLOW_VAR_SPARKREC_HOME": str(tmp_path),
        "AIRFLOW_VAR_SPARKREC_MONITOR_JOB": "lists.yaml",
        "AIRFLOW_VAR_SPARKREC_JOB": "models.yaml",
    }
    command = [airflow.command, "dags", "test", "sparkrec_nightly", str(day)]
    log = subprocess.run(command, env=os.environ | airflow.variables | variables, timeout=300, **MERGED).stdout
    assert submitted.exists(), log[-5000:]
    calls = [line.split()[-3:-1] for line in submitted.read_text().splitlines()]
    assert calls == [[job, f"--as-of={day}"] for job in jobs]
    with closing(sqlite3.connect(airflow.database)) as database:
        query = """SELECT task.state FROM task_instance task JOIN dag_run run USING (dag_id, run_id)
            WHERE task_id = 'publish_lists' AND date(logical_date) = ?"""
        assert database.execute(query, [str(day)]).fetchall() == [(publishing,)]
