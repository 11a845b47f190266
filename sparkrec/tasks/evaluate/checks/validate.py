"""Runs every check of the data, so that input whose scores would mislead is refused before any is taken."""

from collections.abc import Sequence

from pyspark.sql import functions as F

from sparkrec.data.input import Field
from sparkrec.data.layout import Layout
from sparkrec.data.segments import Segments
from sparkrec.engine.cache import Cache
from sparkrec.errors import InputError, noting, raise_faults
from sparkrec.findings.diagnostics import ONLY_FOR_LISTS, Diagnostics
from sparkrec.tasks.evaluate.checks import counts
from sparkrec.tasks.evaluate.checks.counts import check_events_overlap, check_logs_overlap, check_users_have_requests
from sparkrec.tasks.evaluate.checks.id_overlap import OtherIds, check_ids, check_items_overlap, held_to_first_model
from sparkrec.tasks.evaluate.checks.lists import (
    check_no_filler,
    check_not_all_hits,
    check_one_list_each,
    check_one_order,
    check_same_labels,
)
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.inputs.align import Aligned, GivenModel
from sparkrec.tasks.evaluate.inputs.train import Train
from sparkrec.tasks.evaluate.scoring.click_logs import SIGNS, signs_sql
from sparkrec.tasks.evaluate.scoring.hits import Hits, find_hits, with_short_lists_whole


def find_and_count_hits(
    aligned: Aligned, segments: Segments, train: Train | None, settings: Settings, cache: Cache
) -> tuple[Hits, Diagnostics]:
    """Returns the hits and each model's diagnostics. It refuses input that leaves nothing to score."""
    truth, requests = aligned.truth, aligned.scope.requests

    hits = find_hits(aligned, segments, train, settings, cache)
    counted = counts.count_cases(hits, aligned, signs_sql(settings))
    if any(found["lists_cut_short"] for found in counted.values()):
        hits = with_short_lists_whole(hits, aligned, train, settings, cache)
        counted = counts.count_cases(hits, aligned, signs_sql(settings))
    shared = {"train_rows_without_id": train.rows_without_id} if train else {}
    shared |= requests.counts if requests else {}
    diagnostics = {}
    for model in aligned.models:
        if settings.window:
            check_events_overlap(counted.get(model.name, {}), shared["events"], truth.label)
        if truth.is_roster:
            counts.check_has_lists(counted.get(model.name), model.label)
            counts.check_anyone_is_due(counted[model.name])
        else:
            counts.check_not_empty(counted.get(model.name), model.label, truth.label)
        diagnostics[model.name] = counted[model.name] | shared
    for model in aligned.given_models:
        diagnostics[model.name]["id_columns_converted"] = _converted_ids(model.layout, truth.layout)
    return hits, diagnostics


def validate(
    hits: Hits, aligned: Aligned, others: Sequence[OtherIds], counted: Diagnostics, settings: Settings
) -> Diagnostics:
    """Refuses input whose scores would mislead, and returns those diagnostics that a result shows."""
    restarting = check_layouts(hits, aligned, counted, settings)
    counted = {model: found | {"lists_starting_again": restarting.get(model, 0)} for model, found in counted.items()}
    check_logs_overlap(aligned.models, counted, aligned.population)
    held, of_models = (aligned, []) if settings.has_truth else held_to_first_model(hits, aligned)
    near_misses = check_ids(hits, held, [*of_models, *others], counted, settings)
    who_is_due = aligned.truth.label if settings.has_truth else "the population"
    for model in aligned.models:
        counts.check_population(counted[model.name], counts.unit_noun(aligned.keys))
        if isinstance(model, GivenModel):
            check_users_have_requests(model, counted[model.name], aligned.population, who_is_due)
            if not settings.trust_ids:
                check_items_overlap(model, counted[model.name], aligned.truth, aligned.keys)
    hidden = (*counts.FOR_CHECKS, *SIGNS, *(() if settings.reads_lists else ONLY_FOR_LISTS))
    hidden += () if settings.has_truth else counts.ONLY_WITH_TRUTH
    return {
        model: {name: count for name, count in found.items() if name not in hidden} | near_misses[model]
        for model, found in counted.items()
    }


def check_layouts(hits: Hits, aligned: Aligned, counted: Diagnostics, settings: Settings) -> dict[str, int]:
    """Refuses, in one message, every input whose rows contradict the roles that its columns were given.

    Returns, for each model, the number of lists whose ranks start again, where those are too few for a refusal.
    """
    points: list[str] = []
    restarting, truth = {}, aligned.truth
    with noting(points, InputError):
        check_same_labels(aligned, settings)
    for model in aligned.given_models:
        found, lists = counted[model.name], hits.lists.where(F.col("model") == model.name)
        if settings.reads_lists:
            with noting(points, InputError):
                # A filler is repeated as the items of several lists are, so it comes first.
                if found["repeated_items"] and not settings.trust_ids:
                    check_no_filler(lists, found["lists_examined"], found["repeated_items"], model.label)
                is_labelled = truth.is_in_lists and not truth.is_roster
                restarting[model.name] = check_one_list_each(model, lists, hits.keys, found, is_labelled=is_labelled)
            with noting(points, InputError):
                check_one_order(model.layout, found, model.label)
        with noting(points, InputError):
            check_not_all_hits(model, found, truth.layout, aligned.keys, settings)
    raise_faults(points, error=InputError)
    return restarting


def _converted_ids(lists: Layout, truth: Layout) -> int:
    """How many of the lists' id columns have another type than the truth's."""
    users = [(lists.user, truth.user)] if lists.has_user and truth.has_user else []
    return sum(_kind(ours) != _kind(theirs) for ours, theirs in (*users, (lists.item, truth.item)))


def _kind(field: Field) -> str:
    name = field.type.typeName()
    return "integer" if name in ("byte", "short", "long") else name
