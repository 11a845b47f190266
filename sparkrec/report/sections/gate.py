"""The table of the gate's verdicts."""

from collections.abc import Iterable

from sparkrec.findings.decisions import GATES, GateRow
from sparkrec.findings.findings import Findings
from sparkrec.findings.verdict import FAIL, INCONCLUSIVE, PASS, SKIPPED, is_too_small_to_judge, is_unjudged
from sparkrec.records import first_few
from sparkrec.report.reading import segment_name
from sparkrec.report.sample import nouns_of
from sparkrec.report.section import Section

_MAX_ROWS, _MOST_NAMED = 24, 30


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
    skipped = [row for row in findings.rows(GATES, verdict=SKIPPED) if not is_unjudged(row)]
    notes += _named(
        f"Too few {nouns_of(findings).user}s to judge", (row for row in skipped if is_too_small_to_judge(row))
    )
    notes += _named("With no earlier score to be held to", (row for row in skipped if not is_too_small_to_judge(row)))
    return Section(title, ["rule", "for", "verdict", "reason"], rows, [*notes, *unjudged], labels=4)


def _named(why: str, rows: Iterable[GateRow]) -> list[str]:
    values = list(dict.fromkeys(row["segment_value"] for row in rows))
    return [f"{why}: {first_few(values, _MOST_NAMED)}."] if values else []
