"""Run a job file, as a scheduler does."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from sparkrec.cli.flags import add_outputs, add_session, given, many, switch
from sparkrec.records import Record
from sparkrec.spec.job.document import apply_setting, read_document
from sparkrec.spec.job.job import parse_job
from sparkrec.spec.job.keys import JobSpec


def add_flags(verb: ArgumentParser) -> None:
    verb.add_argument("job", metavar="JOB.yaml")
    many(verb, "--set", "KEY=VALUE", "change a key, such as as_of=2026-09-01 or recs.als=path")
    switch(verb, "--check", "only check the file; starts no Spark")
    add_outputs(verb)
    add_session(verb)


def run(args: Namespace) -> int:
    job = parse_job(_document(args, _job_file(args)), args.job)
    if args.check:
        print(f"{args.job} is a valid job. Its sources were not read.")
        return 0
    from sparkrec.cli.session import run_job

    return run_job(args, job)


def _document(args: Namespace, path: Path) -> Record:
    document = {"name": path.stem} | read_document(path)
    for assignment in args.set:
        apply_setting(document, assignment)
    flags = given(args, JobSpec)
    # Either flag overrules what the file says of a finished run.
    return document | ({"replace": None, "reuse": None} if args.replace or args.reuse else {}) | flags


def _job_file(args: Namespace) -> Path:
    """In client mode, `spark-submit --files` leaves its files in a folder of Spark's."""
    if Path(args.job).exists() or "PYSPARK_GATEWAY_PORT" not in os.environ:
        return Path(args.job)
    from pyspark import SparkFiles

    from sparkrec.cli.session import open_session

    open_session(args)
    return Path(SparkFiles.get(args.job))
