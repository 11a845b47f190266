"""Reads stored runs, and never a mixture of attempts."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame

from sparkrec.engine import sql
from sparkrec.engine.frames import to_records
from sparkrec.errors import StoreError
from sparkrec.findings.diagnostics import DIAGNOSTICS
from sparkrec.findings.findings import Findings
from sparkrec.findings.table import STAMPS
from sparkrec.findings.tables import LARGE, RESULTS
from sparkrec.records import Record
from sparkrec.store import guards, runs
from sparkrec.store.location import Location
from sparkrec.store.older_rows import filled_in
from sparkrec.store.runs import Holding, StoredRun

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StoredFindings(Findings):
    """A loaded run. Its verdict is the one in `runs`, which stands whatever rows of `gates` are deleted."""

    stored_verdict: str | None = None

    @property
    def verdict(self) -> str | None:
        return self.stored_verdict


@dataclass(frozen=True)
class RunData:
    """A run's small tables, and its large ones by name. `is_stored` says that those are read from Delta tables."""

    findings: Findings
    large_tables: Mapping[str, DataFrame]
    is_stored: bool = True


def pinned_tables(location: Location) -> dict[str, DataFrame]:
    """Each table of results as it is now, so that what is checked is what is read."""
    tables = guards.require_tables(location)
    return {name: location.read(name, location.version(name)) for name in tables if name in RESULTS}


def of_job(name: str | None) -> str:
    return "true" if name is None else sql.is_one_of("name", [name])


def load_findings(location: Location, name: str | None, run_id: str | None) -> RunData:
    """The run with this id, or else the latest one."""
    wanted = of_job(name) + ("" if run_id is None else f" AND {sql.is_one_of('run_id', [run_id])}")
    frames = pinned_tables(location)
    found = runs.latest_runs(location, wanted, days=1) if run_id is None else runs.read_runs(location, wanted)
    run = next(iter(found), None)
    this_run = sql.is_one_of("run_id", [run["run_id"]]) if run else wanted
    held = runs.holdings(frames, this_run)
    if not run and not held:
        which = "".join(
            f" {what} {value!r}" for what, value in (("of the job", name), ("with the id", run_id)) if value
        )
        raise StoreError(f"{location} holds no run{which}. `sparkrec history` lists the runs.")
    if not run or not runs.is_finished(location, run, held[run["run_id"]]):
        unfinished = run["run_id"] if run else next(iter(held))
        raise StoreError(f"The run {unfinished!r} in {location} is unfinished: it is being written, or needs a retry.")
    for table, count in runs.deleted_rows(run, held[run["run_id"]]).items():
        if table not in LARGE:
            log.warning("Of the run %s, %d rows have been deleted from %s", run["run_id"], count, table)
    return read_run(run, frames, held[run["run_id"]])


def read_run(
    run: StoredRun, frames: Mapping[str, DataFrame], held: Sequence[Holding], small: Collection[str] = RESULTS
) -> RunData:
    """A finished run, with those of its `small` tables that are wanted."""
    this_run = sql.is_one_of("run_id", [run["run_id"]])
    rows = {row["table"]: frames[row["table"]].where(this_run).drop(*STAMPS) for row in held}
    # Every run has its diagnostics in `runs`, also one from before they had a table.
    rows.pop(DIAGNOSTICS.name, None)
    large = {name: rows.pop(name) for name in LARGE if name in rows}
    return RunData(findings_of(run, {name: small_rows(name, rows[name]) for name in rows if name in small}), large)


def findings_of(run: StoredRun, tables: dict[str, list[Record]]) -> Findings:
    return StoredFindings(
        tables,
        diagnostics=run["diagnostics"],
        details=run["details"],
        config=run["config"],
        inputs=run["inputs"],
        started_at=run["started_at"],
        run=runs.identity(run),
        stored_verdict=run["verdict"],
    ).in_order()


def small_rows(table: str, frame: DataFrame) -> list[Record]:
    """A column that the stored table has not gained yet is filled in where it can be, and is otherwise None."""
    lacking = dict.fromkeys(RESULTS[table].types(stamped=False).keys() - set(frame.columns))
    return [filled_in(table, row | lacking) for row in to_records(frame)]
