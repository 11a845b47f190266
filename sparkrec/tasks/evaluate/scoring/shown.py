"""Scores the lists against what was shown, and measures how each model's lists meet the log."""

from collections.abc import Sequence

from pyspark.sql import DataFrame

from sparkrec.config.cutoffs import WHOLE_LIST, as_stored
from sparkrec.data.layout import Layout
from sparkrec.engine import sql
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import aggregate, to_records, union
from sparkrec.findings.diagnostics import Diagnostics
from sparkrec.metrics.judged import EXPECTED_CLICKS
from sparkrec.metrics.kinds import Basis, MeanMetric
from sparkrec.records import Record
from sparkrec.stats.loggers import ENOUGH_RELEVANT, NEARLY_ALL, Match
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.prepare.aligned import Aligned
from sparkrec.tasks.evaluate.prepare.models import Model
from sparkrec.tasks.evaluate.reading.positions import has_clicks, has_ratings
from sparkrec.tasks.evaluate.reading.truth import is_relevant_sql
from sparkrec.tasks.evaluate.scoring.hits import Hits
from sparkrec.tasks.evaluate.scoring.judged import judged_lists, slots_in_sight
from sparkrec.tasks.evaluate.scoring.scores import LIST_SCORES, STORED_K, ListScores, Scores

# The counts that `signs_sql` adds to those of the input.
SIGNS = ("lists_served", "judged_at_most", "relevant", "relevant_held", "rows_served")
# A longer list for each user is a ranking of the catalogue, and not what a page showed.
_MOST_SLOTS = 50


def signs_sql(settings: Settings) -> dict[str, str]:
    """What each of the `HIT_LISTS` adds to the `SIGNS`. They cost no pass of their own."""
    if not (cutoffs := _compared_cutoffs(settings)):
        return {}
    rows = "n_found + truth_not_relevant + truth_rows_without_relevance"
    values = ("1", f"least(({rows}) / least(length, {cutoffs[0]}), 1D)", "n_relevant", "n_found", "n_usable")
    return {name: f"if(counts AND length > 0, {value}, 0)" for name, value in zip(SIGNS, values, strict=True)}


def score_shown(hits: Hits, aligned: Aligned, counted: Diagnostics, settings: Settings, cache: Cache) -> Scores:
    """`counted` has the `SIGNS`."""
    metrics, first = settings.of_kind(MeanMetric, Basis.JUDGED), counted[aligned.models[0].name]
    compared = _compared_cutoffs(settings) if len(aligned.models) > 1 else []
    estimates_clicks, misses = EXPECTED_CLICKS in metrics, first["truth_not_relevant"]
    if aligned.truth.layout.column("position"):
        misses += first["truth_rows_without_relevance"]
    cutoffs = sorted({*compared, *(_shown_cutoffs(settings) if estimates_clicks else ())})
    needs_sums = estimates_clicks or (bool(compared) and _may_be_what_was_shown(aligned, counted, misses))
    means, sums = [], {}
    if metrics or needs_sums:
        rows = judged_lists(hits, aligned, settings, settings.k.all if metrics else cutoffs, has_misses=misses > 0)
        if metrics:
            rows = cache.keep(rows)
            means.append(_list_scores(rows, hits, metrics))
        if needs_sums:
            sums = _sums(rows, settings)
    of_log = _about_the_log(aligned, misses, is_placed=any(found["placed"] for found in sums.values()))
    of_models = {name: Match(relevant=found.get("relevant", 0)) for name, found in counted.items()}
    if compared:
        of_models = _about_whole_lists(hits, aligned, counted, of_log, settings)
    matches = {
        as_stored(k): {name: of_log + match + Match(**sums.get((name, k), {})) for name, match in of_models.items()}
        for k in cutoffs
    }
    last = matches[as_stored(cutoffs[-1])] if estimates_clicks and settings.max_weight else {}
    counts = {model: {"clicks_capped": int(found.clicks_capped)} for model, found in last.items()}
    return Scores(tuple(means), counts=counts, matches=matches)


def _compared_cutoffs(settings: Settings) -> list[int]:
    """Those at which models' hits are compared: the rules', or without such a rule the last one shown."""
    rules = [rule for rule in settings.gate if rule.needs_control and settings.metric(rule.metric).counts_hits]
    is_compared = any(metric.counts_hits for metric in settings.metrics)
    return sorted({int(rule.k or WHOLE_LIST) for rule in rules}) or [settings.k.named[-1]] * is_compared


def _shown_cutoffs(settings: Settings) -> list[int]:
    of_rules = (int(rule.k or WHOLE_LIST) for rule in settings.gate if rule.metric == EXPECTED_CLICKS.name)
    return [*settings.k.named, *of_rules]


def _may_be_what_was_shown(aligned: Aligned, counted: Diagnostics, misses: int) -> bool:
    """Held-out purchases and ratings are not, and are spared the pass."""
    truth = aligned.truth.layout
    if truth.column("position") or (misses and has_clicks(truth)):
        return True
    if not misses or has_ratings(truth):
        return False
    return any(found["judged_at_most"] >= NEARLY_ALL * found["lists_served"] > 0 for found in counted.values())


def _about_the_log(aligned: Aligned, misses: int, *, is_placed: bool) -> Match:
    """Lists of given candidates hold every relevant item by design, and not because they were shown."""
    truth = aligned.truth.layout
    position, is_declined = truth.column("position"), truth.input.is_declined("position")
    may_be_clicks = (not misses or has_clicks(truth)) and not (has_ratings(truth) or aligned.scope.candidates)
    return Match(
        misses=misses,
        is_impressions=misses > 0 and (is_placed or (has_clicks(truth) and not is_declined)),
        hides_order=may_be_clicks and not (is_placed or is_declined),
        guessed_position=is_placed and position is not None and not truth.input.may_be(position, "position"),
    )


def _about_whole_lists(
    hits: Hits, aligned: Aligned, counted: Diagnostics, of_log: Match, settings: Settings
) -> dict[str, Match]:
    """For each model: how many relevant items its whole lists hold, and whether users may have chosen from them."""
    relevant = {name: found["relevant"] for name, found in counted.items()}
    held = {name: found["relevant_held"] for name, found in counted.items()}
    length = {name: found["rows_served"] / max(found["lists_served"], 1) for name, found in counted.items()}
    shown = [model for model in aligned.given_models if _may_have_been_shown(model, aligned, counted, of_log, settings)]
    # Users click most near the top, so the top k of the lists that they saw holds at least its share of the clicks.
    k = settings.k.greatest
    logs = [m for m in shown if held[m.name] * max(length[m.name], k) >= NEARLY_ALL * relevant[m.name] * k]
    if not _names_the_slots(aligned.truth.layout) and not all(model.is_logged for model in logs):
        # Lists that rank most of a small catalogue hold whatever users chose.
        catalogue = _count_items(hits, aligned)
        logs = [model for model in logs if model.is_logged or length[model.name] <= catalogue / 2]
    if logs:
        held |= _held_by_whole_lists([m for m in aligned.models if length[m.name] > k], hits, aligned, settings)
    names = {model.name for model in logs}
    return {name: Match(relevant=relevant[name], relevant_held=held[name], logs=name in names) for name in counted}


def _names_the_slots(truth: Layout) -> bool:
    position = truth.column("position")
    return position is not None and truth.input.may_be(position, "position")


def _may_have_been_shown(
    model: Model, aligned: Aligned, counted: Diagnostics, of_log: Match, settings: Settings
) -> bool:
    """Logged requests may. Lists by user may where the truth could be clicks, and they are as short as a page."""
    truth, found = aligned.truth.layout, counted[model.name]
    if model.is_logged:
        return True
    if found["relevant"] < ENOUGH_RELEVANT or (of_log.misses and not of_log.hides_order):
        return False
    if _names_the_slots(truth):
        return True
    is_judgements = truth.input.record["format"] in ("trec", "dict") or (truth.array and truth.array.is_map)
    if is_judgements or settings.ordered_truth or not (of_log.hides_order or of_log.guessed_position):
        return False
    # One item for every list is how leave-one-out tests are made. In a click log, some lists get none or several.
    is_one_each = found["relevant"] == found["lists_served"] and not (
        found.get("users_without_truth") or found.get("requests_without_truth") or has_clicks(truth)
    )
    return found["rows_served"] <= _MOST_SLOTS * found["lists_served"] and not is_one_each


def _held_by_whole_lists(models: Sequence[Model], hits: Hits, aligned: Aligned, settings: Settings) -> dict[str, int]:
    """The scoring pass sees only the top k, so this reads the lists again."""
    if not models:
        return {}
    unit, is_relevant = hits.keys.unit, "true" if settings.ordered_truth else is_relevant_sql(settings.threshold)
    relevant = aggregate(aligned.truth.rows.where(is_relevant), unit, "collect_set(item) AS relevant")
    lists = union(model.lists.selectExpr(f"{sql.text(model.name)} AS model", *unit, "items") for model in models)
    scored = lists.join(hits.lists.where("counts").select("model", *unit).hint("merge"), ["model", *unit])
    held = "sum(greatest(size(array_intersect(relevant, items)), 0))"
    return {row[0]: row[1] for row in aggregate(scored.join(relevant.hint("merge"), unit), ["model"], held).collect()}


def _count_items(hits: Hits, aligned: Aligned) -> int:
    """The distinct items in the models' top k, as far as there are enough to matter."""
    tops = [hits.lists] if "top" in hits.kept else [model.lists.selectExpr("items AS top") for model in aligned.models]
    return union(tops).selectExpr("explode(top)").dropna().distinct().limit(2 * _MOST_SLOTS).count()


def _list_scores(rows: DataFrame, hits: Hits, metrics: list[MeanMetric]) -> ListScores:
    scores = LIST_SCORES.select(
        rows.where("counts OR is_logged"),
        *hits.keys.unit,
        *hits.segments.columns,
        k=STORED_K,
        hits="int(hits)",
        further=(metric.column for metric in metrics),
    )
    return ListScores(scores, tuple(metrics))


def _sums(rows: DataFrame, settings: Settings) -> dict[tuple[str, int], Record]:
    """Those fields of a `Match` that the `JUDGED_LISTS` give, by model and k."""
    sums = {"lists": "if(counts, 1, 0)", "judged": "if(counts, n_judged / n_distinct, 0)"}
    sums |= {name: name for name in ("placed", "in_place", "displacement", "by_chance")}
    if EXPECTED_CLICKS in settings.metrics:
        shown = f"n_in_sight / least(n_distinct, {slots_in_sight(settings)})"
        of_logged = {"requests": "1", "shown": shown, "clicks": EXPECTED_CLICKS.column}
        of_logged |= {name: name for name in ("uncapped_clicks", "clicks_capped")}
        sums |= {name: f"if(is_logged, {value}, 0)" for name, value in of_logged.items()}
    totals = aggregate(rows.where("n_distinct > 0"), ["model", "k"], *(f"sum({v}) AS {n}" for n, v in sums.items()))
    return {(row.pop("model"), row.pop("k")): row for row in to_records(totals)}
