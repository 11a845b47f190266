"""Finds the runs that another is compared with. Only their summaries and their per-user rows are read."""

from collections.abc import Iterable, Iterator
from itertools import dropwhile, islice

from sparkrec.errors import StoreError
from sparkrec.findings.decisions import SUMMARY
from sparkrec.findings.verdict import PASS
from sparkrec.spark import sql
from sparkrec.spec.identity import Run
from sparkrec.store import runs
from sparkrec.store.load import RunData, of_job, pinned_tables, read_run
from sparkrec.store.location import Location
from sparkrec.store.runs import StoredRun

# How many of a job's rows in `runs` are looked at, at most, for a finished one.
_LOOKED_AT = 100
_RULES_ID = "get_json_object(config, '$.rules_id')"
_HAS_SCORES = "get_json_object(config, '$.models') IS NOT NULL"


def previous_run(location: Location, run: Run, rules_id: str) -> RunData | None:
    """The job's last finished run before this `as_of` with these scoring rules, of those that passed or had no gate."""
    if not location.has(SUMMARY.name):
        return None
    before = f"{of_job(run.name)} AND as_of < DATE '{run.as_of}' AND run_id != {sql.text(run.run_id)}"
    may_be_bar = f"coalesce(verdict, '{PASS}') = '{PASS}' AND coalesce({_RULES_ID} = {sql.text(rules_id)}, true)"
    found = runs.read_runs(location, f"{before} AND {may_be_bar} AND {_HAS_SCORES}", _LOOKED_AT)
    # Version 0.1 has the hash only in the rows of `summary`.
    if unknown := [row["run_id"] for row in found if "rules_id" not in row["config"]]:
        alike = location.read(SUMMARY.name).where(
            f"{sql.is_one_of('run_id', unknown)} AND rules_id = {sql.text(rules_id)}"
        )
        unlike = set(unknown) - {row.run_id for row in alike.select("run_id").distinct().collect()}
        found = [row for row in found if row["run_id"] not in unlike]
    return next(_finished(location, found), None)


def with_last_run(location: Location, run: Run) -> tuple[RunData, RunData] | None:
    """The job's last finished run before this one, whatever its verdict and its rules, and then this one."""
    found = runs.read_runs(
        location, f"{of_job(run.name)} AND as_of <= DATE '{run.as_of}' AND {_HAS_SCORES}", _LOOKED_AT
    )
    from_here = list(dropwhile(lambda row: row["attempt_id"] != run.attempt_id, found))
    two = list(islice(_finished(location, from_here), 2)) if len(from_here) > 1 else []
    return (two[1], two[0]) if len(two) == 2 and two[0].findings.run == run else None


def last_two(location: Location, name: str | None) -> tuple[RunData, RunData]:
    """A job's last two finished runs with scores, the earlier first. By default the job is that of the latest run."""
    if name is None:
        name = next((row["name"] for row in runs.read_runs(location, _HAS_SCORES, 1)), None)
    two = list(
        islice(_finished(location, runs.read_runs(location, f"{of_job(name)} AND {_HAS_SCORES}", _LOOKED_AT)), 2)
    )
    if len(two) < 2:
        of_whom = "" if name is None else f" of the job {name!r}"
        raise StoreError(
            f"{location} holds {'only one' if two else 'no'} finished run{of_whom} with scores, and comparing takes "
            "two. `sparkrec history` lists the runs; give two run ids, or a job's --name."
        )
    return two[1], two[0]


def _finished(location: Location, candidates: Iterable[StoredRun]) -> Iterator[RunData]:
    frames = pinned_tables(location)
    for row in candidates:
        held = runs.holdings(frames, sql.is_one_of("run_id", [row["run_id"]]))[row["run_id"]]
        if runs.is_finished(location, row, held) and any(each["table"] == SUMMARY.name for each in held):
            yield read_run(row, frames, held, small=[SUMMARY.name])
