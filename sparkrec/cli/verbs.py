"""The verbs that need Spark. Each returns its exit status."""

import logging
from argparse import Namespace
from collections.abc import Callable, Mapping
from pathlib import Path

from pyspark.sql import SparkSession

from sparkrec.api.job import execute, plan_of
from sparkrec.api.split import split
from sparkrec.cli import demo, flags
from sparkrec.cli.output import as_json, print_json, print_sections
from sparkrec.errors import ConfigError, noting, raise_faults
from sparkrec.findings.verdict import PASS
from sparkrec.report.section import Section
from sparkrec.report.sections.overview import history_section
from sparkrec.result import load_run
from sparkrec.secrets import redact
from sparkrec.spark import paths
from sparkrec.spark.errors import reading
from sparkrec.spark.session import start_session
from sparkrec.spec.columns import parse_columns
from sparkrec.spec.dates import expand, parse_date
from sparkrec.spec.job.document import read_document, split_assignment, with_dates
from sparkrec.spec.job.job import Job, parse_job
from sparkrec.spec.job.structure import structure_job
from sparkrec.spec.split import SplitPlan
from sparkrec.spec.values import check_location, check_whole
from sparkrec.store.load import load_history
from sparkrec.store.location import Location
from sparkrec.store.prune import prune

log = logging.getLogger(__name__)

GATE_FAILED = 3


def open_session(args: Namespace, settings: Mapping[str, str] | None = None) -> SparkSession:
    # PySpark logs each failed query as JSON, with its stack trace, before we can word it.
    for name in ("DataFrameQueryContextLogger", "SQLQueryContextLogger"):
        logging.getLogger(name).disabled = not args.debug
    given = dict(split_assignment(text, "--conf") for text in args.conf)
    if not hasattr(args, "is_borrowed"):
        # A notebook's session is not ours to change. One that we started to fetch the job file is.
        args.is_borrowed = SparkSession.getActiveSession() is not None
    return SparkSession.active() if args.is_borrowed else start_session({**(settings or {}), **given})


def run_job(args: Namespace, job: Job) -> int:
    spark = open_session(args, job.spec.spark)
    if job.spec.output and not args.is_borrowed:
        _check_catalog_lasts(Location.open(spark, job.spec.output))
    with execute(spark, job) as result:
        if job.spec.output:
            log.info("The run %s is in %s", job.run.run_id, redact(job.spec.output))
        for file in filter(None, (job.spec.report, job.spec.markdown)):
            log.info("Wrote %s", file)
        if args.json:
            print_json(as_json(result.findings))
        else:
            print_sections(result.sections())
        return 0 if result.verdict in (None, PASS) else GATE_FAILED


def _check_catalog_lasts(location: Location) -> None:
    conf, catalog = location.spark.conf, location.text.split(".")[0].strip("`")
    is_own_catalog = catalog == "spark_catalog" or not conf.get(f"spark.sql.catalog.{catalog}", None)
    if location.schema and is_own_catalog and conf.get("spark.sql.catalogImplementation", None) == "in-memory":
        raise ConfigError(
            f"{location} names a catalog schema, but this session's catalog ends with it, and the run would be lost. "
            f"Give a path, such as ./{location}, or set spark.sql.catalogImplementation=hive."
        )


def _demo(args: Namespace) -> int:
    folder = Path(args.output).expanduser()
    check_location(str(folder.resolve()))
    demo.check_folder(folder)
    spark = open_session(args)
    log.info("Generating a shop in %s", folder)
    file = demo.write_demo(spark, folder)
    return run_job(args, parse_job(read_document(file), str(file)))


def _split(args: Namespace) -> int:
    faults: list[str] = []
    document = with_dates(flags.split_document(args), parse_date("as_of", args.as_of), faults)
    spec, _ = structure_job(document, faults)
    with noting(faults):
        columns = parse_columns(spec.columns)
    with noting(faults):
        check_location(args.output or ".")
    raise_faults(faults, "The arguments")
    assert spec.split and spec.split.events
    spark = open_session(args)
    folders = {part: f"{paths.qualify(spark, args.output)}/{part}" for part in ("train", "test")} if args.output else {}
    for folder in folders.values():
        if paths.list_files(spark, folder, recursive=True):
            raise ConfigError(
                f"{folder} already holds files, and is left untouched. Remove it, or give another --output."
            )
    parts = split(spec.split.events.source, **vars(plan_of(SplitPlan, spec.split)), columns=columns, spark=spark)
    with reading():
        for part, folder in folders.items():
            log.info("Writing %s", folder)
            getattr(parts, part).write.mode("append").parquet(folder)
    if args.json:
        print_json(parts.counts)
    else:
        print_sections(parts.sections())
    return 0


def _history(args: Namespace) -> int:
    check_whole("--limit", args.limit, 1)
    with reading():
        runs = load_history(Location.open(open_session(args), args.location), args.name, args.limit)
    if args.json:
        print_json([{key: value for key, value in run.items() if key not in ("table", "rows")} for run in runs])
    else:
        print_sections([history_section(runs)])
    return 0


def _report(args: Namespace) -> int:
    result = load_run(open_session(args), args.location, name=args.name, run_id=args.run_id)
    if args.markdown and not args.output:
        print(result.to_markdown(), end="")
        return 0
    file = args.output or "report.html"
    (result.to_markdown if args.markdown else result.to_html)(file)
    print(file)
    return 0


def _prune(args: Namespace) -> int:
    if args.before is None and args.user is None:
        raise ConfigError("Say which rows should go: --before DATE, --user ID, or both.")
    before = None if args.before is None else parse_date("--before", expand(args.before, parse_date("", None)))
    with reading():
        location = Location.open(open_session(args), args.location)
        found = prune(location, before=before, user=args.user, name=args.name, act=bool(args.yes))
    rows = [[str(run["as_of"]), run["name"], run["run_id"], f"{run['rows']:,}"] for run in found]
    done = (
        "Delta keeps the old files until VACUUM runs on user_metrics."
        if args.yes
        else "Nothing was changed. Add --yes to delete them."
    )
    title = "Per-user rows deleted" if args.yes else "Per-user rows that would go"
    print_sections([Section(title, ["as_of", "name", "run_id", "rows"], rows, [done if rows else "None."], labels=3)])
    return 0


OTHERS: dict[str, Callable[[Namespace], int]] = {
    "demo": _demo,
    "split": _split,
    "history": _history,
    "report": _report,
    "prune": _prune,
}
