"""Runs the metrics that read each pair of user and item: rating error and ROC."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.data.input import listing
from sparkrec.engine import sql
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import aggregate, union
from sparkrec.errors import InputError
from sparkrec.metrics.kinds import Basis, Extra, GlobalMetric, MeanMetric
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.prepare.aligned import Aligned
from sparkrec.tasks.evaluate.prepare.models import GivenModel
from sparkrec.tasks.evaluate.prepare.scope import Scope
from sparkrec.tasks.evaluate.reading.recommendations import scored_pairs
from sparkrec.tasks.evaluate.reading.truth import is_relevant_sql
from sparkrec.tasks.evaluate.scoring import roc
from sparkrec.tasks.evaluate.scoring.hits import Hits
from sparkrec.tasks.evaluate.scoring.scores import PAIRS, GlobalValue, ListScores, Scores

_RATING_COUNTS = (
    "count(grade) AS rated_pairs",
    "count_if(grade IS NOT NULL AND score IS NULL) AS pairs_without_prediction",
)
_SCORE_COUNTS = (
    "count_if(score IS NOT NULL AND is_relevant) AS positives",
    "count_if(score IS NOT NULL AND NOT is_relevant) AS negatives",
    "count_if(score IS NULL AND is_relevant) AS relevant_without_score",
)


def find_pairs(aligned: Aligned, settings: Settings) -> DataFrame | None:
    """The `PAIRS`, if a metric reads them. Baselines have no scores, and so no rows."""
    truth, pair = aligned.truth, [*aligned.keys.unit, "item"]
    has_ratings = settings.reads(Basis.RATINGS)
    if not has_ratings and not settings.reads_scores:
        return None
    asked = next((metric.name for metric in settings.metrics if not metric.reads_lists), "score_threshold")
    if has_ratings and truth.relevance is None:
        name = next(metric.name for metric in settings.metrics if metric.basis is Basis.RATINGS)
        raise InputError(
            f"{truth.label}: {name} needs the true ratings, and the columns are "
            f"{listing(truth.layout.input.fields)}. "
            "Name them: Columns(relevance=...), or --columns relevance=NAME."
        )
    grade = _only_value("grade", truth.label, "ratings", asked) if has_ratings else "max(grade)"
    graded = aggregate(truth.rows.where("item IS NOT NULL"), pair, f"{grade} AS grade")
    is_relevant = (
        "grade IS NOT NULL" if settings.ordered_truth else f"coalesce({is_relevant_sql(settings.threshold)}, false)"
    )
    frames = [
        _scores_of(model, aligned.scope, asked, finite=has_ratings)
        .hint("merge")
        .join(graded, pair, "full")
        .withColumn("model", F.lit(model.name))
        for model in aligned.given_models
    ]
    if not frames:
        raise InputError(f"{asked} needs a model's scores, and baselines have none.")
    return PAIRS.select(union(frames), *pair, is_relevant=is_relevant)


def _scores_of(model: GivenModel, scope: Scope, asked: str, *, finite: bool) -> DataFrame:
    rows = scored_pairs(model.layout, model.given_rows, scope.keys, asked, finite=finite)
    kept = scope.of_rows(scope.on_requests(rows, is_logged=model.is_logged)).where("item IS NOT NULL")
    return aggregate(kept, [*scope.keys.unit, "item"], f"{_only_value('score', model.label, 'scores', asked)} AS score")


def _only_value(column: str, label: str, what: str, asked: str) -> str:
    """An aggregate over a pair's rows, which refuses values that differ: any choice among them moves the figure."""
    several = sql.refuse(
        f"{label}: ",
        f"concat('the user ', user, ' has the {what} ', min({column}), ' and ', max({column}), ' for the item ', item)",
        f", and {asked} needs one. Keep one row per user and item, such as the latest, or name the column that tells "
        "them apart: Columns(request=...), or --columns request=NAME.",
    )
    return f"if(min({column}) != max({column}), {several}, max({column}))"


def score_pairs(pairs: DataFrame | None, hits: Hits, aligned: Aligned, settings: Settings, cache: Cache) -> Scores:
    if pairs is None:
        return Scores()
    unit, population = aligned.keys.unit, aligned.population
    if population.is_served_only:
        pairs = pairs.join(hits.lists.where("counts").select(*unit).hint("merge"), unit, "semi")
    elif population.users is not None:
        pairs = pairs.join(population.users.hint("merge"), "user", "semi")
    pairs = cache.keep(pairs)
    has_ratings = settings.reads(Basis.RATINGS)
    counted = aggregate(
        pairs,
        ["model"],
        *(_RATING_COUNTS if has_ratings else ()),
        *(_SCORE_COUNTS if settings.reads_scores else ()),
        "count(DISTINCT if(score IS NULL, NULL, user)) AS scored_users",
        f"sum(if(score IS NULL, 0, hash({', '.join(unit)}, item))) AS sample_id",
    ).collect()
    counts = {row.model: dict(zip(row.__fields__[1:-1], row[1:-1], strict=True)) for row in counted}
    sample_ids = {row.model: row.sample_id for row in counted}
    scores = Scores(ratings=pairs.where("grade IS NOT NULL") if has_ratings else None, counts=counts)
    if not settings.reads_scores:
        return scores
    scored = pairs.where("score IS NOT NULL")
    for model in (model.name for model in aligned.models if model.name in counts):
        own = scored.where(F.col("model") == model)
        scores += _pooled(own, model, counts[model]["scored_users"], sample_ids[model], settings, cache)
    if metrics := settings.of_kind(MeanMetric, Basis.SCORES):
        rows = hits.segments.attach(roc.within_lists(scored, metrics, unit).where("n_relevant > 0"))
        scores += Scores(means=(ListScores(cache.keep(rows, is_derived=True), tuple(metrics)),))
    return scores


def _pooled(scored: DataFrame, model: str, users: int, sample_id: int, settings: Settings, cache: Cache) -> Scores:
    banded = roc.in_bands(scored, settings.score_threshold, cache)
    totals = roc.score_totals(banded, users, with_precisions=settings.wants(Extra.PRECISION_AT_EVERY_SCORE))
    overall = tuple(
        GlobalValue(
            model, metric, None, metric.of_totals(totals), users, totals.positives + totals.negatives, sample_id
        )
        for metric in settings.of_kind(GlobalMetric, Basis.SCORES)
    )
    outside = sum(band["outside"] for band in banded.bands)
    # Shown only where it is why a figure is missing.
    counts = {"scores_not_probabilities": outside} if outside and any(each.value is None for each in overall) else {}
    curves = tuple(roc.curve_rows(model, banded.bands, settings.score_threshold))
    return Scores(overall=overall, curves=curves, counts={model: counts})
