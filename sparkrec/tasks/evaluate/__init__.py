"""Scores lists and predictions against the truth."""

from typing import TYPE_CHECKING

from sparkrec.findings.decisions import COMPARISONS, GATES, SUMMARY
from sparkrec.findings.items import ITEM_GROUPS, LISTS
from sparkrec.findings.scores import REQUEST_METRICS, USER_METRICS
from sparkrec.tasks.evaluate.config.baseline_call import BaselineConfig
from sparkrec.tasks.evaluate.config.evaluation import EvaluateConfig
from sparkrec.tasks.evaluate.rows import CURVES, DISTRIBUTIONS, SWEEP
from sparkrec.tasks.evaluate.sampling.config import SamplingConfig
from sparkrec.tasks.evaluate.sections.parts import REPORT
from sparkrec.tasks.task import Tool, register

if TYPE_CHECKING:
    from pyspark.sql import DataFrame  # noqa: F401

SCORES = (SUMMARY, USER_METRICS, REQUEST_METRICS, COMPARISONS, GATES, SWEEP, DISTRIBUTIONS, CURVES)

evaluate = register(EvaluateConfig, tables=[*SCORES, LISTS, ITEM_GROUPS], report=REPORT)
baseline = Tool["DataFrame"]("baseline", f"{__name__}.baseline_lists").call(BaselineConfig)
sample_candidates = Tool["DataFrame"]("sample_candidates", f"{__name__}.sampling.steps").call(SamplingConfig)
