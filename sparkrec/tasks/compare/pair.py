"""Pairs the figures of two runs, tests whether chance explains a change, and lists what else differs."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from sparkrec.findings.diagnostics import CASES
from sparkrec.findings.findings import Difference, Figure, Findings
from sparkrec.findings.rows import GATES, ITEM_GROUPS, SUMMARY, ItemGroupRow, SummaryRow, is_of_group
from sparkrec.metrics.registry import METRICS, at_k
from sparkrec.records import EVERYONE
from sparkrec.report.figures import figure, percent
from sparkrec.stats.distribution import ALPHA, critical_z
from sparkrec.stats.estimates import ROUNDING
from sparkrec.store import differences
from sparkrec.store.load import RunData
from sparkrec.tasks.compare.rows import ChangeRow
from sparkrec.tasks.evaluate.rows import EXPOSURE_SHARE

_RULES = "rules."

# A figure must move by so many standard errors.
_ERRORS = 3
_LEAST_LOSS_OF_USERS = _LEAST_LOSS_OF_EXPOSURE = 0.2
_LEAST_MOVE = 0.1
_SHORTFALL, _GONE = "a shortfall", "items that are not in the catalogue"
_ONE_LIST, _POPULAR = "a fall-back to one list, such as the most popular items", "a fall-back to popular items"
_COUNTS = {
    "users": "users scored",
    "requests": "requests scored",
    "truth_rows": "truth rows",
    "rows": "rows read",
} | CASES


class _Sign(NamedTuple):
    """A `metric` shows the `fault` where it got worse by at least `least`, which may be a share of its value."""

    fault: str
    metric: str
    least: float
    is_relative: bool = False


# Of each group, the first that shows is named.
_SIGNS = (
    (_Sign(_SHORTFALL, "fill_rate", 0.02), _Sign(_SHORTFALL, "served_share", 0.02)),
    (
        _Sign(_ONE_LIST, "commonest_list_share", 0.05),
        _Sign(_POPULAR, "long_tail_share", 0.1),
        _Sign(_POPULAR, "average_popularity", 0.25, is_relative=True),
        _Sign(_POPULAR, "novelty", 0.5),
        _Sign("a fall-back to the same few items", "personalization", 0.1),
    ),
    (_Sign(_GONE, "unknown_item_share", 0.02),),
)


class Both(NamedTuple):
    """A figure's rows of `summary` in the two runs, by segment and segment value."""

    earlier: dict[tuple[str, str], SummaryRow]
    later: dict[tuple[str, str], SummaryRow]

    @property
    def overall(self) -> tuple[SummaryRow, SummaryRow]:
        return self.earlier[EVERYONE, EVERYONE], self.later[EVERYONE, EVERYONE]

    @property
    def is_comparable(self) -> bool:
        return self.overall[0]["rules_id"] == self.overall[1]["rules_id"]


@dataclass(frozen=True)
class RunPair:
    earlier: RunData
    later: RunData

    @cached_property
    def models(self) -> dict[str, str]:
        """Each model's earlier name, by its later one.

        A model that is called after its file or its version has a new name in each run. So where each run has one
        model under test, and the other run lacks it, the two are taken for one.
        """
        old, new = self.earlier.findings, self.later.findings
        was, now = old.under_test, new.under_test
        is_renamed = len(was) == len(now) == 1 and was[0] not in new.models and now[0] not in old.models
        names = {name: name for name in old.models} | ({now[0]: was[0]} if is_renamed else {})
        return {name: names[name] for name in new.models if name in names}

    @property
    def has_same_rules(self) -> bool:
        """True if the scoring rules are known to be the same. A metric of the user's own may still have changed."""
        old, new = (run.findings.settings.rules_id for run in (self.earlier, self.later))
        return old is not None and old == new

    @cached_property
    def figures(self) -> dict[Figure, Both]:
        """The figures that both runs have, in the later one's order."""
        old, new = _by_figure(self.earlier.findings), _by_figure(self.later.findings)
        found = {
            figure: Both(old[figure._replace(model=self.models[figure.model])], rows)
            for figure, rows in new.items()
            if figure.model in self.models
        }
        return {figure: both for figure, both in found.items() if all((EVERYONE, EVERYONE) in side for side in both)}


def weighs_requests(findings: Findings) -> bool:
    """True if the run's means are over requests, and not over users."""
    return bool(findings.settings.has_requests) and findings.settings.average == "request"


def weight_of(row: SummaryRow, findings: Findings) -> int:
    """Returns how many users or requests a mean is over."""
    return (weighs_requests(findings) and row["requests"]) or row["users"]


def may_be_unchanged_for_same_users(row: ChangeRow) -> bool:
    """True if the users in both runs have an interval of their change, and it includes 0."""
    low, high = row["ci_low"], row["ci_high"]
    return low is not None and high is not None and low <= 0 <= high


def is_within_chance(row: ChangeRow, both: Both) -> bool:
    """True if neither the users in both runs nor all users have clearly moved. A figure without an error has."""
    low, high, shared = row["ci_low"], row["ci_high"], row["users_in_both"] or 0
    was, now = both.overall
    if low is not None and high is not None:
        if not may_be_unchanged_for_same_users(row):
            return False
        if shared == was["users"] == now["users"]:
            return True
    if was["standard_error"] is None or now["standard_error"] is None:
        return False
    z, variance = critical_z(ALPHA), was["standard_error"] ** 2 + now["standard_error"] ** 2
    if low is not None and high is not None:
        # The users in both runs move the two means together, so twice their covariance comes off.
        of_scores = sum((each["standard_error"] or 0) ** 2 * each["users"] for each in (was, now))
        of_gaps = ((high - low) / (2 * z)) ** 2 * shared
        variance -= shared * (of_scores - of_gaps) / (was["users"] * now["users"])
    return abs(row["change"] or 0) < z * math.sqrt(max(variance, 0))


def what_else(pair: RunPair, models: Collection[str]) -> list[Difference]:
    """Lists the rules, settings and sources that differ, and the diagnostics of the `models` that do."""
    old, new, rules = (
        pair.earlier.findings,
        pair.later.findings,
        differences.of_rules(pair.earlier.findings.config, pair.later.findings.config),
    )
    told = {each.what for each in rules} | {"population_ids"}
    settings = differences.of_settings(old.config, new.config)
    return [
        *(Difference(f"the scoring rule {each.what}", each.earlier, each.later) for each in rules),
        *(each for each in settings if each.what not in told and not each.what.startswith(_RULES)),
        *differences.of_sources(old.inputs, new.inputs),
        *differences.of_versions(old.inputs, new.inputs),
        *(each for model in models for each in _counts(pair, model)),
    ]


def symptoms(figures: Mapping[Figure, Both], headline: Figure) -> list[str]:
    """Names faults of the headline's lists, such as "a shortfall (fill_rate@10 went from 100.0% to 75.0%)"."""
    own = [(each, both) for each, both in figures.items() if each.model == headline.model and both.is_comparable]
    own.sort(key=lambda entry: entry[0].k != headline.k)

    def shown(signs: tuple[_Sign, ...]) -> Iterator[str]:
        for sign in signs:
            for each, both in own:
                if each.metric == sign.metric and _shows(sign, both):
                    spelled = percent if METRICS[sign.metric].bounds == (0, 1) else figure
                    was, now = (spelled(row["value"]) for row in both.overall)
                    yield f"{sign.fault} ({at_k(each.metric, each.k)} went from {was} to {now})"

    return [words for signs in _SIGNS if (words := next(shown(signs), None))]


def lost_users(both: Both) -> list[str]:
    """Says so if fewer users have a list. Without truth, the means can stay while part of the batch is missing."""
    was, now = (row["users_served"] for row in both.overall)
    return [f"fewer users with a list ({now:,}, from {was:,})"] if now < (1 - _LEAST_LOSS_OF_USERS) * was else []


def lost_exposure(pair: RunPair, model: str) -> list[str]:
    """Names the guarded groups of items that lost exposure, which no figure of the summary shows."""
    old, new = pair.earlier.findings, pair.later.findings
    guarded = {(row.get("grouped_by"), row.get("item_group")) for row in new.rows(GATES, model=model)}
    found: dict[tuple[str, str], str] = {}
    for named in sorted((by, group) for by, group in guarded if by and group):
        earlier, later = (
            {
                row["k"]: row
                for row in run.rows(ITEM_GROUPS, model=name, metric=EXPOSURE_SHARE)
                if is_of_group(row, named)
            }
            for run, name in ((old, pair.models[model]), (new, model))
        )
        for k in (k for k in later if k in earlier):
            was, now = earlier[k]["value"] or 0, later[k]["value"] or 0
            if was - now > max(_by_chance(earlier[k], later[k]), _LEAST_LOSS_OF_EXPOSURE * was):
                went = f"{at_k(EXPOSURE_SHARE, k)} went from {percent(was)} to {percent(now)}"
                found[named] = f"less exposure for {' '.join(named)} ({went})"
    return list(found.values())


def has_moved(both: Both) -> bool:
    """True if a figure changed by more than chance. One without a standard error must change by a tenth."""
    was, now = (row["value"] for row in both.overall)
    if was is None or now is None:
        return False
    return abs(now - was) > max(_by_chance(*both.overall) or _LEAST_MOVE * abs(was), ROUNDING)


def _by_figure(findings: Findings) -> dict[Figure, dict[tuple[str, str], SummaryRow]]:
    found: dict[Figure, dict[tuple[str, str], SummaryRow]] = defaultdict(dict)
    for row in findings.rows(SUMMARY):
        found[Figure(row["model"], row["metric"], row["k"])][row["segment"], row["segment_value"]] = row
    return found


def _counts(pair: RunPair, model: str) -> list[Difference]:
    old, new = pair.earlier.findings.diagnostics[pair.models[model]], pair.later.findings.diagnostics[model]
    return [
        Difference(f"{model}: {meaning}", f"{old[name]:,}", f"{new[name]:,}")
        for name, meaning in _COUNTS.items()
        if name in old and name in new and old[name] != new[name]
    ]


def _by_chance(*rows: SummaryRow | ItemGroupRow) -> float:
    return _ERRORS * math.hypot(*(row["standard_error"] or 0 for row in rows))


def _shows(sign: _Sign, both: Both) -> bool:
    was, now = (row["value"] for row in both.overall)
    if was is None or now is None:
        return False
    worsening = now - was if METRICS[sign.metric].lower_is_better else was - now
    return worsening > _by_chance(*both.overall) and worsening >= sign.least * (was if sign.is_relative else 1)
