"""The row that records a run."""

from datetime import datetime
from typing import Annotated, TypedDict

from sparkrec.findings.table import Table


class RunRow(TypedDict):
    finished_at: Annotated[datetime, "When this row was written"]
    tables: Annotated[str, "JSON: each table's Delta version and row count"]
    sparkrec_version: Annotated[str, "The version that wrote the run"]
    schema_version: Annotated[int, "The version of the tables' format", "INT"]
    started_at: Annotated[datetime, "When the attempt began"]
    verdict: Annotated[str | None, "The gate's verdict; NULL without a gate"]
    config: Annotated[str, "JSON: the resolved settings"]
    inputs: Annotated[str, "JSON: each input, with its Delta version and how its columns were read"]
    diagnostics: Annotated[str, "JSON: who and what was counted, per model"]
    details: Annotated[str, "JSON: the split's sizes and the event log's checks"]


RUNS = Table("runs", "One row per run, written last", RunRow, ("finished_at", "tables", "sparkrec_version"))
