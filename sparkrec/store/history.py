"""Lists a location's runs, finished or not."""

from dataclasses import dataclass

from sparkrec.config.identity import Run
from sparkrec.engine import sql
from sparkrec.findings.decisions import SUMMARY
from sparkrec.findings.findings import Findings
from sparkrec.findings.runs import RUNS
from sparkrec.findings.tables import LARGE
from sparkrec.records import EVERYONE, having
from sparkrec.store import runs
from sparkrec.store.load import findings_of, of_job, pinned_tables, small_rows
from sparkrec.store.location import Location
from sparkrec.store.runs import StoredRun


@dataclass(frozen=True)
class ListedRun:
    """`row` is the run's row in `runs`, if it has one. Only a finished run has `findings`: everyone's summary."""

    run: Run
    row: StoredRun | None = None
    findings: Findings | None = None


def load_history(location: Location, name: str | None, limit: int) -> list[ListedRun]:
    """The latest runs first."""
    frames = pinned_tables(location)
    found = runs.read_runs(location, of_job(name), limit)
    of_runs = sql.is_one_of("run_id", [run["run_id"] for run in found])
    held, summary = runs.holdings(frames, of_runs), []
    if SUMMARY.name in frames:
        summary = small_rows(SUMMARY.name, frames[SUMMARY.name].where(f"{of_runs} AND segment = '{EVERYONE}'"))
    listed = []
    for row in found:
        findings = findings_of(row, {SUMMARY.name: having(summary, run_id=row["run_id"])})
        is_finished = runs.is_finished(location, row, held[row["run_id"]])
        listed.append(ListedRun(runs.identity(row), row, findings if is_finished else None))
    # A first attempt that stopped has no row in `runs`. It began with a small table, so these show it.
    small = {table: frame for table, frame in frames.items() if table not in LARGE}
    if location.has(RUNS.name):
        recorded = location.read(RUNS.name).select("run_id")
        small = {table: frame.join(recorded, "run_id", "anti") for table, frame in small.items()}
    begun = [ListedRun(runs.identity(rows[0])) for rows in runs.holdings(small, of_job(name)).values()]
    return sorted(begun + listed, key=lambda each: each.run.as_of, reverse=True)[:limit]
