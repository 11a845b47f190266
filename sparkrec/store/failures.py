"""The `failures` table, which shows the nights that have no run."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timezone
from typing import cast

from pyspark.sql import DataFrame, SparkSession

from sparkrec.config.identity import Run
from sparkrec.engine.errors import first_sentence
from sparkrec.engine.frames import to_frame
from sparkrec.errors import ConfigError, InputError, RunExistsError, SetupError, StoreError, exit_status
from sparkrec.findings.rows import FAILURES, Failure, FailureRow
from sparkrec.secrets import redact
from sparkrec.store import commits, guards
from sparkrec.store.location import Location
from sparkrec.store.runs import records_in_utc
from sparkrec.version import __version__

log = logging.getLogger(__name__)

_FAULTS = {ConfigError: "settings", InputError: "input", StoreError: "store", SetupError: "setup"}
# Set on an error that has been dealt with, so that it makes one row however many blocks it passes through.
_IS_RECORDED = "_sparkrec_is_recorded"


@contextmanager
def recording(location: Location, run: Run, *, single_writer: bool) -> Iterator[None]:
    """Records an error in the block, and then lets it go on as it was."""
    try:
        yield
    except Exception as error:
        _record(location, run, error, single_writer=single_writer)
        raise


def ensure_table(location: Location, run: Run) -> None:
    """Makes the table, so that a query for failures also runs where there has been none."""
    if not location.has(FAILURES.name):
        commits.append_rows(location, FAILURES, run, _frame(location.spark, []))


def read_failures(location: Location, where: str) -> list[Failure]:
    """Reads rows of `failures`, oldest first."""
    rows = records_in_utc(location.read(FAILURES.name).where(where)) if location.has(FAILURES.name) else []
    return sorted(cast(list[Failure], rows), key=lambda row: row["failed_at"])


def _record(location: Location, run: Run, error: Exception, *, single_writer: bool) -> None:
    """Adds the row, and never raises. A location that could not take the run gets none, nor does a finished run."""
    if isinstance(error, RunExistsError) or hasattr(error, _IS_RECORDED):
        return
    setattr(error, _IS_RECORDED, True)
    try:
        guards.check_safe(location, single_writer=single_writer)
        guards.check_ours(location)
        guards.check_writable(location)
        with location.locked():
            commits.append_rows(location, FAILURES, run, _frame(location.spark, [_row(error)]))
    except Exception as obstacle:  # Whatever it is, it must not take the place of the error.
        if str(obstacle) != str(error):
            log.warning("This failure is not recorded in %s: %s", location, redact(first_sentence(obstacle)))


def _row(error: Exception) -> FailureRow:
    return FailureRow(
        failed_at=datetime.now(timezone.utc),
        exit_status=exit_status(error),
        fault=next((fault for kind, fault in _FAULTS.items() if isinstance(error, kind)), "crash"),
        error_type=type(error).__name__,
        sparkrec_version=__version__,
    )


def _frame(spark: SparkSession, rows: list[FailureRow]) -> DataFrame:
    return to_frame(spark, rows, FAILURES.types(stamped=False))
