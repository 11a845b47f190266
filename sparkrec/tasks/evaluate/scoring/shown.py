"""Scores the lists against what was shown, and measures how each model's lists meet the log."""

from pyspark.sql import DataFrame

from sparkrec.config.column_names import suggests
from sparkrec.config.cutoffs import WHOLE_LIST, as_stored
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import aggregate, to_records
from sparkrec.findings.diagnostics import Diagnostics
from sparkrec.metrics.judged import EXPECTED_CLICKS
from sparkrec.metrics.kinds import Basis, MeanMetric
from sparkrec.records import Record
from sparkrec.stats.loggers import NEARLY_ALL, Match
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.prepare.aligned import Aligned
from sparkrec.tasks.evaluate.prepare.models import Model
from sparkrec.tasks.evaluate.scoring.hits import Hits
from sparkrec.tasks.evaluate.scoring.judged import judged_lists, slots_in_sight
from sparkrec.tasks.evaluate.scoring.scores import LIST_SCORES, STORED_K, ListScores, Scores

# The counts that `signs_sql` adds to those of the input.
SIGNS = ("lists_served", "judged_at_most", "relevant", "relevant_held")


def signs_sql(settings: Settings) -> dict[str, str]:
    """What each of the `HIT_LISTS` adds to the `SIGNS`. They cost no pass of their own."""
    if not (cutoffs := _compared_cutoffs(settings)):
        return {}
    rows = "n_found + truth_not_relevant + truth_rows_without_relevance"
    values = ("1", f"least(({rows}) / least(length, {cutoffs[0]}), 1D)", "n_relevant", "n_found")
    return {name: f"if(counts AND length > 0, {value}, 0)" for name, value in zip(SIGNS, values, strict=True)}


def score_shown(hits: Hits, aligned: Aligned, counted: Diagnostics, settings: Settings, cache: Cache) -> Scores:
    """`counted` has the `SIGNS`."""
    metrics, compared = settings.of_kind(MeanMetric, Basis.JUDGED), _compared_cutoffs(settings)
    has_clicks, first = EXPECTED_CLICKS in metrics, counted[aligned.models[0].name]
    misses = first["truth_not_relevant"]
    if aligned.truth.layout.column("position"):
        misses += first["truth_rows_without_relevance"]
    cutoffs = sorted({*compared, *(_shown_cutoffs(settings) if has_clicks else ())})
    needs_sums = has_clicks or (
        bool(compared) and len(aligned.models) > 1 and _may_be_what_was_shown(aligned, counted, misses)
    )
    means, sums = [], {}
    if metrics or needs_sums:
        rows = judged_lists(hits, aligned, settings, settings.k.all if metrics else cutoffs, has_misses=misses > 0)
        if metrics:
            rows = cache.keep(rows)
            means.append(_list_scores(rows, hits, metrics))
        if needs_sums:
            sums = _sums(rows, settings)

    hides_order = not misses and _may_hide_the_order(aligned)

    def match(model: Model, k: int) -> Match:
        signs = {name: counted[model.name].get(name, 0) for name in ("relevant", "relevant_held")}
        return Match(
            misses=misses, logs=model.is_logged, hides_order=hides_order, **signs, **sums.get((model.name, k), {})
        )

    matches = {as_stored(k): {model.name: match(model, k) for model in aligned.models} for k in cutoffs}
    last = matches[as_stored(cutoffs[-1])] if has_clicks and settings.max_weight else {}
    counts = {model: {"clicks_capped": int(found.clicks_capped)} for model, found in last.items()}
    return Scores(tuple(means), counts=counts, matches=matches)


def _compared_cutoffs(settings: Settings) -> list[int]:
    """Those at which hits are held against the control's: the rules', or without such a rule the last one shown."""
    rules = [rule for rule in settings.gate if rule.needs_control and settings.metric(rule.metric).counts_hits]
    is_compared = settings.control is not None and any(metric.counts_hits for metric in settings.metrics)
    return sorted({int(rule.k or WHOLE_LIST) for rule in rules}) or [settings.k.named[-1]] * is_compared


def _shown_cutoffs(settings: Settings) -> list[int]:
    of_rules = (int(rule.k or WHOLE_LIST) for rule in settings.gate if rule.metric == EXPECTED_CLICKS.name)
    return [*settings.k.named, *of_rules]


def _may_be_what_was_shown(aligned: Aligned, counted: Diagnostics, misses: int) -> bool:
    """Held-out purchases and ratings are not, and are spared the pass."""
    if aligned.truth.layout.column("position"):
        return True
    if not misses or _has_ratings(aligned):
        return False
    return any(found["judged_at_most"] >= NEARLY_ALL * found["lists_served"] > 0 for found in counted.values())


def _may_hide_the_order(aligned: Aligned) -> bool:
    """Lists of given candidates hold every relevant item by design, and not because they were shown."""
    layout = aligned.truth.layout
    is_told = layout.column("position") or layout.input.is_declined("position")
    return not (is_told or _has_ratings(aligned) or aligned.scope.candidates)


def _has_ratings(aligned: Aligned) -> bool:
    relevance = aligned.truth.relevance
    return bool(relevance and suggests("rating", relevance.name))


def _list_scores(rows: DataFrame, hits: Hits, metrics: list[MeanMetric]) -> ListScores:
    scores = LIST_SCORES.select(
        rows,
        *hits.keys.unit,
        *hits.segments.columns,
        k=STORED_K,
        hits="int(hits)",
        further=(metric.column for metric in metrics),
    )
    return ListScores(scores, tuple(metrics))


def _sums(rows: DataFrame, settings: Settings) -> dict[tuple[str, int], Record]:
    """Those fields of a `Match` that the `JUDGED_LISTS` give, by model and k."""
    of_counted = {"lists": "1", "judged": "n_judged / n_distinct"}
    of_counted |= {name: name for name in ("placed", "in_place", "in_place_from_0", "in_order")}
    sums = {name: f"if(counts, {value}, 0)" for name, value in of_counted.items()}
    if EXPECTED_CLICKS in settings.metrics:
        shown = f"n_in_sight / least(n_distinct, {slots_in_sight(settings)})"
        of_logged = {"requests": "1", "shown": shown, "clicks": EXPECTED_CLICKS.column}
        of_logged |= {name: name for name in ("uncapped_clicks", "clicks_capped")}
        sums |= {name: f"if(is_logged, {value}, 0)" for name, value in of_logged.items()}
    totals = aggregate(rows.where("n_distinct > 0"), ["model", "k"], *(f"sum({v}) AS {n}" for n, v in sums.items()))
    return {(row.pop("model"), row.pop("k")): row for row in to_records(totals)}
