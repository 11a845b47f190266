"""From the scores to the small tables: means, comparisons and verdicts."""

from collections.abc import Mapping, Sequence
from typing import Protocol, cast

from sparkrec.config.cutoffs import as_stored
from sparkrec.data.keys import Keys
from sparkrec.data.segments import Segments
from sparkrec.findings.findings import Findings
from sparkrec.metrics.kinds import Basis, MeanMetric, RatioMetric
from sparkrec.records import EVERYONE, Record
from sparkrec.stats.comparisons import comparison_rows
from sparkrec.stats.estimates import Estimate
from sparkrec.stats.evidence import judge
from sparkrec.stats.folds import Found
from sparkrec.stats.groups import Group
from sparkrec.stats.loggers import cautions
from sparkrec.stats.measured import Compared, Measured
from sparkrec.stats.moments import ratio
from sparkrec.stats.query import Needs, Query, fetch
from sparkrec.stats.summary import summary_row
from sparkrec.tasks.evaluate.analysis.means import Means
from sparkrec.tasks.evaluate.analysis.rating_error import RatingErrors
from sparkrec.tasks.evaluate.analysis.sweep import sweep_rows
from sparkrec.tasks.evaluate.analysis.unserved import UsersDue, with_users_due
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.prepare.rules import ScoringRules
from sparkrec.tasks.evaluate.rows import LOG_CAUTIONS, DistributionRow
from sparkrec.tasks.evaluate.scoring.scores import GlobalValue, Scores


class Folds(Protocol):
    """The folds that scores were pooled from, as in a backtest."""

    def widened(self, found: Sequence[Found]) -> list[Found]:
        """The figures, with intervals that allow for how the folds differ."""


def analyse(
    scores: Scores,
    settings: Settings,
    keys: Keys,
    segments: Segments,
    rules: ScoringRules,
    folds: Folds | None = None,
    due: UsersDue | None = None,
) -> dict[str, list[Record]]:
    """The rows of each small table, by its name. Spark runs one query for all of them."""
    steps = _steps(scores, settings, keys, segments)
    queries = [query for _, query in steps]
    if scores.overlaps is not None:
        queries.append(Query(segments.spread(scores.overlaps), {"overlap": Needs({"jaccard": "jaccard"})}))
    fetched = fetch(Group, queries)
    overlaps = {
        group: found["overlap"].value(ratio("jaccard"))
        for each in fetched[len(steps) :]
        for group, found in each.items()
    }

    measured = [of_everyone(each) for each in scores.overall]
    compared: list[Compared] = []
    distributions: list[DistributionRow] = []
    for (step, _), found in zip(steps, fetched, strict=False):
        measured += step.measured(found)
        compared += step.compared(found)
        if isinstance(step, Means):
            distributions += step.distributions(found, [*map(as_stored, settings.k.named)])
    if folds:
        measured, compared = folds.widened(measured), folds.widened(compared)

    rules_ids = {metric.name: rules.id_of(metric) for metric in settings.metrics}
    summary = [summary_row(each, rules_ids[each.metric.name]) for each in measured]
    models = list(dict.fromkeys(each.group.model for each in measured))
    of_summary = tuple(rule for rule in settings.gate if not rule.item_group)
    judged = list(with_users_due(measured, due or {}))
    tables: dict[str, Sequence[Mapping[str, object]]] = {
        "summary": summary,
        "comparisons": comparison_rows(compared, str(settings.control), overlaps),
        "gates": judge(settings.replaced(gate=of_summary), models, judged, compared, scores.matches),
        "sweep": sweep_rows(summary) if settings.follows_f1 else [],
        "distributions": distributions,
        "curves": list(scores.curves),
    }
    return cast(dict[str, list[Record]], tables)


def about_the_log(scores: Scores, settings: Settings) -> Findings:
    found = list(cautions(scores.matches, settings.metrics, settings.control))
    return Findings(details={LOG_CAUTIONS: found} if found else {})


def of_everyone(found: GlobalValue) -> Measured:
    """For a value that is no mean over users, and so has neither interval nor segments."""
    group = Group(found.model, EVERYONE, EVERYONE, found.k)
    return Measured(
        group, found.metric, Estimate(found.value), found.users, found.users, None, found.pairs, found.sample_id
    )


def _steps(
    scores: Scores, settings: Settings, keys: Keys, segments: Segments
) -> list[tuple[Means | RatingErrors, Query]]:
    """Each kind of scores' query, beside what reads its result."""
    how = keys.unit, settings.control, settings.average == "request"
    steps: list[tuple[Means | RatingErrors, Query]] = []
    for each in (each for each in scores.means if each.metrics):
        means = Means(each.metrics, *how, _spread_of(each.metrics))
        steps.append((means, means.query(each.rows, segments)))
    if scores.ratings is not None:
        errors = RatingErrors(settings.of_kind(RatioMetric), *how)
        steps.append((errors, errors.query(scores.ratings, segments)))
    return steps


def _spread_of(metrics: Sequence[MeanMetric]) -> MeanMetric | None:
    """The metric whose distribution is kept: NDCG, or else the first ranking metric that lies between 0 and 1."""
    shares = [metric for metric in metrics if metric.basis is Basis.HITS and metric.bounds == (0, 1)]
    return min(shares, key=lambda metric: metric.name != "ndcg", default=None)
