"""The table of the gate's verdicts."""

from sparkrec.findings.decisions import GATES
from sparkrec.findings.findings import Findings
from sparkrec.findings.verdict import FAIL, INCONCLUSIVE, PASS, SKIPPED, is_unjudged
from sparkrec.report.reading import segment_name
from sparkrec.report.section import Section

_MAX_ROWS = 24


def gate_section(findings: Findings, most_rows: int = _MAX_ROWS) -> Section:
    title = "The gate: the rules for shipping"
    unjudged = [
        f"Not judged: {row['rule']}, since {row['reason']}." for row in findings.rows(GATES) if is_unjudged(row)
    ]
    if findings.verdict is None:
        return Section(title, notes=unjudged)
    order = (FAIL, INCONCLUSIVE, PASS)
    judged = sorted(
        (row for row in findings.rows(GATES) if row["verdict"] != SKIPPED),
        key=lambda row: order.index(row["verdict"]),
    )
    rows = [
        [
            row["rule"],
            segment_name(row),
            row["verdict"],
            row["reason"],
        ]
        for row in judged[:most_rows]
    ]
    notes = [f"{len(judged) - len(rows):,} more are in the table `gates`."] if len(judged) > len(rows) else []
    skipped = (row for row in findings.rows(GATES, verdict=SKIPPED) if not is_unjudged(row))
    if small := list(dict.fromkeys(row["segment_value"] for row in skipped)):
        more = f" and {len(small) - 30:,} more" if len(small) > 30 else ""
        notes.append(f"Too small to judge: {', '.join(small[:30])}{more}.")
    return Section(title, ["rule", "for", "verdict", "reason"], rows, [*notes, *unjudged], labels=4)
