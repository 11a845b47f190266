"""Names what has gone wrong with the lists themselves, where both runs have a figure that shows it."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from sparkrec.findings.figure import Figure
from sparkrec.metrics.registry import METRICS, at_k
from sparkrec.report.figures import figure, percent
from sparkrec.tasks.compare.pair import Both

# A figure must move by so many standard errors.
_ERRORS = 3
_LEAST_LOSS_OF_USERS = 0.2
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


def _shows(sign: _Sign, both: Both) -> bool:
    was, now = (row["value"] for row in both.overall)
    if was is None or now is None:
        return False
    worsening = now - was if METRICS[sign.metric].lower_is_better else was - now
    by_chance = _ERRORS * math.hypot(*(row["standard_error"] or 0 for row in both.overall))
    return worsening > by_chance and worsening >= sign.least * (was if sign.is_relative else 1)
