"""The command line. PySpark is imported only once there is work for it."""

import logging
import sys
import warnings
from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from typing import Any

from sparkrec.api.task import TASKS
from sparkrec.cli.task_verb import TaskVerb
from sparkrec.cli.verbs import compare, demo, history, inspect, metrics, prune, report, run, sample_candidates, split
from sparkrec.errors import SparkrecError, exit_status, needing_pyspark
from sparkrec.report.section import say, shown, visible
from sparkrec.secrets import redact
from sparkrec.version import __version__

INTERRUPTED = 130

_MODULES = (run, split, sample_candidates, history, compare, inspect, report, prune, metrics, demo)
_STATUS = "Exit status: 0 done, 1 failed, 2 bad input or config, 3 a gate failed."


def main(argv: Sequence[str] | None = None) -> None:
    """Returns on success, since on Databricks even `sys.exit(0)` can fail a task."""
    args = build_parser().parse_args(argv)
    level = logging.WARNING if getattr(args, "quiet", False) else logging.INFO
    try:
        with shown(logging.getLogger("sparkrec"), sys.stderr, level), warnings.catch_warnings(), needing_pyspark():
            warnings.simplefilter("ignore", FutureWarning)
            status = args.run_verb(args)
    except KeyboardInterrupt:
        status = INTERRUPTED
    except Exception as error:
        if getattr(args, "debug", False):
            raise
        status = _complain(error)
    if status:
        raise SystemExit(status)


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="sparkrec", description="Tells you how good your recommender is.", epilog=_STATUS)
    parser.add_argument("--version", action="version", version=f"sparkrec {__version__}")
    parsers = parser.add_subparsers(dest="verb", required=True, metavar="VERB")
    for name, docstring, verb in _verbs():
        summary = " ".join(str(docstring).partition("\n\n")[0].split())
        own = parsers.add_parser(name.replace("_", "-"), help=summary, description=summary, allow_abbrev=False)
        own.set_defaults(run_verb=verb.run)
        verb.add_flags(own)
    return parser


def _complain(error: Exception) -> int:
    if isinstance(error, SparkrecError):
        message = str(error)
    else:
        lines = [
            line.strip() for line in str(error).splitlines() if line.strip() and not line.strip().startswith("at ")
        ]
        message = redact(f"{type(error).__name__}: {' '.join(lines[:2])[:600]} (--debug shows the stack trace)")
    say("sparkrec: " + "\n".join(map(visible, message.split("\n"))), sys.stderr)
    return exit_status(error)


def _verbs() -> Iterator[tuple[str, str | None, Any]]:
    yield from ((name, task.config.__doc__, TaskVerb(task)) for name, task in TASKS.items())
    yield from ((module.__name__.rpartition(".")[2], module.__doc__, module) for module in _MODULES)
