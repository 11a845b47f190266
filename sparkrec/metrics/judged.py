"""Metrics for a truth that also says what was shown or judged and found wanting, such as a click log."""

from sparkrec.metrics.kinds import NOT_NEGATIVE, Basis, MeanMetric

JUDGED = MeanMetric(
    name="judged",
    meaning="The share of the top k that the truth has a row for, relevant or not. Empty lists are left out.",
    formula="judged items in the top k / distinct items in the top k",
    basis=Basis.JUDGED,
    per_user="if(counts, try_divide(n_judged, n_distinct), NULL)",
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
    per_user="if(counts, {total} / greatest(n_relevant, 1), NULL)",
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
