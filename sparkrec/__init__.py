"""Evaluate recommenders on Spark and keep the results in Delta tables."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

# Nothing else checks the Python that runs a zip, and the imports below would fail without saying why.
if sys.version_info < (3, 10):  # noqa: UP036
    raise ImportError(
        f"Python 3.10 or later is needed, and {sys.executable} is {sys.version.split()[0]}. Give spark-submit a newer "
        "one, as in --conf spark.pyspark.python=/usr/bin/python3.11."
    )

from sparkrec.config.columns import Columns
from sparkrec.config.rule import Rule
from sparkrec.config.source import Source
from sparkrec.errors import ConfigError, InputError, RunExistsError, SetupError, SparkrecError, StoreError
from sparkrec.errors import needing_pyspark as _needing_pyspark
from sparkrec.metrics.metric import Metric
from sparkrec.tasks.evaluate import baseline, sample_candidates
from sparkrec.tasks.evaluate.config.baseline import Baseline
from sparkrec.tasks.evaluate.config.exclude import Exclude
from sparkrec.tasks.impact.config import Costs
from sparkrec.tasks.split import split
from sparkrec.tasks.task import TASKS as _TASKS
from sparkrec.version import __version__

# isort: off
# A line here registers a task: as a Python call, a verb, and a block of a job file.
from sparkrec.tasks.evaluate import evaluate as evaluate
from sparkrec.tasks.monitor import monitor as monitor
from sparkrec.tasks.backtest import backtest as backtest
from sparkrec.tasks.impact import impact as impact
from sparkrec.tasks.off_policy import off_policy as off_policy
from sparkrec.tasks.position_bias import position_bias as position_bias
# isort: on

if TYPE_CHECKING:
    from sparkrec.api.compare import compare
    from sparkrec.api.previous import accepted_runs
    from sparkrec.api.result import Result, load_run
    from sparkrec.api.stored_runs import history, prune, record_failures
    from sparkrec.tasks.compare.change import Change
    from sparkrec.tasks.split.steps import Split

__all__ = [
    "Baseline",
    "Change",
    "Columns",
    "ConfigError",
    "Costs",
    "Exclude",
    "InputError",
    "Metric",
    "Result",
    "Rule",
    "RunExistsError",
    "SetupError",
    "Source",
    "SparkrecError",
    "Split",
    "StoreError",
    "__version__",
    "accepted_runs",
    "baseline",
    "compare",
    "history",
    "load_run",
    "prune",
    "record_failures",
    "sample_candidates",
    "split",
]
__all__ += list(_TASKS)

# Loaded on first use, so that help and checks of a job file do not wait for PySpark.
_NEEDS_SPARK = {
    "accepted_runs": "api.previous",
    "Change": "tasks.compare.change",
    "compare": "api.compare",
    "history": "api.stored_runs",
    "load_run": "api.result",
    "prune": "api.stored_runs",
    "record_failures": "api.stored_runs",
    "Result": "api.result",
    "Split": "tasks.split.steps",
}


def __getattr__(name: str) -> Any:
    if name != "ml" and name not in _NEEDS_SPARK:
        raise AttributeError(f"module 'sparkrec' has no attribute {name!r}")
    with _needing_pyspark():
        if name == "ml":
            return import_module("sparkrec.ml")
        return getattr(import_module(f"sparkrec.{_NEEDS_SPARK[name]}"), name)
