"""A short summary for a pull request or a chat message."""

import re
from collections.abc import Sequence

from sparkrec.findings.findings import Findings
from sparkrec.report.headline import headline
from sparkrec.report.overview import main_sections
from sparkrec.report.section import Section, visible


def markdown_summary(findings: Findings, since: Sequence[Section] = ()) -> str:
    """Of what has changed `since` the job's last run, only the opening sentence is shown."""
    first = headline(findings)
    title = f"{findings.run.name}, {findings.run.as_of}" if findings.run else "sparkrec"
    blocks = [
        f"### {_escaped(title)}",
        _escaped(first.kind),
        " ".join(
            filter(None, [first.verdict and f"**{_escaped(first.verdict)}**", _escaped(first.reason or first.standing)])
        ),
        _escaped(first.standing if first.reason else ""),
        "\n".join(f"- {_escaped(concern)}" for concern in first.concerns),
        *map(_section, [*since[:1], *main_sections(findings)]),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _section(section: Section) -> str:
    def line(cells: list[str]) -> str:
        return f"| {' | '.join(cells)} |"

    rule = ["---" if i < section.labels else "--:" for i in range(len(section.header))]
    header, *rows = ([_escaped(cell) for cell in row] for row in (section.header, *section.rows))
    table = ["\n".join(map(line, (header, rule, *rows)))] if rows else []
    return "\n\n".join(
        [*([f"**{_escaped(section.title)}**"] if section.title else []), *table, *map(_escaped, section.notes)]
    )


def _escaped(text: str) -> str:
    """So that a name is no link, tag, heading, formula or table cell, and mentions nobody."""
    marked = re.sub(r"[\\`*\[\]<>|#~&$]|(?<![^\W_])_|_(?![^\W_])|^[-+]\s|(?<=:)/(?=/)", r"\\\g<0>", visible(text))
    # GitHub makes a link of a bare www.host or an email address, and a space of no width stops both.
    return re.sub(r"(?<!\w)@|@(?=[\w-]+[.][a-z])|\bwww(?=[.])", "\\g<0>\u200b", marked, flags=re.IGNORECASE)
