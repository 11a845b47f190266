"""Reads why the gate stopped stored runs."""

from collections.abc import Iterable

from sparkrec.engine import sql
from sparkrec.findings.decisions import GATES
from sparkrec.findings.verdict import FAIL, INCONCLUSIVE, is_accepted
from sparkrec.records import EVERYONE, Record
from sparkrec.store import guards
from sparkrec.store.load import small_rows
from sparkrec.store.location import Location
from sparkrec.store.runs import StoredRun


def read_stops(location: Location, runs: Iterable[StoredRun]) -> list[Record]:
    """The weightiest row of `gates` of each run that was stopped, latest first."""
    stopped = [run for run in runs if not is_accepted(run["verdict"])]
    if not stopped or GATES.name not in guards.require_tables(location):
        return []
    rows = location.read(GATES.name).where(sql.is_one_of("verdict", [FAIL, INCONCLUSIVE]))
    rows = rows.where(sql.is_one_of("run_id", [run["run_id"] for run in stopped]))
    rows = rows.where(sql.is_one_of("attempt_id", [run["attempt_id"] for run in stopped]))
    order = f"verdict != '{FAIL}', segment != '{EVERYONE}', rule, segment, segment_value"
    placed = rows.selectExpr("*", f"row_number() OVER (PARTITION BY attempt_id ORDER BY {order}) AS place")
    found = small_rows(GATES.name, placed.where("place = 1").drop("place"))
    return sorted(found, key=lambda row: row["as_of"], reverse=True)
