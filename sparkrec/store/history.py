"""Lists a location's runs, with why the gate stopped any, and reads a job's trend."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import islice, takewhile

from pyspark.sql import DataFrame

from sparkrec.config.identity import Run
from sparkrec.engine import sql
from sparkrec.findings.findings import Findings
from sparkrec.findings.rows import GATES, LABELS, LARGE, SUMMARY, Failure
from sparkrec.findings.verdict import FAIL, INCONCLUSIVE, is_accepted
from sparkrec.records import EVERYONE, Record, having
from sparkrec.store import runs
from sparkrec.store.failures import read_failures
from sparkrec.store.load import findings_of, finished_tables, has_stored_rows, of_job, pinned_tables, rows_of_runs
from sparkrec.store.location import Location
from sparkrec.store.runs import StoredRun

_TREND_RUNS, _MOST_FURTHER_FIGURES = 90, 3


@dataclass(frozen=True)
class ListedRun:
    """A run as `history` lists it, with its `row` in `runs` if it has one. Only a finished run has `findings`.

    Those hold everyone's summary, the labels, and the weightiest row of the gate if that stopped the run.
    `failure` is that of the run's last attempt, if it was refused or failed.
    """

    run: Run
    row: StoredRun | None = None
    findings: Findings | None = None
    failure: Failure | None = None


def load_history(location: Location, name: str | None, limit: int) -> list[ListedRun]:
    """Lists a location's runs, latest first."""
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
    labels = rows_of_runs(location, LABELS.name, [run for run in found if has_stored_rows(run, LABELS.name)])
    tables, listed = {SUMMARY.name: summary, GATES.name: read_stops(location, found), LABELS.name: labels}, []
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


def read_stops(location: Location, runs: Iterable[StoredRun]) -> list[Record]:
    """Reads the weightiest row of `gates` of each run that was stopped, latest first."""
    stopped = [run for run in runs if not is_accepted(run["verdict"])]
    found = rows_of_runs(location, GATES.name, stopped, _weightiest)
    return sorted(found, key=lambda row: row["as_of"], reverse=True)


def with_trend(location: Location, run: Run, findings: Findings) -> Findings:
    """Adds the headline figure of the job's last finished run of each date up to this run's, and the failed nights.

    The headline can stay flat on a night that the gate stops, so the figures that stopped a night come too.
    """
    past = list(islice(runs.latest_runs(location, of_job(run.name), days=_TREND_RUNS, until=run.as_of), _TREND_RUNS))
    rows = _summaries(location, past, [findings.headline])
    by_date = {row["as_of"]: found for row in reversed(past) if (found := having(rows, attempt_id=row["attempt_id"]))}
    by_date[run.as_of] = having(rows, attempt_id=run.attempt_id)
    since = past[-1]["as_of"] if len(past) == _TREND_RUNS else date.min
    # A night whose run has other figures has not failed.
    stored = {row["as_of"] for row in past} | by_date.keys()
    shown = {row["attempt_id"] for found in by_date.values() for row in found}
    stops = read_stops(location, (row for row in past if row["attempt_id"] in shown))
    stopping = dict.fromkeys((row["metric"], row["k"]) for row in stops)
    if further := [figure for figure in stopping if figure != findings.headline][:_MOST_FURTHER_FIGURES]:
        rows += _summaries(location, past, further)
    return replace(
        findings,
        trend=sorted((row for row in rows if row["attempt_id"] in shown), key=lambda row: row["as_of"]),
        stops=stops,
        failed_nights=[row for row in _last_failures(location, run, since) if row["as_of"] not in stored],
    )


def _with_failures(listed: list[ListedRun], failed: list[Failure]) -> list[ListedRun]:
    by_id = {(each.run.name, each.run.run_id): each for each in listed}
    for failure in failed:
        each = by_id.setdefault(key := (failure["name"], failure["run_id"]), ListedRun(runs.identity(failure)))
        if not each.row or each.row["finished_at"] < failure["failed_at"]:
            by_id[key] = replace(each, failure=failure)
    return list(by_id.values())


def _recency(each: ListedRun) -> tuple[date, float]:
    """Orders the runs. One that has not ended may still be being written, so it is its date's latest."""
    ended = each.row["finished_at"] if each.row else each.failure["failed_at"] if each.failure else None
    return each.run.as_of, ended.timestamp() if ended else math.inf


def _weightiest(gates: DataFrame) -> DataFrame:
    rows = gates.where(sql.is_one_of("verdict", [FAIL, INCONCLUSIVE]))
    order = f"verdict != '{FAIL}', segment != '{EVERYONE}', rule, segment, segment_value"
    placed = rows.selectExpr("*", f"row_number() OVER (PARTITION BY attempt_id ORDER BY {order}) AS place")
    return placed.where("place = 1").drop("place")


def _summaries(
    location: Location, nights: Sequence[StoredRun], figures: Iterable[tuple[str, int | None]]
) -> list[Record]:
    wanted = " OR ".join(f"(metric = {sql.text(metric)} AND k <=> {k or 'NULL'})" for metric, k in figures)
    where = f"segment = '{EVERYONE}' AND ({wanted})"
    return rows_of_runs(location, SUMMARY.name, nights, lambda rows: rows.where(where))


def _last_failures(location: Location, run: Run, since: date) -> list[Failure]:
    """Returns each date's last failure. Later ones count while the run is its job's latest, and so seems tonight's."""
    found = {row["as_of"]: row for row in read_failures(location, f"{of_job(run.name)} AND as_of >= DATE '{since}'")}
    later = f"{of_job(run.name)} AND as_of > DATE '{run.as_of}'"
    is_outdated = any(day > run.as_of for day in found) and any(runs.latest_runs(location, later, days=1))
    return [found[day] for day in sorted(found) if day <= run.as_of or not is_outdated]
