"""Reads why the gate stopped stored runs."""

from collections.abc import Iterable

from pyspark.sql import DataFrame

from sparkrec.engine import sql
from sparkrec.findings.decisions import GATES
from sparkrec.findings.verdict import FAIL, INCONCLUSIVE, is_accepted
from sparkrec.records import EVERYONE, Record
from sparkrec.store.load import rows_of_runs
from sparkrec.store.location import Location
from sparkrec.store.runs import StoredRun


def read_stops(location: Location, runs: Iterable[StoredRun]) -> list[Record]:
    """The weightiest row of `gates` of each run that was stopped, latest first."""
    stopped = [run for run in runs if not is_accepted(run["verdict"])]
    found = rows_of_runs(location, GATES.name, stopped, _weightiest)
    return sorted(found, key=lambda row: row["as_of"], reverse=True)


def _weightiest(gates: DataFrame) -> DataFrame:
    rows = gates.where(sql.is_one_of("verdict", [FAIL, INCONCLUSIVE]))
    order = f"verdict != '{FAIL}', segment != '{EVERYONE}', rule, segment, segment_value"
    placed = rows.selectExpr("*", f"row_number() OVER (PARTITION BY attempt_id ORDER BY {order}) AS place")
    return placed.where("place = 1").drop("place")
