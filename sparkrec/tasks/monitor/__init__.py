"""Checks lists before they are served, when there is no truth yet."""

from sparkrec.findings.decisions import COMPARISONS, GATES, SUMMARY
from sparkrec.findings.items import ITEM_GROUPS, LISTS
from sparkrec.findings.scores import REQUEST_METRICS, USER_METRICS
from sparkrec.report.parts import TaskReport
from sparkrec.tasks.monitor.config import MonitorConfig
from sparkrec.tasks.task import register

_KIND = "A check of the lists alone. It says whether they are fit to serve, and not whether users will like them."

# An evaluation's parts of the report serve a monitor too.
monitor = register(
    MonitorConfig,
    tables=[SUMMARY, USER_METRICS, REQUEST_METRICS, COMPARISONS, GATES, LISTS, ITEM_GROUPS],
    report=TaskReport(parts=[], kind=lambda _: _KIND, applies=lambda findings: not findings.settings.has_truth),
)
