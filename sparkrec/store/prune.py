"""Removes per-user rows, and keeps everything else of their runs."""

import json
from datetime import date

from sparkrec.findings.runs import RUNS
from sparkrec.findings.scores import USER_METRICS
from sparkrec.findings.table import STAMPS
from sparkrec.records import Record
from sparkrec.spark import sql
from sparkrec.spark.frames import aggregate, to_records
from sparkrec.store import commits, guards, runs
from sparkrec.store.location import Location


def prune(location: Location, *, before: date | None, user: str | None, name: str | None, act: bool) -> list[Record]:
    """Per run, the `rows` that go, or that would."""
    if USER_METRICS.name not in guards.require_tables(location):
        return []
    conditions = [
        *([f"as_of < DATE '{before}'"] if before else []),
        *(
            f"{column} = {sql.text(value)}"
            for column, value in (("user_id", user), ("name", name))
            if value is not None
        ),
    ]
    goes = " AND ".join(conditions)
    if not act:
        return _count(location, goes)
    with location.locked():
        doomed = _count(location, goes)
        if doomed:
            _delete(location, goes, doomed)
    return doomed


def _count(location: Location, goes: str) -> list[Record]:
    counted = aggregate(location.read(USER_METRICS.name).where(goes), list(STAMPS), "count(*) AS rows")
    return sorted(to_records(counted), key=lambda row: (row["as_of"], row["run_id"]))


def _delete(location: Location, goes: str, doomed: list[Record]) -> None:
    """`runs` allows both counts while the rows go, so a prune that is killed leaves every run finished."""
    of_runs = sql.is_one_of("run_id", [row["run_id"] for row in doomed])
    going = {row["attempt_id"]: row["rows"] for row in doomed}
    held = runs.holdings({USER_METRICS.name: location.read(USER_METRICS.name)}, of_runs)
    during, after = {}, {}
    for run in runs.read_runs(location, of_runs):
        now, promised = held[run["run_id"]][0]["rows"], run["tables"].get(USER_METRICS.name, {})
        if run["attempt_id"] in going and now in (promised.get("rows"), promised.get("rows_before_prune")):
            left = {"version": promised["version"], "rows": now - going[run["attempt_id"]], "pruned": True}
            after[run["attempt_id"]] = run["tables"] | {USER_METRICS.name: left}
            during[run["attempt_id"]] = run["tables"] | {USER_METRICS.name: left | {"rows_before_prune": now}}
    _record(location, during)
    _execute(location, f"DELETE FROM {location.reference(USER_METRICS.name)} WHERE {of_runs} AND {goes}")
    _record(location, after)


def _record(location: Location, tables: dict[str, Record]) -> None:
    if tables:
        cases = " ".join(f"WHEN {sql.text(attempt)} THEN {sql.text(json.dumps(t))}" for attempt, t in tables.items())
        where = sql.is_one_of("attempt_id", list(tables))
        _execute(
            location, f"UPDATE {location.reference(RUNS.name)} SET tables = CASE attempt_id {cases} END WHERE {where}"
        )


def _execute(location: Location, statement: str) -> None:
    commits.retrying(lambda: location.spark.sql(statement))
