"""Counts every case, and runs every check of the data, before any score is taken."""

from pyspark.sql import functions as F

from sparkrec.data.input import Field
from sparkrec.data.questions import ask, collecting
from sparkrec.findings.diagnostics import ONLY_FOR_LISTS, Diagnostics
from sparkrec.tasks.evaluate.checks import counts
from sparkrec.tasks.evaluate.checks.lists import check_no_filler, check_one_order
from sparkrec.tasks.evaluate.checks.meeting import check_ids, check_items_meet
from sparkrec.tasks.evaluate.checks.requests import check_events_meet, check_logs_meet, check_users_have_requests
from sparkrec.tasks.evaluate.checks.several_lists import check_one_list_each
from sparkrec.tasks.evaluate.checks.truth import check_not_all_hits, check_same_labels
from sparkrec.tasks.evaluate.prepare.prepare import Model, Prepared
from sparkrec.tasks.evaluate.scoring.hits import Hits


def vet(hits: Hits, inputs: Prepared) -> Diagnostics:
    settings, truth = inputs.settings, inputs.opened.truth
    counted = counts.count_cases(hits, inputs)
    diagnostics = {}
    for model in inputs.models:
        check_events_meet(counted.get(model.name, {}), inputs)
        counts.check_not_empty(counted.get(model.name), model.label, inputs.truth_label)
        found = diagnostics[model.name] = counted[model.name] | dict(inputs.shared_counts)
        if model.layout:
            users = [(model.layout.user, truth.user)] if model.layout.has_user and truth.has_user else []
            pairs = (*users, (model.layout.item, truth.item))
            found["id_columns_converted"] = sum(_kind(ours) != _kind(theirs) for ours, theirs in pairs)
    _check_reading(hits, inputs, diagnostics)
    check_logs_meet(inputs.models, diagnostics, inputs)
    near_misses = check_ids(hits, inputs, diagnostics)
    for model in inputs.models:
        counts.check_population(diagnostics[model.name], counts.unit_noun(inputs))
        check_users_have_requests(model, diagnostics[model.name], inputs)
        if not settings.trust_ids:
            check_items_meet(model, diagnostics[model.name], inputs)
    hidden = (*counts.FOR_CHECKS, *(() if settings.reads_lists else ONLY_FOR_LISTS))
    return {
        model: {name: count for name, count in found.items() if name not in hidden} | near_misses[model]
        for model, found in diagnostics.items()
    }


def _check_reading(hits: Hits, inputs: Prepared, diagnostics: Diagnostics) -> None:
    """All that the rows say against the reading, in one message."""
    points: list[str] = []
    with collecting(points):
        check_same_labels(inputs)
    for model in inputs.models:
        if inputs.settings.reads_lists:
            points += _faults_of_lists(model, hits, diagnostics[model.name], inputs)
        with collecting(points):
            check_not_all_hits(model, diagnostics[model.name], inputs)
    ask(points)


def _faults_of_lists(model: Model, hits: Hits, found: dict[str, int], inputs: Prepared) -> list[str]:
    if model.layout is None:
        return []
    points: list[str] = []
    lists = hits.lists.where(F.col("model") == model.name)
    with collecting(points):
        # A filler is repeated as the items of several lists are, so it comes first.
        if found["repeated_items"] and not inputs.settings.trust_ids:
            check_no_filler(lists, found[f"{counts.unit_noun(inputs)}_with_list"], found["repeated_items"], model.label)
        check_one_list_each(model, lists, found, is_labelled=inputs.opened.is_one_table)
    with collecting(points):
        check_one_order(model.layout, found, model.label)
    return points


def _kind(field: Field) -> str:
    name = field.type.typeName()
    return "integer" if name in ("byte", "short", "long") else name
