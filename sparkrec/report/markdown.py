"""A short summary for a pull request or a chat message."""

import re
from collections.abc import Sequence

from sparkrec.findings.findings import Findings
from sparkrec.report.headline import headline
from sparkrec.report.overview import main_sections
from sparkrec.report.section import Section, split_code, visible


def markdown_summary(findings: Findings, since: Sequence[Section] = ()) -> str:
    """Of what has changed `since` the job's last run, only the opening sentence is shown."""
    first = headline(findings)
    blocks = [
        f"### {_escaped(first.title)}",
        _prose(first.kind),
        " ".join(filter(None, [first.verdict and f"**{_prose(first.verdict)}**", _prose(first.lead)])),
        *map(_prose, first.further),
        first.next_step and f"**What to do:** {_prose(first.next_step)}",
        "\n".join(f"- {_prose(concern)}" for concern in first.concerns),
        *map(_section, [*since[:1], *main_sections(findings)]),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _section(section: Section) -> str:
    def line(cells: list[str]) -> str:
        return f"| {' | '.join(cells)} |"

    last = _prose if section.ends_in_sentence else _escaped
    rule = ["---" if i < section.labels else "--:" for i in range(len(section.header))]
    rows = [[*map(_escaped, row[:-1]), last(row[-1])] for row in section.rows]
    table = ["\n".join(map(line, ([*map(_escaped, section.header)], rule, *rows)))] if rows else []
    title = [f"**{_escaped(section.title)}**"] if section.title else []
    return "\n\n".join([*title, *table, *map(_prose, section.notes)])


def _prose(sentence: str) -> str:
    return "".join(f"`{text}`" if is_code else _escaped(text) for text, is_code in split_code(sentence))


def _escaped(text: str) -> str:
    """Escapes a name so that it is no link, tag, heading, formula or table cell, and mentions nobody."""
    marked = re.sub(r"[\\`*\[\]<>|#~&$]|(?<![^\W_])_|_(?![^\W_])|^[-+]\s|(?<=:)/(?=/)", r"\\\g<0>", visible(text))
    # GitHub makes a link of a bare www.host or an email address, and a space of no width stops both.
    return re.sub(r"(?<!\w)@|@(?=[\w-]+[.][a-z])|\bwww(?=[.])", "\\g<0>\u200b", marked, flags=re.IGNORECASE)
