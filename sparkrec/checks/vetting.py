"""Counts every case, and runs every check of the data, before any score is taken."""

from pyspark.sql import DataFrame

from sparkrec.checks import counts
from sparkrec.checks import ids as id_checks
from sparkrec.findings.diagnostics import ONLY_FOR_LISTS, Diagnostics
from sparkrec.inputs.ids import TEXT
from sparkrec.inputs.input import Field
from sparkrec.prepare.prepare import Prepared


def vet(hits: DataFrame, inputs: Prepared) -> Diagnostics:
    settings, truth = inputs.settings, inputs.truth_layout
    counted = counts.count_cases(hits, settings.max_k)
    diagnostics = {}
    for model in inputs.models:
        counts.check_not_empty(counted.get(model.name), model.label, inputs.truth_label)
        found = diagnostics[model.name] = counted[model.name]
        if model.layout:
            pairs = ((model.layout.user, truth.user), (model.layout.item, truth.item))
            found["id_columns_converted"] = sum(_kind(ours) != _kind(theirs) for ours, theirs in pairs)
            if not model.layout.array and settings.judges_lists:
                counts.check_one_list_each(found, model.label)
        if inputs.train:
            found["train_rows_without_id"] = inputs.train.counts["train_rows_without_id"]
    _check_ids(hits, inputs, diagnostics)
    for found in diagnostics.values():
        counts.check_population(found)
        for name in () if settings.judges_lists else ONLY_FOR_LISTS:
            found.pop(name, None)
    return diagnostics


def _kind(field: Field) -> str:
    name = field.type.typeName()
    return "integer" if name in ("byte", "short", "long") else name


def _check_ids(hits: DataFrame, inputs: Prepared, diagnostics: Diagnostics) -> None:
    # Integers have one spelling, so they can only fail to match at all, which the counts already show.
    sides = [
        id_checks.sides(f"input {label}", kind, ids, inputs.truth_ids) for (label, kind), ids in inputs.others.items()
    ]
    if inputs.keys.user == TEXT or not all(found["users_in_both"] for found in diagnostics.values()):
        sides.append(id_checks.user_sides(hits))
    if inputs.keys.item == TEXT:
        sides.append(id_checks.item_sides(hits))
    models = {f"model {model.name}": model for model in inputs.models}
    # The inputs come first: a baseline's ids are wrong only because its train's are.
    for found in sorted(id_checks.near_misses(sides), key=lambda row: (row["input"], row["kind"] != "user")):
        model = models.get(found["input"])
        label = model.label if model else found["input"].removeprefix("input ")
        if model:
            diagnostics[model.name][f"{found['kind']}_ids_nearly_matching"] = found["near"]
        if inputs.settings.trust_ids:
            continue
        id_checks.check_near_misses(found, label, inputs.truth_label)
        # A model may miss every item, and a split may leave no user or no item on both sides.
        may_differ = found["kind"] == "item" if model else bool(inputs.train and label == inputs.train.label)
        if not may_differ:
            id_checks.check_any_in_common(found, label, inputs.truth_label)
