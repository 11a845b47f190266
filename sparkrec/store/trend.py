"""Reads a job's nights for the trend in its report."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date
from itertools import islice

from sparkrec.config.identity import Run
from sparkrec.engine import sql
from sparkrec.findings.decisions import SUMMARY
from sparkrec.findings.failures import Failure
from sparkrec.findings.findings import Findings
from sparkrec.records import EVERYONE, Record, having
from sparkrec.store import runs
from sparkrec.store.failures import read_failures
from sparkrec.store.load import of_job, rows_of_runs
from sparkrec.store.location import Location
from sparkrec.store.runs import StoredRun
from sparkrec.store.stops import read_stops

_TREND_RUNS, _MOST_FURTHER_FIGURES = 90, 3


def with_trend(location: Location, run: Run, findings: Findings) -> Findings:
    """The headline figure from the job's last finished run of each date up to this run's, and the nights without.

    The headline can stay flat on a night that the gate stops, so the figures that stopped a night come too.
    """
    earlier = list(islice(runs.latest_runs(location, of_job(run.name), days=_TREND_RUNS, until=run.as_of), _TREND_RUNS))
    rows = _summaries(location, earlier, [findings.headline])
    by_date = {
        row["as_of"]: found for row in reversed(earlier) if (found := having(rows, attempt_id=row["attempt_id"]))
    }
    by_date[run.as_of] = having(rows, attempt_id=run.attempt_id)
    since = earlier[-1]["as_of"] if len(earlier) == _TREND_RUNS else date.min
    # A night whose run has other figures has not failed.
    stored = {row["as_of"] for row in earlier} | by_date.keys()
    shown = {row["attempt_id"] for found in by_date.values() for row in found}
    stops = read_stops(location, (row for row in earlier if row["attempt_id"] in shown))
    stopping = dict.fromkeys((row["metric"], row["k"]) for row in stops)
    if further := [figure for figure in stopping if figure != findings.headline][:_MOST_FURTHER_FIGURES]:
        rows += _summaries(location, earlier, further)
    return replace(
        findings,
        trend=sorted((row for row in rows if row["attempt_id"] in shown), key=lambda row: row["as_of"]),
        stops=stops,
        failed_nights=[row for row in _last_failures(location, run, since) if row["as_of"] not in stored],
    )


def _summaries(
    location: Location, nights: Sequence[StoredRun], figures: Iterable[tuple[str, int | None]]
) -> list[Record]:
    wanted = " OR ".join(f"(metric = {sql.text(metric)} AND k <=> {k or 'NULL'})" for metric, k in figures)
    where = f"segment = '{EVERYONE}' AND ({wanted})"
    return rows_of_runs(location, SUMMARY.name, nights, lambda rows: rows.where(where))


def _last_failures(location: Location, run: Run, since: date) -> list[Failure]:
    """Of each date. Those after the run count while it is its job's latest, since it could be taken for tonight's."""
    found = {row["as_of"]: row for row in read_failures(location, f"{of_job(run.name)} AND as_of >= DATE '{since}'")}
    later = f"{of_job(run.name)} AND as_of > DATE '{run.as_of}'"
    is_outdated = any(day > run.as_of for day in found) and any(runs.latest_runs(location, later, days=1))
    return [found[day] for day in sorted(found) if day <= run.as_of or not is_outdated]
