"""The config of `monitor`, and what its report says beside an evaluation's parts."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from sparkrec.config import kinds
from sparkrec.config.kinds import Named
from sparkrec.config.options import Option
from sparkrec.config.source import Source, SourceLike
from sparkrec.findings.findings import Findings
from sparkrec.findings.verdict import PASS
from sparkrec.metrics.registry import METRICS
from sparkrec.records import Record
from sparkrec.report.headline import NOTABLE_SHARE
from sparkrec.report.interpretation import service_of
from sparkrec.report.parts import TaskReport
from sparkrec.stats.reasons import counted
from sparkrec.tasks.evaluate.config.calls import EvaluateConfig, ScoringConfig
from sparkrec.tasks.evaluate.config.values import Population, Sources

# The options of an evaluation that need no truth, beside those that a monitor declares itself.
_WITHOUT_TRUTH = (
    *("items", "segments", "candidates", "earlier", "previous", "accept_previous", "k", "average", "total_users"),
    *("baselines", "exclude", "control"),
    *("keep_lists", "metrics", "segment_by", "gate", "trust_ids", "timezone", "columns", "spark"),
)
# A job has those of them for which it has an input.
_DEFAULT_METRICS = ("fill_rate", "commonest_list_share", "unknown_item_share", "churn", "coverage", "personalization")


class MonitorConfig(ScoringConfig, shared=True, takes=_WITHOUT_TRUTH):
    """Check lists before they are served, without any truth: are they full, in stock, varied and steady?

    By default it measures fill_rate, commonest_list_share and personalization; unknown_item_share, coverage and churn
    where it has their inputs; and whatever a rule names. A rule's limit is compared with the exact value, not with an
    interval.

    >>> lists = spark.sql("SELECT 1 AS user_id, array(7, 8) AS items")
    >>> sparkrec.monitor(lists, k=4).value("fill_rate@4")
    0.5
    """

    recommendations: Option["Mapping[str, SourceLike] | SourceLike", Named] = Option(
        kinds.NAMED_SOURCES, EvaluateConfig.recommendations.help, default=None, kw_only=False, key="recs"
    )
    train: Option["SourceLike | None", Source | None] = Option(kinds.SOURCE, EvaluateConfig.train.help, default=None)
    population: Option[Any, Population | tuple[str, ...] | Source | None] = Option(
        replace(ScoringConfig.population.kind, metavar="served|SOURCE"),
        'The users who should have a list: user ids, a source of them, or "served" for users who have a list from '
        "every model. The default is every user that any model has.",
        default=None,
    )
    item_groups: Option[str | Iterable[str] | None, tuple[str, ...]] = Option(
        kinds.NAMES,
        "Report the share of exposure for groups of items. Group by popularity, or by columns of `items`.",
        default=None,
    )

    @property
    def has_truth(self) -> bool:
        return False

    @property
    def judges_its_input(self) -> bool:
        return True

    @property
    def default_metrics(self) -> Sequence[str]:
        inputs = set(self.inputs)
        usual = [name for name in _DEFAULT_METRICS if not METRICS[name].needs or inputs & set(METRICS[name].needs)]
        return [*usual, *(rule.metric for rule in self.gate if rule.metric in METRICS and not rule.item_group)]

    @property
    def model_names(self) -> Sequence[str | None]:
        return [name for name, _ in self.recommendations]

    @property
    def inputs(self) -> list[str]:
        return [*super().inputs, *["train"] * self.has("train")]

    @property
    def sources(self) -> Sources:
        return replace(super().sources, recs=self.recommendations, train=self.train)

    def settle(self) -> Iterator[str]:
        if not self.recommendations and self.fits("recommendations"):
            yield "There are no lists to check. Give the recommendations (--recs, or `recs` in a job file)."
            return
        yield from super().settle()
        if self.population is Population.IN_TRUTH:
            yield "There is no truth, so the population cannot be in_truth. Give the users who should have a list."
        for metric in (metric for metric in self.metrics if metric.needs_truth):
            others = ", ".join(name for name, each in METRICS.items() if not each.needs_truth)
            yield (
                f"The metric {metric.name} needs the truth, so it is for `evaluate`. These metrics need no truth: "
                f"{others}."
            )

    def as_stored(self) -> Record:
        return super().as_stored() | {"has_truth": False}


def _short_and_missing(findings: Findings, model: str) -> str:
    """Says how many lists are missing and how many are short, since fill_rate mixes the two."""
    served, due, noun = service_of(findings, model)
    short = findings.diagnostics[model].get("short_lists")

    def have(count: int) -> str:
        return f"{count:,} {'has' if count == 1 else 'have'}"

    # An older run, and one of whole lists, has no count of short lists.
    fewer = "" if short is None else f", and {have(short)} a list of fewer than {findings.settings.k[-1]} items"
    return f"Of the {counted(due, noun)}, {have(due - served)} no list{fewer}."


def _outside_population(findings: Findings) -> Iterator[str]:
    for model in findings.under_test:
        counts = findings.diagnostics[model]
        noun = "requests" if "requests" in counts else "users"
        if (outside := counts.get(f"{noun}_outside_population", 0)) > NOTABLE_SHARE * counts[noun]:
            yield f"{model} also has lists for {outside:,} {noun} outside the population. The means do not check those."


def _next_step(findings: Findings) -> str:
    if findings.verdict == PASS:
        return "Serve the lists."
    return "No rule has judged these lists. If they look right, set the limits of a `gate` a little wide of them."


_KIND = "A check of the lists alone. It says whether they are fit to serve, and not whether users will like them."
# An evaluation's parts of the report serve a monitor too.
REPORT = TaskReport(
    [],
    applies=lambda findings: not findings.settings.has_truth,
    title=lambda _: "List check",
    kind=lambda _: _KIND,
    after_standing=_short_and_missing,
    next_step=_next_step,
    concerns=_outside_population,
)
