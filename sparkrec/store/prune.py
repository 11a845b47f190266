"""Removes the per-user rows of old runs, and erases a user from every table and every file.

A plain VACUUM spares files for 7 days, and one without that delay would also delete the files that a writer has not
committed yet. So VACUUM is given a list of just those files that hold the id and that no writer can still commit.
"""

import json
import re
from collections.abc import Sequence
from datetime import date
from functools import partial
from typing import NamedTuple

from pyspark.sql import DataFrame, Row

from sparkrec.engine import paths, sql
from sparkrec.engine.errors import first_sentence, lack_of_space, writing
from sparkrec.engine.frames import aggregate, union
from sparkrec.engine.settings import with_defaults
from sparkrec.errors import ConfigError, suggest
from sparkrec.findings.rows import LARGE, RUNS
from sparkrec.store import commits, guards, runs
from sparkrec.store.location import Location
from sparkrec.store.redaction import with_filters_masked
from sparkrec.store.runs import Holding

_WITHOUT_DELAY = {"spark.databricks.delta.retentionDurationCheck.enabled": "false"}
# Delta itself takes a file of this age that no commit names for abandoned.
_IS_ABANDONED = "modificationTime < current_timestamp() - INTERVAL 7 DAYS"
_COLUMNS = "user_id STRING, name STRING, as_of DATE, inputs STRING, config STRING"


class Removal(NamedTuple):
    """Per run and table, the `rows` that go, or that would; and the `steps_left` until no file has an erased id."""

    rows: list[Holding]
    steps_left: list[str]


def prune(
    location: Location,
    *,
    before: date | None,
    user: str | None,
    name: str | None,
    act: bool,
    single_writer: bool = False,
) -> Removal:
    """Deletes the per-user rows of the runs `before` a date, or of one `user`. Without `act`, it only counts them."""
    if act:
        guards.check_safe(location, single_writer=single_writer)
    every_table = guards.require_tables(location)
    tables = [table for table in every_table if table in LARGE]
    conditions = [
        *([f"as_of < DATE '{before}'"] if before else []),
        *([] if name is None else [sql.is_one_of("name", [name])]),
    ]
    goes = " AND ".join([*conditions, *([] if user is None else [sql.is_one_of("user_id", [user])])])
    if name is not None:
        _check_job(location, name, [table for table in every_table if table in (RUNS.name, *LARGE)] or every_table)
    if not act:
        return Removal(_count(location, tables, goes), [])
    with location.locked(), writing(location):
        doomed = _count(location, tables, goes)
        of_runs = sql.is_one_of("run_id", list({row["run_id"] for row in doomed}))
        for table in {row["table"] for row in doomed}:
            commits.retrying(partial(commits.keep_ids_out_of_log, location, table))
            _execute(location, _deletion(location.reference(table), " AND ".join([of_runs, *conditions]), user))
        if doomed:
            _record(location, doomed, _count(location, tables, of_runs), of_runs)
        if user is None:
            return Removal(doomed, [])
        # Even where no row is left: a replaced attempt, or a prune that was stopped, leaves files behind.
        is_alone = single_writer or location.has_lock()
        return Removal(doomed, erase(location, tables, user, conditions, is_alone=is_alone))


def erase(location: Location, tables: Sequence[str], user: str, scope: Sequence[str], *, is_alone: bool) -> list[str]:
    """Returns the steps that are left for the owner, which are none if no file has the id.

    `scope` has the conditions on the runs. `is_alone` says that no other writer can be at work.
    """
    holds_id = dict.fromkeys(tables, sql.is_one_of("user_id", [user]))
    if location.has(RUNS.name):
        holds_id[RUNS.name] = _filter_names(user)
        _mask_stored_filters(location, " AND ".join([*scope, holds_id[RUNS.name]]), user)
    left = []
    for table, condition in holds_id.items():
        try:
            detail = location.spark.sql(f"DESCRIBE DETAIL {location.reference(table)}").collect()[0]
            in_scope = " AND ".join([*scope, condition])
            left += _erase_from(location, table, detail, in_scope, is_alone=is_alone)
            # Today's statistics keep one character, which says nothing of whose id it begins.
            if table in tables and len(user) > 1 and _is_in_statistics(location, detail.location, in_scope):
                left.append(
                    f"Delta's log of {table} cannot be edited, and has the id as an old file's least or greatest. "
                    "Later commits drop that entry once the log's retention, 30 days by default, has passed."
                )
        except Exception as refusal:  # Each platform refuses with an exception of its own.
            if lack_of_space(refusal):
                raise
            left.append(f"The old files of {table} stay: {first_sentence(refusal)} {_by_hand(location, table)}")
    return left


def _check_job(location: Location, name: str, tables: Sequence[str]) -> None:
    """Refuses a mistyped name, which would look as if there were nothing to erase."""
    names = union([location.read(table).select("name") for table in tables]).distinct()
    if name not in (jobs := [row["name"] for row in names.collect()]):
        raise ConfigError(f"{location} has no job called {name!r}. {suggest(name, jobs)}")


def _deletion(table: str, where: str, user: str | None) -> str:
    """Returns the statement. Delta logs a condition but not the source of a MERGE, so a user's id comes as that."""
    if user is None:
        return f"DELETE FROM {table} WHERE {where}"
    return (
        f"MERGE INTO {table} AS held USING (SELECT {sql.text(user)} AS user_id) AS erased "
        f"ON {where} AND held.user_id = erased.user_id WHEN MATCHED THEN DELETE"
    )


def _count(location: Location, tables: Sequence[str], where: str) -> list[Holding]:
    held = runs.holdings({table: location.read(table) for table in tables}, where)
    return sorted((row for rows in held.values() for row in rows), key=lambda r: (r["as_of"], r["run_id"], r["table"]))


def _record(location: Location, gone: Sequence[Holding], left: Sequence[Holding], of_runs: str) -> None:
    """Brings the row counts in `runs` up to date. A prune that is killed before this leaves its runs finished too."""
    counts = {(row["attempt_id"], row["table"]): row["rows"] for row in left}
    pruned = {(row["attempt_id"], row["table"]) for row in gone}
    cases = {}
    for run in runs.read_runs(location, of_runs):
        attempt = run["attempt_id"]
        changed = {
            table: {"version": written["version"], "rows": counts.get((attempt, table), 0), "pruned": True}
            for table, written in run["tables"].items()
            if (attempt, table) in pruned
        }
        if changed:
            cases[attempt] = json.dumps({**run["tables"], **changed})
    runs.update(location, of_runs, {"tables": cases})


def _execute(location: Location, statement: str) -> None:
    commits.retrying(lambda: location.spark.sql(statement))


def _filter_names(user: str) -> str:
    """Returns the condition that a row of `runs` has this id in a row filter."""
    # Within a literal, a quote has a backslash before it.
    word = r"(?<!\w)" + r"\\?".join(map(re.escape, user)) + r"(?!\w)"
    in_filter = sql.matches("source.`where`", word)
    # A filter that `split` has noted on its result is only in the scoring rules.
    in_rules = sql.matches("get_json_object(config, '$.rules.truth_filter')", word)
    return f"(exists(from_json(inputs, 'array<struct<`where`: string>>'), source -> {in_filter}) OR {in_rules})"


def _mask_stored_filters(location: Location, where: str, user: str) -> None:
    """Masks the id in stored filters. They may compare it with any column, and older versions stored them whole."""
    changed: dict[str, dict[str, str]] = {"config": {}, "inputs": {}}
    found = runs.read_runs(location, where)
    for run in found:
        config, inputs = with_filters_masked(run["config"], run["inputs"], user)
        if (config, inputs) != (run["config"], run["inputs"]):
            changed["config"][run["attempt_id"]] = json.dumps(config, ensure_ascii=False)
            changed["inputs"][run["attempt_id"]] = json.dumps(inputs, ensure_ascii=False)
    runs.update(location, sql.is_one_of("run_id", [run["run_id"] for run in found]), changed)


def _erase_from(location: Location, table: str, detail: Row, holds_id: str, *, is_alone: bool) -> list[str]:
    spark, reference = location.spark, location.reference(table)
    folder, suspects = detail.location, _files_that_may_hold(location, detail.location, holds_id)
    if suspects and "deletionVectors" in (detail.tableFeatures or []):
        # A deletion vector only hides a row. Its file stays in the table until it is written again.
        commits.retrying(partial(spark.sql, f"REORG TABLE {reference} APPLY (PURGE)"))
    live = set(map(_file_name, location.read(table).inputFiles())) if suspects else set()
    dead = {path: is_old for path, is_old in suspects.items() if _file_name(path) not in live}
    if not dead:
        return []
    committed = set() if is_alone else _committed(location, folder, list(map(_file_name, dead)))
    doomed = [path for path, is_old in dead.items() if is_alone or is_old or _file_name(path) in committed]
    if doomed:
        _vacuum(location, reference, doomed)
    if kept := [path for path in doomed if paths.exists(spark, path)]:
        return [f"VACUUM has kept {len(kept):,} of the old files of {table}. {_by_hand(location, table)}"]
    if uncommitted := len(dead) - len(doomed):
        return [
            f"{table} has files that may hold the id and are in no commit ({uncommitted:,}). A job may still be "
            "writing them. When none is, prune again with --single-writer, or single_writer=True."
        ]
    return []


def _files_that_may_hold(location: Location, folder: str, holds_id: str) -> dict[str, bool]:
    """Finds the files with the id, or cut short. Each comes with whether it is abandoned if no commit names it."""
    spark, changes = location.spark, f"{folder}/_change_data"
    folders = list(map(paths.escape, [folder, *([changes] if paths.exists(spark, changes) else [])]))
    options = {"recursiveFileLookup": "true", "pathGlobFilter": "*.parquet", "ignoreMissingFiles": "true"}
    listed = spark.read.options(**options).format("binaryFile").load(folders)
    rows = spark.read.options(**options, ignoreCorruptFiles="true").schema(_COLUMNS).parquet(*folders)
    by_file = rows.selectExpr("_metadata.file_name AS file", f"coalesce({holds_id}, false) AS holds_id")
    clean = aggregate(by_file, ["file"], "max(holds_id) AS holds_id").where("NOT holds_id")
    files = listed.selectExpr("path", f"{_IS_ABANDONED} AS is_old", _name_sql("path"))
    return {row.path: row.is_old for row in files.join(clean, "file", "left_anti").collect()}


def _committed(location: Location, folder: str, names: Sequence[str]) -> set[str]:
    """Returns those of the files that a commit has removed, or has recorded as change data."""
    log = _log(location, folder, "remove STRUCT<path: STRING>, cdc STRUCT<path: STRING>")
    files = log.selectExpr(_name_sql("coalesce(remove.path, cdc.path)")).where(sql.is_one_of("file", names))
    return {row.file for row in files.collect()}


def _is_in_statistics(location: Location, folder: str, holds_id: str) -> bool:
    """True if the log has the id. Older versions let Delta note each file's least and greatest id."""
    log = _log(location, folder, "add STRUCT<stats: STRING>, remove STRUCT<stats: STRING>")
    ends = f"minValues STRUCT<{_COLUMNS}>, maxValues STRUCT<{_COLUMNS}>"
    stats = log.selectExpr(f"from_json(coalesce(add.stats, remove.stats), '{ends}') AS stats")
    return not stats.selectExpr("inline(array(stats.minValues, stats.maxValues))").where(holds_id).isEmpty()


def _log(location: Location, folder: str, actions: str) -> DataFrame:
    return location.spark.read.schema(actions).json(f"{paths.escape(folder)}/_delta_log/[0-9]*.json")


def _vacuum(location: Location, reference: str, files: Sequence[str]) -> None:
    # Delta wants each of these columns to be nullable.
    inventory = (
        "SELECT nullif(path, '') AS path, try_cast('0' AS BIGINT) AS length, try_cast('false' AS BOOLEAN) AS isDir, "
        f"try_cast('0' AS BIGINT) AS modificationTime FROM explode({sql.long_array(files, 'string')}) AS files(path)"
    )
    with with_defaults(location.spark, _WITHOUT_DELAY, overrule=True):
        location.spark.sql(f"VACUUM {reference} USING INVENTORY ({inventory}) RETAIN 0 HOURS").collect()


def _by_hand(location: Location, table: str) -> str:
    reference = location.reference(table)
    return (
        f"To finish, run REORG TABLE {reference} APPLY (PURGE), and once the table's retention of 7 days by default "
        f"has passed, VACUUM {reference}."
    )


def _file_name(path: str) -> str:
    """Returns a file's name, which Delta makes unique, and which reads the same in a path and in a URL."""
    return path.rpartition("/")[2]


def _name_sql(path: str) -> str:
    return f"substring_index({path}, '/', -1) AS file"
