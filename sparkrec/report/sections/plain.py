"""The report of a task that brings none of its own: its tables as they are."""

from collections.abc import Sequence

from sparkrec.findings.findings import Findings
from sparkrec.findings.table import STAMPS
from sparkrec.findings.tables import AnyTable
from sparkrec.report.figures import MISSING, figure
from sparkrec.report.parts import Part, Place, TaskReport
from sparkrec.report.section import Section

_MAX_ROWS = 20


def plain_report(tables: Sequence[AnyTable]) -> TaskReport:
    return TaskReport([Part(Place.OTHER_RESULTS, lambda findings: [_section(findings, table) for table in tables])])


def _section(findings: Findings, table: AnyTable) -> Section:
    found = findings.rows(table)
    columns = [*table.keys, *(name for name in table.columns if name not in (*table.keys, *STAMPS))]
    rows = [[_cell(row.get(name)) for name in columns] for row in found[:_MAX_ROWS]]
    more = [f"{len(found) - len(rows):,} more are in the table `{table.name}`."] if len(found) > len(rows) else []
    return Section(table.comment, columns, rows, more, labels=len(table.keys))


def _cell(value: object) -> str:
    return MISSING if value is None else figure(value) if isinstance(value, float) else str(value)
