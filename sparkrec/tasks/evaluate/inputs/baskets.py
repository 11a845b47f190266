"""Scores lists that are for an item, their anchor, against baskets.

Each item of a basket is a request, whose truth is the basket's other items. Those are never written out, since a basket
of n items would make n x (n - 1) rows. Only the items of a list's top k are looked up, and the others are counted:

    basket     anchor    its top 2    relevant    n_others
    a, b, c    a         b, x         b           2
    a, b, c    b         (no list)    (none)      2
    a, b, c    c         a, b         a, b        2
"""

from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import DataFrame

from sparkrec.config.values import WHOLE_LIST
from sparkrec.data import id_checks
from sparkrec.data.ids import Keys
from sparkrec.data.questions import HANDFUL, is_most, is_widespread
from sparkrec.data.segments import Segments
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import aggregate
from sparkrec.errors import InputError, raise_faults
from sparkrec.findings.diagnostics import Diagnostics
from sparkrec.tasks.evaluate.checks.counts import check_has_lists
from sparkrec.tasks.evaluate.checks.lists import check_one_order
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.inputs.align import Aligned, GivenModel, Model, read_models, read_population, rule_faults
from sparkrec.tasks.evaluate.inputs.baselines import Baselines
from sparkrec.tasks.evaluate.inputs.recommendations import WHOLE
from sparkrec.tasks.evaluate.inputs.requests import Requests
from sparkrec.tasks.evaluate.inputs.scope import Scope, find_exclusions
from sparkrec.tasks.evaluate.inputs.sources import Opened
from sparkrec.tasks.evaluate.inputs.train import Train
from sparkrec.tasks.evaluate.inputs.truth import Truth, is_relevant_sql, read_truth
from sparkrec.tasks.evaluate.scoring.hits import TRUTH_COUNTS, distinct_items_sql

_BASKET = ["user", "basket"]
_UNIT = ["user", "request"]
# Summed over the requests, these counts would have each row once for every basket that holds its anchor.
_OF_SOURCE = ("rows", "rows_without_id", "rows_without_score", "extra_lists")


def align_baskets(
    opened: Opened, keys: Keys, train: Train | None, segments: Segments, settings: Settings, cache: Cache
) -> tuple[Aligned, Diagnostics]:
    """Does what `align` does, for anchored lists. It also returns each source's counts, which are by anchor."""
    k, exclusions = settings.k.greatest, find_exclusions(settings.exclude, train, keys.item)
    truth = read_truth(opened.truth, settings, keys, is_in_lists=False)
    lines = cache.keep(_lines(exclusions.from_rows(truth.rows), settings.threshold))
    counts, requests = _count_baskets(lines, truth.label), lines.where("n_others > 0").drop("of_basket")

    # An anchored source is read as if each anchor were a user.
    by_anchor = Scope(Keys(keys.item, keys.item), None, None, exclusions, k)
    given = [model for recs in opened.anchored for model in read_models(recs, by_anchor, WHOLE, cache)]
    raise_faults([*settings.model_faults([model.name for model in given]), *rule_faults(segments, settings)])
    given = [replace(model, tops=cache.keep(_cut(model.tops, k))) for model in given]
    of_sources = {model.name: _check_lists(model, requests) for model in given}
    if not settings.trust_ids:
        _check_ids(given, requests, truth)

    scope = Scope(keys, Requests(requests.select(*_UNIT), truth.rows, counts=counts), None, exclusions, k)
    # A baseline has a list for each user of the truth, which is served to each of the user's requests.
    by_user = Baselines(replace(scope, requests=None), truth, train)
    baselines = [Model.of_baseline(each.name, by_user.lists(each)) for each in settings.baselines]
    models = (
        *(_served(model, requests, k, by="anchor") for model in given),
        *(_served(model, requests, k, by="user") for model in baselines),
    )
    settings.check_summary_size(len(models), segments.value_count)
    # The truth's rows were counted by basket, so these counts only say that the request has a truth.
    no_counts = (f"{int(name == 'truth_rows')}L AS {name}" for name in TRUTH_COUNTS)
    truth = replace(truth, gathered=requests.selectExpr(*_UNIT, "basket", "n_others", *no_counts))
    return Aligned(models, truth, scope, read_population(opened.population, keys, cache)), of_sources


def by_basket(segments: Segments) -> Segments:
    """Attaches the segments that the truth gives by basket to each of the basket's requests."""
    tables = (
        replace(table, rows=table.rows.withColumnRenamed("request", "basket"), by=[*table.by[:-1], "basket"])
        if "request" in table.by
        else table
        for table in segments.tables
    )
    return replace(segments, tables=tuple(tables))


def _lines(rows: DataFrame, threshold: float | None) -> DataFrame:
    """Returns a row for each distinct item of a basket, as its `anchor`, with its `request` and `n_others`.

    A basket's first row has the counts of its `TRUTH_ROWS` in the struct `of_basket`. An empty one has only that row.
    """
    is_usable = "item IS NOT NULL AND grade IS NOT NULL"
    baskets = aggregate(
        rows.withColumnRenamed("request", "basket"),
        _BASKET,
        f"collect_set(if({is_relevant_sql(threshold)}, item, NULL)) AS items",
        "count_if(is_row) AS truth_rows",
        "count_if(is_row AND item IS NULL AND NOT is_excluded) AS truth_rows_without_id",
        "count_if(item IS NOT NULL AND grade IS NULL) AS truth_rows_without_relevance",
        f"count_if({is_usable} AND {is_relevant_sql(threshold)}) AS relevant_rows",
        f"count_if({is_usable} AND NOT {is_relevant_sql(threshold)}) AS truth_not_relevant",
        "count_if(is_excluded) AS truth_rows_excluded",
    ).selectExpr("*", "relevant_rows - size(items) AS truth_repeats")
    # Taken after the explode, the size would need a copy of the basket in each of its rows.
    sized = baskets.selectExpr("*", "size(items) - 1 AS n_others")
    return sized.selectExpr("*", "posexplode_outer(items) AS (place, anchor)").selectExpr(
        *_BASKET,
        "anchor",
        "n_others",
        "to_json(array(basket, string(anchor))) AS request",
        f"if(place > 0, NULL, struct({', '.join(TRUTH_COUNTS)})) AS of_basket",
    )


def _count_baskets(lines: DataFrame, label: str) -> dict[str, int]:
    """Counts the truth's rows and baskets, and refuses a truth that makes no request."""
    sums = (f"coalesce(sum(of_basket.{name}), 0) AS {name}" for name in TRUTH_COUNTS)
    sizes = "count_if(n_others > 0) AS baskets", "count_if(n_others = 0) AS baskets_of_one_item"
    [found] = lines.where("of_basket IS NOT NULL").selectExpr(*sums, *sizes).collect()
    if not found.baskets:
        raise InputError(
            f"{label}: no basket has two relevant items, so there is nothing to score. Of the {found.truth_rows:,} "
            f"rows, {found.truth_rows_without_id:,} lack an id. Check the column that `basket` names, and any "
            "threshold. A job's split keeps baskets whole only if it has that column too."
        )
    return found.asDict()


def _cut(lists: DataFrame, k: int) -> DataFrame:
    """The `LISTS` down to k, with one item more that tells whether the last is tied."""
    arrays = {name: f"slice({name}, 1, {min(k + 1, WHOLE_LIST)})" for name in ("items", "scores")}
    return lists.selectExpr(*(f"{arrays.get(name, name)} AS {name}" for name in lists.columns))


def _check_lists(model: GivenModel, requests: DataFrame) -> dict[str, int]:
    """Refuses a source that is empty, has several lists for an anchor, or has two orders. Returns its counts."""
    conditions = {
        "lists": "size(items) > 0",
        "lists_of_several_items": "size(items) > 1",
        "lists_with_extra": "extra_lists > 0",
        "lists_with_repeats": f"size(array_compact(items)) > size({distinct_items_sql('items')})",
        "lists_out_of_order": "is_out_of_order" if "is_out_of_order" in model.tops.columns else "false",
        "anchors_in_no_basket": "size(items) > 0 AND is_held IS NULL",
    }
    totals = (f"coalesce(sum({name}), 0) AS {name}" for name in _OF_SOURCE)
    counted = (f"count_if({condition}) AS {name}" for name, condition in conditions.items())
    held = requests.selectExpr("anchor AS user", "true AS is_held").distinct()
    found = model.tops.join(held, "user", "left").selectExpr(*totals, *counted).collect()[0].asDict()
    check_has_lists(found, model.label)
    check_one_order(model.layout, found, model.label)
    lists, extra, repeating = found["lists"], found["lists_with_extra"], found["lists_with_repeats"]
    if is_widespread(extra, lists) or (lists > HANDFUL and is_most(repeating, lists)):
        raise InputError(
            f"{model.label}: {max(extra, repeating):,} of the {lists:,} anchors have several lists, or repeat items as "
            "merged lists do. Keep one list for each anchor with `where`, or name the column that tells models apart: "
            "Columns(model=...), or --columns model=NAME."
        )
    return {name: found[name] for name in (*_OF_SOURCE, "lists_out_of_order", "anchors_in_no_basket")}


def _check_ids(models: Sequence[GivenModel], requests: DataFrame, truth: Truth) -> None:
    """Refuses anchors that no basket holds, and listed items whose ids are of another kind."""
    held, sides = requests.selectExpr("anchor", "anchor AS item"), []
    for model in models:
        sides.append(id_checks.sides(model.label, "anchor", model.tops.selectExpr("user AS anchor"), held))
        sides.append(id_checks.sides(model.label, "item", model.tops.selectExpr("explode(items) AS item"), held))
    matches = sorted(id_checks.near_misses(sides), key=lambda match: match["kind"])
    anchors = {match["input"]: match["exact"] for match in matches if match["kind"] == "anchor"}
    for match in matches:
        id_checks.check_near_misses(match, match["input"], f"the baskets of {truth.label}")
        # A few lists can all miss by chance.
        if match["kind"] == "anchor" or anchors[match["input"]] > HANDFUL:
            id_checks.check_any_in_common(match, match["input"], f"the baskets of {truth.label}")


def _served(model: Model, requests: DataFrame, k: int, *, by: str) -> Model:
    """Gives each request the model's list for its anchor or its user, with the items in the top k that are `relevant`.

    Like a baseline's, these lists are never read again with another cut.
    """
    columns = ", ".join(name for name in model.tops.columns if name != "user")
    # Anchored lists are cached, so Spark knows their size, and sends those of a small catalogue to every task.
    lists = requests.join(model.tops.selectExpr(f"user AS {by}", f"struct({columns}) AS list"), by, "left")
    # Each request gets a row for its anchor and one for each other item in its top k. An item is in the basket if it
    # is some request's anchor. A window tells that without a join, since the rows of a basket are together already.
    items = f"explode(array_union(array(anchor), coalesce(slice(list.items, 1, {k}), array()))) AS item"
    rows = lists.selectExpr("*", items).selectExpr(
        *_BASKET, "request", "item", "item <=> anchor AS is_anchor", "if(item = anchor, list, NULL) AS list"
    )
    marked = rows.selectExpr("*", "bool_or(is_anchor) OVER (PARTITION BY user, basket, item) AS is_in_basket")
    found = aggregate(
        marked.where("is_in_basket"),
        [*_BASKET, "request"],
        "collect_list(if(is_anchor, NULL, item)) AS relevant",
        "first(list, true) AS list",
    )
    return Model.of_baseline(model.name, found.select(*_UNIT, "relevant", "list.*"))
