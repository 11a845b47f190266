"""Checks tonight's lists before they are published, and evaluates. For Airflow 3 with the apache-spark provider.

It reads the connection `spark_default` and three variables. `sparkrec_home` is a checkout in which
scripts/build_zip.py has run. The others are the paths of job files that have an `output`: `sparkrec_monitor_job` for
one like conf/monitor.yaml, and `sparkrec_job` for one like conf/nightly.yaml.

Its tasks wait until their pool exists: airflow pools set sparkrec 1 "One writer at a time"
"""

from datetime import datetime, timedelta, timezone
from typing import Any

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG, CronTriggerTimetable
from airflow.sdk.exceptions import AirflowSkipException

# When a night's run starts, in UTC.
HOUR = 3


def skip_unless_tonight(dag_run: Any) -> None:
    """Airflow's LatestOnlyOperator would let every manual run through, whatever its date."""
    tonight = (datetime.now(timezone.utc) - timedelta(hours=HOUR)).date()
    if dag_run.run_type == "backfill" or (dag_run.logical_date or dag_run.run_after).date() != tonight:
        raise AirflowSkipException(f"Only the lists of the newest night, {tonight}, are checked and published.")


def run_job(task_id: str, job: str, if_finished: str, **options: Any) -> SparkSubmitOperator:
    """A task that fails unless the job's gate passes. `job` is the template's expression for the file's path."""
    return SparkSubmitOperator(
        task_id=task_id,
        name="sparkrec",
        application="{{ var.value.sparkrec_home }}/jobs/launch.py",
        py_files="{{ var.value.sparkrec_home }}/dist/sparkrec.zip",
        files="{{ " + job + " }}",
        # In cluster mode YARN would take a failed gate for a crash, and run the job again.
        conf={"spark.yarn.maxAppAttempts": "1"},
        application_args=[
            "run",
            "{{ " + job + ".split('/') | last }}",
            # A run that was triggered by hand may have no logical date.
            "--as-of={{ (dag_run.logical_date or dag_run.run_after) | ds }}",
            if_finished,
        ],
        retries=1,
        # A backfill ignores max_active_runs. With one slot for all runs and tasks, one job writes at a time.
        pool="sparkrec",
        **options,
    )


with DAG(
    "sparkrec_nightly",
    schedule=CronTriggerTimetable(f"0 {HOUR} * * *", timezone="UTC"),
    start_date=datetime(2026, 1, 1, tzinfo=timezone.utc),
    catchup=False,
    max_active_runs=1,
) as dag:
    # The lists may have been made anew since an earlier try, so each try checks them again.
    check_lists = run_job(
        "check_lists",
        "var.value.sparkrec_monitor_job",
        "--replace",
        pre_execute=lambda context: skip_unless_tonight(context["dag_run"]),
    )
    # The next night may have begun during the check.
    tonight_only = PythonOperator(task_id="tonight_only", python_callable=skip_unless_tonight)
    # Put the task that publishes your lists in place of the empty one.
    check_lists >> tonight_only >> EmptyOperator(task_id="publish_lists")
    # This runs however the check ended. Whatever ships a new model belongs downstream of it.
    check_lists >> run_job("evaluate_and_gate", "var.value.sparkrec_job", "--reuse", trigger_rule="all_done")
