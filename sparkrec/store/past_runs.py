"""Finds the runs that another is compared with. Only their summaries and their per-user rows are read."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, dropwhile, islice
from typing import NamedTuple, cast

from sparkrec.config.identity import Run
from sparkrec.config.rule import Rule
from sparkrec.engine import sql
from sparkrec.errors import StoreError
from sparkrec.findings.findings import Findings
from sparkrec.findings.rows import GATES, ITEM_GROUPS, SUMMARY
from sparkrec.findings.verdict import is_accepted
from sparkrec.records import EVERYONE, Record
from sparkrec.store import runs
from sparkrec.store.load import (
    RunData,
    findings_of,
    finished_tables,
    load_findings,
    of_job,
    pinned_tables,
    rows_of_runs,
    run_data,
)
from sparkrec.store.location import Location
from sparkrec.store.runs import StoredRun

# How many of a job's rows in `runs` are looked at, at most, for a finished one.
_LOOKED_AT = 100
# And how many for the last one that started a gate's bar anew, and for the accepted ones since.
_SEARCHED_FOR_A_START = 1000
_A_WEEK = 7
_HAS_SCORES = "get_json_object(config, '$.models') IS NOT NULL"


class PastRuns(NamedTuple):
    """A job's `accepted` runs that may count towards a gate's bar, latest first, and the job's `latest` past run."""

    accepted: Sequence[Findings]
    latest: Findings


def named_run(location: Location, run_id: str) -> StoredRun:
    """Returns the row of the run that `previous` names. One that is missing or unfinished is refused."""
    load_findings(location, None, run_id)
    return cast(StoredRun, runs.find_run(location, run_id))


def past_runs(
    location: Location, run: Run, named: StoredRun | None = None, rules: Sequence[Rule] | None = None
) -> PastRuns | None:
    """Loads a job's past runs with the rows that these `rules` read, or else any rule could. A first run has None."""
    others = f"{of_job(run.name)} AND run_id != {sql.text(run.run_id)} AND {_HAS_SCORES}"
    found = runs.latest_runs(location, others, days=_LOOKED_AT, until=run.as_of)
    latest = next(found, named)
    if not latest:
        return None
    chosen = _since_start(location, islice(chain([latest], found), _SEARCHED_FOR_A_START), named)
    wanted = _read_by(rules) if rules else dict.fromkeys((SUMMARY.name, ITEM_GROUPS.name, GATES.name), "true")
    rows = {table: _figures(location, table, chosen, where) for table, where in wanted.items()}
    accepted = [findings_of(row, {table: rows[table][row["attempt_id"]] for table in rows}) for row in chosen]
    return PastRuns(accepted, findings_of(latest, {}))


def starts_anew(config: Record) -> bool:
    """True if the run accepted a past one as the start of its bar. `previous` has that one's id, if it had any."""
    return bool(config.get("previous") or config.get("accept_previous"))


def with_last_run(location: Location, run: Run) -> tuple[RunData, RunData] | None:
    """Returns the job's last finished run before this one, whatever its verdict and its rules, and then this one."""
    found = runs.latest_runs(location, f"{of_job(run.name)} AND {_HAS_SCORES}", days=_A_WEEK, until=run.as_of)
    from_here = dropwhile(lambda row: row["attempt_id"] != run.attempt_id, islice(found, _LOOKED_AT))
    first_two = list(islice(from_here, 2))
    two = list(islice(_finished(location, chain(first_two, from_here)), 2)) if len(first_two) == 2 else []
    return (two[1], two[0]) if len(two) == 2 and two[0].findings.run == run else None


def last_two(location: Location, name: str | None) -> tuple[RunData, RunData]:
    """Returns a job's last two finished runs with scores, the earlier first. The default job is the latest run's."""
    if name is None:
        name = next((row["name"] for row in runs.latest_runs(location, _HAS_SCORES, days=1)), None)
    found = runs.latest_runs(location, f"{of_job(name)} AND {_HAS_SCORES}", days=_A_WEEK)
    two = list(islice(_finished(location, islice(found, _LOOKED_AT)), 2))
    if len(two) < 2:
        of_whom = "" if name is None else f" of the job {name!r}"
        raise StoreError(
            f"{location} holds {'only one' if two else 'no'} finished run{of_whom} with scores, and comparing takes "
            "two. `sparkrec history` lists the runs; give two run ids, or a job's --name."
        )
    return two[1], two[0]


def _since_start(location: Location, past: Iterable[StoredRun], start: StoredRun | None) -> list[StoredRun]:
    """Returns the accepted runs back to the `start`, or to the one that a past run last named as `previous`."""
    accepted: list[StoredRun] = []
    for row in past:
        is_last = False
        if not start and starts_anew(row["config"]):
            start = runs.find_run(location, named) if (named := row["config"].get("previous")) else None
            # If the accepted run is not stored here, nothing from before the run that accepted it counts.
            is_last = not start
        if start and runs.order(row) <= runs.order(start):
            break
        accepted += [row] * is_accepted(row["verdict"])
        if is_last or len(accepted) == _LOOKED_AT:
            break
    later = [row for row in accepted if not start or runs.order(row) > runs.order(start)]
    return [*later, *filter(None, [start])][:_LOOKED_AT]


def _read_by(rules: Sequence[Rule]) -> dict[str, str]:
    """Returns the condition on the rows of each table that the rules read."""
    wanted = defaultdict(list)
    for rule in rules:
        figure = f"metric = {sql.text(rule.metric)} AND k <=> {rule.k or 'NULL'}"
        if rule.item_group:
            wanted[ITEM_GROUPS.name].append(f"{figure} AND item_group = {sql.text(rule.item_group[1])}")
        else:
            wanted[SUMMARY.name].append(figure + f" AND segment = '{EVERYONE}'" * (rule.segments == [EVERYONE]))
    return {table: " OR ".join(conditions) for table, conditions in wanted.items()}


def _figures(location: Location, table: str, chosen: Sequence[StoredRun], where: str) -> dict[str, list[Record]]:
    """Reads the runs' rows by attempt. No per-user rows are read, so pruning them changes no verdict."""
    found: dict[str, list[Record]] = defaultdict(list)
    for row in rows_of_runs(location, table, chosen, lambda rows: rows.where(where)):
        found[row["attempt_id"]].append(row)
    return found


def _finished(location: Location, candidates: Iterator[StoredRun]) -> Iterator[RunData]:
    """Yields the finished runs. Callers want two, so one query checks two."""
    frames = pinned_tables(location)
    while pair := list(islice(candidates, 2)):
        of_both = runs.holdings(frames, sql.is_one_of("run_id", [row["run_id"] for row in pair]))
        for row in pair:
            tables = finished_tables(location, row, frames, of_both[row["run_id"]])
            if tables and SUMMARY.name in tables:
                yield run_data(row, tables, small=[SUMMARY.name])
