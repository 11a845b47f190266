"""Estimates what other policies would have earned, from a log with propensities."""

from sparkrec.findings.decisions import COMPARISONS, GATES, SUMMARY
from sparkrec.tasks.off_policy.config import OffPolicyConfig
from sparkrec.tasks.off_policy.sections import REPORT
from sparkrec.tasks.task import register

off_policy = register(OffPolicyConfig, tables=[SUMMARY, COMPARISONS, GATES], report=REPORT)
