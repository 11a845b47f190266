"""Decides whether a past run was scored by the same rules as this one, also where a release has corrected a figure.

An earlier run keeps its place in the bar if the correction would have left its figure as it is. The two runs'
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


def other_rules(earlier: Findings, later: Findings) -> str | None:
    """How the scoring rules differ, in words. None if they do not."""
    # Version 0.1 has the hash only in the rows of `summary`.
    was = earlier.settings.rules_id or next((row["rules_id"] for row in earlier.rows(SUMMARY)), None)
    if was == later.settings.rules_id:
        return None
    old, new = (_as_stored(run.settings.rules) for run in (earlier, later))
    # A run whose sources lack their templates is from version 0.2 or before.
    is_older = not any("template" in source for source in earlier.inputs)
    reworded = {
        name for name in _only_reworded(earlier, later, old, new) if is_older and old.get(name) != new.get(name)
    }
    restated = hash_of(new | {name: old.get(name) for name in reworded})
    # The stored rules have lost their secrets, which the stored hash has not.
    if reworded and restated == (hash_of(old) if old else was):
        return None
    changed = differences.of_rules(earlier.config, later.config)
    told = [str(each) for each in changed if each.what.split(".")[0] not in reworded]
    return ", and ".join(told) or f"rules_id was {was}, and is now {later.settings.rules_id}"


def _as_stored(rules: object) -> Record:
    return dict(json.loads(json.dumps(rules)))


def _only_reworded(earlier: Findings, later: Findings, old: Record, new: Record) -> Iterator[str]:
    """The rules that an older release would have had as the `earlier` run has them, for the `later` one's job."""
    # Lists with a request's id were once scored by user, unless a user had several. A backtest's figures are the same
    # either way, and so are those of a job with one request for each user, but for a few retries.
    overall = later.rows(SUMMARY, segment=EVERYONE)
    has_one_each = not any(
        is_widespread(row["requests"] - row["users"], row["users"]) for row in overall if row["requests"]
    )
    if old.get("requests") is None and (has_one_each or earlier.settings.has_requests):
        yield from ("requests", *(["average"] if old.get("average") is None else []))
    split = dict(new.get("split") or {})
    if (starts := split.pop("starts", None)) and split == old.get("split"):
        plan = earlier.settings.split
        if not plan or not earlier.run or expand(starts, earlier.run.as_of) in (plan["cut"], plan.get("train_until")):
            yield "split"
    for name, (roles, keys) in _FROM_SOURCES.items():
        was, now = (_source(run, roles) for run in (earlier, later))
        if was and now and any(now[key] not in (None, "DataFrame") for key in keys):
            is_same = all(_reads_alike(earlier, was, now, key) for key in keys)
        else:
            is_same = _fits(old.get(name), new.get(name))
        if is_same and old.get(name) and new.get(name) and _sampling(old[name]) == _sampling(new[name]):
            yield name


def _sampling(rule: object) -> list[object]:
    """How candidates were sampled, which their path does not tell."""
    return [part for part in rule if isinstance(part, dict)] if isinstance(rule, list) else []


def _source(run: Findings, roles: tuple[str, ...]) -> Record | None:
    """Of a backtest, the last fold's. A table with its own labels is the first input, and also the truth."""
    found = [source for role in roles for source in having(run.inputs, role=role)]
    return found[-1] if found else run.inputs[0] if "truth" in roles and run.inputs else None


def _reads_alike(earlier: Findings, was: Record, now: Record, key: str) -> bool:
    """By the path or the filter itself, which a run has always stored."""
    if was[key] is None or now[key] is None:
        return bool(was[key] == now[key])
    if (template := now["template"].get(key)) and earlier.run and "{cut" not in template:
        return bool(expand(template, earlier.run.as_of).split() == was[key].split())
    steady = without_dates if key == "where" else path_without_dates
    return steady(was[key]) == steady(now[key])


def _fits(old: Any, new: Any) -> bool:
    """For a filter that `split` noted on a DataFrame. Only its rule is left, with DATE for each date or part of one."""
    pattern = re.escape(str(old)).replace(DATE, rf"(?:{DATE}(?:[+]\d+[dh]?)?|\d+)")
    return re.fullmatch(pattern, str(new)) is not None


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
