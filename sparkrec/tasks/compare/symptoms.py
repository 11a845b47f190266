"""Names what has gone wrong with the lists themselves, where both runs have a figure that shows it."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from sparkrec.findings.decisions import GATES, SummaryRow
from sparkrec.findings.figure import Figure
from sparkrec.findings.items import ITEM_GROUPS, ItemGroupRow, is_of_group
from sparkrec.metrics.registry import METRICS, at_k
from sparkrec.report.figures import figure, percent
from sparkrec.stats.estimates import ROUNDING
from sparkrec.tasks.compare.pair import Both, RunPair
from sparkrec.tasks.evaluate.rows import EXPOSURE_SHARE

# A figure must move by so many standard errors.
_ERRORS = 3
_LEAST_LOSS_OF_USERS = _LEAST_LOSS_OF_EXPOSURE = 0.2
_LEAST_MOVE = 0.1
_SHORTFALL, _GONE = "a shortfall", "items that are not in the catalogue"
_ONE_LIST, _POPULAR = "a fall-back to one list, such as the most popular items", "a fall-back to popular items"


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


def symptoms(figures: Mapping[Figure, Both], headline: Figure) -> list[str]:
    """Such as "a shortfall (fill_rate@10 went from 100.0% to 75.0%)", for the headline's model and, first, its k."""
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
    """For runs without truth, whose means can stay as they were while part of the batch is missing."""
    was, now = (row["users_served"] for row in both.overall)
    return [f"fewer users with a list ({now:,}, from {was:,})"] if now < (1 - _LEAST_LOSS_OF_USERS) * was else []


def lost_exposure(pair: RunPair, model: str) -> list[str]:
    """For the groups of items that the later run's rules guard. No figure of the summary shows their loss."""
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
    """Whether a figure changed by more than chance. One without a standard error must change by a tenth."""
    was, now = (row["value"] for row in both.overall)
    if was is None or now is None:
        return False
    return abs(now - was) > max(_by_chance(*both.overall) or _LEAST_MOVE * abs(was), ROUNDING)


def _by_chance(*rows: SummaryRow | ItemGroupRow) -> float:
    return _ERRORS * math.hypot(*(row["standard_error"] or 0 for row in rows))


def _shows(sign: _Sign, both: Both) -> bool:
    was, now = (row["value"] for row in both.overall)
    if was is None or now is None:
        return False
    worsening = now - was if METRICS[sign.metric].lower_is_better else was - now
    return worsening > _by_chance(*both.overall) and worsening >= sign.least * (was if sign.is_relative else 1)
