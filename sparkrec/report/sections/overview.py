"""Which tables a result shows, and in what order."""

from collections.abc import Sequence

from sparkrec.findings.decisions import SUMMARY
from sparkrec.findings.findings import Findings
from sparkrec.report.section import Section
from sparkrec.report.sections import scores as score_sections
from sparkrec.report.sections.data import counted_section
from sparkrec.report.sections.impact import impact_sections
from sparkrec.report.sections.split import split_section

MODELS_ACROSS = 5


def all_sections(findings: Findings) -> list[Section]:
    sections = [split_section(findings.details["split"])] if "split" in findings.details else []
    if findings.rows(SUMMARY):
        sections += [
            *score_sections.scores_section(findings).in_slices(MODELS_ACROSS),
            *counted_section(findings).in_slices(MODELS_ACROSS),
            score_sections.comparisons_section(findings),
            score_sections.segments_section(findings),
            score_sections.sweep_section(findings),
            score_sections.confusion_section(findings),
        ]
    return with_content([*sections, *impact_sections(findings), score_sections.gate_section(findings)])


def with_content(sections: Sequence[Section]) -> list[Section]:
    return [section for section in sections if section.rows or section.notes]
