"""Finds a run that serves or scores fewer users, pairs or requests than earlier runs did."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import fmean, median
from typing import NamedTuple

from sparkrec.config.rule import Rule
from sparkrec.earlier.bar import Night
from sparkrec.findings.decisions import SummaryRow
from sparkrec.metrics.kinds import Basis, Definition
from sparkrec.records import EVERYONE
from sparkrec.stats.distribution import ALPHA, critical_z
from sparkrec.stats.evidence import SHARE_OF_CONTROL, share_metric_of
from sparkrec.stats.reasons import counted

# Nights differ in how many users are active. A batch that is this much smaller has probably lost some.
_SHARE_OF_USUAL_USERS = 2 / 3
_ERRORS = 3


def shortfall(nights: Sequence[Night], tonight: Night, metric: Definition) -> str | None:
    """A figure that now leaves out more of the hard cases would flatter its model."""

    def covered(night: Night) -> float:
        counts = night.findings.diagnostics[night.overall["model"]]
        if metric.basis is Basis.RATINGS:
            return 1 - counts.get("pairs_without_prediction", 0) / (counts.get("rated_pairs") or 1)
        return night.overall["users"] / (counts["users"] or 1) if metric.has_segments else 1.0

    sizes = [night.overall["users"] or 1 for night in nights]
    was = sum(size * covered(night) for size, night in zip(sizes, nights, strict=True)) / sum(sizes)
    now = covered(tonight)
    if now >= SHARE_OF_CONTROL * was or metric.name == share_metric_of(metric):
        return None
    things = "rated pairs" if metric.basis is Basis.RATINGS else "users"
    return f"the figure covers only {now:.0%} of the {things}, from {was:.0%}"


class _Served(NamedTuple):
    """Of the users or requests that are `due` a list, how many are `served`, and how many `users` they belong to."""

    served: int
    due: int
    users: int


def fewer_served(nights: Sequence[Night], tonight: Night, rule: Rule) -> str | None:
    """Says so if the share of users or of requests with a list has fallen by more than the rule's margin.

    That share is far less noisy than a score, so it proves an outage that the score alone leaves in doubt.
    """
    for noun in ("users", "requests"):
        *earlier, now = (_service(night, noun) for night in (*nights, tonight))
        # A backtest's requests are its users at each cut.
        if why := _proven_fall(earlier, now, rule, "users" if tonight.findings.settings.backtest else noun):
            return why
    return None


def fewer_served_in_value(earlier: Sequence[SummaryRow], now: SummaryRow, rule: Rule, among: int) -> str | None:
    """The same for the users in one segment value, which is one `among` so many that might fall by chance."""
    *was, tonight = (_Served(row["users_served"], row["users"], row["users"]) for row in (*earlier, now))
    return _proven_fall(was, tonight, rule, "users", ALPHA / among)


def _service(night: Night, noun: str) -> _Served:
    counts = night.findings.diagnostics[night.overall["model"]]
    if f"{noun}_served" not in counts:
        return _Served(0, 0, 0)
    # The scores leave out users who made no request, and those of older runs the requests that no model answered.
    due = counts[noun] + counts.get("users_without_request" if noun == "users" else "requests_not_logged", 0)
    if night.findings.settings.rules.get("population") == "served":
        due += counts.get(f"{noun}_outside_population", 0)
    # One user's requests tend to be lost together, so the users say how much evidence there is.
    return _Served(counts[f"{noun}_served"], due, round(due * counts["users"] / (counts[noun] or 1)))


def _proven_fall(earlier: Sequence[_Served], now: _Served, rule: Rule, noun: str, alpha: float = ALPHA) -> str | None:
    was = _Served(*(sum(each[i] for each in earlier) for i in range(len(now))))
    if not was.users or not now.users:
        return None
    usual, share, kept = was.served / was.due, now.served / now.due, 1 - max(rule.margin or 0, 0)
    variance = max(each * (1 - each) for each in (share, kept * usual)) / now.users
    variance += kept**2 * usual * (1 - usual) / was.users
    if kept * usual - share <= critical_z(alpha) * math.sqrt(variance):
        return None
    return f"only {share:.1%} of the {noun} have a list, from {usual:.1%}, which is a larger fall than the rule allows"


def most_requests_lost(nights: Sequence[Night], tonight: Night) -> str | None:
    """A request that was never logged is in no figure. On a quiet night the truth shrinks too, so it is the measure."""

    def rate(night: Night) -> float:
        counts = night.findings.diagnostics[night.overall["model"]]
        requests = _service(night, "requests")
        return requests.due / (counts.get("events") or requests.users + counts.get("users_without_request", 0) or 1)

    usual, now = median(map(rate, nights)), rate(tonight)
    if not 0 < now < usual / 2:
        return None
    return f"for so many active users, the log has only {now / usual:.0%} of the usual number of requests"


def fewer_lists(nights: Sequence[Night], tonight: Night) -> str | None:
    if _says_who_is_due(tonight):
        return None
    *earlier, now = (night.findings.diagnostics[night.overall["model"]]["users"] for night in (*nights, tonight))
    return _fewer(now, fmean(earlier))


def fewer_lists_by_value(nights: Sequence[Night], tonight: Night, segment: str, min_users: int) -> dict[str, str]:
    """The same for each value of a segment, such as a country whose part of the batch is missing."""
    if _says_who_is_due(tonight) or segment == EVERYONE or not tonight.rows_of(segment):
        return {}
    *earlier, now = (
        Counter({row["segment_value"]: row["users"] for row in rows})
        for night in (*nights, tonight)
        if (rows := night.rows_of(segment))
    )
    found = {}
    for value in earlier[0]:
        usual = fmean(users[value] for users in earlier)
        # A small value's users come and go by chance, as counts do.
        is_clear = usual - now[value] > _ERRORS * math.sqrt(usual + now[value])
        if usual >= min_users and is_clear and (why := _fewer(now[value], usual)):
            found[value] = why
    return found


def _says_who_is_due(night: Night) -> bool:
    """Without a truth or a population, only earlier runs say who should have had a list."""
    settings = night.findings.settings
    return settings.has_truth or settings.rules.get("population") == "given"


def _fewer(now: int, usual: float) -> str | None:
    if now >= _SHARE_OF_USUAL_USERS * usual:
        return None
    return (
        f"there are lists for only {counted(now, 'user')}, from {usual:,.0f}, and no `population` says who should "
        "have one"
    )
