"""The one estimator, against NumPy and SciPy."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy import stats

from sparkrec.stats.moments import ratio
from sparkrec.stats.query import Needs, Query, fetch
from tests.stats.samples import moments_of
from tests.support import frame


class Arm(NamedTuple):
    arm: str


def test_a_figure_gets_the_covariances_of_all_its_sums_and_its_totals_by_name(spark):
    before, noise = np.random.default_rng(1).random((2, 50))
    spent = 2 * before + noise
    rows = [("A", *pair) for pair in zip(spent.tolist(), before.tolist(), strict=True)]
    rows += [("one user", 3, 1), ("no values", None, None)]
    needs = Needs({"spent": "spent", "before": "before"}, {"most": "max(spent)"})
    [fetched] = fetch(Arm, [Query(frame(spark, "arm string, spent double, before double", rows), {"revenue": needs})])
    many, one, none = (fetched[Arm(arm)]["revenue"] for arm in ("A", "one user", "no values"))
    # Taking out what an earlier sum predicts is arithmetic on the same moments.
    slope = many.covariances["spent", "before"] / many.covariances["before", "before"]
    adjusted = many.estimate(lambda means: means.spent - slope * means.before)
    assert slope == pytest.approx(stats.linregress(before, spent).slope)
    assert adjusted.standard_error == pytest.approx(stats.sem(spent - slope * before))
    assert (many.users, many.totals) == (50, {"most": spent.max()})
    alone = one.estimate(ratio("spent", "before"))
    assert (alone.value, alone.standard_error) == (3, None)
    assert (none.estimate(ratio("spent")).value, none.totals, none.count("most")) == (None, {}, 0)


@pytest.mark.parametrize("shown", [1, 7, 40])
def test_users_without_a_row_count_as_zeros(shown):
    slots, total = np.random.default_rng(2).random((2, 40))
    slots[shown:] = 0
    found = moments_of({"slots": slots[:shown], "total": total[:shown]}).among(moments_of({"total": total}))
    (of_slots, between), (_, of_total) = np.cov(slots, total)
    assert found.means == pytest.approx({"slots": slots.mean(), "total": total.mean()})
    assert found.covariances == pytest.approx(
        {("slots", "slots"): of_slots, ("slots", "total"): between, ("total", "total"): of_total}
    )
