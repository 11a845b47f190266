"""The tables of who and what was counted, and of what was read."""

from sparkrec.findings.diagnostics import CASES
from sparkrec.findings.findings import Findings
from sparkrec.report.figures import percent
from sparkrec.report.section import Section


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
        top = f"top {findings.config['k'][-1]}" if findings.config["k"][-1] else "list"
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
