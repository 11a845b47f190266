"""Counts every case, and runs every check of the data, before any score is taken."""

from sparkrec.checks import counts
from sparkrec.checks.lists import check_lists
from sparkrec.checks.meeting import check_ids, check_items_meet
from sparkrec.checks.requests import check_events_meet, check_logs_meet
from sparkrec.checks.truth import check_not_all_hits
from sparkrec.findings.diagnostics import ONLY_FOR_LISTS, Diagnostics
from sparkrec.inputs.input import Field
from sparkrec.prepare.prepare import Prepared
from sparkrec.scoring.hits import Hits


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
        if settings.reads_lists:
            check_lists(model, hits, found, trust_ids=settings.trust_ids)
    check_logs_meet(inputs.models, diagnostics, inputs)
    near_misses = check_ids(hits, inputs, diagnostics)
    for model in inputs.models:
        counts.check_population(diagnostics[model.name], counts.unit_noun(inputs))
        check_not_all_hits(model, diagnostics[model.name], inputs)
        if not settings.trust_ids:
            check_items_meet(model, diagnostics[model.name], inputs)
    hidden = (*counts.FOR_CHECKS, *(() if settings.reads_lists else ONLY_FOR_LISTS))
    return {
        model: {name: count for name, count in found.items() if name not in hidden} | near_misses[model]
        for model, found in diagnostics.items()
    }


def _kind(field: Field) -> str:
    name = field.type.typeName()
    return "integer" if name in ("byte", "short", "long") else name
