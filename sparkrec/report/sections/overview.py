"""Which tables a result shows, and in what order."""

from collections.abc import Sequence

from sparkrec.findings.decisions import SUMMARY
from sparkrec.findings.findings import Findings
from sparkrec.metrics.registry import at_k
from sparkrec.records import Record
from sparkrec.report.figures import figure
from sparkrec.report.reading import ranked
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


def history_section(runs: Sequence[Record]) -> Section:
    rows = [
        [
            str(run["as_of"]),
            run["name"],
            run["run_id"],
            "finished" if run["is_finished"] else "needs a retry",
            (run["is_finished"] and run["verdict"]) or "",
            _leader(run),
        ]
        for run in runs
    ]
    return Section(
        "Runs, latest first",
        ["as_of", "name", "run_id", "state", "gate", "best"],
        rows,
        [] if rows else ["None."],
        labels=6,
    )


def _leader(run: Record) -> str:
    if not run["summary"]:
        return ""
    findings = Findings({"summary": run["summary"]}, config=run["config"]).in_order()
    best = ranked(findings, *findings.headline)[:1]
    return "".join(f"{row['model']} {at_k(*findings.headline)} {figure(row['value'])}" for row in best)
