"""The public functions that run a task, such as `sparkrec.evaluate`.

A caller gives such a function the arguments of the config that its decorator names. The decorator checks them, opens a
Spark session and calls the body. Each body imports its steps late, so that help and the check of a job file do not wait
for PySpark.
"""

from typing import TYPE_CHECKING

from sparkrec.api.task import task, tool
from sparkrec.findings.rows import (
    COMPARISONS,
    GATES,
    ITEM_GROUPS,
    LISTS,
    POSITION_BIAS,
    REQUEST_METRICS,
    SUMMARY,
    USER_METRICS,
)
from sparkrec.tasks.backtest.config import BacktestConfig
from sparkrec.tasks.backtest.sections import REPORT as BACKTEST_REPORT
from sparkrec.tasks.evaluate.config.calls import BaselineConfig, EvaluateConfig, SamplingConfig
from sparkrec.tasks.evaluate.rows import CURVES, DISTRIBUTIONS, SWEEP
from sparkrec.tasks.evaluate.sections.parts import REPORT as EVALUATE_REPORT
from sparkrec.tasks.funnel.config import FunnelConfig
from sparkrec.tasks.funnel.sections import REPORT as FUNNEL_REPORT
from sparkrec.tasks.impact.config import ImpactConfig
from sparkrec.tasks.impact.rows import IMPACT
from sparkrec.tasks.impact.sections import REPORT as IMPACT_REPORT
from sparkrec.tasks.monitor.config import REPORT as MONITOR_REPORT
from sparkrec.tasks.monitor.config import MonitorConfig
from sparkrec.tasks.off_policy.config import OffPolicyConfig
from sparkrec.tasks.off_policy.sections import REPORT as OFF_POLICY_REPORT
from sparkrec.tasks.outcome import Outcome
from sparkrec.tasks.position_bias.config import PositionBiasConfig
from sparkrec.tasks.position_bias.sections import REPORT as POSITION_BIAS_REPORT
from sparkrec.tasks.split.config import SplitConfig

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from sparkrec.data.read import Reader
    from sparkrec.engine.cache import Cache
    from sparkrec.tasks.split.steps import Split

_MEANS = (SUMMARY, USER_METRICS, REQUEST_METRICS, COMPARISONS, GATES)
_SCORES = (*_MEANS, SWEEP, DISTRIBUTIONS, CURVES)


@task(EvaluateConfig, tables=[*_SCORES, LISTS, ITEM_GROUPS], report=EVALUATE_REPORT)
def evaluate(config: EvaluateConfig, reader: "Reader", cache: "Cache") -> Outcome:
    """Score each model's recommendations against the truth."""
    from sparkrec.tasks.evaluate.steps import run

    return run(config, reader, cache)


@task(MonitorConfig, tables=[*_MEANS, LISTS, ITEM_GROUPS], report=MONITOR_REPORT)
def monitor(config: MonitorConfig, reader: "Reader", cache: "Cache") -> Outcome:
    """Check lists before they are served, when there is no truth yet."""
    from sparkrec.tasks.monitor.steps import run

    return run(config, reader, cache)


@task(BacktestConfig, tables=_SCORES, report=BACKTEST_REPORT)
def backtest(config: BacktestConfig, reader: "Reader", cache: "Cache") -> Outcome:
    """Evaluate at several cuts of an event log, and pool the folds."""
    from sparkrec.tasks.backtest.steps import run

    return run(config, reader, cache)


@task(FunnelConfig, tables=[SUMMARY, USER_METRICS, REQUEST_METRICS, GATES], report=FUNNEL_REPORT)
def funnel(config: FunnelConfig, reader: "Reader", cache: "Cache") -> Outcome:
    """Find which stage of a recommender loses the relevant items."""
    from sparkrec.tasks.funnel.steps import run

    return run(config, reader, cache)


@task(ImpactConfig, tables=[IMPACT, GATES], report=IMPACT_REPORT)
def impact(config: ImpactConfig, reader: "Reader", cache: "Cache") -> Outcome:
    """Measure business effect from an event log, as in an A/B test."""
    from sparkrec.tasks.impact.steps import run

    return run(config, reader, cache)


@task(OffPolicyConfig, tables=[SUMMARY, COMPARISONS, GATES], report=OFF_POLICY_REPORT)
def off_policy(config: OffPolicyConfig, reader: "Reader", cache: "Cache") -> Outcome:
    """Estimate what other policies would have earned, from a log with propensities."""
    from sparkrec.tasks.off_policy.steps import run

    return run(config, reader, cache)


@task(PositionBiasConfig, tables=[POSITION_BIAS], report=POSITION_BIAS_REPORT)
def position_bias(config: PositionBiasConfig, reader: "Reader", cache: "Cache") -> Outcome:
    """Estimate how often each slot of a list is looked at, from a log whose order was shuffled."""
    from sparkrec.tasks.position_bias.steps import run

    return run(config, reader, cache)


@tool(SplitConfig)
def split(config: SplitConfig, reader: "Reader", cache: "Cache") -> "Split":
    """Cut an event log into train and test."""
    from sparkrec.tasks.split.steps import run

    return run(config, reader, cache)


@tool(BaselineConfig)
def baseline(config: BaselineConfig, reader: "Reader", cache: "Cache") -> "DataFrame":
    """Make a baseline's lists."""
    from sparkrec.tasks.evaluate.inputs.baselines import make_baseline_lists

    return make_baseline_lists(config, reader, cache)


@tool(SamplingConfig)
def sample_candidates(config: SamplingConfig, reader: "Reader", cache: "Cache") -> "DataFrame":
    """Draw negatives for each user's relevant items, for models to score."""
    from sparkrec.tasks.evaluate.inputs.sampling import make_candidates

    return make_candidates(config, reader, cache)
