"""Measures the comparisons in which a user may be on both sides, all in one pass."""

from collections.abc import Sequence
from typing import NamedTuple

from pyspark.sql import DataFrame

from sparkrec.engine import sql
from sparkrec.metrics.business import Measure
from sparkrec.stats.query import Needs, Query, fetch
from sparkrec.tasks.impact.ratios import Side, is_on_sql, side_totals
from sparkrec.tasks.impact.sums import add_up, sums_of

# Revenue per user who is on either side, so that the difference times the users is the extra revenue.
REVENUE_CHANGE = "revenue_change"

_CONTROL = "control_"
_SUMS = ("y", "w", f"{_CONTROL}y", f"{_CONTROL}w")

# The variant's side and the control's, by comparison, variant and measure.
Observed = dict[tuple[str, str, str], tuple[Side, Side]]


class _Key(NamedTuple):
    comparison: str
    variant: str
    measure: int


def side(comparison: str, variant: str, is_control: str) -> str:
    """SQL that puts an event on a side of a comparison; on none where `is_control` or the `variant` is NULL."""
    return f"struct('{comparison}' AS comparison, {variant} AS variant, {is_control} AS is_control)"


def measure_sides(events: DataFrame, sides: Sequence[str], measures: Sequence[Measure]) -> Observed:
    keys, sums = ["comparison", "variant", "user"], list(dict.fromkeys([*sums_of(measures), "revenue"]))
    placed = events.repartition("user").selectExpr("*", f"inline({sql.array(sides)})")
    placed = placed.where("is_control IS NOT NULL AND variant IS NOT NULL")
    users = add_up(
        placed.selectExpr("*", "if(is_control, 'theirs', 'ours') AS part"), keys, {"ours": sums, "theirs": sums}
    )
    ratios = [
        f"ours_{m.numerator}, ours_{m.denominator}, theirs_{m.numerator}, theirs_{m.denominator}" for m in measures
    ]
    ratios.append("ours_revenue, 1D, theirs_revenue, 1D")
    stacked = ", ".join(f"{place}, {ratio}" for place, ratio in enumerate(ratios))
    each = users.selectExpr(*keys, f"stack({len(ratios)}, {stacked}) AS (measure, {', '.join(_SUMS)})")
    needs = Needs({name: name for name in _SUMS}, side_totals() | side_totals(_CONTROL))
    [fetched] = fetch(_Key, [Query(each.where(f"{is_on_sql()} OR {is_on_sql(_CONTROL)}"), {"both": needs})])
    names = [*(measure.name for measure in measures), REVENUE_CHANGE]
    return {
        (key.comparison, key.variant, names[key.measure]): (Side(found["both"]), Side(found["both"], _CONTROL))
        for key, found in fetched.items()
    }
