"""Runs a job: checks its location, runs its tasks, judges them against past runs, and stores the run."""

import logging
from contextlib import suppress
from functools import partial

from pyspark.sql import SparkSession

from sparkrec.api.job_file import Job
from sparkrec.api.result import Result, reused_result, stored_details
from sparkrec.api.runner import check_previous, judged, run_tasks, stored_config
from sparkrec.config.judging import held_to_past_runs
from sparkrec.config.source import Source
from sparkrec.data.read import Reader
from sparkrec.engine.errors import explaining_spark_errors
from sparkrec.errors import ConfigError, SparkrecError
from sparkrec.findings.findings import Findings
from sparkrec.records import Record
from sparkrec.store.attempt import Attempt
from sparkrec.store.location import Location
from sparkrec.store.past_runs import named_run, past_runs
from sparkrec.store.runs import StoredRun

log = logging.getLogger(__name__)


def execute(spark: SparkSession, job: Job) -> Result:
    """Runs the job in this session, and stores it if it has an `output`."""
    keys = job.keys
    with explaining_spark_errors():
        attempt = None
        if keys.output:
            location = Location.open(spark, keys.output)
            attempt = Attempt(
                location,
                job.run,
                replace=keys.replace,
                reuse=keys.reuse,
                single_writer=keys.single_writer,
                has_labels=bool(keys.labels),
            )
        if attempt and attempt.is_reused:
            log.info("The run has already finished; this is its stored result")
            return reused_result(attempt, _asked_for(spark, job))
        named = _named_previous(job, attempt)
        tasks = [task.after_runs(partial(stored_details, attempt)) if attempt else task for task in job.tasks]
        begun = Findings(config={"previous": keys.previous}, run=job.run).with_labels(keys.labels)
        result = run_tasks(spark, tasks, begun)
    try:
        with explaining_spark_errors():
            if attempt and (held := held_to_past_runs(job.tasks)):
                rules = held.rules_against_previous
                result = judged(result, past_runs(attempt.location, job.run, named, rules), job.tasks)
            return result.store(attempt, keys.per_user_k) if attempt else result
    except BaseException:
        result.release()
        raise


def _named_previous(job: Job, attempt: Attempt | None) -> StoredRun | None:
    """Loads the run that `previous` names before the tasks are run, so that a mistyped id costs no work."""
    run_id = job.keys.previous
    check_previous(run_id, job.tasks)
    if run_id is None:
        return None
    if attempt is None:
        raise ConfigError("`previous` names a stored run, so the job needs the `output` that holds it.")
    if run_id == job.run.run_id:
        raise ConfigError(f"`previous` is {run_id!r}, which is this run itself. Name an earlier one.")
    return named_run(attempt.location, run_id)


def _asked_for(spark: SparkSession, job: Job) -> Findings:
    """Returns the settings, inputs and labels that the job would store, as far as they are known without doing it."""
    sources = (source for task in job.tasks for source in task.given_sources())
    inputs = [_as_it_is_now(Reader(spark, job.keys.columns), role, source) for role, source in sources]
    config = {"previous": job.keys.previous} | stored_config(job.tasks)
    return Findings(config=config, inputs=inputs).with_labels(job.keys.labels)


def _as_it_is_now(reader: Reader, role: str, source: Source) -> Record:
    """Describes a source at its latest version. One that has been removed does not stop its run from being reused."""
    described = {"role": role} | source.describe()
    with suppress(SparkrecError):
        described["version"] = reader.open(role, source).record["version"]
    return described
