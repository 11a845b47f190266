"""The table of a location's runs."""

from collections.abc import Sequence

from sparkrec.config.identity import Run
from sparkrec.findings.decisions import GATES, SUMMARY
from sparkrec.findings.failures import FailureRow, in_words
from sparkrec.findings.findings import Findings
from sparkrec.metrics.registry import at_k
from sparkrec.records import EVERYONE
from sparkrec.report.figures import value_of
from sparkrec.report.reading import why_not_met
from sparkrec.report.section import Section


def history_section(
    runs: Sequence[tuple[Run, Findings | None, FailureRow | None]], *, all_models: bool = False
) -> Section:
    """A run without findings is unfinished. A run that shows several models takes a line for each.

    Below the table is why the gate stopped each run that it did.
    """
    rows, stops = [], []
    for run, findings, failure in runs:
        state = [_state(findings, failure), (findings and findings.verdict) or ""]
        first, *further = (_scores(findings, all_models) if findings else []) or [["", "", ""]]
        rows.append([str(run.as_of), run.name, run.run_id, *state, *first])
        rows += [["", "", "", "", "", *score] for score in further]
        stops += [f"{run.run_id}: {why_not_met(row)}" for row in (findings.rows(GATES) if findings else [])]
    header = ["as_of", "name", "run_id", "state", "gate", "model", "metric", "value"]
    return Section("Runs, latest first", header, rows, stops if rows else ["None."], labels=7)


def _state(findings: Findings | None, failure: FailureRow | None) -> str:
    if failure:
        return f"finished, then {in_words(failure)}" if findings else in_words(failure)
    return "finished" if findings else "needs a retry"


def _scores(findings: Findings, all_models: bool) -> list[list[str]]:
    if not findings.rows(SUMMARY):
        return []
    metric, k = findings.headline
    models = findings.models if all_models else findings.under_test
    rows = findings.rows(SUMMARY, segment=EVERYONE, metric=metric, k=k)
    return [[row["model"], at_k(metric, k), value_of(row)] for row in rows if row["model"] in models]
