"""What a report is made of, the one order of its parts, and what a task adds to it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from enum import IntEnum, auto
from typing import NamedTuple

from sparkrec.findings.findings import Findings
from sparkrec.findings.rows import SUMMARY, GateRow
from sparkrec.report.html.blocks import Block
from sparkrec.report.section import Section


class Place(IntEnum):
    """The order of a report, in every form. Parts in one place come in the order in which they were registered."""

    LEADERBOARD = auto()
    WARNINGS = auto()
    GATE = auto()
    SCORES = auto()
    SINCE_LAST_RUN = auto()
    DIFFERENCES = auto()
    PERIODS = auto()
    SPREAD = auto()
    SEGMENTS = auto()
    DETAILS = auto()
    OTHER_RESULTS = auto()
    TREND = auto()
    COUNTED = auto()
    INPUTS = auto()


def nothing(_: Findings) -> list[Section]:
    return []


@dataclass(frozen=True)
class Part:
    """One subject of a report. A table with no rows and no notes is left out.

    Attributes:
        tables: What the full text shows.
        brief: What Markdown and a long result's print show, which is what a decision rests on. By default the `tables`.
        page: What the HTML page shows, with any charts. By default the `tables`, with the first title as the heading.
    """

    place: Place
    tables: Callable[[Findings], Sequence[Section]] = nothing
    brief: Callable[[Findings], Sequence[Section]] | None = None
    page: Callable[[Findings], Sequence[Block]] | None = None


class Nouns(NamedTuple):
    """What the columns `users` and `requests` count in a task's rows."""

    user: str = "user"
    request: str = "request"


@dataclass(frozen=True)
class TaskReport:
    """What a task adds to the report of a run.

    Attributes:
        applies: Whether the task was part of a run. By default, whether the run's config has a key of the task's name.
        title: What the page is called, such as "Backtest".
        kind: A line under the title that says what kind of run this is.
        verdict: What the task's own gate says, or why there can be no verdict. It comes before all else.
        caveat: Why the figures may mislead. It comes before any sentence on how the models stand.
        standing: A sentence on how one model under test stands, in place of the usual one.
        after_standing: A further sentence on one model under test.
        opening: What the task found, for the report's first lines.
        checked: One line on what was checked before the figures were trusted, and that it held.
        next_step: What the reader should do now, in place of the usual advice. The page and Markdown show it.
        concerns: What a reader of the opening should be aware of.
        tone: PASS, FAIL or INCONCLUSIVE, for the colour of the opening. The worse of it and the gate's verdict counts.
        is_running: Whether the task is a test that goes on. Its gate can then stop an arm, but cannot let one ship.
        ranks_models: Whether its models compete. If not, there is no leaderboard and no sentence on how they stand.
        nouns: What its figures are counted over, if not users and requests.
        terms: The meaning of each of its own words. The page's glossary has those that the page uses.
    """

    parts: Sequence[Part]
    _: KW_ONLY
    applies: Callable[[Findings], bool] | None = None
    title: Callable[[Findings], str] | None = None
    kind: Callable[[Findings], str] | None = None
    verdict: Callable[[Findings], str] | None = None
    caveat: Callable[[Findings], str] | None = None
    standing: Callable[[Findings, str], str] | None = None
    after_standing: Callable[[Findings, str], str] | None = None
    opening: Callable[[Findings], str] | None = None
    checked: Callable[[Findings], str] | None = None
    next_step: Callable[[Findings], str] | None = None
    concerns: Callable[[Findings], Iterable[str]] | None = None
    tone: Callable[[Findings], str | None] | None = None
    is_running: Callable[[Findings], bool] | None = None
    ranks_models: bool = True
    nouns: Callable[[Findings], Nouns] | None = None
    terms: Callable[[Findings], Mapping[str, str]] | None = None


# By the task's name. Registering a task fills it.
TASK_REPORTS: dict[str, TaskReport] = {}


def task_reports(findings: Findings) -> list[TaskReport]:
    """The reports of the tasks that were part of the run."""
    return [
        report
        for name, report in TASK_REPORTS.items()
        if (report.applies(findings) if report.applies else name in findings.config)
    ]


def ranks_models(findings: Findings) -> bool:
    """Whether the run has scores of models that compete, which the stages of a funnel do not."""
    return bool(findings.rows(SUMMARY)) and all(report.ranks_models for report in task_reports(findings))


def nouns_of(findings: Findings) -> Nouns:
    """The nouns of the last task that has any. A backtest, which builds on an evaluation, comes after it."""
    return next((report.nouns(findings) for report in reversed(task_reports(findings)) if report.nouns), Nouns())


def is_of_running_test(findings: Findings, row: GateRow) -> bool:
    """Whether a row of the gate judges a test that goes on. An evaluation in the same job has rules of its own."""
    is_running = any(report.is_running(findings) for report in task_reports(findings) if report.is_running)
    return is_running and row["metric"] not in findings.settings.metrics
