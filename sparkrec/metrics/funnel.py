"""The metrics of a funnel. Each is a share of a user's relevant items.

Their formulas read `hits`, the relevant items that a stage and all earlier ones hold, and `hits_before`, the same for
the stage before.
"""

from sparkrec.metrics.kinds import MeanMetric

KEPT = MeanMetric(
    name="kept",
    meaning="The share of the relevant items that a funnel's stage and every earlier one hold.",
    formula="relevant items in this stage and all earlier ones / all relevant items",
    per_user="hits / n_relevant",
    needs=("stages",),
)
LOST = MeanMetric(
    name="lost",
    meaning="The share of the relevant items that reach a funnel's stage and that it drops.",
    formula="kept of the stage before, or 1 for the first - kept of this stage",
    per_user="(hits_before - hits) / n_relevant",
    needs=("stages",),
    lower_is_better=True,
)
LOST_TO_SLOTS = MeanMetric(
    name="lost_to_slots",
    meaning="The part of the last stage's loss that no order could avoid, since there are only k slots.",
    formula="max(0, relevant items that the stage before kept - k) / all relevant items",
    per_user="greatest(hits_before - k, 0) / n_relevant",
    needs=("stages",),
    lower_is_better=True,
)
FUNNEL_METRICS = (KEPT, LOST, LOST_TO_SLOTS)
