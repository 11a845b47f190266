"""Which tables a result shows, and in what order."""

from collections.abc import Sequence

from sparkrec.findings.decisions import SUMMARY
from sparkrec.findings.findings import Findings
from sparkrec.findings.reading import readings
from sparkrec.report.headline import headline
from sparkrec.report.section import Section
from sparkrec.report.sections import scores as score_sections
from sparkrec.report.sections.data import counted_section, reading_section
from sparkrec.tasks.backtest.sections import backtest_sections
from sparkrec.tasks.evaluate.sections import item_group_sections
from sparkrec.tasks.impact.sections import impact_sections, main_impact_sections
from sparkrec.tasks.off_policy.rows import is_off_policy
from sparkrec.tasks.off_policy.sections import off_policy_sections
from sparkrec.tasks.split.sections import split_section

MODELS_ACROSS = 6

# About a screen and a half of a terminal.
_SHORT_ENOUGH = 60
_FRAME_LINES = 4


def shown_sections(findings: Findings) -> list[Section]:
    """What a result prints: everything where that is short, and else what a decision rests on."""
    everything, main = all_sections(findings), [headline(findings).as_section(), *main_sections(findings)]
    if _lines(everything) <= max(_SHORT_ENOUGH, _lines(main)):
        return everything
    more = "The report has every table, and so have --full and print(result.to_text())."
    return [*main, Section("", notes=[more])]


def _lines(sections: Sequence[Section]) -> int:
    return sum(_FRAME_LINES + len(section.rows) + len(section.notes) for section in sections)


def main_sections(findings: Findings) -> list[Section]:
    """The tables that a decision rests on, below the headline."""
    reading = reading_section(readings(findings.inputs))
    if is_off_policy(findings):
        return with_content([*off_policy_sections(findings), score_sections.gate_section(findings), reading])
    if not findings.rows(SUMMARY):
        return with_content([*main_impact_sections(findings), reading])
    return with_content(
        [
            *score_sections.scores_section(findings).in_slices(MODELS_ACROSS),
            score_sections.comparisons_section(findings, [findings.headline]),
            *backtest_sections(findings),
            score_sections.gate_section(findings, most_rows=6),
            *counted_section(findings).in_slices(MODELS_ACROSS),
            reading,
        ]
    )


def all_sections(findings: Findings) -> list[Section]:
    sections = [headline(findings).as_section()]
    if is_off_policy(findings):
        sections += off_policy_sections(findings)
    elif findings.rows(SUMMARY):
        sections += [
            *score_sections.scores_section(findings).in_slices(MODELS_ACROSS),
            score_sections.comparisons_section(findings, findings.figures),
            *backtest_sections(findings),
            score_sections.segments_section(findings),
            *item_group_sections(findings, MODELS_ACROSS),
            score_sections.sweep_section(findings),
            score_sections.confusion_section(findings),
            *counted_section(findings).in_slices(MODELS_ACROSS),
        ]
    sections += [split_section(findings.details["split"])] if "split" in findings.details else []
    sections += [*impact_sections(findings), score_sections.gate_section(findings)]
    return with_content([*sections, reading_section(readings(findings.inputs))])


def with_content(sections: Sequence[Section]) -> list[Section]:
    return [section for section in sections if section.rows or section.notes]
