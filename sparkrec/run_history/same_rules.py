"""Decides whether a past run was scored by the same rules as this one, also where a release has corrected a figure.

A past run keeps its place in the bar if the correction would have left its figure as it is. The two runs'
diagnostics tell whether it would, so a job with sound input notices nothing.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from sparkrec.config.dates import DATE, expand, path_without_dates, without_dates
from sparkrec.config.identity import hash_of
from sparkrec.data.questions import is_widespread
from sparkrec.findings.findings import Findings
from sparkrec.findings.rows import SUMMARY
from sparkrec.metrics.kinds import Basis, Definition
from sparkrec.records import EVERYONE, Record, having
from sparkrec.store import differences

# Every run that scores lists has had this diagnostic since the corrections were made.
_SINCE_THE_CORRECTIONS = "empty_slots"

# The rules that are taken from a source: the roles that it can have, and which of its texts count.
_FROM_SOURCES = {
    "truth_filter": (("truth", "events"), ("where",)),
    "population_of": (("population",), ("data", "where")),
    "candidates": (("candidates",), ("data", "where")),
}
_FLATTERED_BY_UNKNOWN_ITEMS = (
    *("novelty", "average_popularity", "long_tail_share", "diversity"),
    *("entropy", "personalization", "gini", "provider_gini", "commonest_list_share"),
)


def other_rules(past: Findings, current: Findings) -> str | None:
    """Says how the two runs' scoring rules differ, or returns None if they do not."""
    # Version 0.1 has the hash only in the rows of `summary`.
    was = past.settings.rules_id or next((row["rules_id"] for row in past.rows(SUMMARY)), None)
    if was == current.settings.rules_id:
        return None
    old, new = (_as_stored(run.settings.rules) for run in (past, current))
    # A run whose sources lack their templates is from version 0.2 or before.
    is_older = not any("template" in source for source in past.inputs)
    reworded = {name for name in _only_reworded(past, current, old, new) if is_older and old.get(name) != new.get(name)}
    restated = hash_of(new | {name: old.get(name) for name in reworded})
    # The stored rules have lost their secrets, which the stored hash has not.
    if reworded and restated == (hash_of(old) if old else was):
        return None
    changed = differences.of_rules(past.config, current.config)
    told = [str(each) for each in changed if each.what.split(".")[0] not in reworded]
    return ", and ".join(told) or f"rules_id was {was}, and is now {current.settings.rules_id}"


def corrections_since(
    past: Findings, current: Findings, models: tuple[str, str], metric: Definition, *, is_by_segment: bool
) -> list[str]:
    """Lists the corrections between two runs that change this figure. `models` has the model's name in each run."""
    was, now = past.diagnostics.get(models[0], {}), current.diagnostics.get(models[1], {})
    if _SINCE_THE_CORRECTIONS in was or _SINCE_THE_CORRECTIONS not in now:
        return []
    is_served_only = current.settings.rules.get("population") == "served"
    # For a rule on a group of items, that group's rows stand in for the summary.
    is_by_popularity = any(row.get("grouped_by") == "popularity" for row in current.tables[SUMMARY.name])
    case = _Case(metric, is_by_segment, is_served_only, is_by_popularity, was, now)
    return [name for name, changes in _CORRECTIONS.items() if changes(case)]


def _as_stored(rules: object) -> Record:
    return dict(json.loads(json.dumps(rules)))


def _only_reworded(past: Findings, current: Findings, old: Record, new: Record) -> Iterator[str]:
    """Yields the rules that an older release would have stored for the current job just as the past run has them."""
    # Lists with a request's id were once scored by user, unless a user had several. A backtest's figures are the same
    # either way, and so are those of a job with one request for each user, but for a few retries.
    overall = current.rows(SUMMARY, segment=EVERYONE)
    has_one_each = not any(
        is_widespread(row["requests"] - row["users"], row["users"]) for row in overall if row["requests"]
    )
    if old.get("requests") is None and (has_one_each or past.settings.has_requests):
        yield from ("requests", *(["average"] if old.get("average") is None else []))
    split = dict(new.get("split") or {})
    if (starts := split.pop("starts", None)) and split == old.get("split"):
        plan = past.settings.split
        if not plan or not past.run or expand(starts, past.run.as_of) in (plan["cut"], plan.get("train_until")):
            yield "split"
    for name, (roles, keys) in _FROM_SOURCES.items():
        was, now = (_source(run, roles) for run in (past, current))
        if was and now and any(now[key] not in (None, "DataFrame") for key in keys):
            is_same = all(_reads_alike(past, was, now, key) for key in keys)
        else:
            is_same = _fits(old.get(name), new.get(name))
        if is_same and old.get(name) and new.get(name) and _sampling(old[name]) == _sampling(new[name]):
            yield name


def _sampling(rule: object) -> list[object]:
    """Returns how candidates were sampled, which their path does not tell."""
    return [part for part in rule if isinstance(part, dict)] if isinstance(rule, list) else []


def _source(run: Findings, roles: tuple[str, ...]) -> Record | None:
    """Finds the source with such a role, which in a backtest is the last fold's. A labelled table is its own truth."""
    found = [source for role in roles for source in having(run.inputs, role=role)]
    return found[-1] if found else run.inputs[0] if "truth" in roles and run.inputs else None


def _reads_alike(past: Findings, was: Record, now: Record, key: str) -> bool:
    """Compares two sources by the path or the filter itself, which a run has always stored."""
    if was[key] is None or now[key] is None:
        return bool(was[key] == now[key])
    if (template := now["template"].get(key)) and past.run and "{cut" not in template:
        return bool(expand(template, past.run.as_of).split() == was[key].split())
    steady = without_dates if key == "where" else path_without_dates
    return steady(was[key]) == steady(now[key])


def _fits(old: Any, new: Any) -> bool:
    """Compares a filter that `split` noted on a DataFrame. Only its rule is left, with DATE for each date or part."""
    pattern = re.escape(str(old)).replace(DATE, rf"(?:{DATE}(?:[+]\d+[dh]?)?|\d+)")
    return re.fullmatch(pattern, str(new)) is not None


class _Case(NamedTuple):
    """A figure, with its model's diagnostics in the run from before the corrections and in the current one."""

    metric: Definition
    is_by_segment: bool
    is_served_only: bool
    is_by_popularity: bool
    past: Mapping[str, int]
    current: Mapping[str, int]


def _has_unanswered_requests(case: _Case) -> bool:
    scores_every_request = case.metric.needs_truth or case.metric.basis is Basis.SERVICE or case.metric.divides_by_k
    return scores_every_request and not case.is_served_only and case.past.get("requests_not_logged", 0) > 0


def _has_empty_slots(case: _Case) -> bool:
    # The past count also holds harmless padding, which only the current run tells from an empty slot.
    return case.metric.has_cutoff and case.past.get("rows_without_id", 0) > 0 and case.current["empty_slots"] > 0


def _has_unknown_items(case: _Case) -> bool:
    # The past run counted them only for some metrics, and also where its catalogue was just train.
    had_some = case.past.get("items_outside_catalogue", 1) > 0 and case.current.get("unknown_items_shown", 0) > 0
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
