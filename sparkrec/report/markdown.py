"""A short summary for a pull request or a chat message."""

import re

from sparkrec.findings.decisions import SUMMARY
from sparkrec.findings.findings import Findings
from sparkrec.metrics.registry import at_k
from sparkrec.report.reading import verdict_sentence
from sparkrec.report.section import Section, visible
from sparkrec.report.sections import scores as score_sections
from sparkrec.report.sections.data import counted_section
from sparkrec.report.sections.impact import impact_sections
from sparkrec.report.sections.overview import with_content


def markdown_summary(findings: Findings) -> str:
    if findings.rows(SUMMARY):
        compared = score_sections.comparisons_section(findings)
        compared.rows = [row for row in compared.rows if row[1] == at_k(*findings.headline)]
        sections = [
            score_sections.scores_section(findings),
            compared,
            score_sections.gate_section(findings),
            counted_section(findings),
        ]
    else:
        sections = impact_sections(findings)
    title = f"{findings.run.name}, {findings.run.as_of}" if findings.run else "sparkrec"
    blocks = [f"### {_escaped(title)}", _escaped(verdict_sentence(findings)), *map(_section, with_content(sections))]
    return "\n\n".join(blocks) + "\n"


def _section(section: Section) -> str:
    def line(cells: list[str]) -> str:
        return f"| {' | '.join(cells)} |"

    rule = ["---" if i < section.labels else "--:" for i in range(len(section.header))]
    header, *rows = ([_escaped(cell) for cell in row] for row in (section.header, *section.rows))
    table = ["\n".join(map(line, (header, rule, *rows)))] if rows else []
    return "\n\n".join([f"**{_escaped(section.title)}**", *table, *map(_escaped, section.notes)])


def _escaped(text: str) -> str:
    """So that a name is no link, tag, heading, formula or table cell, and mentions nobody."""
    marked = re.sub(r"[\\`*\[\]<>|#~&$]|(?<![^\W_])_|_(?![^\W_])|^[-+]\s|(?<=:)/(?=/)", r"\\\g<0>", visible(text))
    return re.sub(r"(?<!\w)@", "@\u200b", marked)
