"""Sets each list's top k against all of the truth's rows, and not only the relevant ones.

This reads the truth once more, and the lists from the cache. It runs only for the metrics that need it, or where the
truth may be a log of what one of the models showed.
"""

from collections.abc import Sequence

from pyspark.sql import DataFrame

from sparkrec.config.cutoffs import WHOLE_LIST
from sparkrec.engine import sql
from sparkrec.engine.frames import aggregate
from sparkrec.engine.schema import Schema
from sparkrec.metrics.judged import EXPECTED_CLICKS
from sparkrec.metrics.kinds import Basis, MeanMetric
from sparkrec.metrics.metric import TOTAL
from sparkrec.tasks.evaluate.config.position_bias import PositionBias
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.prepare.aligned import Aligned
from sparkrec.tasks.evaluate.reading.truth import Truth, is_relevant_sql
from sparkrec.tasks.evaluate.scoring.hits import Hits, distinct_slots_sql
from sparkrec.tasks.evaluate.scoring.population import mark_logged
from sparkrec.tasks.evaluate.scoring.scores import REQUEST, SEGMENTS, WHOSE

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
_DEEPEST_SLOT = 200
# A row also has a column for each metric on the basis `JUDGED`.
JUDGED_LISTS = Schema(
    "model, list that counts or was shown, and k",
    {
        **WHOSE,
        "k": "The cut-off, as a number also for the whole list",
        "counts": "Whether the list counts towards the usual means",
        "is_logged": "Whether it counts towards `expected_clicks`",
        "n_relevant": "How many items are relevant",
        "n_recommended": "How many items the list has within k",
        "n_distinct": "The same without repeats",
        **dict.fromkeys(_SUMS, "Over the judged items in the top k"),
    },
    optional=REQUEST | SEGMENTS,
)


def judged_lists(
    hits: Hits, aligned: Aligned, settings: Settings, cutoffs: Sequence[int], *, has_misses: bool
) -> DataFrame:
    """The `JUDGED_LISTS`. `has_misses` says that the truth has rows that are not relevant too."""
    unit, metrics = hits.keys.unit, settings.of_kind(MeanMetric, Basis.JUDGED)
    lists = hits.lists.selectExpr("*", "false AS is_logged")
    if EXPECTED_CLICKS in metrics:
        # A request without a click may lack the truth's rows, and with them its segments.
        lists = mark_logged(hits.segments.attach(hits.lists.drop("segments")), aligned, has_misses=has_misses)
    has_position = aligned.truth.layout.column("position") is not None
    # Lists that were shown and not clicked tell the order too. Without them, good items would seem to have come first.
    lists = lists.where(f"counts OR is_logged OR ({has_position and has_misses} AND truth_rows IS NOT NULL)")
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
        "k",
        "counts",
        "is_logged",
        "n_relevant",
        "least(k, length) AS n_recommended",
        f"if(repeated_items > 0, {distinct_slots_sql('slice(top, 1, k)')}, least(k, length)) AS n_distinct",
    )
    joined = sizes.join(sums.hint("merge"), [*unit, "model", "k"], "left").fillna(0, [*_SUMS, *totals])
    scores = (f"{m.per_user.replace(TOTAL, f'total{i}')} AS {m.column}" for i, m in enumerate(metrics))
    return JUDGED_LISTS.select(joined, *unit, *hits.segments.columns, further=scores)


def slots_in_sight(settings: Settings) -> int:
    return settings.position_bias.slots if settings.position_bias else WHOLE_LIST


def _pairs(truth: Truth, settings: Settings, unit: list[str]) -> DataFrame:
    """A row per unit and judged item. Of an item's several rows, the one with the highest grade counts."""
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


def _distances_in_slots(truth: Truth) -> tuple[str, str]:
    """The `_DISTANCES_IN_ORDER` for a log of clicks alone, whose gaps are the items that were not clicked."""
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


def _checked_position(truth: Truth, settings: Settings) -> str:
    """A click is divided by the chance that its slot was looked at, so it must have one."""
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
    """A row per list and judged item in its `top`. An item that a list repeats has its first position."""
    slots = (
        lists.selectExpr("model", *unit, "n_relevant", "top", "repeated_items", "posexplode(top) AS (before, item)")
        .where("repeated_items = 0 OR array_position(top, item) = before + 1")
        .selectExpr("model", *unit, "n_relevant", "item", "before + 1 AS position")
    )
    weight, bias = "double(NULL)", settings.position_bias
    if bias and EXPECTED_CLICKS in settings.metrics:
        weight = f"try_divide({_bias_sql(bias, 'position')}, {_bias_sql(bias, 'logged_position')})"
    so_far = f"OVER (PARTITION BY {', '.join(unit)}, model ORDER BY position ROWS UNBOUNDED PRECEDING)"
    items = slots.join(pairs.hint("merge"), [*unit, "item"]).selectExpr(
        "*",
        f"count(logged_position) {so_far} AS list_order",
        f"count_if(NOT is_relevant) {so_far} AS misses_above",
        f"{weight} AS uncapped",
        f"position <= {slots_in_sight(settings)} AS is_in_sight",
    )
    cap = settings.max_weight and sql.number(settings.max_weight)
    return items.selectExpr("*", f"{f'if(uncapped > {cap}, {cap}, uncapped)' if cap else 'uncapped'} AS weight")


def _bias_sql(bias: PositionBias, position: str) -> str:
    if bias.chances is None:
        return f"(1D / {position})"
    return f"coalesce(try_element_at({sql.long_array(bias.chances, 'double')}, int({position})), 0D)"
