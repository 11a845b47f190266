"""What a report is made of, the one order of its parts, and what a task adds to it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import NamedTuple

from sparkrec.findings.findings import Findings
from sparkrec.findings.rows import ComparisonRow, SummaryRow
from sparkrec.report.figures import in_words, percent
from sparkrec.report.html.blocks import Block
from sparkrec.report.section import Section
from sparkrec.stats.reasons import counted


class Place(IntEnum):
    """The order of a report, in every form. Parts in one place come in the order in which they were registered."""

    LEADERBOARD = auto()
    DOUBTS = auto()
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
        title: What the page is called, such as "Backtest".
        kind: A line under the title that says what kind of run this is.
        nouns: What its figures are counted over, if not users and requests.
        opening: A sentence for the report's first lines.
        caveat: Why the figures may mislead. It comes before any sentence on how the models stand.
        verdict: What the task's own gate says, or why there can be no verdict. It comes before all else.
        concerns: What a reader of the opening should be aware of.
        checked: One line on what was checked before the figures were trusted, and that it held.
        next_step: What the reader should do now, in place of the usual advice. The page and Markdown show it.
        tone: PASS, FAIL or INCONCLUSIVE, for the colour of the opening. The worse of it and the gate's verdict counts.
        is_running: Whether the task is a test that goes on. Its gate can then stop an arm, but cannot let one ship.
        standing: A sentence on how one model under test stands, in place of the usual one.
        after_standing: A further sentence on one model under test.
        terms: The meaning of each of its own words. The page's glossary has those that the page uses.
        applies: Whether the task was part of a run. By default, whether the run's config has a key of the task's name.
    """

    parts: Sequence[Part]
    kind: Callable[[Findings], str] | None = None
    nouns: Callable[[Findings], Nouns] | None = None
    opening: Callable[[Findings], str] | None = None
    caveat: Callable[[Findings], str] | None = None
    verdict: Callable[[Findings], str] | None = None
    concerns: Callable[[Findings], Iterable[str]] | None = None
    standing: Callable[[Findings, str], str] | None = None
    terms: Callable[[Findings], Mapping[str, str]] | None = None
    applies: Callable[[Findings], bool] | None = None
    title: Callable[[Findings], str] | None = None
    checked: Callable[[Findings], str] | None = None
    next_step: Callable[[Findings], str] | None = None
    tone: Callable[[Findings], str | None] | None = None
    is_running: Callable[[Findings], bool] | None = None
    after_standing: Callable[[Findings, str], str] | None = None


# By the task's name. Registering a task fills it.
TASK_REPORTS: dict[str, TaskReport] = {}


def task_reports(findings: Findings) -> list[TaskReport]:
    """Those of the run's tasks."""
    return [
        report
        for name, report in TASK_REPORTS.items()
        if (report.applies(findings) if report.applies else name in findings.config)
    ]


def nouns_of(findings: Findings) -> Nouns:
    return next((report.nouns(findings) for report in task_reports(findings) if report.nouns), Nouns())


def sample_size(findings: Findings, row: SummaryRow | ComparisonRow) -> str:
    """Such as "600 pairs of 60 users". An older run has only the users."""
    nouns = nouns_of(findings)
    users = counted(row["users"], nouns.user)
    for count, thing in ((row.get("pairs"), "pair"), (row.get("requests"), nouns.request)):
        if count is not None:
            # In a log without user ids, each request stands in for a user.
            return counted(count, thing) + ("" if (count, thing) == (row["users"], "request") else f" of {users}")
    return users


def share_without_list(findings: Findings, model: str) -> float:
    served, everyone, _ = _served(findings, model)
    return 1 - served / everyone if everyone else 0


def who_has_a_list(findings: Findings, models: Sequence[str]) -> str:
    """Each model's count beside the others'. It is empty where every model has a list for everyone."""
    alike = defaultdict(list)
    for model in models:
        alike[_served(findings, model)].append(model)
    if all(served == everyone for served, everyone, _ in alike):
        return ""
    clauses: list[str] = []
    for (served, everyone, noun), names in alike.items():
        verb = "" if clauses else " each have a list" if names[1:] else " has a list"
        whom = f"{served:,} of the {counted(everyone, noun)} ({percent(served / (everyone or 1), decimals=0)})"
        clauses.append(
            f"{in_words(names)}{verb} for {f'all {counted(everyone, noun)}' if served == everyone else whom}"
        )
    fate = "score 0" if findings.settings.has_truth else "have a fill_rate of 0, and no other score"
    return f"{'; '.join(clauses)}. Those without a list {fate}."


def _served(findings: Findings, model: str) -> tuple[int, int, str]:
    """How many have a list, of how many, and what those are called."""
    counts, nouns = findings.diagnostics.get(model, {}), nouns_of(findings)
    key, noun = ("requests", nouns.request) if "requests" in counts else ("users", nouns.user)
    everyone = counts.get(key, 0)
    lacking = counts.get("requests_without_list", counts.get("users_without_list", 0))
    return everyone - lacking, everyone, noun
