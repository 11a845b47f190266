"""Corrections to how figures are scored. A figure that one of them changes is not held to a run from before it.

An earlier run keeps its place in the bar if the correction would have left its figure as it is. The two runs'
diagnostics tell whether it would, so a job with sound input notices nothing.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from sparkrec.findings.decisions import SUMMARY
from sparkrec.findings.findings import Findings
from sparkrec.metrics.kinds import Basis, Definition

# Every run that scores lists has had this diagnostic since the corrections were made.
_SINCE_THE_CORRECTIONS = "empty_slots"
_FLATTERED_BY_UNKNOWN_ITEMS = (
    *("novelty", "average_popularity", "long_tail_share", "diversity"),
    *("entropy", "personalization", "gini", "provider_gini", "commonest_list_share"),
)


class _Case(NamedTuple):
    """A figure, with its model's diagnostics in the run from before the corrections and in the later one."""

    metric: Definition
    is_by_segment: bool
    is_served_only: bool
    is_by_popularity: bool
    earlier: Mapping[str, int]
    later: Mapping[str, int]


def _has_unanswered_requests(case: _Case) -> bool:
    scores_every_request = case.metric.needs_truth or case.metric.basis is Basis.SERVICE or case.metric.divides_by_k
    return scores_every_request and not case.is_served_only and case.earlier.get("requests_not_logged", 0) > 0


def _has_empty_slots(case: _Case) -> bool:
    # The earlier count also holds harmless padding, which only the later run tells from an empty slot.
    return case.metric.has_cutoff and case.earlier.get("rows_without_id", 0) > 0 and case.later["empty_slots"] > 0


def _has_unknown_items(case: _Case) -> bool:
    # The earlier run counted them only for some metrics, and also where its catalogue was just train.
    had_some = case.earlier.get("items_outside_catalogue", 1) > 0 and case.later.get("unknown_items_shown", 0) > 0
    return had_some and (case.metric.name in _FLATTERED_BY_UNKNOWN_ITEMS or case.is_by_popularity)


def _is_a_segments_commonest_list(case: _Case) -> bool:
    return case.metric.name == "commonest_list_share" and case.is_by_segment


# What holds since each correction, and whether it changes a figure.
_CORRECTIONS: dict[str, Callable[[_Case], bool]] = {
    "a request that no model answers scores 0": _has_unanswered_requests,
    "a slot without an item stays a slot": _has_empty_slots,
    "an id that `items` lacks gets the worst value": _has_unknown_items,
    "each segment value has its own commonest list": _is_a_segments_commonest_list,
}


def corrections_since(
    earlier: Findings, later: Findings, models: tuple[str, str], metric: Definition, *, is_by_segment: bool
) -> list[str]:
    """The corrections between two runs that change this figure. `models` has the model's name in each run."""
    was, now = earlier.diagnostics.get(models[0], {}), later.diagnostics.get(models[1], {})
    if _SINCE_THE_CORRECTIONS in was or _SINCE_THE_CORRECTIONS not in now:
        return []
    is_served_only = later.settings.rules.get("population") == "served"
    # For a rule on a group of items, that group's rows stand in for the summary.
    is_by_popularity = any(row.get("grouped_by") == "popularity" for row in later.tables[SUMMARY.name])
    case = _Case(metric, is_by_segment, is_served_only, is_by_popularity, was, now)
    return [name for name, changes in _CORRECTIONS.items() if changes(case)]
