"""From the scores to the small tables: means, comparisons and verdicts."""

from collections.abc import Mapping, Sequence
from typing import cast

from sparkrec.config.cutoffs import as_stored
from sparkrec.data.keys import Keys
from sparkrec.data.segments import Segments
from sparkrec.metrics.kinds import Basis, MeanMetric, RatioMetric
from sparkrec.records import Record
from sparkrec.stats.comparisons import comparison_rows
from sparkrec.stats.evidence import judge
from sparkrec.stats.groups import Query, fetch
from sparkrec.stats.measured import Compared
from sparkrec.stats.summary import distribution_rows, of_everyone, summary_row
from sparkrec.tasks.backtest.intervals import Folds
from sparkrec.tasks.evaluate.analysis.means import Means
from sparkrec.tasks.evaluate.analysis.rating_error import RatingErrors
from sparkrec.tasks.evaluate.analysis.sweep import sweep_rows
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.prepare.rules import ScoringRules
from sparkrec.tasks.evaluate.rows import DistributionRow
from sparkrec.tasks.evaluate.scoring.scores import Scores


def analyse(
    scores: Scores, settings: Settings, keys: Keys, segments: Segments, rules: ScoringRules, folds: Folds | None = None
) -> dict[str, list[Record]]:
    """The rows of each small table, by its name. Spark runs one query for all of them."""
    steps = _steps(scores, settings, keys, segments)
    queries = [query for _, query in steps]
    if scores.overlaps is not None:
        queries.append(Query(segments.spread(scores.overlaps), {"overlap": "array(avg(jaccard))"}))
    fetched = fetch(queries)
    overlaps = {group: found["overlap"][0] for totals in fetched[len(steps) :] for group, found in totals.items()}

    measured = [of_everyone(each) for each in scores.overall]
    compared: list[Compared] = []
    distributions: list[DistributionRow] = []
    for (step, _), totals in zip(steps, fetched, strict=False):
        measured += step.measured(totals)
        compared += step.compared(totals)
        if isinstance(step, Means) and step.spread_of:
            distributions += distribution_rows(totals, step.spread_of.name, [*map(as_stored, settings.k.named)])
    if folds:
        measured, compared = folds.widened(measured), folds.widened(compared)

    rules_ids = {metric.name: rules.id_of(metric) for metric in settings.metrics}
    summary = [summary_row(each, rules_ids[each.metric.name]) for each in measured]
    models = list(dict.fromkeys(each.group.model for each in measured))
    tables: dict[str, Sequence[Mapping[str, object]]] = {
        "summary": summary,
        "comparisons": comparison_rows(compared, str(settings.control), overlaps),
        "gates": judge(settings, models, measured, compared),
        "sweep": sweep_rows(summary) if settings.k.is_sweep else [],
        "distributions": distributions,
        "curves": list(scores.curves),
    }
    return cast(dict[str, list[Record]], tables)


def _steps(
    scores: Scores, settings: Settings, keys: Keys, segments: Segments
) -> list[tuple[Means | RatingErrors, Query]]:
    """Each kind of scores' query, beside what reads its totals."""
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
