"""Decides which inputs must have ids in common, and refuses those that do not."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.data import id_checks
from sparkrec.data.evidence import HANDFUL
from sparkrec.data.ids import TEXT
from sparkrec.data.input import Input
from sparkrec.data.layout import item_rows
from sparkrec.engine import sql
from sparkrec.engine.frames import union
from sparkrec.findings.diagnostics import Diagnostics
from sparkrec.metrics.kinds import Basis
from sparkrec.records import HISTORY
from sparkrec.tasks.evaluate.checks import counts
from sparkrec.tasks.evaluate.config.sources import Population
from sparkrec.tasks.evaluate.prepare.prepare import Model, Prepared
from sparkrec.tasks.evaluate.scoring.hits import SAMPLE_ONE_IN, Hits

_EXCLUDE = "exclude"
_WHOLE_UP_TO_ROWS = 1_000_000
_FEWEST_LISTS_TO_SAMPLE = 50 * SAMPLE_ONE_IN


def _other_ids(inputs: Prepared) -> dict[tuple[str, str], DataFrame]:
    """The user or item ids of the optional inputs, by label and kind, to be checked against the truth's."""
    opened, scope = inputs.opened, inputs.scope
    found: dict[tuple[str, str], DataFrame] = {}
    if inputs.train:
        found |= {(inputs.train.label, kind): inputs.train.pairs for kind in ("user", "item")}
    if opened.items and inputs.catalogue:
        found[opened.items.label, "item"] = inputs.catalogue.items.where("in_catalogue")
    if opened.segments and inputs.segments.given and "user" in inputs.segments.given.by:
        found[opened.segments.label, "user"] = inputs.segments.given.rows
    if isinstance(opened.population, Input) and not isinstance(inputs.population, Population | None):
        found[opened.population.label, "user"] = inputs.population
    if opened.candidates and scope.candidates:
        kinds = [kind for kind in (*scope.candidates.by, "item") if kind != "request" or opened.truth.request]
        found |= {(opened.candidates.input.label, kind): scope.candidates.rows for kind in kinds}
    if scope.requests and inputs.settings.window:
        found[next(model.label for model in inputs.models if model.is_logged), "user"] = scope.requests.rows
    return found


def check_ids(hits: Hits, inputs: Prepared, diagnostics: Diagnostics) -> Diagnostics:
    """Returns each model's counts of ids that nearly match."""
    near_misses: Diagnostics = {model: {} for model in diagnostics}
    sides = [
        id_checks.sides(f"input {label}", kind, ids, inputs.given_truth)
        for (label, kind), ids in _other_ids(inputs).items()
    ]
    # Integers have one spelling, so they can only fail to match at all, which the counts already show.
    lacks_match = not all(found[f"{counts.unit_noun(inputs)}_in_both"] for found in diagnostics.values())
    listed = _listed_items(hits, inputs, diagnostics) if inputs.keys.item == TEXT else {}
    if not inputs.opened.is_one_table:
        if inputs.keys.user == TEXT or lacks_match:
            sides.append(id_checks.owner_sides(hits.lists, "user", inputs.keys.unit))
        if inputs.opened.truth.request and (inputs.keys.request == TEXT or lacks_match):
            sides.append(id_checks.owner_sides(hits.lists, "request", inputs.keys.unit))
        sides += [id_checks.sides(f"model {name}", "item", items, inputs.given_truth) for name, items in listed.items()]
    if inputs.settings.exclude.items and inputs.keys.item == TEXT and not inputs.settings.trust_ids:
        sides.append(_exclusion_sides(inputs, union(listed.values())))
    models = {f"model {model.name}": model for model in inputs.models}
    # The inputs come first: a baseline's ids are wrong only because its train's are.
    for found in sorted(id_checks.near_misses(sides), key=lambda row: (row["input"], row["kind"] != "user")):
        if found["input"] == _EXCLUDE:
            _check_exclusion(found, inputs)
            continue
        model = models.get(found["input"])
        label = model.label if model else found["input"].removeprefix("input ")
        if model:
            near_misses[model.name][f"{found['kind']}_ids_nearly_matching"] = found["near"]
        if inputs.settings.trust_ids:
            continue
        id_checks.check_near_misses(found, label, inputs.truth_label)
        if inputs.train and not model and label == inputs.train.label:
            must_meet = _train_must_meet(found["kind"], inputs, diagnostics)
        else:
            # A model's items have a check of their own.
            must_meet = not model or found["kind"] != "item"
        if must_meet:
            id_checks.check_any_in_common(found, label, inputs.truth_label)
    return near_misses


def _listed_items(hits: Hits, inputs: Prepared, diagnostics: Diagnostics) -> dict[str, DataFrame]:
    """Each `item` in a model's lists, by model. A small source is read again whole; of a large one, a sample tells.

    So it does for a baseline from train, whose own ids are checked whole.
    """
    found, fixed = {}, {baseline.name for baseline in inputs.settings.baselines if baseline.items}
    for model in inputs.models:
        counted = diagnostics[model.name]
        is_small = counted["rows"] <= _WHOLE_UP_TO_ROWS or counted["users_with_list"] < _FEWEST_LISTS_TO_SAMPLE
        if model.layout and is_small:
            found[model.name] = _given_items(model, inputs)
        elif model.name in fixed and is_small:
            found[model.name] = model.lists.selectExpr("explode(items) AS item")
        else:
            sampled = hits.lists.where(F.col("model") == model.name)
            found[model.name] = sampled.selectExpr("explode(sampled_items) AS item")
    return found


def _train_must_meet(kind: str, inputs: Prepared, diagnostics: Diagnostics) -> bool:
    """A split may leave no user or no item on both sides, and its ids are of one kind anyway."""
    settings = inputs.settings
    if inputs.opened.train and inputs.opened.train.input.split:
        return False
    if kind == "item":
        # Users may have chosen only new items. A model that shows them one that they had proves the ids alike.
        is_shown = any(diagnostics[model.name]["top_items_seen"] for model in inputs.models if model.layout)
        return not is_shown and any(found["users"] > HANDFUL for found in diagnostics.values())
    by_history = inputs.segments.values.get(HISTORY) and not (
        inputs.opened.segments and inputs.opened.segments.named(HISTORY)
    )
    buys_again = any(baseline.kind == "buy_again" for baseline in settings.baselines)
    return settings.exclude.seen or settings.reads(Basis.HISTORY) or buys_again or bool(by_history)


def check_items_meet(model: Model, found: dict[str, int], inputs: Prepared) -> None:
    """One hit shows that the ids meet, so only a model without any is read again."""
    is_telling = found[f"{counts.unit_noun(inputs)}_in_both"] > HANDFUL
    if model.layout and is_telling and not found["items_found"] and not inputs.opened.is_one_table:
        for match in id_checks.near_misses(
            [id_checks.sides("", "item", _given_items(model, inputs), inputs.given_truth)]
        ):
            id_checks.check_any_in_common(match, model.label, inputs.truth_label)


def _given_items(model: Model, inputs: Prepared) -> DataFrame:
    """Each `item` that a model's source holds, excluded or not."""
    assert model.layout is not None
    return item_rows(model.layout, model.given_rows, inputs.keys).select("item")


def _exclusion_sides(inputs: Prepared, listed: DataFrame) -> DataFrame:
    """The ids to exclude, beside the `listed` items and the truth's."""
    given = f"explode({sql.long_array(inputs.settings.exclude.items, 'string')}) AS item"
    excluded = listed.sparkSession.range(1, numPartitions=1).selectExpr(given)
    return id_checks.sides(_EXCLUDE, "item", excluded, union([listed, inputs.given_truth.select("item")]))


def _check_exclusion(found: id_checks.Match, inputs: Prepared) -> None:
    """The kept lists have lost the ids that did match, so a near miss is held against the sources themselves."""
    listed = [_given_items(model, inputs) for model in inputs.models if model.layout]
    if found["near"] and listed:
        [found] = id_checks.near_misses([_exclusion_sides(inputs, union(listed))])
    id_checks.check_exclusion(found)
