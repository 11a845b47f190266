"""Runs the metrics that have a cut-off."""

from pyspark.sql import DataFrame

from sparkrec.analysis.comparisons import measure_overlap, pair_up
from sparkrec.analysis.summary import summarise
from sparkrec.inputs.ids import TEXT
from sparkrec.metrics.metric import Family
from sparkrec.prepare.prepare import Prepared
from sparkrec.records import Record, having
from sparkrec.scoring import variety
from sparkrec.scoring.exposure import exposure_row, measure_exposure
from sparkrec.scoring.hits import find_hits
from sparkrec.scoring.ordering import settle_order
from sparkrec.scoring.outcome import Outcome
from sparkrec.scoring.population import count_everyone, count_only, count_served
from sparkrec.scoring.relevant import relevant_items
from sparkrec.scoring.scores import score_users
from sparkrec.spec.baseline import Baseline

_READ_THE_TOP_K = (Family.DISCOVERY, Family.POPULARITY, Family.DIVERSITY, Family.EXPOSURE)


def hits_of(inputs: Prepared) -> DataFrame:
    """The one pass over the recommendations. It keeps of each list only what later steps will read."""
    settings = inputs.settings
    top = f"coalesce(slice(items, 1, {settings.max_k}), array())"
    people = inputs.segments.attach(relevant_items(inputs.truth, settings))
    kept = {"items": "items", "relevant": "relevant"} if inputs.keys.item == TEXT else {}
    if inputs.train or settings.control or settings.of_family(*_READ_THE_TOP_K):
        kept["top"] = top
    if inputs.train:
        people = people.join(inputs.train.users.hint("merge"), "user", "left")
        kept["had"] = f"coalesce(array_intersect({top}, seen), array())"
    if settings.of_family(Family.DISCOVERY):
        kept |= {"found": "found", "n_repeat": "greatest(size(array_intersect(relevant, seen)), 0)"}
    lists = {
        model.name: settle_order(inputs.exclusions.from_lists(model.lists), settings.max_k, sort_all="top" in kept)
        for model in inputs.models
    }
    hits = find_hits(lists, people, kept)
    if inputs.only_served:
        return count_served(hits, len(lists))
    return count_everyone(hits) if inputs.population is None else count_only(hits, inputs.population)


def user_scores(hits: DataFrame, inputs: Prepared) -> DataFrame:
    settings, cutoffs = inputs.settings, inputs.settings.cutoffs.all
    scores = score_users(hits, settings.of_family(Family.RANKING), cutoffs)
    further = []
    if metrics := settings.of_family(Family.DISCOVERY):
        popular = _popular(inputs) if any("popular" in str(metric.per_user) for metric in metrics) else None
        further.append(variety.discovery(hits, metrics, cutoffs, popular))
    if inputs.catalogue and settings.of_family(Family.POPULARITY, Family.DIVERSITY):
        slots = variety.slots_at_cutoffs(hits, inputs.catalogue, cutoffs)
        if metrics := settings.of_family(Family.POPULARITY):
            further.append(variety.popularity(slots, metrics, inputs.catalogue))
        further += [variety.diversity(slots, metric) for metric in settings.of_family(Family.DIVERSITY)]
    for frame in further:
        scores = scores.join(frame.hint("merge"), variety.USER_AT_K, "left")
    return inputs.cache.keep(scores, is_derived=True) if further else scores


def _popular(inputs: Prepared) -> DataFrame:
    return inputs.exclusions.from_lists(inputs.baseline(Baseline("popular")))


def judge_lists(hits: DataFrame, inputs: Prepared, outcome: Outcome) -> None:
    settings, cutoffs = inputs.settings, inputs.settings.cutoffs
    scores = user_scores(hits, inputs)
    outcome.per_user.append(scores.drop("segments"))
    if metrics := [metric for metric in settings.metrics if metric.has_cutoff and metric.is_mean_of_users]:
        ranking = sorted(settings.of_family(Family.RANKING), key=lambda metric: metric.name != "ndcg")
        summary, spread = summarise(scores, metrics, ranking[0] if ranking else None)
        outcome.summary += summary
        outcome.distributions += [row for row in spread if row["k"] in cutoffs.named]
        if settings.control and len(inputs.models) > 1:
            outcome.pairs += pair_up(scores, metrics, settings.control)
            outcome.overlaps = measure_overlap(hits, cutoffs.all, settings.control)
    if settings.of_family(Family.EXPOSURE):
        _add_exposure(hits, inputs, outcome)


def _add_exposure(hits: DataFrame, inputs: Prepared, outcome: Outcome) -> None:
    measured = measure_exposure(hits, inputs.catalogue, inputs.settings.cutoffs.all)
    size = inputs.catalogue.size if inputs.catalogue else 0
    for model, counts in outcome.diagnostics.items():
        for k in inputs.settings.cutoffs.all:
            totals: Record = next(iter(having(measured, model=model, k=k)), {"model": model, "k": k})
            counts["items_outside_catalogue"] = int(totals.get("outside", 0))
            outcome.summary += [
                exposure_row(metric, totals, counts, size) for metric in inputs.settings.of_family(Family.EXPOSURE)
            ]
