"""What is added up for each user. Every measure is a ratio of two of these sums."""

from collections.abc import Mapping, Sequence

from pyspark.sql import DataFrame

from sparkrec.engine.frames import aggregate
from sparkrec.metrics.business import USERS, Measure
from sparkrec.tasks.impact.events import IS_MONEY

_SALE = "kind = 'purchase'"
_VIEW = "kind IN ('view', 'click') AND visit_id IS NOT NULL"
_LEAD = "sum(if(kind = 'click' AND is_new_team IS NOT NULL, if(is_new_team, 1, -1), NULL))"
_PER_USER = {
    USERS: "max(1)",
    "events": "count(*)",
    "impressions": "count_if(kind = 'impression')",
    "clicks": "count_if(kind = 'click')",
    "interest_actions": "count_if(kind = 'interest')",
    "purchases": f"count_if({_SALE})",
    "buyers": f"sign(count_if({_SALE}))",
    "sales": f"count_if({IS_MONEY})",
    "sales_without_amount": f"count_if({IS_MONEY} AND revenue IS NULL)",
    "units": f"sum(if({_SALE}, units, 0))",
    "revenue": f"sum(if({IS_MONEY}, revenue, 0))",
    "recommended_units": f"sum(if({_SALE} AND is_recommended, units, 0))",
    "recommended_revenue": f"sum(if({IS_MONEY} AND is_recommended, revenue, 0))",
    "ordered_units": f"sum(if({_SALE} AND order_id IS NOT NULL, units, 0))",
    "orders": f"size(collect_set(if({_SALE}, order_id, NULL)))",
    "visits": "size(collect_set(visit_id))",
    "items_viewed": (
        f"size(collect_set(if({_VIEW} AND item_id IS NOT NULL, array(visit_id, item_id), NULL)))"
        f" + count_if({_VIEW} AND item_id IS NULL)"
    ),
    "users_won": f"(sign({_LEAD}) + 1) / 2",
    "users_with_a_click": f"int({_LEAD} IS NOT NULL)",
}


def sums_of(measures: Sequence[Measure]) -> list[str]:
    return list(dict.fromkeys(name for measure in measures for name in (measure.numerator, measure.denominator)))


def add_up(events: DataFrame, keys: Sequence[str], wanted: Mapping[str, Sequence[str]]) -> DataFrame:
    """A row for each value of the `keys`, which hold the user. Each event is in one `part`.

    `wanted` names the sums for each part. They come as columns such as `control_clicks`, and are 0 without events.
    """
    names = dict.fromkeys(name for sums in wanted.values() for name in sums)
    # Any other sum, such as an outcome's, is that of the column of its name.
    each = (f"double({_PER_USER.get(name, f'sum({name})')}) AS {name}" for name in names)
    side_by_side = (
        f"coalesce(sum(if(part = '{part}', {name}, NULL)), 0D) AS {part}_{name}"
        for part, sums in wanted.items()
        for name in sums
    )
    return aggregate(aggregate(events, [*keys, "part"], *each), keys, *side_by_side)
