"""The tables of who and what was counted, and of what was read."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from sparkrec.findings.diagnostics import CASES
from sparkrec.findings.findings import Findings
from sparkrec.findings.reading import ReadColumn
from sparkrec.report.figures import percent
from sparkrec.report.section import Section

_MOST_NAMES = 12


def counted_section(findings: Findings) -> Section:
    counts = [findings.diagnostics[model] for model in findings.models]
    rows = [
        [meaning, *(f"{found[case]:,}" if case in found else "" for found in counts)]
        for case, meaning in CASES.items()
        if any(found.get(case) for found in counts)
    ]
    if "top_items" in counts[0]:
        shares = (
            percent(found["top_items_seen"] / found["top_items"] if found["top_items"] else None) for found in counts
        )
        top = f"top {findings.settings.k[-1]}" if findings.settings.k[-1] else "list"
        rows.append([f"share of the {top} that the user already had", *shares])
    return Section("Who and what was counted", ["", *findings.models], rows)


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
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more
