"""Reads stored runs, and never a mixture of attempts.

A replacement that has not finished has overwritten some of a run's tables. Their rows then come from the Delta
version before it, for as long as Delta keeps that.

Only here is a standard error taken from a stored interval, or a rule or a reason read for its words. Those are the
words that older versions wrote, so they do not change with today's messages.
"""

import logging
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame

from sparkrec.engine import delta, sql
from sparkrec.engine.frames import to_records
from sparkrec.engine.settings import with_defaults
from sparkrec.errors import StoreError
from sparkrec.findings import verdict
from sparkrec.findings.diagnostics import DIAGNOSTICS
from sparkrec.findings.findings import Findings
from sparkrec.findings.rows import LARGE, RESULTS
from sparkrec.findings.table import STAMPS
from sparkrec.records import EVERYONE, Record
from sparkrec.stats.estimates import widened_error
from sparkrec.store import commits, guards, runs
from sparkrec.store.location import Location
from sparkrec.store.redaction import with_filters_masked
from sparkrec.store.runs import Holding, StoredRun

log = logging.getLogger(__name__)

# Delta refuses a version that is over 7 days old, although its files stay for 7 days after they were replaced.
_ANY_AGE = {"spark.databricks.delta.vacuum.enforceTimeTravelWithinDeletedFileRetentionDuration": "false"}
_IS_GONE = re.compile(r"FILE_NOT_EXIST|FileNotFound|FILE_NOT_FOUND|VERSION_NOT_FOUND|time.travel|DELTA_TRUNCATED", re.I)

# The column that a table's `standard_error` is of.
_ESTIMATED = {"summary": "value", "comparisons": "difference", "item_groups": "value", "impact": "value"}
_PROJECTED = ("extra_revenue_per_day", "break_even_days")
# Words in an inconclusive verdict's reason, and its code. The first that fits counts.
_TELLING_WORDS = {
    "requests were answered": verdict.TOO_PARTIAL,
    "start the bar anew": verdict.NO_COMPARABLE_RUN,
    "has no value": verdict.NO_VALUE,
    "cannot be compared": verdict.UNRELIABLE,
    "if that is enough": verdict.TOO_PARTIAL,
    "(min_users)": verdict.TOO_FEW_USERS,
    "no interval": verdict.NO_INTERVAL,
}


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


def load_findings(location: Location, name: str | None, run_id: str | None) -> RunData:
    """Loads the run with this id, or else the latest one."""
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
    tables = finished_tables(location, run, frames, held[run["run_id"]]) if run else None
    if not run or tables is None:
        unfinished = run["run_id"] if run else next(iter(held))
        raise StoreError(f"The run {unfinished!r} in {location} is unfinished: it is being written, or needs a retry.")
    for table, count in runs.deleted_rows(run, held[run["run_id"]]).items():
        if table not in LARGE and all(row["attempt_id"] == run["attempt_id"] for row in held[run["run_id"]]):
            log.warning("Of the run %s, %d rows have been deleted from %s", run["run_id"], count, table)
    return run_data(run, tables)


def pinned_tables(location: Location) -> dict[str, DataFrame]:
    """Returns each table of results at its present version, so that what is checked is what is read."""
    tables = guards.require_tables(location)
    return {name: location.read(name, location.version(name)) for name in tables if name in RESULTS}


def of_job(name: str | None) -> str:
    return "true" if name is None else sql.is_one_of("name", [name])


def finished_tables(
    location: Location, run: StoredRun, frames: Mapping[str, DataFrame], held: Sequence[Holding]
) -> dict[str, DataFrame] | None:
    """Returns by table the rows of the attempt that `runs` names, or None if a small table's are gone for good."""
    own = {row["table"] for row in held if row["attempt_id"] == run["attempt_id"]}
    tables = {name: frames[name].where(_of_attempt(run)) for name in own}
    if runs.is_finished(location, run, held):
        return tables
    log.warning("A replacement of the run %s has not finished, so this is the attempt before it", run["run_id"])
    taken = {row["table"] for row in held}
    for name in (name for name in frames if name not in own and has_stored_rows(run, name)):
        version = _version_before_replacement(location, run, name)
        if version is None and name not in taken:  # Its owner has emptied it.
            continue
        if (rows := _rows_at(location, run, name, version)) is not None:
            tables[name] = rows
        elif name in LARGE:
            log.warning("Delta no longer has that attempt's rows of %s", name)
        else:
            return None
    return tables


def rows_of_runs(
    location: Location,
    table: str,
    wanted: Sequence[StoredRun],
    pick: Callable[[DataFrame], DataFrame] = lambda rows: rows,
) -> list[Record]:
    """Returns what `pick` takes of these runs' rows in a small table. It sees only the attempts that `runs` names."""
    if not wanted or not location.has(table):
        return []
    frame = location.read(table)
    rows = small_rows(table, pick(frame.where(_of_attempt(*wanted))))
    found = {row["attempt_id"] for row in rows}
    lacking = [run for run in wanted if run["attempt_id"] not in found and has_stored_rows(run, table)]
    # Most have simply no such rows. One query tells those from the runs that were overwritten.
    held = runs.holdings({table: frame}, _of_attempt(*lacking)) if lacking else {}
    for run in (run for run in lacking if run["run_id"] not in held):
        old = _rows_at(location, run, table, _version_before_replacement(location, run, table))
        rows += [] if old is None else small_rows(table, pick(old))
    return rows


def has_stored_rows(run: StoredRun, table: str) -> bool:
    return table in run["tables"] and run["tables"][table]["rows"] > 0


def run_data(run: StoredRun, tables: Mapping[str, DataFrame], small: Collection[str] = RESULTS) -> RunData:
    """Returns a finished run, with those of its `small` tables that are wanted."""
    rows = {name: frame.drop(*STAMPS) for name, frame in tables.items()}
    # Every run has its diagnostics in `runs`, also one from before they had a table.
    rows.pop(DIAGNOSTICS.name, None)
    large = {name: delta.resolved(rows.pop(name)) for name in LARGE if name in rows}
    return RunData(findings_of(run, {name: small_rows(name, rows[name]) for name in rows if name in small}), large)


def findings_of(run: StoredRun, tables: dict[str, list[Record]]) -> Findings:
    # Older versions stored a filter on the user whole.
    config, inputs = with_filters_masked(run["config"], run["inputs"])
    return StoredFindings(
        tables,
        diagnostics=run["diagnostics"],
        details=run["details"],
        config=config,
        inputs=inputs,
        started_at=run["started_at"],
        run=runs.identity(run),
        stored_verdict=run["verdict"],
    ).in_order()


def small_rows(table: str, frame: DataFrame) -> list[Record]:
    """Collects a small table's rows. A column that it has not gained yet is filled in where it can be, or else None."""
    lacking = dict.fromkeys(RESULTS[table].types(stamped=False).keys() - set(frame.columns))
    return [filled_in(table, row | lacking) for row in to_records(frame)]


def filled_in(table: str, row: Record) -> Record:
    """Works out what it can of the columns that were not stored. `row` has all of today's, with None in those."""
    added: Record = {}
    if table == "gates" and row["reason_code"] is None:
        added["reason_code"] = _reason_code(row)
    if table == "gates" and row["meets_limit"] is None and row["value"] is not None:
        is_floor = row["rule"].rfind(" >= ") > row["rule"].rfind(" <= ")
        added["meets_limit"] = row["value"] >= row["bound"] if is_floor else row["value"] <= row["bound"]
    if table in _ESTIMATED and row["standard_error"] is None and row.get("measure") not in _PROJECTED:
        interval, degrees = (row["ci_low"], row["ci_high"]), (row["users"] or 0) - 1
        added["standard_error"] = widened_error(row[_ESTIMATED[table]], interval, degrees)
    if table == "impact" and row["difference_standard_error"] is None and row["z"]:
        added["difference_standard_error"] = row["difference"] / row["z"]
    if table == "impact" and row["segment"] is None:
        added |= {"segment": EVERYONE, "segment_value": EVERYONE}
    return row | added


def _of_attempt(*wanted: StoredRun) -> str:
    run_ids, attempts = [run["run_id"] for run in wanted], [run["attempt_id"] for run in wanted]
    return f"{sql.is_one_of('run_id', run_ids)} AND {sql.is_one_of('attempt_id', attempts)}"


def _version_before_replacement(location: Location, run: StoredRun, table: str) -> int | None:
    """Finds the version to read. The one that `runs` names would bring back the rows that were pruned since."""
    return commits.version_before_other_attempts(location, table, runs.identity(run), run["tables"][table]["version"])


def _rows_at(location: Location, run: StoredRun, table: str, version: int | None) -> DataFrame | None:
    """Returns the run's rows in an old version of the table, or None if Delta no longer has them."""
    if version is None:
        return None
    try:
        with with_defaults(location.spark, _ANY_AGE):
            rows = delta.resolved(location.read(table, version)).where(_of_attempt(run))
        # This opens every file.
        return rows if runs.holdings({table: rows}, "true") else None
    except Exception as error:  # Py4J passes some of Delta's exceptions on as they are.
        if not _IS_GONE.search(str(error)):
            raise
        return None


def _reason_code(row: Record) -> str:
    if row["verdict"] == verdict.FAIL:
        return verdict.MISSED
    if row["verdict"] == verdict.PASS:
        return verdict.PASSED_UNSURE if "the rule passes if unsure" in row["reason"] else verdict.MET
    if row["reason"].endswith("nothing to hold it to"):
        return verdict.ZERO_BAR
    if row["verdict"] == verdict.SKIPPED:
        if row["reason"].startswith("earlier runs "):
            return verdict.NEW_SEGMENT_VALUE
        is_first_run = row["segment_value"] == EVERYONE and not row["users"]
        return verdict.NO_PREVIOUS_RUN if is_first_run else verdict.TOO_FEW_USERS
    # An off-policy estimate that is unreliable has many wordings, and never an interval.
    otherwise = verdict.UNRELIABLE if row["ci_low"] is None else verdict.UNSURE
    return next((code for words, code in _TELLING_WORDS.items() if words in row["reason"]), otherwise)
