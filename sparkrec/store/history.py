"""Lists a location's runs, finished or not."""

import math
from dataclasses import dataclass, replace
from datetime import date
from itertools import islice, takewhile

from sparkrec.config.identity import Run
from sparkrec.engine import sql
from sparkrec.findings.decisions import GATES, SUMMARY
from sparkrec.findings.failures import Failure
from sparkrec.findings.findings import Findings
from sparkrec.findings.tables import LARGE
from sparkrec.records import EVERYONE, having
from sparkrec.store import runs
from sparkrec.store.failures import read_failures
from sparkrec.store.load import findings_of, finished_tables, of_job, pinned_tables, rows_of_runs
from sparkrec.store.location import Location
from sparkrec.store.runs import StoredRun
from sparkrec.store.stops import read_stops


@dataclass(frozen=True)
class ListedRun:
    """`row` is the run's row in `runs`, if it has one. Only a finished run has `findings`.

    Those hold everyone's summary, and the weightiest row of the gate if that stopped the run.
    `failure` is that of the run's last attempt, if it was refused or failed.
    """

    run: Run
    row: StoredRun | None = None
    findings: Findings | None = None
    failure: Failure | None = None


def load_history(location: Location, name: str | None, limit: int) -> list[ListedRun]:
    """The latest runs first."""
    frames = pinned_tables(location)
    latest = runs.latest_runs(location, of_job(name), days=limit)
    found = list(islice(latest, limit))
    since = found[-1]["as_of"] if len(found) == limit else date.min
    # Left out here, the other runs of that date would look as if they had never ended.
    found += takewhile(lambda row: row["as_of"] >= since, latest)
    recent = f"{of_job(name)} AND as_of >= DATE '{since}'"
    of_runs = sql.is_one_of("run_id", [run["run_id"] for run in found])
    held = runs.holdings(frames, of_runs)
    summary = rows_of_runs(location, SUMMARY.name, found, lambda rows: rows.where(f"segment = '{EVERYONE}'"))
    tables, listed = {SUMMARY.name: summary, GATES.name: read_stops(location, found)}, []
    for row in found:
        findings = findings_of(row, {table: having(rows, run_id=row["run_id"]) for table, rows in tables.items()})
        is_finished = finished_tables(location, row, frames, held[row["run_id"]]) is not None
        listed.append(ListedRun(runs.identity(row), row, findings if is_finished else None))
    # A first attempt that stopped has no row in `runs`. It began with a small table, so these show it.
    small = {table: frame for table, frame in frames.items() if table not in LARGE}
    unrecorded = runs.holdings(small, f"{recent} AND NOT {of_runs}")
    begun = [ListedRun(runs.identity(rows[0])) for rows in unrecorded.values()]
    failed = read_failures(location, recent)
    return sorted(_with_failures(begun + listed, failed), key=_recency, reverse=True)[:limit]


def _with_failures(listed: list[ListedRun], failed: list[Failure]) -> list[ListedRun]:
    by_id = {(each.run.name, each.run.run_id): each for each in listed}
    for failure in failed:
        each = by_id.setdefault(key := (failure["name"], failure["run_id"]), ListedRun(runs.identity(failure)))
        if not each.row or each.row["finished_at"] < failure["failed_at"]:
            by_id[key] = replace(each, failure=failure)
    return list(by_id.values())


def _recency(each: ListedRun) -> tuple[date, float]:
    """A run that has not ended may still be being written, so it is its date's latest."""
    ended = each.row["finished_at"] if each.row else each.failure["failed_at"] if each.failure else None
    return each.run.as_of, ended.timestamp() if ended else math.inf
