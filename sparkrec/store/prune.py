"""Removes per-user rows, and keeps everything else of their runs."""

import json
from collections.abc import Sequence
from datetime import date
from functools import partial
from typing import NamedTuple

from sparkrec.engine import sql
from sparkrec.engine.errors import writing
from sparkrec.engine.frames import union
from sparkrec.errors import ConfigError, suggest
from sparkrec.findings.runs import RUNS
from sparkrec.findings.tables import LARGE
from sparkrec.store import commits, guards, runs
from sparkrec.store.erase import erase
from sparkrec.store.location import Location
from sparkrec.store.runs import Holding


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


def _check_job(location: Location, name: str, tables: Sequence[str]) -> None:
    """A mistyped name must not look as if there were nothing to erase."""
    names = union([location.read(table).select("name") for table in tables]).distinct()
    if name not in (jobs := [row["name"] for row in names.collect()]):
        raise ConfigError(f"{location} has no job called {name!r}. {suggest(name, jobs)}")


def _deletion(table: str, where: str, user: str | None) -> str:
    """Delta writes a statement's condition into its log. So a user's id comes as the source of a MERGE, which it
    does not write there."""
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
