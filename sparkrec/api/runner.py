"""Runs any task: opens its inputs, keeps and checks what it caches, and judges it against earlier runs."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any

from pyspark.sql import SparkSession

from sparkrec.api.previous import acceptance, judged, previous_data
from sparkrec.api.result import Result
from sparkrec.config.common import TaskConfig
from sparkrec.data.read import Reader
from sparkrec.engine.cache import Cache
from sparkrec.engine.errors import reading
from sparkrec.engine.session import session_for
from sparkrec.findings.findings import Findings
from sparkrec.records import Record
from sparkrec.tasks.outcome import Outcome
from sparkrec.tasks.task import TASKS


def run_call(config: TaskConfig) -> Result:
    """One task, as Python asks for it."""
    earlier = previous_data(config)
    return judged(run_tasks(_session_of(config), [config], acceptance(config, earlier)), earlier, [config])


def run_tasks(spark: SparkSession, configs: Sequence[TaskConfig], begun: Findings | None = None) -> Result:
    """The tasks share their `columns` and one result. `begun` has what a job or a call says of the run itself."""
    reader = Reader(spark, configs[0].columns)
    outcome = Outcome((begun or Findings()) | Findings(config=stored_config(configs)))
    with Cache(reader.is_pinned) as cache, reading():
        for config in configs:
            outcome |= import_module(TASKS[config.task_name()].steps).run(config, reader, cache)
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


def run_tool(config: TaskConfig, steps: str) -> Any:
    """The DataFrames that it returns read their sources anew, so nothing stays cached."""
    reader = Reader(_session_of(config), config.columns)
    with Cache(reader.is_pinned) as cache, reading():
        made = import_module(steps).run(config, reader, cache)
    cache.release()
    return made


def stored_config(configs: Sequence[TaskConfig]) -> Record:
    """What a run stores of its tasks' configs."""
    of_tasks = {key: value for config in configs for key, value in config.as_stored().items()}
    return {"columns": configs[0].columns.chosen()} | of_tasks


def _session_of(config: TaskConfig) -> SparkSession:
    return session_for(config.spark, *(source for _, source in config.given_sources()))
