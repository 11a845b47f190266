"""Finds a run whose figure leaves out more users, pairs or requests than earlier runs did."""

import math
from collections.abc import Sequence
from statistics import fmean

from sparkrec.config.rule import Rule
from sparkrec.earlier.bar import Night
from sparkrec.findings.diagnostics import answered_requests
from sparkrec.metrics.kinds import Basis, Definition
from sparkrec.stats.distribution import critical_z
from sparkrec.stats.evidence import SHARE_OF_CONTROL, share_metric_of

# Nights differ in how many users are active. A batch that is this much smaller has probably lost some.
_SHARE_OF_USUAL_USERS = 2 / 3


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
    kept = 1 - max(rule.max_drop or 0, 0)
    variance = max(share * (1 - share) for share in (now, kept * was)) / users
    variance += kept**2 * was * (1 - was) / earlier_users
    if kept * was - now <= critical_z() * math.sqrt(variance):
        return None
    return f"only {now:.1%} of the truth's requests were answered, from {was:.1%}, and the others are left out"


def fewer_lists(nights: Sequence[Night], tonight: Night) -> str | None:
    """Without a truth or a population, nothing else says who should have had a list."""
    settings = tonight.findings.settings
    if settings.has_truth or settings.rules.get("population") == "given":
        return None
    *earlier, now = (night.findings.diagnostics[night.overall["model"]]["users"] for night in (*nights, tonight))
    if now >= _SHARE_OF_USUAL_USERS * fmean(earlier):
        return None
    return (
        f"there are lists for only {now:,} users, from {fmean(earlier):,.0f}, and no `population` says who should "
        "have one"
    )
