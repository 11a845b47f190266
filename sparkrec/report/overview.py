"""A run's parts in their order, and the tables that text and Markdown take from them."""

from collections.abc import Collection, Sequence

from sparkrec.findings.findings import Findings, column_roles_of
from sparkrec.report.headline import headline
from sparkrec.report.html.bars import leaderboard
from sparkrec.report.html.charts import trend
from sparkrec.report.parts import Part, Place, task_reports
from sparkrec.report.section import Section, with_content
from sparkrec.report.tables import gate_section, inputs_section, roles_section

# About a screen and a half of a terminal.
_SHORT_ENOUGH = 60
_FRAME_LINES = 4

_OF_EVERY_TASK = (
    Part(Place.LEADERBOARD, page=leaderboard),
    Part(
        Place.GATE,
        lambda findings: [gate_section(findings)],
        brief=lambda findings: [gate_section(findings, is_brief=True)],
    ),
    Part(Place.TREND, page=trend),
    Part(
        Place.INPUTS,
        lambda findings: [roles_section(column_roles_of(findings.inputs))],
        page=lambda findings: [inputs_section(findings), roles_section(column_roles_of(findings.inputs))],
    ),
)


def parts_of(findings: Findings, *further: Part) -> list[Part]:
    of_tasks = (part for report in task_reports(findings) for part in report.parts)
    return sorted([*_OF_EVERY_TASK, *of_tasks, *further], key=lambda part: part.place)


def all_sections(findings: Findings) -> list[Section]:
    return with_content([headline(findings).as_section(), *_tables(findings, in_brief=())])


def main_sections(findings: Findings) -> list[Section]:
    """The tables that a decision rests on, below the headline."""
    return _tables(findings, in_brief=list(Place))


def shown_sections(findings: Findings) -> list[Section]:
    """What a result prints: every table where that is short, and else those that a decision rests on."""
    first = with_content([headline(findings).as_section()])
    every, main = _tables(findings, in_brief=[Place.GATE]), main_sections(findings)
    if _lines(first + every) <= max(_SHORT_ENOUGH, _lines(first + main)):
        return first + every
    more = "The report has every table, and so have --full and print(result.to_text())."
    return [*first, *main, Section("", notes=[more])]


def _tables(findings: Findings, in_brief: Collection[Place]) -> list[Section]:
    makers = (part.brief if part.brief and part.place in in_brief else part.tables for part in parts_of(findings))
    return with_content(section for make in makers for section in make(findings))


def _lines(sections: Sequence[Section]) -> int:
    return sum(_FRAME_LINES + len(section.rows) + len(section.notes) for section in sections)
