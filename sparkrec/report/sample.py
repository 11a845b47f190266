"""What a figure is counted over, and who of those has a list."""

from collections import defaultdict
from collections.abc import Sequence

from sparkrec.findings.decisions import ComparisonRow, SummaryRow
from sparkrec.findings.findings import Findings
from sparkrec.report.figures import in_words, percent
from sparkrec.report.parts import Nouns, task_reports
from sparkrec.stats.reasons import counted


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
