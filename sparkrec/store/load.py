"""Reads stored runs, and never a mixture of attempts."""

from pyspark.sql import DataFrame

from sparkrec.errors import StoreError
from sparkrec.findings.decisions import SUMMARY
from sparkrec.findings.findings import Findings
from sparkrec.findings.runs import RUNS
from sparkrec.findings.table import STAMPS
from sparkrec.findings.tables import LARGE
from sparkrec.records import EVERYONE, Record, having
from sparkrec.spark import sql
from sparkrec.spark.frames import to_records
from sparkrec.spec.identity import Run
from sparkrec.store import guards, runs
from sparkrec.store.location import Location

_TREND_RUNS = 90


def _pinned(location: Location) -> dict[str, DataFrame]:
    """Each table as it is now, so that what is checked is what is read."""
    tables = guards.require_tables(location)
    return {name: location.read(name, location.version(name)) for name in tables if name != RUNS.name}


def _of_job(name: str | None) -> str:
    return "true" if name is None else sql.is_one_of("name", [name])


def load_findings(location: Location, name: str | None, run_id: str | None) -> tuple[Findings, dict[str, DataFrame]]:
    wanted = _of_job(name) + ("" if run_id is None else f" AND {sql.is_one_of('run_id', [run_id])}")
    frames = _pinned(location)
    run = next(iter(runs.read_runs(location, wanted, limit=1)), None)
    this_run = sql.is_one_of("run_id", [run["run_id"]]) if run else wanted
    held = runs.holdings(frames, this_run)
    if not run and not held:
        which = "".join(
            f" {what} {value!r}" for what, value in (("of the job", name), ("with the id", run_id)) if value
        )
        raise StoreError(f"{location} holds no run{which}. `sparkrec history` lists the runs.")
    if not run or not runs.is_whole(run, held[run["run_id"]]):
        unfinished = run["run_id"] if run else next(iter(held))
        raise StoreError(f"The run {unfinished!r} in {location} is unfinished: it is being written, or needs a retry.")
    rows = {row["table"]: frames[row["table"]].where(this_run).drop(*STAMPS) for row in held[run["run_id"]]}
    large = {name: rows.pop(name) for name in LARGE if name in rows}
    findings = Findings(
        {table: to_records(frame) for table, frame in rows.items()},
        **{column: run[column] for column in ("diagnostics", "details", "config", "inputs", "started_at")},
        run=runs.identity(run),
    )
    return findings.in_order(), large


def load_trend(location: Location, run: Run, metric: str, k: int | None) -> list[Record]:
    """One figure from the job's last finished run of each date, up to this run's, oldest first."""
    earlier = runs.read_runs(location, f"{_of_job(run.name)} AND as_of <= DATE '{run.as_of}'", _TREND_RUNS)
    figure = f"segment = '{EVERYONE}' AND metric = {sql.text(metric)} AND k <=> {k or 'NULL'}"
    of_runs = sql.is_one_of("run_id", [row["run_id"] for row in earlier])
    rows = to_records(location.read(SUMMARY.name).where(f"{of_runs} AND {figure}"))
    by_date = {
        row["as_of"]: found for row in reversed(earlier) if (found := having(rows, attempt_id=row["attempt_id"]))
    }
    by_date[run.as_of] = having(rows, attempt_id=run.attempt_id)
    return [row for day in sorted(by_date) for row in by_date[day]]


def load_history(location: Location, name: str | None, limit: int) -> list[Record]:
    """The latest runs, finished or not. A finished one has the `summary` of everyone."""
    frames = _pinned(location)
    found = runs.read_runs(location, _of_job(name), limit)
    listed = sql.is_one_of("run_id", [run["run_id"] for run in found])
    held = runs.holdings(frames, listed)
    summary = (
        to_records(frames[SUMMARY.name].where(f"{listed} AND segment = '{EVERYONE}'")) if SUMMARY.name in frames else []
    )
    for run in found:
        run["is_finished"] = runs.is_whole(run, held[run["run_id"]])
        run["summary"] = having(summary, run_id=run["run_id"]) if run["is_finished"] else []
    # A first attempt that stopped has no row in `runs`. It began with a small table, so these show it.
    small = {table: frame for table, frame in frames.items() if table not in LARGE}
    if location.has(RUNS.name):
        recorded = location.read(RUNS.name).select("run_id")
        small = {table: frame.join(recorded, "run_id", "anti") for table, frame in small.items()}
    begun: list[Record] = [
        rows[0] | {"is_finished": False, "summary": []} for rows in runs.holdings(small, _of_job(name)).values()
    ]
    return sorted(begun + found, key=lambda run: run["as_of"], reverse=True)[:limit]
