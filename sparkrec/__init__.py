"""Evaluate recommenders on Spark and keep the results in Delta tables."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sparkrec.config.columns import Columns
from sparkrec.config.rule import Rule
from sparkrec.config.source import Source
from sparkrec.errors import ConfigError, InputError, RunExistsError, SparkrecError, StoreError
from sparkrec.metrics.metric import Metric
from sparkrec.tasks.evaluate.config.baseline import Baseline
from sparkrec.tasks.evaluate.config.exclude import Exclude
from sparkrec.tasks.impact.config import Costs
from sparkrec.version import __version__

if TYPE_CHECKING:
    from sparkrec.api.backtest import backtest
    from sparkrec.api.compare import compare
    from sparkrec.api.impact import impact
    from sparkrec.api.off_policy import off_policy
    from sparkrec.api.result import Result, load_run
    from sparkrec.tasks.compare.change import Change
    from sparkrec.tasks.evaluate.baseline_lists import baseline, evaluate
    from sparkrec.tasks.evaluate.sampling.steps import sample_candidates
    from sparkrec.tasks.split.steps import Split, split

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
    "Source",
    "SparkrecError",
    "Split",
    "StoreError",
    "__version__",
    "backtest",
    "baseline",
    "compare",
    "evaluate",
    "impact",
    "load_run",
    "off_policy",
    "sample_candidates",
    "split",
]

# Loaded on first use, so that help and config checks do not wait for PySpark.
_NEEDS_SPARK = {
    "backtest": "api.backtest",
    "baseline": "tasks.evaluate.baseline_lists",
    "Change": "tasks.compare.change",
    "compare": "api.compare",
    "evaluate": "tasks.evaluate.baseline_lists",
    "impact": "api.impact",
    "off_policy": "api.off_policy",
    "Result": "api.result",
    "load_run": "api.result",
    "sample_candidates": "tasks.evaluate.sampling.steps",
    "Split": "tasks.split.steps",
    "split": "tasks.split.steps",
}


def __getattr__(name: str) -> Any:
    if name == "ml":
        return import_module("sparkrec.ml")
    if name not in _NEEDS_SPARK:
        raise AttributeError(f"module 'sparkrec' has no attribute {name!r}")
    return getattr(import_module(f"sparkrec.{_NEEDS_SPARK[name]}"), name)
