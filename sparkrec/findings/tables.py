"""All stored tables. A table only ever gains columns, and each has a comment for the catalog."""

from collections import ChainMap
from collections.abc import Iterable, Mapping

from sparkrec.findings.decisions import COMPARISONS, GATES, SUMMARY
from sparkrec.findings.diagnostics import DIAGNOSTICS
from sparkrec.findings.failures import FAILURES
from sparkrec.findings.items import LISTS
from sparkrec.findings.runs import RUNS
from sparkrec.findings.scores import REQUEST_METRICS, USER_METRICS
from sparkrec.findings.table import Table

SCHEMA_VERSION = 1

AnyTable = Table[Mapping[str, object]]

# In the order of writing. `summary` comes first, so the views drop a run as soon as its replacement begins. The tasks'
# own tables follow these.
RESULTS: dict[str, AnyTable] = {
    table.name: table for table in (SUMMARY, USER_METRICS, REQUEST_METRICS, LISTS, COMPARISONS, GATES, DIAGNOSTICS)
}
# The tables with rows per user. They hold personal data, and never come to the driver.
LARGE = (USER_METRICS.name, REQUEST_METRICS.name, LISTS.name)
TABLES: Mapping[str, AnyTable] = ChainMap({RUNS.name: RUNS, FAILURES.name: FAILURES}, RESULTS)


def add_tables(tables: Iterable[AnyTable]) -> None:
    RESULTS.update({table.name: table for table in tables})
