"""One attempt at storing a run. Delta commits one table at a time, so `runs` is written last."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from pyspark.sql import DataFrame

from sparkrec.config.identity import Run, check_rerun
from sparkrec.engine import sql
from sparkrec.engine.errors import writing
from sparkrec.engine.frames import to_frame
from sparkrec.errors import RunExistsError, StoreError
from sparkrec.findings.findings import Findings
from sparkrec.findings.rows import RESULTS, RUNS, SUMMARY, AnyTable
from sparkrec.findings.table import Stamps
from sparkrec.store import commits, differences, failures, guards, runs
from sparkrec.store.commits import Written
from sparkrec.store.guards import ensure_views
from sparkrec.store.location import Location
from sparkrec.store.per_user import table_for
from sparkrec.store.runs import Holding

log = logging.getLogger(__name__)

# How often a table is written again after another attempt at the same run has overwritten it.
_REWRITES = 3


class Attempt:
    """An attempt to store a run. Making one checks the location and the run id, which is cheap, before the work.

    `is_reused` says that the run has finished, and that its stored result is wanted.
    """

    def __init__(
        self,
        location: Location,
        run: Run,
        *,
        replace: bool = False,
        reuse: bool = False,
        single_writer: bool = False,
        has_labels: bool = False,
    ) -> None:
        check_rerun(replace=replace, reuse=reuse)
        self.location, self.run, self._reuse = location, run, reuse
        self._this_run = sql.is_one_of("run_id", [run.run_id])
        guards.check_safe(location, single_writer=single_writer)
        tables = [name for name in guards.check_ours(location, has_labels=has_labels) if name in RESULTS]
        self._runs_version = self._latest_runs_version()
        stored = runs.find_run(location, run.run_id)
        held = self._holdings(tables)
        for row in (*held, *filter(None, [stored])):
            self._check_same_job(row)
        # A replacement that stopped has left the tables mixed, so any attempt may take the run over.
        is_finished = stored is not None and runs.is_finished(location, stored, held)
        if is_finished and not (replace or reuse):
            raise self._finished("has already finished")
        self._stored_attempt = stored and stored["attempt_id"]
        self.is_reused = is_finished and reuse
        if not self.is_reused:
            guards.check_writable(location)

    def store(self, findings: Findings, large: Mapping[str, DataFrame], check_inputs: Callable[[], None]) -> None:
        """Writes each table and then `runs`. Sets `is_reused` if another attempt finishes first and that will do."""
        frames = {name: self._frame(table, rows) for name, table in RESULTS.items() if (rows := findings.rows(table))}
        frames |= large
        for name in large:
            commits.check_column_types(self.location, table_for(findings, name))
        check_inputs()
        try:
            for name in (name for name in RESULTS if name in frames):
                with self.location.locked(), writing(self.location):
                    self._check_not_overtaken()
                    self._write(table_for(findings, name), frames[name])
            with self.location.locked(), writing(self.location):
                self._finish(findings, frames, check_inputs)
        except RunExistsError:
            if not self._reuse:
                raise
            self.is_reused = True

    def _finish(self, findings: Findings, frames: dict[str, DataFrame], check_inputs: Callable[[], None]) -> None:
        """Under one lock, rewrites what another attempt overwrote, clears what one has left, and writes `runs`."""
        self._check_not_overtaken()
        tables = {name: self._settled(table_for(findings, name), frame) for name, frame in frames.items()}
        check_inputs()
        others = [name for name in guards.our_tables(self.location) if name in RESULTS and name not in frames]
        for name in {row["table"] for row in self._holdings(others)}:
            self._check_not_overtaken()
            self._write(RESULTS[name], self._frame(RESULTS[name], []))
        tables |= {name: Written(version=self.location.version(name), rows=0) for name in others}
        failures.ensure_table(self.location, self.run)
        if self.location.schema and SUMMARY.name in tables:
            for table in (SUMMARY, RUNS):
                commits.retrying(partial(commits.ensure_table, self.location, table))
            commits.retrying(partial(ensure_views, self.location))
        self._check_not_overtaken()
        self._write(RUNS, self._frame(RUNS, [runs.run_row(findings, tables)]))

    def _settled(self, table: AnyTable, frame: DataFrame) -> Written:
        """Makes this attempt the last to have written to the table, and returns what the table holds of it."""
        for rewrites in range(_REWRITES + 1):
            if rewrites:
                self._check_not_overtaken()
                self._write(table, frame)
            commit = commits.last_commit(self.location, table.name, self.run.run_id)
            if commit and commit.attempt_id == self.run.attempt_id:
                return commit.written
            # Delta skips a commit that adds and removes nothing.
            if not self._holdings([table.name]) and frame.isEmpty():
                return Written(version=self.location.version(table.name), rows=0)
        raise StoreError(
            f"The run {self.run.run_id!r} in {self.location} is unfinished: {table.name} was written {_REWRITES + 1} "
            "times, and never kept this attempt's commit. Stop any other attempt at the same run, and try again."
        )

    def _write(self, table: AnyTable, frame: DataFrame) -> None:
        log.info("Writing %s", table.name)
        commits.replace_rows(self.location, table, self.run, frame)

    def _frame(self, table: AnyTable, rows: Sequence[Mapping[str, object]]) -> DataFrame:
        return to_frame(self.location.spark, rows, table.types(stamped=False))

    def _holdings(self, tables: list[str]) -> list[Holding]:
        return runs.holdings({name: self.location.read(name) for name in tables}, self._this_run)[self.run.run_id]

    def _latest_runs_version(self) -> int | None:
        return self.location.version(RUNS.name) if self.location.has(RUNS.name) else None

    def _check_not_overtaken(self) -> None:
        version = self._latest_runs_version()
        if version == self._runs_version:
            return
        now = runs.find_run(self.location, self.run.run_id)
        if now and now["attempt_id"] != self._stored_attempt:
            self._check_same_job(now)
            raise self._finished("was finished by another attempt meanwhile")
        self._runs_version = version

    def _check_same_job(self, row: Stamps) -> None:
        if row["name"] != self.run.name:
            raise StoreError(
                f"The run {self.run.run_id!r} in {self.location} belongs to the job {row['name']!r}, not to "
                f"{self.run.name!r}, and is never replaced by another. Give another run id."
            )

    def _finished(self, how: str) -> RunExistsError:
        return RunExistsError(
            f"The run {self.run.run_id!r} in {self.location} {how}. Replace it (--replace, replace=True), "
            "take its stored result (--reuse, reuse=True), or give another run id."
        )


def check_reusable(attempt: Attempt, stored: Findings, asked: Findings) -> None:
    """Refuses a stored run whose settings, rules, sources or labels are not those `asked` for."""
    of_settings = differences.of_settings(stored.config, asked.config)
    of_sources = differences.of_sources(stored.inputs, asked.inputs)
    # Most scoring rules follow from a setting or a source, which says it better.
    found = [each for each in of_settings if not each.what.startswith("rules.")] + of_sources or of_settings
    found += differences.of_settings({"labels": stored.labels}, {"labels": asked.labels})
    if found:
        raise RunExistsError(
            f"The run {attempt.run.run_id!r} in {attempt.location} has finished, but is not the one asked for, so it "
            f"is not reused: {'; '.join(map(str, found))}. Replace it (--replace, replace=True), or give another "
            "run id."
        )
    for newer in differences.of_versions(stored.inputs, asked.inputs):
        log.warning("The stored run is reused, although %s", newer)
