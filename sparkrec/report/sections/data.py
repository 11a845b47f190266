"""The tables of what was read."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from sparkrec.findings.findings import Findings
from sparkrec.findings.reading import ReadColumn
from sparkrec.records import first_few
from sparkrec.report.section import Section

_MOST_NAMES = 12


def inputs_section(findings: Findings) -> Section:
    rows = [
        [
            given["role"],
            given["data"],
            given["format"] + ("" if given["version"] is None else f", version {given['version']}"),
            given["where"] or "",
        ]
        for given in findings.inputs
    ]
    return Section("What was read", ["input", "source", "format", "row filter"], rows, labels=4)


def reading_section(inputs: Iterable[Sequence[ReadColumn]]) -> Section:
    """A line for each input. Models that are read alike share one."""
    names_by_line = defaultdict(list)
    for columns in inputs:
        names_by_line[_in_a_line(columns)].append(columns[0]["input"])
    return Section("How the columns were read", notes=[f"{_some(n)}: {line}" for line, n in names_by_line.items()])


def _in_a_line(columns: Sequence[ReadColumn]) -> str:
    by_role = defaultdict(list)
    for column in columns:
        by_role[column["role"]].append(column["column"])
    unread = by_role.pop(None, None)
    line = "; ".join(f"{role} = {_some(names)}" for role, names in by_role.items())
    return f"{line}. Not read: {_some(unread)}." if unread else f"{line}."


def _some(names: Sequence[str]) -> str:
    return first_few(names, _MOST_NAMES)
