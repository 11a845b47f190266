"""Run a job file, as a scheduler does."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from sparkrec.api.job_file import parse_job
from sparkrec.cli.flags import add_outputs, add_session, many, switch
from sparkrec.cli.output import print_text
from sparkrec.cli.task_verb import checked_job, job_keys
from sparkrec.config.document import apply_setting, parse_document, read_document
from sparkrec.records import Record


def add_flags(verb: ArgumentParser) -> None:
    verb.add_argument(
        "job",
        metavar="JOB.yaml",
        help="the job file: a local path, a URL that Spark can read, or a file given to spark-submit --files",
    )
    many(verb, "--set", "KEY=VALUE", "change a key, such as as_of=2026-09-01 or recs.als=path")
    switch(verb, "--check", "check the job file without running it; a local file is checked without Spark")
    add_outputs(verb)
    add_session(verb)


def run(args: Namespace) -> int:
    document = _with_flags(args, _read(args))
    if args.check:
        parse_job(document, args.job)
        print_text(f"{args.job} is a valid job. Its sources were not read.")
        return 0
    job = checked_job(args, document, args.job)
    from sparkrec.cli.session import run_job

    return run_job(args, job)


def _with_flags(args: Namespace, written: Record) -> Record:
    document = {"name": Path(args.job).stem} | written
    for assignment in args.set:
        apply_setting(document, assignment)
    flags = job_keys(args)
    if "labels" in flags and isinstance(document.get("labels"), dict):
        flags["labels"] = document["labels"] | flags["labels"]
    # Either flag overrules what the file says of a finished run.
    return document | ({"replace": None, "reuse": None} if args.replace or args.reuse else {}) | flags


def _read(args: Namespace) -> Record:
    """The job file, from this machine if it is here."""
    is_url, is_submitted = ":/" in args.job, "PYSPARK_GATEWAY_PORT" in os.environ
    if Path(args.job).exists() or not (is_url or is_submitted):
        return read_document(Path(args.job))
    from sparkrec.cli.session import open_session
    from sparkrec.engine.documents import read_job_file

    return parse_document(read_job_file(open_session(args), args.job), args.job)
