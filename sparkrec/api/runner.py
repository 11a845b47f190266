"""Runs any task: opens its inputs, keeps and checks what it caches, and judges it against past runs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pyspark.sql import SparkSession

from sparkrec.api.result import PathLike, Result
from sparkrec.api.stored_runs import data_of
from sparkrec.api.task import TASKS, Returned, Steps
from sparkrec.config.common import TaskConfig
from sparkrec.config.dates import TimeLike
from sparkrec.config.identity import DEFAULT_NAME, Run
from sparkrec.config.judging import held_to_past_runs
from sparkrec.data.read import Reader
from sparkrec.engine.cache import Cache
from sparkrec.engine.errors import explaining_spark_errors
from sparkrec.engine.session import session_for
from sparkrec.errors import ConfigError
from sparkrec.findings.findings import Findings
from sparkrec.records import Record
from sparkrec.run_history.judging import given_runs, judged_against
from sparkrec.store.location import Location
from sparkrec.store.past_runs import PastRuns, past_runs
from sparkrec.tasks.outcome import Outcome


def run_call(config: TaskConfig) -> Result:
    """Runs one task for a Python call, and judges it against the `previous` runs that the call was given."""
    past = previous_data(config)
    return judged(run_tasks(_session_of(config), [config], acceptance(config, past)), past, [config])


def run_tasks(spark: SparkSession, configs: Sequence[TaskConfig], begun: Findings | None = None) -> Result:
    """Runs tasks that share their `columns` and one result. `begun` has what a job or a call says of the run itself."""
    reader = Reader(spark, configs[0].columns)
    outcome = Outcome((begun or Findings()) | Findings(config=stored_config(configs)))
    with Cache(reader.is_pinned) as cache, explaining_spark_errors():
        for config in configs:
            outcome |= TASKS[config.task_name()].steps(config, reader, cache)
        reader.check_names()
        findings = replace(outcome.findings, inputs=reader.records)
        # Each task has ordered its own rows, but two may both have written to `gates`.
        findings = findings.in_order() if configs[1:] else findings
        if outcome.large_tables or outcome.lists:
            return Result(spark, findings, outcome.large_tables, cache, lists=outcome.lists)
        # Everything is on the driver, so nothing will be read again.
        cache.check_unchanged()
    cache.release()
    return Result(spark, findings)


def run_tool(config: TaskConfig, steps: Steps[Any, Returned]) -> Returned:
    """Runs steps that return DataFrames. Those read their sources anew, so nothing stays cached."""
    reader = Reader(_session_of(config), config.columns)
    with Cache(reader.is_pinned) as cache, explaining_spark_errors():
        made = steps(config, reader, cache)
    cache.release()
    return made


def stored_config(configs: Sequence[TaskConfig]) -> Record:
    """Returns what a run stores of its tasks' configs."""
    of_tasks = {key: value for config in configs for key, value in config.as_stored().items()}
    return {"columns": configs[0].columns.chosen()} | of_tasks


class AcceptedRuns(list[Result]):
    """A job's accepted runs, oldest first.

    `past` keeps what their verdicts cannot tell: that a stopped run among them was accepted later, or that the list
    is empty because every run was stopped.
    """

    def __init__(self, spark: SparkSession, past: PastRuns | None) -> None:
        super().__init__(Result(spark, run) for run in reversed(past.accepted if past else ()))
        self.past, self._loaded = past, list(self)

    @property
    def is_as_loaded(self) -> bool:
        return self == self._loaded


def accepted_runs(
    spark: SparkSession,
    location: PathLike,
    *,
    name: str = DEFAULT_NAME,
    as_of: TimeLike | None = None,
    run_id: str | None = None,
) -> list[Result]:
    """Load the stored runs that a job's next run is held to, oldest first, to give as `previous`.

    They are the runs that the gate let through, back to the last one that was accepted as a new reference. Each has its
    `summary`, `item_groups` and `gates`. Before a job's first run the list is empty.

    Give it the same arguments as `save`. Then a retry is not held to its own first attempt, nor a backfill to later
    nights.

    >>> lists = spark.sql("SELECT 1 AS user_id, array(7) AS items")
    >>> saved = sparkrec.evaluate(lists, lists).save("./runs", name="home", as_of="2026-09-01", per_user_k=[])
    >>> len(sparkrec.accepted_runs(spark, "./runs", name="home", as_of="2026-09-02"))
    1
    """
    run = Run.new_attempt(name, as_of, run_id)
    with explaining_spark_errors():
        return AcceptedRuns(spark, past_runs(Location.open(spark, location), run))


def check_previous(previous: object, configs: Sequence[TaskConfig]) -> None:
    if previous is not None and not held_to_past_runs(configs):
        raise ConfigError(
            "`previous` names the run that a rule is judged against, but no rule has against='previous'. "
            "Add that to a rule with a max_drop or a max_rise, or leave `previous` out."
        )


def previous_data(config: TaskConfig) -> PastRuns | None:
    """Checks what a call was given as `previous`, before any work is done, and returns those runs."""
    previous, accept = getattr(config, "previous", None), getattr(config, "accept_previous", False)
    given = [] if previous is None else previous if isinstance(previous, list | tuple) else [previous]
    check_previous(given or None, [config])
    runs = [data_of("previous", each).findings for each in given]
    if accept and len(runs) != 1:
        raise ConfigError(
            f"accept_previous makes one result the new reference, but `previous` has {len(runs) or 'none'}. Give it "
            "just the result to accept, or leave accept_previous out."
        )
    if isinstance(previous, AcceptedRuns) and not accept and previous.is_as_loaded:
        return previous.past
    return given_runs(runs, accept=accept)


def acceptance(config: TaskConfig, past: PastRuns | None) -> Findings:
    """Returns what a call with `accept_previous` stores of that, so that later runs start from the same result."""
    if not (past and getattr(config, "accept_previous", False)):
        return Findings()
    run = past.latest.run
    return Findings(config={"accept_previous": True, "previous": run and run.run_id})


def judged(result: Result, past: PastRuns | None, configs: Sequence[TaskConfig]) -> Result:
    """Judges the result's rules against past runs. Without any such run, the result stays as it was."""
    config = held_to_past_runs(configs)
    return result.with_findings(judged_against(past, result.findings, config)) if past and config else result


def _session_of(config: TaskConfig) -> SparkSession:
    return session_for(config.spark, *(source for _, source in config.given_sources()))
