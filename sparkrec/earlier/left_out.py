"""Finds a run whose figure leaves out more users, pairs or requests than earlier runs did."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from sparkrec.config.rule import Rule
from sparkrec.earlier.bar import Night
from sparkrec.findings.diagnostics import answered_requests
from sparkrec.metrics.kinds import Basis, Definition
from sparkrec.records import EVERYONE
from sparkrec.stats.distribution import critical_z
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


def fewer_answered(nights: Sequence[Night], tonight: Night, rule: Rule) -> str | None:
    """Requests that no model answers are left out, so a lone model that stops answering keeps its score."""

    def answered(runs: Sequence[Night]) -> tuple[float, float]:
        """The share, and how many users it rests on: one user's requests tend to be lost together."""
        counts = [night.findings.diagnostics[night.overall["model"]] for night in runs]
        some, asked = map(sum, zip(*map(answered_requests, counts), strict=True))
        users, requests = (sum(each.get(name, 0) for each in counts) for name in ("users", "requests"))
        return (some / asked, asked * users / requests) if asked and requests else (1.0, math.inf)

    (was, earlier_users), (now, users) = answered(nights), answered([tonight])
    kept = 1 - max(rule.margin or 0, 0)
    variance = max(share * (1 - share) for share in (now, kept * was)) / users
    variance += kept**2 * was * (1 - was) / earlier_users
    if kept * was - now <= critical_z() * math.sqrt(variance):
        return None
    return f"only {now:.1%} of the truth's requests were answered, from {was:.1%}, and the others are left out"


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
        Counter({row["segment_value"]: row["users"] for row in night.rows_of(segment)}) for night in (*nights, tonight)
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
