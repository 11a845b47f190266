"""Scores a model's prediction for each pair of user and item: rating error here, and ROC by `roc.py`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.data.input import listing
from sparkrec.data.segments import Segments
from sparkrec.engine import sql
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import aggregate, union
from sparkrec.errors import InputError
from sparkrec.metrics.kinds import Basis, Extra, Formula, GlobalMetric, MeanMetric, RatioMetric
from sparkrec.stats.contrasts import Contrast
from sparkrec.stats.moments import Moments
from sparkrec.stats.query import Fetched, Needs, Query
from sparkrec.stats.results import GROUP, Compared, Group, Measured, Service, control_sql, sign_totals
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.inputs.align import Aligned, GivenModel
from sparkrec.tasks.evaluate.inputs.recommendations import scored_pairs
from sparkrec.tasks.evaluate.inputs.scope import Scope
from sparkrec.tasks.evaluate.inputs.truth import is_relevant_sql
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
    """Returns the `PAIRS`, if any metric reads them. Baselines have no scores, and so no rows."""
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
    """Returns an aggregate over a pair's rows that refuses unequal values, since any choice would move the figure."""
    several = sql.refuse(
        f"{label}: ",
        f"concat('the user ', user, ' has the {what} ', min({column}), ' and ', max({column}), ' for the item ', item)",
        f", and {asked} needs one. Keep one row per user and item, such as the latest, or name the column that tells "
        "them apart: Columns(request=...), or --columns request=NAME.",
    )
    return f"if(min({column}) != max({column}), {several}, max({column}))"


def score_pairs(pairs: DataFrame | None, hits: Hits, aligned: Aligned, settings: Settings, cache: Cache) -> Scores:
    """Counts the population's pairs, computes the metrics of ROC, and passes the rated pairs on to `RatingErrors`."""
    if pairs is None:
        return Scores()
    unit, population = aligned.keys.unit, aligned.population
    if population.is_served_only:
        pairs = pairs.join(hits.lists.where("is_scored").select(*unit).hint("merge"), unit, "semi")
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
        if hits.weights:
            rows = rows.join(hits.lists.select("model", *unit, *hits.weights).hint("merge"), ["model", *unit])
        scores += Scores(means=(ListScores(cache.keep(rows, is_derived=True), tuple(metrics), hits.weights),))
    return scores


def _pooled(scored: DataFrame, model: str, users: int, sample_id: int, settings: Settings, cache: Cache) -> Scores:
    """Computes one model's ROC curve, and the metrics that are over all of its pairs together."""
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


@dataclass(frozen=True)
class _Scope:
    """The rated pairs that some sums are over: those for which `holds` is true of each model's `{score}`.

    `facts` are the same for every model, and `losses` are not.
    """

    name: str
    holds: str
    facts: Mapping[str, str]
    losses: Mapping[str, str]

    def sums(self, *, paired: bool) -> dict[str, str]:
        """Returns SQL for what a pair adds to each sum. `paired` sums need the control to have the pair too."""
        scores = {"": "score", **({"control_": "control.score"} if paired else {})}
        holds = [self.holds.format(score=score) for score in scores.values()] + ["control IS NOT NULL"] * paired
        values = dict(self.facts) | {
            prefix + name: loss.format(score=score)
            for prefix, score in scores.items()
            for name, loss in self.losses.items()
        }
        return {name: f"if({' AND '.join(holds)}, {value}, NULL)" for name, value in values.items()}


_PREDICTED = _Scope(
    "predicted",
    "{score} IS NOT NULL",
    {"pairs": "1D", "rating": "grade", "rating_squared": "grade * grade"},
    {"squared": "pow({score} - grade, 2)", "absolute": "abs({score} - grade)"},
)
_RATED = _Scope("rated", "true", {"pairs": "1D"}, {"missing": "if({score} IS NULL, 1D, 0D)"})


def _scope_of(metric: RatioMetric) -> _Scope:
    return _RATED if metric.loss in _RATED.losses else _PREDICTED


@dataclass(frozen=True)
class RatingErrors:
    """Measures `metrics` on rated pairs: `query` says what Spark adds up, and the other methods read what it found.

    `unit` names the columns of one list. With several lists per user and without `by_request`, each user's pairs
    together weigh as much as any other's. A comparison of errors is over the pairs that both models predict.
    """

    metrics: Sequence[RatioMetric]
    unit: Sequence[str] = ("user",)
    control: str | None = None
    by_request: bool = True

    @property
    def _has_requests(self) -> bool:
        return len(self.unit) > 1

    def query(self, ratings: DataFrame, segments: Segments) -> Query:
        """Returns the query on `ratings`, which are those `PAIRS` that have a grade."""
        pair = [*self.unit, "item"]
        if self.control:
            of_control = control_sql("struct(score)", self.control, pair)
            ratings = ratings.repartition("user").selectExpr("*", f"{of_control} AS control")
        scopes = {scope.name: scope for scope in map(_scope_of, self.metrics)}.values()
        parts = [(scope, paired) for scope in scopes for paired in (False, True)[: 1 + bool(self.control)]]
        sums = {"rated": "1D", "predicted": "if(score IS NULL, 0D, 1D)"}
        grades = {}
        for scope, paired in parts:
            part, each = _part(scope, paired), scope.sums(paired=paired)
            sums |= {f"{part}_{name}": value for name, value in each.items()}
            sums[f"{part}_sample"] = f"if({each['pairs']} IS NULL, 0, hash({', '.join(pair)}))"
            grades[part] = f"{each['pairs']} * grade"
        lists = aggregate(
            ratings,
            ["model", *self.unit],
            *(f"sum({value}) AS {name}" for name, value in sums.items()),
            *(f"{end}({grade}) AS {part}_{end}" for part, grade in grades.items() for end in ("min", "max")),
        )
        counted = (f"if({part}_pairs IS NULL, 0, 1) AS {part}_lists" for part in grades)
        users = segments.spread(segments.attach(lists)).selectExpr("*", "int(NULL) AS k", *counted)
        if self._has_requests:
            users = aggregate(
                users,
                [*GROUP, "user"],
                *(f"sum({name}) AS {name}" for name in (*sums, *(f"{part}_lists" for part in grades))),
                *(f"{end}({part}_{end}) AS {part}_{end}" for part in grades for end in ("min", "max")),
            )
        needs = {"everything": Needs(totals={"rated": "sum(rated)", "served": "count_if(predicted > 0)"})}
        return Query(users, needs | {_part(scope, paired): self._needs(scope, paired) for scope, paired in parts})

    def _needs(self, scope: _Scope, paired: bool) -> Needs:
        part = _part(scope, paired)
        weight = f" / {part}_pairs" if self._has_requests and not self.by_request else ""
        totals = {name: f"sum({part}_{name})" for name in ("pairs", "lists", "sample")}
        totals["is_constant"] = f"int(min({part}_min) = max({part}_max))"
        for loss in scope.losses:
            total = f"{part}_{loss}"
            at_ends = {"at_0": f"count_if({total} = 0)", "at_1": f"count_if({total} = {part}_pairs)"}
            counts = sign_totals(f"{total} - {part}_control_{loss}") if paired else at_ends
            totals |= {f"{loss}_{name}": count for name, count in counts.items()}
        sums = {name: f"{part}_{name}{weight}" for name in scope.sums(paired=paired)}
        return Needs(sums, totals, denominators={"pairs": sums["pairs"]})

    def measured(self, fetched: Fetched[Group]) -> Iterator[Measured]:
        for group, found in fetched.items():
            for metric in self.metrics:
                yield self._measured(group, metric, found[_part(_scope_of(metric), paired=False)], found["everything"])

    def compared(self, fetched: Fetched[Group]) -> Iterator[Compared]:
        for group, found in fetched.items():
            for metric in self.metrics if self.control not in (None, group.model) else ():
                if (moments := found[_part(_scope_of(metric), paired=True)]).users:
                    yield self._compared(group, metric, moments)

    def _measured(self, group: Group, metric: RatioMetric, moments: Moments, everything: Moments) -> Measured:
        differing = moments.users - max(moments.count(f"{metric.loss}_at_0"), moments.count(f"{metric.loss}_at_1"))
        estimate = moments.estimate(_formula(metric, moments))
        return Measured(
            group,
            metric,
            estimate.guarded(metric.bounds, differing, moments.effective_users("pairs")),
            moments.users,
            everything.count("served"),
            self._requests(moments),
            pairs=moments.count("pairs"),
            sample_id=moments.count("sample"),
            rated=everything.count("rated"),
            service=Service.of(everything),
        )

    def _compared(self, group: Group, metric: RatioMetric, moments: Moments) -> Compared:
        treatment, control = _formula(metric, moments), _formula(metric, moments, "control_")
        # A user wins by a lower loss, whichever way the metric itself points.
        wins, losses = moments.count(f"{metric.loss}_lower"), moments.count(f"{metric.loss}_higher")
        contrast = Contrast.paired(
            moments,
            lambda s: treatment(s) - control(s),
            control,
            differing=wins + losses,
            bounds=metric.bounds,
            weight="pairs",
        )
        pairs = moments.count("pairs")
        return Compared(group, metric, contrast, moments.users, wins, losses, self._requests(moments), pairs)

    def _requests(self, moments: Moments) -> int | None:
        return moments.count("lists") if self._has_requests else None


def _part(scope: _Scope, paired: bool) -> str:
    return f"{scope.name}_by_{'both' if paired else 'one'}"


def _formula(metric: RatioMetric, moments: Moments, prefix: str = "") -> Formula:
    """Returns the metric's formula for the model whose losses have this prefix."""
    names = _scope_of(metric).losses

    def pooled(means: Any) -> Any:
        # Rounding would leave constant ratings a tiny variance, and r2 a huge value.
        if metric.needs_varied_ratings and moments.count("is_constant"):
            raise ZeroDivisionError
        return metric.of_sums(SimpleNamespace(**vars(means) | {name: getattr(means, prefix + name) for name in names}))

    return pooled
