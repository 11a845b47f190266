"""Joins each model's top k to the truth, and finds the positions of its hits. Every later step reads these rows.

Without its checks, the query is:

    SELECT user, size(relevant) AS n_relevant,
        transform(array_intersect(top, relevant), hit -> array_position(top, hit)) AS hit_positions
    FROM (SELECT user, slice(items, 1, k) AS top FROM lists)
    FULL JOIN (SELECT user, collect_set(item) AS relevant FROM truth GROUP BY user) USING (user)

At k = 3, it gives these rows, of which `ranking.py` makes the scores:

    user    items          relevant    n_relevant    hit_positions
    1       a, b, c, d     a, c, d     3             1, 3
    2       (no list)      a           1             (none, so the user scores 0)
    3       a, b           (no truth)  0             (none, and the user is left out)
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from pyspark.sql import DataFrame

from sparkrec.data.ids import TEXT, Keys
from sparkrec.data.segments import Segments
from sparkrec.engine import sql
from sparkrec.engine.bloom_filter import is_among_sql
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import Schema, aggregate, union
from sparkrec.metrics.kinds import LIST_WEIGHT, OF_TOP_ITEMS, RELEVANT_VALUE, WEIGHT_COLUMNS, Basis, Extra, MeanMetric
from sparkrec.stats.moments import NUDGE
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.config.values import Population
from sparkrec.tasks.evaluate.inputs.align import Aligned, GivenModel, Model
from sparkrec.tasks.evaluate.inputs.recommendations import HINTS, Cut
from sparkrec.tasks.evaluate.inputs.train import Train
from sparkrec.tasks.evaluate.inputs.truth import IS_IN_TRUTH, Truth, is_relevant_sql
from sparkrec.tasks.evaluate.scoring.scores import REQUEST, SEGMENTS, WHOSE

# The totals count all of a list's rows. The other counts cover its top k, and are 0 if it `is_only_counted`.
_TOTALS = ("rows", "rows_without_id", "rows_without_score")
LIST_COUNTS = (*_TOTALS, "excluded_items", "extra_lists", "repeated_items", "empty_slots")

_ROW_COUNTS = ("count_if(is_row) AS n", "count(item) AS with_ids", "count_if(is_excluded) AS excluded")

TRUTH_COUNTS = (
    "truth_rows",
    "truth_rows_without_id",
    "truth_rows_without_relevance",
    "truth_repeats",
    "truth_not_relevant",
    "truth_rows_excluded",
)

VALUE_COUNTS = ("truth_rows_without_value", "truth_negative_values", "truth_values_added")

HIT_LISTS = Schema(
    "model, and user or request that it or the truth has; rows with a NULL user only count what lacks one",
    {
        **WHOSE,
        "is_scored": "Whether the list counts towards the means",
        "n_relevant": "How many items are relevant",
        "length": "How many slots the list has within the greatest k",
        "n_usable": "How many items the whole list has in its source",
        "hit_positions": "Where the hits are, counted from 1 and in ascending order",
        "n_found": "How many hits the list has",
        "tied_hits": "How many of them have the score of another item",
        "distinct_slots": "For a list with repeats: at each cut-off, how many slots are no repeat",
        "repeating_list": "The top k of a list that has repeats",
        **dict.fromkeys(LIST_COUNTS, "As in the `LISTS`; NULL without a list"),
        "repeated_items": "How many items in the top k repeat an earlier one",
        "empty_slots": "How many slots in the top k have no item",
        **dict.fromkeys(TRUTH_COUNTS, "As `relevant_items` counts it; NULL without truth"),
        "is_only_counted": "Whether the list's items were not read, since it has no truth and no metric needs them",
        "is_short": "Whether the cut left the list fewer than k items, although its source has more",
        "logged_by": "How many models logged the request; NULL where no model has a log",
        "is_answered": "Whether any model but a baseline has a list for the request; true where no model has a log",
    },
    optional={
        **REQUEST,
        **SEGMENTS,
        **HINTS,
        **WEIGHT_COLUMNS,
        **dict.fromkeys(VALUE_COUNTS, "With values: as `relevant_items` counts it; NULL without truth"),
        "hit_values": "With values: what each hit is worth",
        "hit_gains": "With grades: each hit's grade, as a share of the user's best",
        "hit_gains_exp": "The same for exponential gains",
        "ideal": "With grades: the best DCG at each cut-off",
        "ideal_exp": "The same for exponential gains",
        "top": "The slots up to the greatest k, where a later step reads them. NULL is one without an item.",
        "relevant": "The relevant items, where a later step reads every item",
        "had": "With train: those of `top` that the user had there",
        "found": "For metrics of history: the hits",
        "n_repeat": "For metrics of history: how many relevant items the user had in train",
    },
)


@dataclass(frozen=True)
class Hits:
    """The cached `HIT_LISTS` of all models. `kept` names the optional columns that this evaluation has kept."""

    lists: DataFrame
    keys: Keys
    segments: Segments
    kept: frozenset[str]

    @property
    def weights(self) -> tuple[str, ...]:
        """Those of the `WEIGHT_COLUMNS` that the lists have. Every list's scores take them along."""
        return tuple(name for name in WEIGHT_COLUMNS if name in self.kept)


def distinct_items_sql(slots: str) -> str:
    """SQL for the distinct items in an array of slots. A slot is a place in a list, and is NULL if it is empty."""
    return f"array_except({slots}, array(NULL))"


def distinct_slots_sql(slots: str) -> str:
    """SQL for the number of slots that do not repeat an item. Every empty slot counts."""
    return f"size({distinct_items_sql(slots)}) + size({slots}) - size(array_compact({slots}))"


# SQL on a row of the `HIT_LISTS` that has a cut-off `k`: its hits, and its slots that are no repeat.
HITS_WITHIN_K = "size(filter(hit_positions, position -> position <= k))"
SLOTS_WITHIN_K = f"if(repeated_items > 0, {distinct_slots_sql('slice(top, 1, k)')}, least(k, length))"
# The same slots without `top`, where `cutoff` is the place of k among all of the run's cut-offs.
SLOTS_AT_CUTOFF = "coalesce(get(distinct_slots, cutoff), least(k, length))"


def find_hits(aligned: Aligned, segments: Segments, train: Train | None, settings: Settings, cache: Cache) -> Hits:
    """Joins every model's lists to the truth, finds their hits, and caches the result."""
    tops = [model.tops for model in aligned.models]
    kept = _kept_columns(aligned, settings, has_train=train is not None)
    lists = _hit_lists(_joined(tops, aligned, segments, train, settings), kept, aligned, segments, settings)
    return Hits(cache.keep(lists), aligned.keys, segments, frozenset(kept))


def with_short_lists_whole(hits: Hits, aligned: Aligned, train: Train | None, settings: Settings, cache: Cache) -> Hits:
    """Reads again, and whole, the lists that the cut has left with fewer than k items.

    That happens after a gap in the ranks, or where many of a list's items are excluded.
    """
    is_short = is_among_sql(hits.lists.where("is_short"))
    whole = [model.cut_at(Cut(None, lambda rows: rows.where(is_short))).where(is_short) for model in aligned.models]
    aligned = replace(aligned, truth=replace(aligned.truth, rows=aligned.truth.rows.where(is_short)))
    kept = _kept_columns(aligned, settings, has_train=train is not None)
    again = _hit_lists(_joined(whole, aligned, hits.segments, train, settings), kept, aligned, hits.segments, settings)
    return replace(hits, lists=cache.keep(hits.lists.where(f"NOT {is_short}").unionByName(again)))


def _joined(
    lists: Sequence[DataFrame], aligned: Aligned, segments: Segments, train: Train | None, settings: Settings
) -> DataFrame:
    """Outer-joins each model's `lists` to the relevant items, the segments and the users' history."""
    unit, hints = aligned.keys.unit, _hints(aligned.models)
    people = segments.attach(relevant_items(aligned.truth, settings, unit))
    if train:
        people = people.join(train.users.hint("merge"), "user", "left")

    def of_model(model: Model, own: DataFrame) -> DataFrame:
        # A merge join spills to disk, where a hash join would need one side to fit in memory. Joining each model
        # apart keeps the partitioning that its lists already have.
        return (
            own.hint("merge")
            .join(people, unit, "full")
            .selectExpr(
                "*",
                f"{sql.text(model.name)} AS model",
                f"{model.is_logged} AS is_log",
                f"{isinstance(model, GivenModel)} AND rows IS NOT NULL AS is_answer",
                f"{not settings.reads_every_list} AND truth_rows IS NULL AS is_only_counted",
                "int(coalesce(rows - rows_without_id - rows_without_score, 0)) AS n_usable",
                *(f"false AS {name}" for name in hints if name not in own.columns),
            )
        )

    return union(map(of_model, aligned.models, lists))


def _hit_lists(
    joined: DataFrame, kept: Mapping[str, str], aligned: Aligned, segments: Segments, settings: Settings
) -> DataFrame:
    """Returns the `HIT_LISTS` of the `joined` lists: the positions of their hits, and the counts for the checks."""
    k = settings.k.greatest
    tops = joined.selectExpr(
        "*",
        f"if(is_only_counted OR items IS NULL, array(), slice(items, 1, {k})) AS top",
        f"greatest({'size(relevant)' if aligned.truth.gathered is None else 'n_others'}, 0) AS n_relevant",
    )
    # In a step of its own, Spark compiles the intersection. Within the lambda's expression, it would interpret it.
    matched = tops.selectExpr(
        "*",
        f"if(is_only_counted, least(n_usable, {k}), size(top)) AS length",
        "coalesce(array_intersect(top, relevant), array()) AS found",
        f"size(top) - size({distinct_items_sql('top')}) AS wasted",
    )
    positioned = matched.selectExpr(
        "*",
        "size(found) AS n_found",
        "sort_array(transform(found, hit -> int(array_position(top, hit)))) AS hit_positions",
        "if(wasted > 0, size(top) - size(array_compact(top)), 0) AS empty_slots",
    )
    is_tied = "scores[place - 1] IN (get(scores, place - 2), get(scores, place))"
    distinct = f"transform({sql.array(settings.k.all)}, k -> {distinct_slots_sql('slice(top, 1, k)')})"
    return HIT_LISTS.select(
        mark_scored(positioned, aligned),
        *aligned.keys.unit,
        *segments.columns,
        tied_hits=f"if(scores IS NULL, 0, size(filter(hit_positions, place -> {is_tied})))",
        repeated_items="wasted - empty_slots",
        distinct_slots=f"if(wasted > empty_slots, {distinct}, NULL)",
        repeating_list="if(wasted > empty_slots, top, NULL)",
        excluded_items="if(is_only_counted, 0, excluded_items)",
        extra_lists="if(is_only_counted, 0, extra_lists)",
        is_short=f"NOT is_only_counted AND is_cut AND size(top) < {k}",
        **kept,
    )


def _hints(models: Sequence[Model]) -> list[str]:
    """Returns the names of those `HINTS` that any model's lists have."""
    columns = {name for model in models for name in model.tops.columns}
    return [name for name in HINTS if name in columns]


def _kept_columns(aligned: Aligned, settings: Settings, *, has_train: bool) -> dict[str, str]:
    """Returns the SQL of each optional column that a later step will read. The others would only fill the cache."""
    kept = {name: f"NOT is_only_counted AND {name}" for name in _hints(aligned.models)}
    truth = aligned.truth
    if is_graded(truth, settings):
        for gains, ideal in (("gains", "ideal"), ("gains_exp", "ideal_exp")):
            kept |= {f"hit_{gains}": _of_hits_sql(gains), ideal: ideal}
    if "value" in truth.amounts:
        kept |= {"hit_values": _of_hits_sql("item_values"), **{name: name for name in VALUE_COUNTS}}
    if any(metric.weighted_by for metric in settings.of_kind(MeanMetric)):
        kept[RELEVANT_VALUE] = f"coalesce({RELEVANT_VALUE}, 0D)"
    if "weight" in truth.amounts:
        kept[LIST_WEIGHT] = _one_weight_sql(truth, aligned.keys.unit[-1])
    may_be_a_log = len(aligned.models) > 1 and (truth.layout.column("position") or truth.relevance)
    if has_train or settings.control or may_be_a_log or settings.reads(*OF_TOP_ITEMS, Basis.JUDGED):
        kept["top"] = "top"
    if settings.reads_every_item:
        kept |= {"top": "top", "relevant": "relevant"}
    if aligned.keys.item == TEXT:
        kept["top"] = "top"  # For the check of ids that nearly match.
    if has_train:
        kept["had"] = "coalesce(array_intersect(top, seen), array())"
    if settings.reads(Basis.HISTORY):
        kept["found"] = "found"
        kept["n_repeat"] = "greatest(size(array_intersect(relevant, seen)), 0)"
    return kept


def _of_hits_sql(of_relevant: str) -> str:
    """SQL for each hit's element of an array that is in the order of `relevant`."""
    place = "int(array_position(relevant, top[position - 1])) - 1"
    return f"transform(hit_positions, position -> get({of_relevant}, {place}))"


def _one_weight_sql(truth: Truth, unit: str) -> str:
    """SQL for a list's weight, which stops the query where a scored list has none, or its rows have several."""
    field = truth.layout.column("weight")
    assert field is not None
    lacking = sql.refuse(
        f"{field.place} is empty for the {unit} '",
        unit,
        "', and every scored list needs a weight. Fill it in, with 0 for a list that should not count.",
    )
    several = sql.refuse(
        f"{field.place} has the weights ",
        f"concat(least_weight, ' and ', weight, ' for the {unit} ', {unit})",
        f", but a weight says how much a whole list counts, so all of a {unit}'s rows need the same. If it says what "
        f"each row is worth, give {truth.layout.input.answer('value', field.name)} in its place.",
    )
    return (
        f"CASE WHEN NOT is_scored THEN 0D WHEN weight IS NULL THEN {lacking} "
        f"WHEN least_weight < weight THEN {several} ELSE weight END"
    )


def is_graded(truth: Truth, settings: Settings) -> bool:
    """Whether relevant items have different gains, which NDCG then weighs them by."""
    # For rating error alone, a low rating is as good a pair as a high one.
    has_grades = truth.gathered is None and (truth.relevance is not None or settings.ordered_truth)
    return has_grades and (settings.reads_lists or settings.reads_scores)


class _AmountSums(NamedTuple):
    """Aggregates for the truth's values and weights, by name: over one pair's rows, and then over one list's pairs."""

    of_rows: dict[str, str]
    of_pairs: dict[str, str]


def relevant_items(truth: Truth, settings: Settings, unit: list[str]) -> DataFrame:
    """Returns one row for each user or request, with the array of its `relevant` items and the `TRUTH_COUNTS`.

    Graded truth has four more arrays. `gains` has each relevant item's gain, in the order of `relevant`. `ideal` has
    the best possible DCG at each cut-off, and ends at the first cut-off that takes in every relevant item.
    `gains_exp` and `ideal_exp` are the same for exponential gains, and are empty unless a metric needs them.

    With values, `item_values` has each relevant item's in the order of `relevant`, beside their sum and the
    `VALUE_COUNTS`. With weights, `weight` and `least_weight` are the greatest and the least in the list's rows.
    """
    if truth.gathered is not None:
        return truth.gathered
    if is_graded(truth, settings):
        return _graded(truth.rows, settings, unit, _amount_sums(truth, settings, "gain IS NOT NULL"))
    return _binary(truth.rows, unit, _amount_sums(truth, settings, "item IS NOT NULL"))


def _amount_sums(truth: Truth, settings: Settings, is_relevant_pair: str) -> _AmountSums:
    of_rows: dict[str, str] = {}
    of_pairs: dict[str, str] = {}
    if "value" in truth.amounts:
        counts = "item IS NOT NULL" + f" AND {is_relevant_sql(settings.threshold)}" * (truth.relevance is not None)
        value = f"if({is_relevant_pair}, greatest(value, 0D), NULL)"
        of_rows |= {
            # A refund lowers an item's value even where its own row is not relevant, as with a quantity of -1.
            "value": f"sum(if({counts} OR value < 0, value, NULL))",
            "valued": f"count_if({counts} AND value IS NOT NULL)",
            "unvalued": f"count_if({counts} AND value IS NULL)",
        }
        of_pairs |= {
            "item_values": f"collect_list({value})",
            RELEVANT_VALUE: f"sum({value})",
            "truth_rows_without_value": "sum(unvalued)",
            "truth_negative_values": f"count_if({is_relevant_pair} AND value < -{NUDGE})",
            "truth_values_added": "sum(greatest(valued - 1, 0))",
        }
    if "weight" in truth.amounts:
        of_rows |= {"least_weight": "min(weight)", "weight": "max(weight)"}
        of_pairs |= {"least_weight": "min(least_weight)", "weight": "max(weight)"}
    return _AmountSums(of_rows, of_pairs)


def _named(values: Mapping[str, str]) -> list[str]:
    return [f"{value} AS {name}" for name, value in values.items()]


def _binary(rows: DataFrame, unit: list[str], amounts: _AmountSums) -> DataFrame:
    """Gathers a truth in which every row is relevant."""
    if amounts.of_rows:
        # One shuffle serves both aggregations.
        pairs = aggregate(rows.repartition(*unit), [*unit, "item"], *_ROW_COUNTS, *_named(amounts.of_rows))
        counts = (f"sum({name}) AS {name}" for name in ("n", "with_ids", "excluded"))
        users = aggregate(pairs, unit, "collect_list(item) AS relevant", *counts, *_named(amounts.of_pairs))
    else:
        users = aggregate(rows, unit, "collect_set(item) AS relevant", *_ROW_COUNTS)
    return users.selectExpr(
        *unit,
        *amounts.of_pairs,
        "relevant",
        "n AS truth_rows",
        "n - with_ids - excluded AS truth_rows_without_id",
        "0L AS truth_rows_without_relevance",
        "with_ids - size(relevant) AS truth_repeats",
        "0L AS truth_not_relevant",
        "excluded AS truth_rows_excluded",
    )


def _graded(rows: DataFrame, settings: Settings, unit: list[str], amounts: _AmountSums) -> DataFrame:
    """Gathers a truth with grades. A pair that stands in several rows has its highest grade."""
    by_unit = f"PARTITION BY {', '.join(unit)}"
    in_order = f"{by_unit} ORDER BY grade DESC NULLS LAST, item"
    best_first = f"OVER ({in_order} ROWS UNBOUNDED PRECEDING)"
    pairs = aggregate(
        rows,
        [*unit, "item"],
        "max(if(item IS NULL, NULL, grade)) AS grade",
        *_ROW_COUNTS,
        "count_if(item IS NOT NULL AND grade IS NOT NULL) AS graded",
        *_named(amounts.of_rows),
    )
    if settings.ordered_truth:
        worst_first = f"OVER ({by_unit} ORDER BY grade NULLS LAST, CAST(item AS STRING))"
        counted = f"if(grade IS NULL, NULL, double(row_number() {worst_first})) AS grade"
        pairs = pairs.selectExpr(*unit, "item", counted, "n", "with_ids", "excluded", "graded", *amounts.of_rows)
    is_relevant = is_relevant_sql(settings.threshold)
    placed = pairs.selectExpr("*", f"row_number() {best_first} AS place", f"first_value(grade) {best_first} AS best")
    # NDCG is a ratio, so gains can be taken as shares of the user's best. Then no finite grade overflows.
    share_exp = "pow(2, grade - best) * expm1(-grade * ln(2)) / expm1(-best * ln(2))"
    gains = placed.selectExpr(
        "*",
        f"if({is_relevant}, if(grade > 0, grade / best, 0D), NULL) AS gain",
        f"if({is_relevant} AND {settings.wants(Extra.EXPONENTIAL_GAINS)}, if(grade > 0, {share_exp}, 0D), NULL) "
        "AS gain_exp",
    )
    summed = gains.selectExpr(
        "*",
        f"sum(gain / log2(place + 1)) {best_first} AS dcg",
        f"sum(gain_exp / log2(place + 1)) {best_first} AS dcg_exp",
        f"count(gain) OVER ({in_order} ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING) AS last_place",
    )
    # A running sum never falls, so sorting restores the order that collect_list does not promise.
    is_kept = f"gain IS NOT NULL AND (place = last_place OR place IN ({', '.join(map(str, settings.k.all))}))"
    return aggregate(
        summed,
        unit,
        "collect_list(if(gain IS NULL, NULL, item)) AS relevant",
        "collect_list(gain) AS gains",
        "collect_list(gain_exp) AS gains_exp",
        f"sort_array(collect_list(if({is_kept}, dcg, NULL))) AS ideal",
        f"sort_array(collect_list(if({is_kept}, dcg_exp, NULL))) AS ideal_exp",
        "sum(n) AS truth_rows",
        "sum(n - with_ids - excluded) AS truth_rows_without_id",
        "sum(with_ids - graded) AS truth_rows_without_relevance",
        "sum(graded) - count(grade) AS truth_repeats",
        "count(grade) - count(gain) AS truth_not_relevant",
        "sum(excluded) AS truth_rows_excluded",
        *_named(amounts.of_pairs),
    )


def mark_scored(rows: DataFrame, aligned: Aligned) -> DataFrame:
    """Adds the columns `is_scored`, `logged_by` and `is_answered`, as the `HIT_LISTS` describe them.

    `rows` has one row for each list, with the columns `length`, `n_relevant`, `truth_rows`, `is_log` and
    `is_answer`.
    """
    has_logs = any(model.is_logged for model in aligned.models)
    marked = rows.selectExpr(
        "*",
        f"{_models_with('is_log AND is_answer', aligned) if has_logs else 'int(NULL)'} AS logged_by",
        f"{_models_with('is_answer', aligned) if has_logs else 1} > 0 AS is_answered",
    )
    is_due = IS_IN_TRUTH if aligned.population.rule is Population.IN_TRUTH else aligned.truth.is_due_sql
    return _mark(marked, aligned, is_due, "is_scored")


def mark_logged(lists: DataFrame, aligned: Aligned, *, has_misses: bool) -> DataFrame:
    """Adds the column `is_logged` to the `HIT_LISTS`: whether the list was shown, with or without a click.

    A truth that `has_misses` has rows for every request that was shown. A truth of clicks alone lacks the requests
    without a click, so those are taken from the models' logs.
    """
    was_shown = "truth_rows IS NOT NULL" if has_misses else "(truth_rows IS NOT NULL OR coalesce(logged_by, 0) > 0)"
    return _mark(lists, aligned, f"{was_shown} AND user IS NOT NULL", "is_logged")


def _models_with(condition: str, aligned: Aligned) -> str:
    """SQL for the number of models whose list for this user or request meets the condition."""
    if len(aligned.models) == 1:
        return f"int({condition})"
    return f"int(count_if({condition}) OVER (PARTITION BY {', '.join(aligned.keys.unit)}))"


def _mark(marked: DataFrame, aligned: Aligned, condition: str, name: str) -> DataFrame:
    """Adds the column `name`, which says whether a list meets the condition and is in the population."""
    population, conditions = aligned.population, [condition, f"{aligned.keys.unit[-1]} IS NOT NULL"]
    if population.is_served_only:
        conditions.append(f"{_models_with('length > 0', aligned)} = {len(aligned.models)}")
    elif population.users is not None and not aligned.truth.is_roster:  # A roster is the population already.
        marked = marked.join(population.users.selectExpr("user", "true AS is_listed").hint("merge"), "user", "left")
        conditions.append("is_listed IS NOT NULL")
    return marked.selectExpr("*", f"{' AND '.join(conditions)} AS {name}")
