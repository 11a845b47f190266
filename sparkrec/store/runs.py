"""The `runs` table, and whether the other tables hold what it says."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime, timezone

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.findings.findings import Findings
from sparkrec.findings.runs import RUNS
from sparkrec.findings.table import STAMPS
from sparkrec.findings.tables import SCHEMA_VERSION
from sparkrec.records import Record
from sparkrec.spark import sql
from sparkrec.spark.frames import aggregate, to_records, union
from sparkrec.spec.dates import from_micros
from sparkrec.spec.identity import Run
from sparkrec.store.location import Location
from sparkrec.version import __version__

_JSON_COLUMNS = ("tables", "config", "inputs", "diagnostics", "details")
_TIME_COLUMNS = ("started_at", "finished_at")


def run_row(findings: Findings, tables: Record) -> Record:
    described = {name: tables if name == "tables" else getattr(findings, name) for name in _JSON_COLUMNS}
    return {name: json.dumps(value, default=str, ensure_ascii=False) for name, value in described.items()} | {
        "started_at": findings.started_at,
        "finished_at": datetime.now(timezone.utc),
        "verdict": findings.verdict,
        "sparkrec_version": __version__,
        "schema_version": SCHEMA_VERSION,
    }


def read_runs(location: Location, where: str = "true", limit: int | None = None) -> list[Record]:
    """The latest first: the greatest `as_of`, then the last to finish."""
    if not location.has(RUNS.name):
        return []
    # `collect` would give times in the driver's zone, without saying which that is.
    runs = (
        location.read(RUNS.name)
        .where(where)
        .withColumns({name: F.expr(f"unix_micros({name})") for name in _TIME_COLUMNS})
    )
    if limit is not None:
        runs = runs.orderBy(F.desc("as_of"), F.desc("finished_at")).limit(limit)
    return [
        row
        | {name: json.loads(row[name]) for name in _JSON_COLUMNS}
        | {name: from_micros(row[name], "UTC") for name in _TIME_COLUMNS}
        for row in sorted(to_records(runs), key=lambda row: (row["as_of"], row["finished_at"]), reverse=True)
    ]


def find_run(location: Location, run_id: str) -> Record | None:
    return next(iter(read_runs(location, sql.is_one_of("run_id", [run_id]))), None)


def identity(row: Record) -> Run:
    return Run(**{name: row[name] for name in STAMPS})


def holdings(frames: Mapping[str, DataFrame], where: str) -> dict[str, list[Record]]:
    """By run id: how many `rows` of which attempt each `table` holds."""
    stamped = [frame.where(where).selectExpr(f"'{table}' AS table", *STAMPS) for table, frame in frames.items()]
    found = defaultdict(list)
    for row in to_records(aggregate(union(stamped), ["table", *STAMPS], "count(*) AS rows")) if stamped else []:
        found[row["run_id"]].append(row)
    return found


def is_whole(run: Record, held: Sequence[Record]) -> bool:
    if any(row["attempt_id"] != run["attempt_id"] for row in held):
        return False
    counts = {row["table"]: row["rows"] for row in held}
    for table in counts.keys() | run["tables"].keys():
        promised = run["tables"].get(table, {"rows": 0})
        if counts.get(table, 0) not in (promised["rows"], promised.get("rows_before_prune")):
            return False
    return True
