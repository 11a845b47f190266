"""What the figures say: who is best, what is more than noise, where a model does worst, and who was counted."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypedDict

from sparkrec.findings.findings import Findings
from sparkrec.findings.rows import COMPARISONS, SUMMARY, ComparisonRow, GateRow, SummaryRow
from sparkrec.findings.verdict import FAIL, INCONCLUSIVE, PASS
from sparkrec.records import EVERYONE, HISTORY, distinct
from sparkrec.report.figures import MISSING, SIGNIFICANT, in_words, percent, value_of
from sparkrec.report.parts import nouns_of
from sparkrec.stats.reasons import counted

SMALL_SEGMENT = 30
_LONGEST_NAME, _MOST_NAMED = 200, 4

# A segment's difference is called noise only if its interval rules out a change of this share.
_LARGE_CHANGE = 0.2

WORST_FIRST = (FAIL, INCONCLUSIVE, PASS, None)
BETTER, WORSE, NOISE, UNTESTABLE = "better", "worse", "noise", "untestable"
_OVERRULED = " after adjusting"
OVERRULED_NOTE = (
    "noise after adjusting: the interval by itself is clear of 0, but with several models tried, one may be so by luck."
)


# Ranking and comparing the models.


def are_alike(rows: Sequence[SummaryRow]) -> bool:
    """Whether the values are all over the same users, requests or pairs, and so can be ranked."""
    return len({(row["users"], row.get("requests"), row.get("pairs"), row.get("sample_id")) for row in rows}) <= 1


def ranked(findings: Findings, metric: str, k: int | None) -> list[SummaryRow]:
    """Everyone's rows of `summary` that have a value: best first if they `are_alike`, and else in the models' order."""
    rows = [row for row in findings.rows(SUMMARY, segment=EVERYONE, metric=metric, k=k) if row["value"] is not None]
    if not are_alike(rows):
        return rows
    return sorted(rows, key=lambda row: row["value"] or 0, reverse=not findings.metric(metric).lower_is_better)


def comparison_of(findings: Findings, row: SummaryRow) -> ComparisonRow | None:
    place = {"segment": row["segment"], "segment_value": row["segment_value"]}
    return next(iter(findings.rows(COMPARISONS, model=row["model"], metric=row["metric"], k=row["k"], **place)), None)


def outcome(findings: Findings, comparison: ComparisonRow) -> str:
    metric = findings.metric(comparison["metric"])
    # An unbounded metric has only the t-test, which a handful of users can sway.
    needs_many = comparison["segment"] != EVERYONE or not math.isfinite(metric.bounds[1] - metric.bounds[0])
    if comparison["users"] < (SMALL_SEGMENT if needs_many else 2):
        return too_few(findings)
    if comparison["p_adjusted"] is None or comparison["difference"] is None:
        return UNTESTABLE
    if comparison["p_adjusted"] >= SIGNIFICANT:
        is_vague = comparison["segment"] != EVERYONE and _may_be_large(comparison)
        return too_few(findings) if is_vague else NOISE
    return BETTER if (comparison["difference"] < 0) == metric.lower_is_better else WORSE


def too_few(findings: Findings) -> str:
    return f"too few {nouns_of(findings).user}s to tell"


def _may_be_large(comparison: ComparisonRow) -> bool:
    return any(
        end is None or abs(end) >= _LARGE_CHANGE for end in (comparison["lift_ci_low"], comparison["lift_ci_high"])
    )


def is_overruled(findings: Findings, comparison: ComparisonRow) -> bool:
    """Whether the interval is clear of 0, but trying several models makes that too likely to be luck."""
    p_value = comparison["p_value"]
    return outcome(findings, comparison) == NOISE and p_value is not None and p_value < SIGNIFICANT


def outcome_words(findings: Findings, comparison: ComparisonRow) -> str:
    return outcome(findings, comparison) + _OVERRULED * is_overruled(findings, comparison)


# Segments.


class InSegment(TypedDict):
    """The columns that any row about a segment has."""

    segment: str
    segment_value: str


def segment_name(row: InSegment) -> str:
    if row["segment"] == EVERYONE:
        return "everyone"
    value = row["segment_value"][:_LONGEST_NAME]
    if row["segment"] == HISTORY and re.fullmatch(r"0|\d+(-\d+|[+])", value):
        return f"users with {value} earlier items"
    return f"{row['segment']}: {value}"


def worst_segments(findings: Findings, models: Sequence[str] = ()) -> list[tuple[SummaryRow, ComparisonRow | None]]:
    """The judged models' headline by segment, with its comparison. Small segments, mostly noise, come last."""
    metric, k = findings.headline
    sign, models = -1 if findings.metric(metric).lower_is_better else 1, models or findings.under_test
    compared = {
        (c["model"], c["segment"], c["segment_value"]): c for c in findings.rows(COMPARISONS, metric=metric, k=k)
    }
    rows = [
        (row, compared.get((row["model"], row["segment"], row["segment_value"])))
        for row in findings.rows(SUMMARY, metric=metric, k=k)
        if row["segment"] != EVERYONE and row["model"] in models and row["value"] is not None
    ]

    def badness(entry: tuple[SummaryRow, ComparisonRow | None]) -> tuple[bool, float]:
        row, comparison = entry
        return row["users"] < SMALL_SEGMENT, sign * ((comparison["difference"] if comparison else row["value"]) or 0)

    return sorted(rows, key=badness)


def control_scores(findings: Findings) -> Callable[[ComparisonRow], str]:
    """Returns a function that gives the control's score on the headline in a comparison's segment."""
    metric, k = findings.headline
    rows = findings.rows(SUMMARY, model=findings.settings.control, metric=metric, k=k)
    scores = {(row["segment"], row["segment_value"]): value_of(row) for row in rows}
    return lambda comparison: scores.get((comparison["segment"], comparison["segment_value"]), MISSING)


# Rows of the gate.


def why_not_met(row: GateRow) -> str:
    """A sentence on a row of the gate that failed or is inconclusive."""
    where = "" if row["segment"] == EVERYONE else f" for {segment_name(row)}"
    state = "fails" if row["verdict"] == FAIL else "is not settled"
    return f'The rule "{row["rule"]}" {state}{where}: {row["reason"]}.'


def limit_of(row: GateRow) -> float | None:
    """The limit that a rule held the model to, in the metric's units. An older run may not have stored it."""
    own, judged = row.get("model_value"), row["value"]
    # For a max_drop or a max_rise, `value` is the model's distance from the limit and `bound` is 0.
    return None if own is None or judged is None else own - judged + row["bound"]


# Who the figures are over.


def sample_size(findings: Findings, row: SummaryRow | ComparisonRow) -> str:
    """What a figure is over, such as "600 pairs of 60 users". An older run has only the users."""
    nouns = nouns_of(findings)
    users = counted(row["users"], nouns.user)
    for count, thing in ((row.get("pairs"), "pair"), (row.get("requests"), nouns.request)):
        if count is not None:
            # In a log without user ids, each request stands in for a user.
            return counted(count, thing) + ("" if (count, thing) == (row["users"], "request") else f" of {users}")
    return users


class ListsServed(NamedTuple):
    """How many users or requests have a list from a model, how many should have one, and what they are called."""

    served: int
    due: int
    noun: str

    @property
    def missing_share(self) -> float:
        return 1 - self.served / self.due if self.due else 0


def service_of(findings: Findings, model: str) -> ListsServed:
    counts, nouns = findings.diagnostics.get(model, {}), nouns_of(findings)
    key, noun = ("requests", nouns.request) if "requests" in counts else ("users", nouns.user)
    due = counts.get(key, 0)
    return ListsServed(due - counts.get("requests_without_list", counts.get("users_without_list", 0)), due, noun)


def who_has_a_list(findings: Findings, models: Sequence[str]) -> str:
    """Says how many users each model serves. It is empty where every model has a list for everyone."""
    alike = defaultdict(list)
    for model in models:
        alike[service_of(findings, model)].append(model)
    if not any(service.missing_share for service in alike):
        return ""
    clauses: list[str] = []
    for (served, due, noun), names in alike.items():
        verb = "" if clauses else " each have a list" if names[1:] else " has a list"
        some = f"{served:,} of the {counted(due, noun)} ({percent(served / (due or 1), decimals=0)})"
        who = in_words(names) if len(names) <= _MOST_NAMED else counted(len(names), "model")
        clauses.append(f"{who}{verb} for {f'all {counted(due, noun)}' if served == due else some}")
    return f"{'; '.join(clauses)}. Those without a list {_score_without_list(findings, models)}."


def _score_without_list(findings: Findings, models: Sequence[str]) -> str:
    if not findings.settings.has_truth:
        return "have a fill_rate of 0, and no other score"
    only_served = [
        row
        for model in models
        for row in findings.rows(SUMMARY, model=model, segment=EVERYONE)
        if findings.metric(row["metric"]).has_segments and findings.metric(row["metric"]).reads_lists
        if row["users"] == row["users_served"] < findings.diagnostics[model].get("users", 0)
    ]
    return f"score 0, but are left out of {in_words(distinct(only_served, 'metric'))}" if only_served else "score 0"


def _is_over_shared_users(findings: Findings, comparison: ComparisonRow) -> bool:
    """Whether a difference is over fewer users than one of its two scores, and so is not the gap between them."""
    place = {"segment": EVERYONE, "metric": comparison["metric"], "k": comparison["k"]}
    models = comparison["model"], comparison["control"]
    scores = [row for row in findings.rows(SUMMARY, **place) if row["model"] in models]
    return any(sample_size(findings, row) != sample_size(findings, comparison) for row in scores)


def shared_users_note(findings: Findings, comparisons: Sequence[ComparisonRow]) -> str:
    """Explains the differences among these that are not the gap between two scores. It is empty if there are none."""
    rows = [row for row in comparisons if _is_over_shared_users(findings, row)]
    if not rows:
        return ""
    sizes = {sample_size(findings, row) for row in rows}
    whom = sizes.pop() if len(sizes) == 1 else f"{nouns_of(findings).user}s"
    return (
        f"The difference in {in_words(distinct(rows, 'metric'))} is over the {whom} whom both models serve. Each score "
        "is over those whom its own model serves, so the gap between the scores is not this difference."
    )
