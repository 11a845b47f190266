"""The command line. PySpark is imported only once there is work for it."""

import logging
import sys
import time
import warnings
from collections.abc import Sequence

from sparkrec.cli.parser import build_parser
from sparkrec.errors import SetupError, SparkrecError
from sparkrec.report.section import visible
from sparkrec.secrets import redact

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
            status = args.run_verb(args)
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
        message = visible(redact(record.getMessage()))
        print(f"[{time.monotonic() - self._start:4.0f}s] {message}", file=sys.stderr, flush=True)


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
