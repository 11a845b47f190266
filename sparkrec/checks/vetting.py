"""Counts every case, and runs every check of the data, before any score is taken."""

from pyspark.sql import DataFrame

from sparkrec.checks import counts
from sparkrec.checks import ids as id_checks
from sparkrec.checks.requests import check_events_meet, check_logs_meet
from sparkrec.findings.diagnostics import ONLY_FOR_LISTS, Diagnostics
from sparkrec.inputs.ids import TEXT
from sparkrec.inputs.input import Field, Input
from sparkrec.prepare.prepare import Prepared
from sparkrec.scoring.hits import Hits
from sparkrec.spec.sources import Population


def vet(hits: Hits, inputs: Prepared) -> Diagnostics:
    settings, truth = inputs.settings, inputs.opened.truth
    counted = counts.count_cases(hits.lists, inputs)
    diagnostics = {}
    for model in inputs.models:
        check_events_meet(counted.get(model.name, {}), inputs)
        counts.check_not_empty(counted.get(model.name), model.label, inputs.truth_label)
        found = diagnostics[model.name] = counted[model.name] | dict(inputs.shared_counts)
        if model.layout:
            users = [(model.layout.user, truth.user)] if model.layout.has_user and truth.has_user else []
            pairs = (*users, (model.layout.item, truth.item))
            found["id_columns_converted"] = sum(_kind(ours) != _kind(theirs) for ours, theirs in pairs)
            if not model.layout.array and settings.reads_lists:
                counts.check_one_list_each(found, model.label)
    check_logs_meet(inputs.models, diagnostics, inputs)
    near_misses = _check_ids(hits, inputs, diagnostics)
    for found in diagnostics.values():
        counts.check_population(found, counts.unit_noun(inputs))
    hidden = () if settings.reads_lists else ONLY_FOR_LISTS
    return {
        model: {name: count for name, count in found.items() if name not in hidden} | near_misses[model]
        for model, found in diagnostics.items()
    }


def _kind(field: Field) -> str:
    name = field.type.typeName()
    return "integer" if name in ("byte", "short", "long") else name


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


def _check_ids(hits: Hits, inputs: Prepared, diagnostics: Diagnostics) -> Diagnostics:
    """Returns each model's counts of ids that nearly match."""
    near_misses: Diagnostics = {model: {} for model in diagnostics}
    sides = [
        id_checks.sides(f"input {label}", kind, ids, inputs.given_truth)
        for (label, kind), ids in _other_ids(inputs).items()
    ]
    # Integers have one spelling, so they can only fail to match at all, which the counts already show.
    lacks_match = not all(found[f"{counts.unit_noun(inputs)}_in_both"] for found in diagnostics.values())
    if not inputs.opened.is_one_table:
        if inputs.keys.user == TEXT or lacks_match:
            sides.append(id_checks.owner_sides(hits.lists, "user"))
        if inputs.opened.truth.request and (inputs.keys.request == TEXT or lacks_match):
            sides.append(id_checks.owner_sides(hits.lists, "request"))
        if inputs.keys.item == TEXT:
            sides.append(id_checks.item_sides(hits.lists))
    models = {f"model {model.name}": model for model in inputs.models}
    # The inputs come first: a baseline's ids are wrong only because its train's are.
    for found in sorted(id_checks.near_misses(sides), key=lambda row: (row["input"], row["kind"] != "user")):
        model = models.get(found["input"])
        label = model.label if model else found["input"].removeprefix("input ")
        if model:
            near_misses[model.name][f"{found['kind']}_ids_nearly_matching"] = found["near"]
        if inputs.settings.trust_ids:
            continue
        id_checks.check_near_misses(found, label, inputs.truth_label)
        # A model may miss every item, and a split may leave no user or no item on both sides.
        may_differ = found["kind"] == "item" if model else bool(inputs.train and label == inputs.train.label)
        if not may_differ:
            id_checks.check_any_in_common(found, label, inputs.truth_label)
    return near_misses
