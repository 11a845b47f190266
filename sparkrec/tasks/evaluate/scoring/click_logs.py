"""Scores lists against a log of what was shown, and measures how closely each model's lists match that log.

This reads the truth once more, and the lists from the cache. It runs only for the metrics that need it, or where the
truth may be a log of what one of the models showed.
"""

from collections.abc import Sequence

from pyspark.sql import DataFrame

from sparkrec.config.values import WHOLE_LIST, as_stored
from sparkrec.data.layout import Layout
from sparkrec.engine import sql
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import Schema, aggregate, to_records, union
from sparkrec.findings.diagnostics import Diagnostics
from sparkrec.metrics.click_logs import EXPECTED_CLICKS
from sparkrec.metrics.kinds import TOTAL, WEIGHT_COLUMNS, Basis, MeanMetric
from sparkrec.records import Record
from sparkrec.stats.log_bias import ENOUGH_RELEVANT, NEARLY_ALL, LogMatch
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.config.values import PositionBias
from sparkrec.tasks.evaluate.inputs.align import Aligned, Model
from sparkrec.tasks.evaluate.inputs.truth import Truth, has_clicks, has_ratings, is_relevant_sql
from sparkrec.tasks.evaluate.scoring.hits import SLOTS_WITHIN_K, Hits, mark_logged
from sparkrec.tasks.evaluate.scoring.list_metrics import list_slots
from sparkrec.tasks.evaluate.scoring.scores import LIST_SCORES, REQUEST, SEGMENTS, STORED_K, WHOSE, ListScores, Scores

# The counts that `signs_sql` adds to those of the input.
SIGNS = ("lists_served", "judged_at_most", "relevant", "relevant_held", "rows_served")
# A longer list for each user is a ranking of the catalogue, and not what a page showed.
_MOST_SLOTS = 50
_DEEPEST_SLOT = 200


def signs_sql(settings: Settings) -> dict[str, str]:
    """Returns SQL for what each list adds to the `SIGNS`. They are counted with the diagnostics, in the same pass."""
    if not (cutoffs := _compared_cutoffs(settings)):
        return {}
    rows = "n_found + truth_not_relevant + truth_rows_without_relevance"
    values = ("1", f"least(({rows}) / least(length, {cutoffs[0]}), 1D)", "n_relevant", "n_found", "n_usable")
    return {name: f"if(is_scored AND length > 0, {value}, 0)" for name, value in zip(SIGNS, values, strict=True)}


def score_shown(hits: Hits, aligned: Aligned, counted: Diagnostics, settings: Settings, cache: Cache) -> Scores:
    """Scores the metrics of judged items, and measures each model's match with the log. `counted` has the `SIGNS`."""
    metrics, first = settings.of_kind(MeanMetric, Basis.JUDGED), counted[aligned.models[0].name]
    compared = _compared_cutoffs(settings) if len(aligned.models) > 1 else []
    estimates_clicks, misses = EXPECTED_CLICKS in metrics, first["truth_not_relevant"]
    if aligned.truth.layout.column("position"):
        misses += first["truth_rows_without_relevance"]
    cutoffs = sorted({*compared, *(_shown_cutoffs(settings) if estimates_clicks else ())})
    needs_sums = estimates_clicks or (bool(compared) and _may_be_what_was_shown(aligned, counted, misses))
    means, sums = [], {}
    if metrics or needs_sums:
        rows = _judged_lists(
            hits, aligned, settings, sorted({*settings.k.of(*metrics), *cutoffs}), has_misses=misses > 0
        )
        if metrics:
            rows = cache.keep(rows)
            means.append(_list_scores(rows, hits, metrics))
        if needs_sums:
            sums = _sums(rows, settings)
    of_log = _about_the_log(aligned, misses, is_placed=any(found["placed"] for found in sums.values()))
    of_models = {name: LogMatch(relevant=found.get("relevant", 0)) for name, found in counted.items()}
    if compared:
        of_models = _about_whole_lists(hits, aligned, counted, of_log, settings)
    matches = {
        as_stored(k): {name: of_log + match + LogMatch(**sums.get((name, k), {})) for name, match in of_models.items()}
        for k in cutoffs
    }
    last = matches[as_stored(cutoffs[-1])] if estimates_clicks and settings.max_weight else {}
    counts = {model: {"clicks_capped": int(found.clicks_capped)} for model, found in last.items()}
    return Scores(tuple(means), counts=counts, matches=matches)


def _compared_cutoffs(settings: Settings) -> list[int]:
    """Returns the cut-offs at which models' hits are compared: the rules', or else the last one that is shown."""
    rules = [rule for rule in settings.gate if rule.needs_control and settings.metric(rule.metric).counts_hits]
    shown = settings.k.named_of(*(metric for metric in settings.metrics if metric.counts_hits))
    return sorted({int(rule.k or WHOLE_LIST) for rule in rules}) or shown[-1:]


def _shown_cutoffs(settings: Settings) -> list[int]:
    """Returns the cut-offs at which `expected_clicks` is shown or judged."""
    of_rules = (int(rule.k or WHOLE_LIST) for rule in settings.gate if rule.metric == EXPECTED_CLICKS.name)
    return [*settings.k.named_of(EXPECTED_CLICKS), *of_rules]


def _may_be_what_was_shown(aligned: Aligned, counted: Diagnostics, misses: int) -> bool:
    """Whether the truth may be a log of what a model showed. Held-out purchases and ratings are spared that pass."""
    truth = aligned.truth.layout
    if truth.column("position") or (misses and has_clicks(truth)):
        return True
    if not misses or has_ratings(truth):
        return False
    return any(found["judged_at_most"] >= NEARLY_ALL * found["lists_served"] > 0 for found in counted.values())


def _about_the_log(aligned: Aligned, misses: int, *, is_placed: bool) -> LogMatch:
    """Says what kind of log the truth is, which is the same for every model.

    Lists of given candidates hold every relevant item by design, and not because they were shown.
    """
    truth = aligned.truth.layout
    position, is_declined = truth.column("position"), truth.input.is_declined("position")
    may_be_clicks = (not misses or has_clicks(truth)) and not (has_ratings(truth) or aligned.scope.candidates)
    return LogMatch(
        misses=misses,
        is_impressions=misses > 0 and (is_placed or (has_clicks(truth) and not is_declined)),
        hides_order=may_be_clicks and not (is_placed or is_declined),
        guessed_position=is_placed and position is not None and not truth.input.may_be(position, "position"),
    )


def _about_whole_lists(
    hits: Hits, aligned: Aligned, counted: Diagnostics, of_log: LogMatch, settings: Settings
) -> dict[str, LogMatch]:
    """Says how many relevant items each model's whole lists hold, and whether users may have chosen from them."""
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
    return {name: LogMatch(relevant=relevant[name], relevant_held=held[name], logs=name in names) for name in counted}


def _names_the_slots(truth: Layout) -> bool:
    position = truth.column("position")
    return position is not None and truth.input.may_be(position, "position")


def _may_have_been_shown(
    model: Model, aligned: Aligned, counted: Diagnostics, of_log: LogMatch, settings: Settings
) -> bool:
    """Whether users may have seen the model's lists.

    That holds for logged requests. It holds for lists by user if the truth could be clicks, and they are as short as a
    page.
    """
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
    """Counts the relevant items in each model's whole lists. The hits cover only the top k, so it reads them again."""
    if not models:
        return {}
    unit, is_relevant = hits.keys.unit, "true" if settings.ordered_truth else is_relevant_sql(settings.threshold)
    relevant = aggregate(aligned.truth.rows.where(is_relevant), unit, "collect_set(item) AS relevant")
    lists = union(model.lists.selectExpr(f"{sql.text(model.name)} AS model", *unit, "items") for model in models)
    scored = lists.join(hits.lists.where("is_scored").select("model", *unit).hint("merge"), ["model", *unit])
    held = "sum(greatest(size(array_intersect(relevant, items)), 0))"
    return {row[0]: row[1] for row in aggregate(scored.join(relevant.hint("merge"), unit), ["model"], held).collect()}


def _count_items(hits: Hits, aligned: Aligned) -> int:
    """Counts the distinct items in the models' top k, and stops once there are enough to settle the matter."""
    tops = [hits.lists] if "top" in hits.kept else [model.lists.selectExpr("items AS top") for model in aligned.models]
    return union(tops).selectExpr("explode(top)").dropna().distinct().limit(2 * _MOST_SLOTS).count()


def _list_scores(rows: DataFrame, hits: Hits, metrics: list[MeanMetric]) -> ListScores:
    scores = LIST_SCORES.select(
        rows.where("is_scored OR is_logged"),
        *hits.keys.unit,
        *hits.segments.columns,
        *hits.weights,
        k=STORED_K,
        hits="int(hits)",
        further=(metric.column for metric in metrics),
    )
    return ListScores(scores, tuple(metrics), hits.weights)


def _sums(rows: DataFrame, settings: Settings) -> dict[tuple[str, int], Record]:
    """Returns the fields of a `LogMatch` that follow from the `JUDGED_LISTS`, by model and k."""
    sums = {"lists": "if(is_scored, 1, 0)", "judged": "if(is_scored, n_judged / n_distinct, 0)"}
    sums |= {name: name for name in ("placed", "in_place", "displacement", "by_chance")}
    if EXPECTED_CLICKS in settings.metrics:
        shown = f"n_in_sight / least(n_distinct, {_slots_in_sight(settings)})"
        of_logged = {"requests": "1", "shown": shown, "clicks": EXPECTED_CLICKS.column}
        of_logged |= {name: name for name in ("uncapped_clicks", "clicks_capped")}
        sums |= {name: f"if(is_logged, {value}, 0)" for name, value in of_logged.items()}
    totals = aggregate(rows.where("n_distinct > 0"), ["model", "k"], *(f"sum({v}) AS {n}" for n, v in sums.items()))
    return {(row.pop("model"), row.pop("k")): row for row in to_records(totals)}


# Sums over a list's judged items. There, `position` is the item's place in the list.
_SUMS = {
    "n_judged": "count(*)",
    "n_in_sight": "count_if(is_in_sight)",
    "hits": "count_if(is_relevant)",
    "placed": "count(logged_position)",
    "in_place": "count_if(position = logged_position)",
    "displacement": "sum(displacement)",
    "by_chance": "sum(if(logged_position IS NULL, 0D, by_chance))",
    "clicks_capped": "count_if(is_relevant AND weight < uncapped)",
    "uncapped_clicks": "sum(if(is_relevant, gain * uncapped, 0D))",
}
# How far an item stands from its logged place, and how far it would on average if the two orders were unrelated.
# Gaps are closed on both sides. Items that were logged at one position share the places `first_place` to `last_place`.
_DISTANCES_IN_ORDER = (
    "if(logged_position IS NULL, 0D, greatest(first_place - list_order, list_order - last_place, 0)) AS displacement",
    "if(last_place - first_place + 1 = n_placed, 0D, try_divide(list_order * (list_order - 1) "
    "+ (n_placed - list_order) * (n_placed - list_order + 1), 2 * n_placed)) AS by_chance",
)
# A row also has a column for each metric on the basis `JUDGED`.
JUDGED_LISTS = Schema(
    "model, list that counts or was shown, and k",
    {
        **WHOSE,
        "k": "The cut-off, as a number also for the whole list",
        "is_scored": "Whether the list counts towards the usual means",
        "is_logged": "Whether it counts towards `expected_clicks`",
        "n_relevant": "How many items are relevant",
        "n_recommended": "How many items the list has within k",
        "n_distinct": "The same without repeats",
        **dict.fromkeys(_SUMS, "Over the judged items in the top k"),
    },
    optional=REQUEST | SEGMENTS | WEIGHT_COLUMNS,
)


def _judged_lists(
    hits: Hits, aligned: Aligned, settings: Settings, cutoffs: Sequence[int], *, has_misses: bool
) -> DataFrame:
    """Returns the `JUDGED_LISTS`. `has_misses` says that the truth also has rows that are not relevant."""
    unit, metrics = hits.keys.unit, settings.of_kind(MeanMetric, Basis.JUDGED)
    lists = hits.lists.selectExpr("*", "false AS is_logged")
    if EXPECTED_CLICKS in metrics:
        # A request without a click may lack the truth's rows, and with them its segments.
        lists = mark_logged(hits.segments.attach(hits.lists.drop("segments")), aligned, has_misses=has_misses)
    has_position = aligned.truth.layout.column("position") is not None
    # Lists that were shown and not clicked tell the order too. Without them, good items would seem to have come first.
    lists = lists.where(f"is_scored OR is_logged OR ({has_position and has_misses} AND truth_rows IS NOT NULL)")
    each_k = f"explode({sql.array(cutoffs)}) AS k"
    totals = {f"total{i}": f"sum(if(is_relevant, {m.per_hit}, 0D))" for i, m in enumerate(metrics) if m.per_hit}
    items = _judged_items(lists, _pairs(aligned.truth, settings, unit), settings, unit)
    is_clicks_alone = has_position and not has_misses
    items = items.selectExpr("*", *(_distances_in_slots(aligned.truth) if is_clicks_alone else _DISTANCES_IN_ORDER))
    sums = aggregate(
        items.selectExpr("*", each_k).where("position <= k"),
        [*unit, "model", "k"],
        *(f"{value} AS {name}" for name, value in (_SUMS | totals).items()),
    )
    sizes = lists.selectExpr("*", each_k).selectExpr(
        "model",
        *unit,
        *hits.segments.columns,
        *hits.weights,
        "k",
        "is_scored",
        "is_logged",
        "n_relevant",
        "least(k, length) AS n_recommended",
        f"{SLOTS_WITHIN_K} AS n_distinct",
    )
    joined = sizes.join(sums.hint("merge"), [*unit, "model", "k"], "left").fillna(0, [*_SUMS, *totals])
    scores = (f"{m.per_user.replace(TOTAL, f'total{i}')} AS {m.column}" for i, m in enumerate(metrics))
    return JUDGED_LISTS.select(joined, *unit, *hits.segments.columns, *hits.weights, further=scores)


def _pairs(truth: Truth, settings: Settings, unit: list[str]) -> DataFrame:
    """Returns a row for each list and judged item. Of an item's several rows, the one with the highest grade counts."""
    # A row with a position and no grade is an item that was shown and not clicked, as a left join leaves it.
    is_judged = (
        "grade >= 0" if truth.layout.input.record["format"] == "trec" else "coalesce(grade, position) IS NOT NULL"
    )
    is_relevant = "true" if settings.ordered_truth else f"coalesce({is_relevant_sql(settings.threshold)}, false)"
    rows = truth.rows.where(f"item IS NOT NULL AND {is_judged}").selectExpr("*", f"{is_relevant} AS is_relevant")
    best = f"max(struct(is_relevant, grade, -{_checked_position(truth, settings)} AS height)) AS best"
    of_unit = f"OVER (PARTITION BY {', '.join(unit)} ORDER BY best.height DESC NULLS LAST"
    of_whole_unit = f"{of_unit} ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)"
    return aggregate(rows.repartition(*unit), [*unit, "item"], best).selectExpr(
        *unit,
        "item",
        "best.is_relevant AS is_relevant",
        "greatest(best.grade, 0D) AS gain",
        "-best.height AS logged_position",
        f"rank() {of_unit}) AS first_place",
        f"count(*) {of_unit} RANGE BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW) AS last_place",
        f"count(best.height) {of_whole_unit} AS n_placed",
        f"count_if(NOT best.is_relevant) {of_whole_unit} AS n_misses",
    )


def _checked_position(truth: Truth, settings: Settings) -> str:
    """Returns SQL for the position, which refuses a click that has no chance of being seen to be divided by."""
    field = truth.layout.column("position")
    if not (field and settings.position_bias and EXPECTED_CLICKS in settings.metrics):
        return "position"
    missing = sql.refuse(
        f"{field.place} is empty for a click on the item '",
        "item",
        "', and expected_clicks needs the slot in which it was shown. Fill it in, or leave such rows out with `where`.",
    )
    unseen = sql.refuse(
        f"{field.place} has a click at ",
        "bigint(position)",
        ", but position_bias says that nobody looks at that slot. Give it a chance above 0 there, or leave such rows "
        "out with `where`.",
    )
    return (
        f"CASE WHEN NOT is_relevant THEN position WHEN position IS NULL THEN {missing} "
        f"WHEN {_bias_sql(settings.position_bias, 'position')} = 0 THEN {unseen} ELSE position END"
    )


def _judged_items(lists: DataFrame, pairs: DataFrame, settings: Settings, unit: list[str]) -> DataFrame:
    """Returns a row for each list and judged item in its `top`. An item that a list repeats has its first position."""
    slots = list_slots(lists, ["model", *unit, "n_relevant"]).selectExpr("*", "before + 1 AS position")
    weight, bias = "double(NULL)", settings.position_bias
    if bias and EXPECTED_CLICKS in settings.metrics:
        weight = f"try_divide({_bias_sql(bias, 'position')}, {_bias_sql(bias, 'logged_position')})"
    so_far = f"OVER (PARTITION BY {', '.join(unit)}, model ORDER BY position ROWS UNBOUNDED PRECEDING)"
    items = slots.join(pairs.hint("merge"), [*unit, "item"]).selectExpr(
        "*",
        f"count(logged_position) {so_far} AS list_order",
        f"count_if(NOT is_relevant) {so_far} AS misses_above",
        f"{weight} AS uncapped",
        f"position <= {_slots_in_sight(settings)} AS is_in_sight",
    )
    cap = settings.max_weight and sql.number(settings.max_weight)
    return items.selectExpr("*", f"{f'if(uncapped > {cap}, {cap}, uncapped)' if cap else 'uncapped'} AS weight")


def _distances_in_slots(truth: Truth) -> tuple[str, str]:
    """Stands in for the `_DISTANCES_IN_ORDER` in a log of clicks alone, whose gaps are the items not clicked."""
    slots = truth.rows.where("item IS NOT NULL AND position >= 0")
    slots = slots.selectExpr(f"int(least(position, {_DEEPEST_SLOT})) AS slot")
    clicks: dict[int, int] = {row.slot: row[1] for row in aggregate(slots, ["slot"], "count(*)").collect()}
    # The first slot gets the most clicks, so a rare 0 stands for "unknown".
    shift, total = int(clicks.get(0, 0) > clicks.get(1, 0) / 2), max(sum(clicks.values()), 1)
    by_chance = [
        sum(count * abs(position - slot - shift) for slot, count in clicks.items()) / total
        for position in range(1, _DEEPEST_SLOT + 1)
    ]
    position = f"least(position, {_DEEPEST_SLOT})"
    logged = f"if(logged_position > {_DEEPEST_SLOT}, {_DEEPEST_SLOT}, logged_position)"
    return (
        f"abs({position} - {logged} - {shift}) AS displacement",
        f"element_at({sql.long_array(by_chance, 'double')}, {position}) AS by_chance",
    )


def _slots_in_sight(settings: Settings) -> int:
    return settings.position_bias.slots if settings.position_bias else WHOLE_LIST


def _bias_sql(bias: PositionBias, position: str) -> str:
    if bias.chances is None:
        return f"(1D / {position})"
    return f"coalesce(try_element_at({sql.long_array(bias.chances, 'double')}, int({position})), 0D)"
