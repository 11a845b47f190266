"""The tables that any report can have: the gate, the inputs, a location's runs, and a task's rows as they are."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import filterfalse

from sparkrec.config.identity import Run
from sparkrec.findings.findings import Findings, ReadColumn
from sparkrec.findings.rows import GATES, SUMMARY, AnyTable, FailureRow, GateRow, in_words
from sparkrec.findings.table import STAMPS
from sparkrec.findings.verdict import PASS, SKIPPED, is_too_small_to_judge, is_unjudged
from sparkrec.metrics.registry import at_k
from sparkrec.records import EVERYONE, first_few, having
from sparkrec.report.figures import MISSING, figure, value_of
from sparkrec.report.interpretation import WORST_FIRST, segment_name, why_not_met
from sparkrec.report.parts import Part, Place, TaskReport, is_of_running_test, nouns_of
from sparkrec.report.section import Section
from sparkrec.stats.reasons import counted

_MOST_GATE_ROWS, _BRIEF_GATE_ROWS, _MOST_PLAIN_ROWS = 24, 6, 20
_MOST_SEGMENTS, _MOST_NAMES = 20, 12


def gate_section(findings: Findings, *, is_brief: bool = False) -> Section:
    """The gate's rows, the worst first. In brief, the segments that pass are only counted."""
    gates = findings.rows(GATES)
    title = f"The gate: {gate_purpose(findings)}"
    unjudged = [f"Not judged: {row['rule']}, since {row['reason']}." for row in gates if is_unjudged(row)]
    if findings.verdict is None:
        return Section(title, notes=unjudged)
    judged = sorted(
        (row for row in gates if row["verdict"] != SKIPPED),
        key=lambda row: (WORST_FIRST.index(row["verdict"]), row["segment"] != EVERYONE),
    )
    listed = [row for row in judged if not (is_brief and row["verdict"] == PASS and row["segment"] != EVERYONE)]
    shown = listed[: _BRIEF_GATE_ROWS if is_brief else _MOST_GATE_ROWS]
    rows = [[row["rule"], segment_name(row), _verdict_word(findings, row), row["reason"]] for row in shown]
    skipped = [row for row in having(gates, verdict=SKIPPED) if not is_unjudged(row)]
    notes = [
        *_rows_left_out(findings, [row for row in judged if row not in shown]),
        *_named(f"Too few {nouns_of(findings).user}s to judge", filter(is_too_small_to_judge, skipped)),
        *_named("With no earlier score to be held to", filterfalse(is_too_small_to_judge, skipped)),
        *unjudged,
    ]
    return Section(title, ["rule", "for", "verdict", "reason"], rows, notes, labels=4, ends_in_sentence=True)


def gate_purpose(findings: Findings) -> str:
    """What the gate's rules decide. Those of a running test can only stop it."""
    kinds = {is_of_running_test(findings, row) for row in findings.rows(GATES)}
    purposes = ["for shipping"] * (kinds != {True}) + ["for stopping the test early"] * (True in kinds)
    return f"the rules {' and '.join(purposes)}"


def _verdict_word(findings: Findings, row: GateRow) -> str:
    return "no loss proven" if row["verdict"] == PASS and is_of_running_test(findings, row) else row["verdict"]


def _rows_left_out(findings: Findings, rows: Sequence[GateRow]) -> list[str]:
    if not rows:
        return []
    counts = Counter(_verdict_word(findings, row) for row in rows)
    verdicts = ", ".join(f"{count:,} {word}" for word, count in counts.items())
    what = "check" if having(rows, segment=EVERYONE) else "segment check"
    return [f"The table `gates` also has {counted(len(rows), what)}: {verdicts}."]


def _named(why: str, rows: Iterable[GateRow]) -> list[str]:
    names = list(dict.fromkeys(map(segment_name, rows)))
    more = [f"and {len(names) - _MOST_SEGMENTS:,} more"] if len(names) > _MOST_SEGMENTS else []
    return [f"{why}: {'; '.join([*names[:_MOST_SEGMENTS], *more])}."] if names else []


def inputs_section(findings: Findings) -> Section:
    rows = [
        [
            given["role"],
            given["data"],
            given["format"] + ("" if given["version"] is None else f", version {given['version']}"),
            given["where"] or "",
        ]
        for given in findings.inputs
    ]
    return Section("What was read", ["input", "source", "format", "row filter"], rows, labels=4)


def roles_section(inputs: Iterable[Sequence[ReadColumn]]) -> Section:
    """A line for each input. Models that are read alike share one."""
    names_by_line = defaultdict(list)
    for columns in inputs:
        names_by_line[_in_a_line(columns)].append(columns[0]["input"])
    return Section("How the columns were read", notes=[f"{_some(n)}: {line}" for line, n in names_by_line.items()])


def _in_a_line(columns: Sequence[ReadColumn]) -> str:
    by_role = defaultdict(list)
    for column in columns:
        by_role[column["role"]].append(column["column"])
    unread = by_role.pop(None, None)
    line = "; ".join(f"{role} = {_some(names)}" for role, names in by_role.items())
    return f"{line}. Not read: {_some(unread)}." if unread else f"{line}."


def _some(names: Sequence[str]) -> str:
    return first_few(names, _MOST_NAMES)


def history_section(
    runs: Sequence[tuple[Run, Findings | None, FailureRow | None]], *, all_models: bool = False
) -> Section:
    """A location's runs with a line for each model, and below them why the gate stopped any.

    A run without findings is unfinished.
    """
    rows, stops = [], []
    has_labels = any(findings and findings.labels for _, findings, _ in runs)
    for run, findings, failure in runs:
        about = [str(run.as_of), run.name, run.run_id, _state(findings, failure), (findings and findings.verdict) or ""]
        about += [labels_of(findings) if findings else ""] * has_labels
        first, *further = (_scores(findings, all_models) if findings else []) or [["", "", ""]]
        rows += [[*about, *first], *([""] * len(about) + score for score in further)]
        stops += [f"{run.run_id}: {why_not_met(row)}" for row in (findings.rows(GATES) if findings else [])]
    header = ["as_of", "name", "run_id", "state", "gate", *["labels"] * has_labels, "model", "metric", "value"]
    return Section("Runs, latest first", header, rows, stops if rows else ["None."], labels=len(header) - 1)


def labels_of(findings: Findings) -> str:
    """The labels that a run was stored with, such as "model_version=v8"."""
    return ", ".join(f"{name}={text}" for name, text in findings.labels.items())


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


def plain_report(tables: Sequence[AnyTable]) -> TaskReport:
    """The report of a task that brings none: the first rows of each of its tables."""
    return TaskReport([Part(Place.OTHER_RESULTS, lambda findings: [_plain_section(findings, each) for each in tables])])


def _plain_section(findings: Findings, table: AnyTable) -> Section:
    found = findings.rows(table)
    columns = [*table.keys, *(name for name in table.columns if name not in (*table.keys, *STAMPS))]
    rows = [[_cell(row.get(name)) for name in columns] for row in found[:_MOST_PLAIN_ROWS]]
    more = [f"{len(found) - len(rows):,} more are in the table `{table.name}`."] if len(found) > len(rows) else []
    return Section(table.comment, columns, rows, more, labels=len(table.keys))


def _cell(value: object) -> str:
    return MISSING if value is None else figure(value) if isinstance(value, float) else str(value)
