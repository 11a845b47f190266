"""The command's Spark session, and running a job in it."""

import logging
from argparse import Namespace
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext, suppress

from pyspark.sql import DataFrame, SparkSession

from sparkrec.api.job import execute
from sparkrec.api.job_file import Job
from sparkrec.api.result import Result
from sparkrec.api.tracking import check_tracking
from sparkrec.cli.flags import STDOUT
from sparkrec.cli.output import are_small, as_json, print_json, print_sections, print_text
from sparkrec.config.values import split_assignment
from sparkrec.engine import paths
from sparkrec.engine.documents import report_destination
from sparkrec.engine.errors import explaining_spark_errors
from sparkrec.engine.session import running_session, start_session
from sparkrec.engine.settings import setting
from sparkrec.errors import ConfigError
from sparkrec.findings.verdict import PASS
from sparkrec.report.overview import all_sections
from sparkrec.secrets import redact
from sparkrec.store.failures import recording
from sparkrec.store.location import Location

log = logging.getLogger(__name__)

GATE_FAILED = 3


def open_session(args: Namespace, settings: Mapping[str, str] | None = None, *, is_small: bool = False) -> SparkSession:
    # PySpark logs each failed query as JSON, with its stack trace, before we can word it.
    for name in ("DataFrameQueryContextLogger", "SQLQueryContextLogger"):
        logging.getLogger(name).disabled = not args.debug
    given = dict(split_assignment(text) for text in args.conf)
    if not hasattr(args, "is_borrowed"):
        # A notebook's session is not ours to change. One that we started to fetch the job file is.
        args.is_borrowed = running_session() is not None
    if args.is_borrowed:
        return SparkSession.active()
    return start_session({**(settings or {}), **given}, for_small_inputs=is_small)


def run_job(args: Namespace, job: Job) -> int:
    keys = job.keys
    if args.json and keys.markdown == STDOUT:
        raise ConfigError("--json and --markdown would both be printed. Give --markdown a file.")
    sources = (source.location for task in job.tasks for _, source in task.given_sources())
    spark = open_session(args, keys.spark, is_small=are_small(sources))
    with _recording(args, spark, job):
        for path in (path for path in (keys.report, keys.markdown) if path and path != STDOUT):
            # A place that will be refused is refused before the work.
            report_destination(spark, path)
        if keys.mlflow:
            check_tracking(spark, keys.mlflow.experiment)
        result = execute(spark, job)
    with result:
        if keys.output:
            log.info("The run %s is in %s", job.run.run_id, redact(keys.output))
        write_reports(result, keys.report, keys.markdown)
        if args.json:
            print_json(as_json(result.findings))
        elif keys.markdown != STDOUT:
            print_sections(all_sections(result.findings) if args.full else result.sections())
        # Last, so that a tracking server that is down loses nothing.
        if keys.mlflow:
            log.info("MLflow has it as the run %s", result.to_mlflow(keys.mlflow.experiment))
        return 0 if result.verdict in (None, PASS) else GATE_FAILED


def record_refusal(args: Namespace, job: Job, error: ConfigError) -> None:
    """Records the failure of a job whose settings were refused before there was a session."""
    # Neither that error, which the caller raises, nor one that keeps it from being recorded may leave here.
    with suppress(Exception), _recording(args, open_session(args, job.keys.spark), job):
        raise error


def write_reports(result: Result, report: str | None, markdown: str | None) -> None:
    for path, render in ((report, result.to_html), (markdown, result.to_markdown)):
        if path == STDOUT:
            print_text(render().rstrip("\n"))
        elif path:
            render(path)
            log.info("Wrote %s", redact(path))


def empty_folder(spark: SparkSession, path: str) -> str:
    """Returns the folder's full path, and refuses one that holds files."""
    paths.check_outlasts_driver(spark, path, "The folder")
    folder = paths.qualify(spark, path)
    if paths.list_files(spark, folder, recursive=True):
        raise ConfigError(f"{folder} already holds files, and is left untouched. Remove it, or give another --output.")
    return folder


def write_parquet(rows: DataFrame, folder: str) -> None:
    log.info("Writing %s", redact(folder))
    with explaining_spark_errors():
        rows.write.mode("append").parquet(folder)


def _recording(args: Namespace, spark: SparkSession, job: Job) -> AbstractContextManager[None]:
    if not job.keys.output:
        return nullcontext()
    location = Location.open(spark, job.keys.output)
    if not args.is_borrowed:
        _check_catalog_lasts(location)
    return recording(location, job.run, single_writer=job.keys.single_writer)


def _check_catalog_lasts(location: Location) -> None:
    if location.is_in_session_catalog() and setting(location.spark, "spark.sql.catalogImplementation") == "in-memory":
        raise ConfigError(
            f"{location} names a catalog schema, but this session's catalog is temporary, so the run would be lost. "
            f"Give a path, such as ./{location}, or set spark.sql.catalogImplementation=hive."
        )
