"""A run's parts in their order, and the tables that text and Markdown take from them."""

from collections.abc import Sequence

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
_BRIEF_GATE_ROWS = 6

_OF_EVERY_TASK = (
    Part(Place.LEADERBOARD, page=leaderboard),
    Part(
        Place.GATE,
        lambda findings: [gate_section(findings)],
        brief=lambda findings: [gate_section(findings, _BRIEF_GATE_ROWS)],
        page=lambda findings: [gate_section(findings)],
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
    tables = (section for part in parts_of(findings) for section in part.tables(findings))
    return with_content([headline(findings).as_section(), *tables])


def main_sections(findings: Findings) -> list[Section]:
    """The tables that a decision rests on, below the headline."""
    return with_content(section for part in parts_of(findings) for section in (part.brief or part.tables)(findings))


def shown_sections(findings: Findings) -> list[Section]:
    """What a result prints: everything where that is short, and else what a decision rests on."""
    everything, main = all_sections(findings), [headline(findings).as_section(), *main_sections(findings)]
    if _lines(everything) <= max(_SHORT_ENOUGH, _lines(main)):
        return everything
    more = "The report has every table, and so have --full and print(result.to_text())."
    return [*main, Section("", notes=[more])]


def _lines(sections: Sequence[Section]) -> int:
    return sum(_FRAME_LINES + len(section.rows) + len(section.notes) for section in sections)
