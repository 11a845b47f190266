"""Runs the metrics of the scores themselves: rating error and ROC."""

from pyspark.sql import DataFrame

from sparkrec.analysis.comparisons import pair_up
from sparkrec.analysis.rating_error import pair_up_errors, summarise_errors
from sparkrec.analysis.summary import overall_row, summarise
from sparkrec.errors import InputError
from sparkrec.inputs.input import listing
from sparkrec.inputs.recommendations import scored_pairs
from sparkrec.inputs.truth import is_relevant_sql
from sparkrec.metrics.metric import Family
from sparkrec.prepare.prepare import Prepared
from sparkrec.scoring import roc
from sparkrec.scoring.hits import user_rows
from sparkrec.scoring.outcome import Outcome
from sparkrec.spark import sql
from sparkrec.spark.frames import aggregate, to_records, union

_RATING_COUNTS = (
    "count(grade) AS rated_pairs",
    "count_if(grade IS NOT NULL AND score IS NULL) AS pairs_without_prediction",
)
_ROC_COUNTS = (
    "count_if(score IS NOT NULL AND is_relevant) AS positives",
    "count_if(score IS NOT NULL AND NOT is_relevant) AS negatives",
    "count_if(score IS NULL AND is_relevant) AS relevant_without_score",
)


def pairs_of(inputs: Prepared) -> DataFrame:
    """A row per model and pair that is scored or in the truth: `score`, `grade` and `is_relevant`.

    Baselines have no scores, and so no rows.
    """
    settings, truth = inputs.settings, inputs.truth
    ratings = settings.of_family(Family.RATING)
    asked = next((metric.name for metric in settings.of_family(Family.RATING, Family.ROC)), "score_threshold")
    if ratings and truth.relevance is None:
        raise InputError(
            f"{inputs.truth_label}: {ratings[0].name} needs the true ratings, and the columns are "
            f"{listing(inputs.truth_layout.input.fields)}. "
            "Name them: Columns(relevance=...), or --columns relevance=NAME."
        )
    graded = aggregate(truth.rows.where("item IS NOT NULL"), ["user", "item"], "max(grade) AS grade")
    is_relevant = (
        "grade IS NOT NULL" if settings.ordered_truth else f"coalesce({is_relevant_sql(settings.threshold)}, false)"
    )
    frames = []
    for model in inputs.models:
        if model.layout:
            name = model.name if model.is_one_of_many else None
            rows = scored_pairs(model.layout, inputs.keys, name, asked, finite=bool(ratings))
            kept = inputs.exclusions.from_rows(rows).where("item IS NOT NULL")
            best = aggregate(kept, ["user", "item"], "max(score) AS score")
            joined = best.hint("merge").join(graded, ["user", "item"], "full")
            frames.append(joined.selectExpr(f"{sql.text(model.name)} AS model", "*", f"{is_relevant} AS is_relevant"))
    if not frames:
        raise InputError(f"{asked} needs a model's scores, and baselines have none.")
    return union(frames)


def judge_scores(pairs: DataFrame, hits: DataFrame, inputs: Prepared, outcome: Outcome) -> None:
    settings = inputs.settings
    users = user_rows(hits).where("counts").select("user") if inputs.only_served else inputs.population
    if users is not None:
        pairs = pairs.join(users.hint("merge"), "user", "semi")
    pairs = inputs.cache.keep(pairs)
    ratings = settings.of_family(Family.RATING)
    counts = [*(_RATING_COUNTS if ratings else ()), *(_ROC_COUNTS if settings.judges_scores else ())]
    for row in to_records(
        aggregate(pairs, ["model"], *counts, "count(DISTINCT if(score IS NULL, NULL, user)) AS scored_users")
    ):
        outcome.diagnostics[row.pop("model")] |= row
    if ratings:
        outcome.summary += summarise_errors(pairs, ratings, inputs.segments)
        if settings.control:
            outcome.pairs += pair_up_errors(pairs, ratings, inputs.segments, settings.control)
    if settings.judges_scores:
        _add_roc(pairs.where("score IS NOT NULL"), inputs, outcome)


def _add_roc(scored: DataFrame, inputs: Prepared, outcome: Outcome) -> None:
    settings = inputs.settings
    metrics = settings.of_family(Family.ROC)
    for model, counts in outcome.diagnostics.items():
        if "scored_users" in counts:
            bands = roc.score_bands(scored.where(f"model = {sql.text(model)}"), settings.score_threshold, inputs.cache)
            outcome.curves += roc.curve_rows(model, bands, settings.score_threshold)
            outcome.summary += [
                overall_row(model, metric, None, roc.pooled_auc(bands), counts["scored_users"])
                for metric in metrics
                if not metric.is_mean_of_users
            ]
    for metric in (metric for metric in metrics if metric.is_mean_of_users):
        by_user = roc.auc_by_user(scored, metric).where("n_relevant > 0")
        scores = inputs.cache.keep(inputs.segments.attach(by_user), is_derived=True)
        outcome.per_user.append(scores.drop("segments"))
        outcome.summary += summarise(scores, [metric])[0]
        if settings.control:
            outcome.pairs += pair_up(scores, [metric], settings.control)
