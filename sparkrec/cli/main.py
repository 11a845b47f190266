"""The command line. PySpark is imported only once there is work for it."""

import logging
import sys
import warnings
from collections.abc import Sequence

from sparkrec.cli.parser import build_parser
from sparkrec.errors import SparkrecError, exit_status, needing_pyspark
from sparkrec.report.progress import shown
from sparkrec.report.section import visible
from sparkrec.report.streams import say
from sparkrec.secrets import redact

INTERRUPTED = 130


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
