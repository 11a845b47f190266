"""The row that records an attempt that ended without a stored run."""

from datetime import datetime
from typing import Annotated, TypedDict

from sparkrec.errors import BAD_INPUT
from sparkrec.findings.table import Stamps, Table


class FailureRow(TypedDict):
    failed_at: Annotated[datetime, "When the attempt ended"]
    exit_status: Annotated[int, "The command's exit status: 2 if the attempt was refused, and 1 if it failed", "INT"]
    fault: Annotated[str, "The kind of failure: settings, input, store or setup, and crash for anything else"]
    error_type: Annotated[str, "The exception's class. Its message may quote the data, and is not stored."]
    sparkrec_version: Annotated[str, "The version that made the attempt"]


FAILURES = Table("failures", "One row per attempt that was refused or failed", FailureRow, ("failed_at", "fault"))


class Failure(Stamps, FailureRow):
    """A stored row of `failures`."""


def in_words(failure: FailureRow) -> str:
    return f"{'refused' if failure['exit_status'] == BAD_INPUT else 'failed'} ({failure['fault']})"
