"""Effects from arrays of per-user sums. NumPy adds up what Spark would, and the task's own code does all the rest.

test_experiments.py holds these to the figures that Spark's own sums give.
"""

from datetime import datetime

import numpy as np

from sparkrec.metrics.business import MEASURES
from sparkrec.stats.two_sample import Side
from sparkrec.tasks.impact.effects import ArmKey, Comparison, effects_of, experiment_rows
from sparkrec.tasks.impact.periods import Period
from tests.stats.samples import moments_of
from tests.support import row_of

REVENUE = MEASURES["revenue_per_user"]
FORTNIGHT = Period.between(datetime(2026, 6, 1), datetime(2026, 6, 15))
ABOUT = Comparison("arms", "new", "control", FORTNIGHT, FORTNIGHT, shows_effects=True, growth=1 / 14)


def totals_of(y, w, prefix=""):
    ratios = y[w != 0] / w[w != 0]
    totals = {
        "users": np.count_nonzero((y != 0) | (w != 0)),
        "zeros": np.count_nonzero(ratios == 0),
        "ones": np.count_nonzero(ratios == 1),
        "lowest": float(ratios.min(initial=np.inf)),
        "highest": float(ratios.max(initial=-np.inf)),
    }
    return {prefix + name: total for name, total in totals.items()}


def side_of(y, w=None, earlier=None):
    ones = np.ones(len(y))
    sums = {"y": y, "w": ones if w is None else w} | (
        {} if earlier is None else {"covariate_y": earlier, "covariate_w": ones}
    )
    return Side(moments_of(sums, **totals_of(y, sums["w"])))


def effects(by_measure, planned_users=None):
    """`by_measure` has the new arm's side and the control's."""
    sides = {
        ArmKey(arm, "all", "all", place, False): side
        for place, both in enumerate(by_measure.values())
        for arm, side in zip(("new", "control"), both, strict=True)
    }
    return list(effects_of(sides, "new", "control", list(by_measure), planned_users))


def effect_on_revenue(new, control, planned_users=None):
    [effect] = effects({REVENUE: (side_of(new), side_of(control))}, planned_users)
    return effect


def rows_of(found):
    return experiment_rows([(ABOUT, effect) for effect in found], REVENUE.name)


def rate(name, happened):
    """`pytest -s` shows the rates."""
    share = float(np.mean(list(happened)))
    print(f"{name}: {share:.2%}")
    return share


def arm_row(result, measure="revenue_per_user", variant="new", segment_value="all"):
    return row_of(result, "impact", comparison="arms", measure=measure, variant=variant, segment_value=segment_value)


def printed(result):
    return " ".join(result.to_text().split())
