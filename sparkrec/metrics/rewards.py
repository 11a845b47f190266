"""Estimates of the reward per item shown that a policy would earn, from the log of another.

A row's weight w is the policy's probability of showing that item there, over the logged propensity. The formulas read
sums per user: `rows`, `reward`, `weight`, `weighted` (w x reward) and `robust` (the doubly robust term).
"""

import math
from dataclasses import dataclass

from sparkrec.metrics.kinds import Basis, Definition, Formula

# The policy that wrote the log. Its value is the log's mean reward.
LOGGED = "logged"


@dataclass(frozen=True, kw_only=True)
class OffPolicyMetric(Definition):
    """A function `of_sums` over a log's rows."""

    of_sums: Formula
    basis: Basis = Basis.LOG
    needs: tuple[str, ...] = ("log",)
    bounds: tuple[float, float] = (-math.inf, math.inf)


IPS = OffPolicyMetric(
    name="ips",
    meaning="A policy's reward per item shown, by inverse propensity scoring: unbiased, but noisy.",
    formula="mean of w x reward, where w = the policy's probability / the logged propensity",
    of_sums=lambda sums: sums.weighted / sums.rows,
)
SNIPS = OffPolicyMetric(
    name="snips",
    meaning="A policy's reward per item shown, by self-normalised inverse propensity scoring: slightly biased, but "
    "steadier, and never outside the rewards' range.",
    formula="sum of w x reward / sum of w",
    of_sums=lambda sums: sums.weighted / sums.weight,
)
DOUBLY_ROBUST = OffPolicyMetric(
    name="doubly_robust",
    meaning="A policy's predicted reward, corrected by the log: unbiased if either the predictions or the propensities "
    "are right.",
    formula="mean of (the policy's expected predicted_reward + w x (reward - predicted_reward))",
    of_sums=lambda sums: sums.robust / sums.rows,
    needs=("predicted_reward",),
)
OFF_POLICY_METRICS = (IPS, SNIPS, DOUBLY_ROBUST)
