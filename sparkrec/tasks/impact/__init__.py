"""Measures business effect from an event log."""

from sparkrec.findings.decisions import GATES
from sparkrec.tasks.impact.config import ImpactConfig
from sparkrec.tasks.impact.rows import IMPACT
from sparkrec.tasks.impact.sections import REPORT
from sparkrec.tasks.task import register

impact = register(ImpactConfig, tables=[IMPACT, GATES], report=REPORT)
