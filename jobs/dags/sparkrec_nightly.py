"""Evaluates every night, on Airflow 3 with the apache-spark provider.

It reads the connection `spark_default` and two variables: `sparkrec_home`, a checkout in which
scripts/build_zip.py has run, and `sparkrec_job`, the path of a job file that has an `output`.
"""

from datetime import datetime, timezone

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import DAG

with DAG(
    "sparkrec_nightly",
    schedule="0 3 * * *",
    start_date=datetime(2026, 1, 1, tzinfo=timezone.utc),
    catchup=False,
    max_active_runs=1,
) as dag:
    # The task fails unless the gate passes, so whatever ships the model belongs downstream of it.
    SparkSubmitOperator(
        task_id="evaluate_and_gate",
        name="sparkrec",
        application="{{ var.value.sparkrec_home }}/jobs/launch.py",
        py_files="{{ var.value.sparkrec_home }}/dist/sparkrec.zip",
        files="{{ var.value.sparkrec_job }}",
        # In cluster mode YARN would take a failed gate for a crash, and run the job again.
        conf={"spark.yarn.maxAppAttempts": "1"},
        application_args=[
            "run",
            "{{ var.value.sparkrec_job.split('/') | last }}",
            # A run that was triggered by hand may have no logical date.
            "--as-of={{ (dag_run.logical_date or dag_run.run_after) | ds }}",
            "--reuse",
        ],
        retries=1,
        # A backfill ignores max_active_runs. This limit holds across all runs, so that one job writes at a time.
        max_active_tis_per_dag=1,
    )
