"""The `runs` table, and whether the other tables hold what it says."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime, timezone
from typing import TypedDict, cast

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.config.dates import from_micros
from sparkrec.config.identity import Run
from sparkrec.engine import sql
from sparkrec.engine.frames import aggregate, collect, to_records, union
from sparkrec.findings.diagnostics import Diagnostics
from sparkrec.findings.findings import Findings
from sparkrec.findings.rows import RUNS, SCHEMA_VERSION, RunRow
from sparkrec.findings.table import STAMPS, Stamps
from sparkrec.records import Record
from sparkrec.store import commits
from sparkrec.store.commits import Written
from sparkrec.store.location import Location
from sparkrec.version import __version__

_JSON_COLUMNS = ("tables", "config", "inputs", "diagnostics", "details")
_WIDENING = 4


class StoredRun(Stamps):
    """A row of `runs`, with its JSON parsed."""

    started_at: datetime
    finished_at: datetime
    verdict: str | None
    tables: dict[str, Written]
    config: Record
    inputs: list[Record]
    diagnostics: Diagnostics
    details: Record


class Holding(TypedDict):
    """How many `rows` of one attempt a `table` holds."""

    table: str
    run_id: str
    attempt_id: str
    name: str
    as_of: date
    rows: int


def run_row(findings: Findings, tables: Mapping[str, Written]) -> RunRow:
    def as_json(value: object) -> str:
        return json.dumps(value, default=str, ensure_ascii=False)

    return RunRow(
        finished_at=datetime.now(timezone.utc),
        tables=as_json(tables),
        sparkrec_version=__version__,
        schema_version=SCHEMA_VERSION,
        started_at=findings.started_at,
        verdict=findings.verdict,
        config=as_json(findings.config),
        inputs=as_json(findings.inputs),
        diagnostics=as_json(findings.diagnostics),
        details=as_json(findings.details),
    )


def update(location: Location, of_runs: str, values: Mapping[str, Mapping[str, str]]) -> None:
    """Sets columns of `runs`. `values` has each column's new text by attempt, and `of_runs` picks their partitions."""
    attempts = sorted({attempt for by_attempt in values.values() for attempt in by_attempt})
    if not attempts:
        return
    changes = []
    for column, by_attempt in values.items():
        cases = " ".join(f"WHEN {sql.text(attempt)} THEN {sql.text(text)}" for attempt, text in by_attempt.items())
        changes.append(f"{column} = CASE attempt_id {cases} ELSE {column} END")
    where = f"{of_runs} AND {sql.is_one_of('attempt_id', attempts)}"
    statement = f"UPDATE {location.reference(RUNS.name)} SET {', '.join(changes)} WHERE {where}"
    commits.retrying(lambda: location.spark.sql(statement))


def read_runs(location: Location, where: str) -> list[StoredRun]:
    """Reads rows of `runs`, latest first: the greatest `as_of`, and then the last to finish."""
    return _rows(location.read(RUNS.name).where(where)) if location.has(RUNS.name) else []


def latest_runs(location: Location, where: str, *, days: int, until: date = date.max) -> Iterator[StoredRun]:
    """Yields what `read_runs` would, for a caller that wants only the first few and expects them within `days`.

    Each run has a file of its own. Delta's log knows each file's date, so older files are opened only on demand.
    """
    if not location.has(RUNS.name):
        return
    runs = location.read(RUNS.name)
    [(first, last)] = runs.selectExpr("min(as_of)", "max(as_of)").collect()
    if first is None:
        return
    end = min(last, until).toordinal()
    while end >= first.toordinal():
        start = max(end - days, first.toordinal())
        dates = f"as_of BETWEEN DATE '{date.fromordinal(start)}' AND DATE '{date.fromordinal(end)}'"
        yield from _rows(runs.where(f"{dates} AND ({where})"))
        end, days = start - 1, _WIDENING * (days + 1)


def order(row: StoredRun) -> tuple[date, datetime]:
    return row["as_of"], row["finished_at"]


def records_in_utc(frame: DataFrame) -> list[Record]:
    """Collects rows with their times in UTC. `collect` alone gives the driver's zone, without saying which that is."""
    times = [name for name, kind in frame.dtypes if kind == "timestamp"]
    rows = to_records(frame.withColumns({name: F.unix_micros(sql.identifier(name)) for name in times}))
    return [row | {name: from_micros(row[name], "UTC") for name in times if row[name] is not None} for row in rows]


def find_run(location: Location, run_id: str) -> StoredRun | None:
    return next(iter(read_runs(location, sql.is_one_of("run_id", [run_id]))), None)


def identity(row: Stamps) -> Run:
    return Run(row["run_id"], row["attempt_id"], row["name"], row["as_of"])


def holdings(frames: Mapping[str, DataFrame], where: str) -> dict[str, list[Holding]]:
    """Counts what the tables hold of each run, by the run's id."""
    stamped = [frame.where(where).selectExpr(f"'{table}' AS table", *STAMPS) for table, frame in frames.items()]
    found = defaultdict(list)
    for row in collect(aggregate(union(stamped), ["table", *STAMPS], "count(*) AS rows"), Holding) if stamped else []:
        found[row["run_id"]].append(row)
    return found


def deleted_rows(run: StoredRun, held: Sequence[Holding]) -> dict[str, int]:
    """Returns by table how many rows fewer it holds than the run's row says."""
    counts = {row["table"]: row["rows"] for row in held}
    missing = {table: written["rows"] - counts.get(table, 0) for table, written in run["tables"].items()}
    return {table: rows for table, rows in missing.items() if rows > 0}


def is_finished(location: Location, run: StoredRun, held: Sequence[Holding]) -> bool:
    """True if no other attempt has written to the run since it finished. Its owner's deletions do not count."""
    if any(row["attempt_id"] != run["attempt_id"] for row in held):
        return False
    # Another attempt that has cleared a table leaves no rows to tell by, only its commit.
    emptied = deleted_rows(run, held).keys() - {row["table"] for row in held}
    last = [commits.last_commit(location, table, run["run_id"]) for table in emptied if location.has(table)]
    return all(commit is None or commit.attempt_id == run["attempt_id"] for commit in last)


def _rows(runs: DataFrame) -> list[StoredRun]:
    rows = (row | {name: json.loads(row[name]) for name in _JSON_COLUMNS} for row in records_in_utc(runs))
    return sorted(cast(Iterator[StoredRun], rows), key=order, reverse=True)
