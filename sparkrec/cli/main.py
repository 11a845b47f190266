"""The command line. PySpark is imported only once there is work for it."""

import logging
import os
import sys
import time
import warnings
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from sparkrec.cli import flags
from sparkrec.cli.output import print_sections
from sparkrec.cli.parser import build_parser
from sparkrec.errors import SetupError, SparkrecError
from sparkrec.report.glossary import explain_metric, list_metrics
from sparkrec.report.section import visible
from sparkrec.secrets import redact
from sparkrec.spec.job.job import parse_job

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


def main(argv: Sequence[str] | None = None) -> None:
    """Returns on success, since on Databricks even `sys.exit(0)` can fail a task."""
    args = build_parser().parse_args(argv)
    logger, handler = logging.getLogger("sparkrec"), _Progress()
    logger.addHandler(handler)
    logger.setLevel(logging.WARNING if getattr(args, "quiet", False) else logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            status = _run(args)
    except KeyboardInterrupt:
        status = INTERRUPTED
    except Exception as error:
        if getattr(args, "debug", False):
            raise
        status = _complain(error)
    finally:
        logger.removeHandler(handler)
    if status:
        raise SystemExit(status)


class _Progress(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._start = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        print(f"[{time.monotonic() - self._start:4.0f}s] {visible(record.getMessage())}", file=sys.stderr, flush=True)


def _complain(error: Exception) -> int:
    if isinstance(error, SparkrecError):
        message = str(error)
    else:
        lines = [
            line.strip() for line in str(error).splitlines() if line.strip() and not line.strip().startswith("at ")
        ]
        message = redact(f"{type(error).__name__}: {' '.join(lines[:2])[:600]} (--debug shows the stack trace)")
    print("sparkrec:", "\n".join(map(visible, message.split("\n"))), file=sys.stderr)
    return BAD_INPUT if isinstance(error, SparkrecError) and not isinstance(error, SetupError) else FAILED


def _run(args: Namespace) -> int:
    if args.verb == "metrics":
        print_sections([explain_metric(args.metric)] if args.metric else list_metrics())
        return 0
    job = None
    if args.verb == "run":
        job = parse_job(flags.run_document(args, _job_file(args)), args.job)
        if args.check:
            print(f"{args.job} is a valid job. Its sources were not read.")
            return 0
    elif args.verb in ("evaluate", "impact"):
        document = flags.evaluate_document(args) if args.verb == "evaluate" else flags.impact_document(args)
        job = parse_job(document, "The arguments")
    from sparkrec.cli import verbs

    return verbs.run_job(args, job) if job else verbs.OTHERS[args.verb](args)


def _job_file(args: Namespace) -> Path:
    """In client mode, `spark-submit --files` leaves its files in a folder of Spark's."""
    if Path(args.job).exists() or "PYSPARK_GATEWAY_PORT" not in os.environ:
        return Path(args.job)
    from pyspark import SparkFiles

    from sparkrec.cli.verbs import open_session

    open_session(args)
    return Path(SparkFiles.get(args.job))
