"""Adds up each user's events on each side of every comparison, in one pass."""

from collections.abc import Sequence
from typing import NamedTuple

from pyspark.sql import DataFrame

from sparkrec.engine import sql
from sparkrec.engine.frames import aggregate
from sparkrec.metrics.business import Measure
from sparkrec.stats.moments import Moments
from sparkrec.stats.query import Needs, Query, fetch
from sparkrec.tasks.impact.ratios import SUMS, Ratios, Side

# Revenue per user who is on either side, so that the difference times the users is the extra revenue.
REVENUE_CHANGE = "revenue_change"

_SALE = "kind = 'purchase'"
_MONEY = "kind IN ('purchase', 'return')"
_VIEW = "kind IN ('view', 'click') AND visit_id IS NOT NULL"
_PER_USER = {
    "users": "max(1)",
    "impressions": "count_if(kind = 'impression')",
    "clicks": "count_if(kind = 'click')",
    "interest_actions": "count_if(kind = 'interest')",
    "purchases": f"count_if({_SALE})",
    "units": f"sum(if({_SALE}, units, 0))",
    "revenue": f"sum(if({_MONEY}, revenue, 0))",
    "recommended_units": f"sum(if({_SALE} AND is_recommended, units, 0))",
    "recommended_revenue": f"sum(if({_MONEY} AND is_recommended, revenue, 0))",
    "ordered_units": f"sum(if({_SALE} AND order_id IS NOT NULL, units, 0))",
    "orders": f"size(collect_set(if({_SALE}, order_id, NULL)))",
    "visits": "size(collect_set(visit_id))",
    "items_viewed": (
        f"size(collect_set(if({_VIEW} AND item_id IS NOT NULL, array(visit_id, item_id), NULL)))"
        f" + count_if({_VIEW} AND item_id IS NULL)"
    ),
}


class _Key(NamedTuple):
    comparison: str
    variant: str
    measure: str


def side(comparison: str, variant: str, is_control: str) -> str:
    """SQL that puts an event on a side of a comparison; on none where `is_control` is NULL."""
    return f"struct('{comparison}' AS comparison, {variant} AS variant, {is_control} AS is_control)"


def measure_sides(
    events: DataFrame, sides: Sequence[str], measures: Sequence[Measure]
) -> dict[tuple[str, str, str], Ratios]:
    """By comparison, variant and measure."""
    keys = ["comparison", "variant", "user"]
    placed = events.repartition("user").selectExpr("*", f"inline({sql.array(sides)})")
    on_side = aggregate(
        placed.where("is_control IS NOT NULL AND variant IS NOT NULL"),
        [*keys, "is_control"],
        *(f"double({value}) AS {name}" for name, value in _PER_USER.items()),
    )
    users = aggregate(
        on_side,
        keys,
        *(f"coalesce(sum(if(is_control, 0, {name})), 0) AS {name}" for name in _PER_USER),
        *(f"coalesce(sum(if(is_control, {name}, 0)), 0) AS control_{name}" for name in _PER_USER),
    )
    ratios = [
        f"'{m.name}', {m.numerator}, {m.denominator}, control_{m.numerator}, control_{m.denominator}" for m in measures
    ]
    ratios.append(f"'{REVENUE_CHANGE}', revenue, 1D, control_revenue, 1D")
    each = users.selectExpr(*keys, f"stack({len(ratios)}, {', '.join(ratios)}) AS (measure, {', '.join(SUMS)})")
    needs = {
        "both": Needs({name: name for name in SUMS}),
        "variant": _side_needs(""),
        "control": _side_needs("control_"),
    }
    [fetched] = fetch(_Key, [Query(each.where(f"{_is_on('')} OR {_is_on('control_')}"), needs)])
    shares = {measure.name for measure in measures if measure.is_share}
    return {
        key: Ratios(found["both"], _side(found["variant"]), _side(found["control"]), key.measure in shares)
        for key, found in fetched.items()
    }


def _is_on(prefix: str) -> str:
    return f"({prefix}y != 0 OR {prefix}w != 0)"


def _side_needs(prefix: str) -> Needs:
    y, w = f"{prefix}y", f"{prefix}w"
    totals = {
        "zeros": f"count_if({w} != 0 AND {y} = 0)",
        "ones": f"count_if({w} != 0 AND {y} = {w})",
        "lowest": f"min(try_divide({y}, {w}))",
        "highest": f"max(try_divide({y}, {w}))",
    }
    return Needs(totals=totals, counted=f"if({_is_on(prefix)}, 1, NULL)")


def _side(found: Moments) -> Side:
    lowest, highest = (found.totals.get(name, 0.0) for name in ("lowest", "highest"))
    return Side(found.users, found.count("zeros"), found.count("ones"), lowest, highest)
