"""Metrics for a log of what was shown: those of judged items, and off-policy estimates of reward.

A row's weight w is the policy's probability of showing that item there, over the logged propensity. The formulas read
sums per user: `rows`, `reward`, `weight`, `weighted` (w x reward) and `robust` (the doubly robust term).
"""

import math
from dataclasses import dataclass

from sparkrec.metrics.kinds import NOT_NEGATIVE, Basis, Definition, Formula, MeanMetric

# The policy that wrote the log. Its value is the log's mean reward.
LOGGED = "logged"

JUDGED = MeanMetric(
    name="judged",
    meaning="The share of the top k that the truth has a row for, relevant or not. Empty lists are left out.",
    formula="judged items in the top k / distinct items in the top k",
    basis=Basis.JUDGED,
    per_user="if(is_scored, try_divide(n_judged, n_distinct), NULL)",
    same_as="1 - trec_eval unj, where a list has k items",
)
BPREF = MeanMetric(
    name="bpref",
    meaning="How well the relevant items come before those that are judged not relevant. "
    "Unjudged items cost nothing, unless they push a hit past k.",
    formula="sum over the hits of 1 - min(r, judged misses above the hit) / min(r, n), divided by r; "
    "r items are relevant, and n others are judged",
    basis=Basis.JUDGED,
    per_hit="1 - least(n_relevant, misses_above) / greatest(least(n_relevant, n_misses), 1)",
    per_user="if(is_scored, {total} / greatest(n_relevant, 1), NULL)",
    same_as="trec_eval",
)
EXPECTED_CLICKS = MeanMetric(
    name="expected_clicks",
    meaning="The clicks per request that the top k would have got, allowing for how often each slot is looked at.",
    formula="sum over the hits of gain x position_bias(place in the list) / position_bias(logged position), "
    "as a mean over all logged requests",
    basis=Basis.JUDGED,
    per_hit="gain * weight",
    per_user="if(is_logged, {total}, NULL)",
    bounds=NOT_NEGATIVE,
)
JUDGED_METRICS = (JUDGED, BPREF, EXPECTED_CLICKS)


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
