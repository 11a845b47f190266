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

from sparkrec.api.calls import (
    backtest,
    baseline,
    evaluate,
    funnel,
    impact,
    monitor,
    off_policy,
    position_bias,
    sample_candidates,
    split,
)
from sparkrec.config.columns import Columns
from sparkrec.config.rule import Rule
from sparkrec.config.source import Source
from sparkrec.errors import ConfigError, InputError, RunExistsError, SetupError, SparkrecError, StoreError
from sparkrec.errors import needing_pyspark as _needing_pyspark
from sparkrec.metrics.kinds import Metric
from sparkrec.tasks.evaluate.config.values import Baseline, Exclude
from sparkrec.tasks.impact.config import Costs
from sparkrec.version import __version__

if TYPE_CHECKING:
    from sparkrec import ml as ml
    from sparkrec.api.result import Result, load_run
    from sparkrec.api.runner import accepted_runs
    from sparkrec.api.stored_runs import compare, history, prune, record_failures
    from sparkrec.tasks.compare.explanation import Change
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
    "backtest",
    "baseline",
    "compare",
    "evaluate",
    "funnel",
    "history",
    "impact",
    "load_run",
    "monitor",
    "off_policy",
    "position_bias",
    "prune",
    "record_failures",
    "sample_candidates",
    "split",
]

# Loaded on first use, so that help and checks of a job file do not wait for PySpark.
_NEEDS_SPARK = {
    "accepted_runs": "api.runner",
    "Change": "tasks.compare.explanation",
    "compare": "api.stored_runs",
    "history": "api.stored_runs",
    "load_run": "api.result",
    "prune": "api.stored_runs",
    "record_failures": "api.stored_runs",
    "Result": "api.result",
    "Split": "tasks.split.steps",
}


def _load(name: str) -> Any:
    if name != "ml" and name not in _NEEDS_SPARK:
        raise AttributeError(f"module 'sparkrec' has no attribute {name!r}")
    with _needing_pyspark():
        if name == "ml":
            return import_module("sparkrec.ml")
        return getattr(import_module(f"sparkrec.{_NEEDS_SPARK[name]}"), name)


# Type checkers would take any misspelt name for one that this loads.
if not TYPE_CHECKING:
    __getattr__ = _load
