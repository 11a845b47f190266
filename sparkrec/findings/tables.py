"""All stored tables. A table only ever gains columns, and each has a comment for the catalog."""

from collections.abc import Mapping

from sparkrec.findings.decisions import COMPARISONS, GATES, SUMMARY
from sparkrec.findings.items import ITEM_GROUPS, LISTS
from sparkrec.findings.runs import RUNS
from sparkrec.findings.scores import CURVES, DISTRIBUTIONS, REQUEST_METRICS, SWEEP, USER_METRICS
from sparkrec.findings.table import Table
from sparkrec.tasks.impact.rows import IMPACT

SCHEMA_VERSION = 1

AnyTable = Table[Mapping[str, object]]

# In the order of writing. `summary` comes first, so the views drop a run as soon as its replacement begins.
_IN_ORDER: tuple[AnyTable, ...] = (
    SUMMARY,
    USER_METRICS,
    REQUEST_METRICS,
    LISTS,
    COMPARISONS,
    GATES,
    SWEEP,
    DISTRIBUTIONS,
    CURVES,
    ITEM_GROUPS,
    IMPACT,
)
RESULTS = {table.name: table for table in _IN_ORDER}
# The tables with rows per user. They hold personal data, and never come to the driver.
LARGE = (USER_METRICS.name, REQUEST_METRICS.name, LISTS.name)
TABLES = RESULTS | {RUNS.name: RUNS}
