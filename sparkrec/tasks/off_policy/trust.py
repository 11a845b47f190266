"""Whether an estimate's interval can be believed. Weighting fails quietly: where the log says little about a policy,
the sample's variance is too small as well, and the interval is narrow round a wrong value."""

import math

from sparkrec.stats.estimates import Estimate
from sparkrec.stats.moments import ratio
from sparkrec.tasks.off_policy.sums import Sums

MIN_EFFECTIVE_ROWS = 100
MIN_EFFECTIVE_USERS = 30
MIN_REWARDED = 10
# Weights have a mean of 1. One is far from it where chance cannot explain the gap, and rounding cannot either.
_CHANCE, _ROUNDING = 0.001, 0.01


def too_little(sums: Sums, unit: str) -> str | None:
    """Why the log is too small for this policy, if it is. `unit` is what counts as one user."""
    if not sums.weight:
        return "the policy would have shown none of the logged items; check that both name the same kind of id"
    users, rewarded = sums.moments.effective_users("weight"), sums.effective(sums.rewarded_weight)
    varied = sums.effective(min(sums.weight_above_lowest, sums.weight_below_highest))
    needs = (
        (sums.effective_rows, MIN_EFFECTIVE_ROWS, "few effective rows"),
        (users, MIN_EFFECTIVE_USERS, f"few effective {unit}s"),
        # Heavy rows that have earned nothing yet leave no trace in the variance, so their number is not enough.
        (rewarded, MIN_REWARDED, "few rewarded rows among the effective ones"),
        (sums.effective_earners, MIN_REWARDED, f"few {unit}s that hold the weighted reward"),
        (varied, MIN_REWARDED, "few effective rows whose reward differs from the rest"),
    )
    for found, needed, what in needs:
        if round(found, 6) < needed:
            return f"{what}: {math.floor(round(found, 6) * 10) / 10:g}, where {needed} are needed"
    return None


def wrong_weights(sums: Sums) -> str | None:
    """Why the weights cannot be right, if their mean shows it."""
    used = sums.moments.estimate(ratio("weight", "rows"))
    uncapped = sums.moments.estimate(ratio("uncapped", "rows")) if sums.rows_capped else used
    if _is_far(uncapped, 1.0, _ROUNDING):
        value = uncapped.value or 0.0
        if value < 1 and sums.rows_without_list >= (1 - value) * sums.rows / 2:
            cause = f"the lists have no item for {sums.rows_without_list / sums.rows:.1%} of the rows"
        elif value < 1:
            cause = "the propensities are wrong, or the policy shows items that the logging policy never would"
        else:
            cause = "the propensities are wrong, or the log holds only some of the items shown"
        return f"the mean weight{' before the cap' * bool(sums.rows_capped)} is {value:.3g}, far from 1: {cause}"
    if _is_far(used, 1.0, _ROUNDING):
        return f"the cap cuts the mean weight to {used.value:.3g}, far from 1: raise max_weight"
    return None


def predictions_hold(sums: Sums) -> bool:
    """Whether the log shows the policy's items, and finds no fault with their predicted rewards."""
    errors = (
        sums.moments.estimate(ratio("error", "rows")),
        sums.moments.estimate(ratio("weighted_error", "rows")),
    )
    return sums.unlogged <= _ROUNDING * sums.rows and not any(_is_far(error, 0.0, 0.0) for error in errors)


def _is_far(estimate: Estimate, target: float, tolerance: float) -> bool:
    if estimate.value is None or estimate.standard_error is None or abs(estimate.value - target) <= tolerance:
        return False
    # Values that do not vary have no p-value, and leave nothing to chance.
    return (estimate.p_against(target) or 0.0) < _CHANCE
