"""Recall and share of exposure by groups of items.

A user has rows only for the groups that their list or their truth touches, so many groups cost no more than few.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import cast

from pyspark.sql import DataFrame

from sparkrec.config.cutoffs import WHOLE_LIST, as_stored
from sparkrec.data.segments import Segments, SegmentTable
from sparkrec.engine import sql
from sparkrec.engine.frames import aggregate
from sparkrec.findings.items import ItemGroupRow
from sparkrec.metrics.kinds import MeanMetric
from sparkrec.metrics.registry import METRICS
from sparkrec.stats.estimates import Estimate, widened_error
from sparkrec.stats.groups import GROUP, Group
from sparkrec.stats.moments import Moments, ratio
from sparkrec.stats.query import Fetched, Needs, Query, fetch
from sparkrec.tasks.evaluate.analysis.means import Means
from sparkrec.tasks.evaluate.prepare.item_groups import ItemGroups
from sparkrec.tasks.evaluate.rows import EXPOSURE_SHARE, RECALL
from sparkrec.tasks.evaluate.scoring.top_lists import TopLists

SHARE = (0.0, 1.0)
# The grouping, and its one group, that holds every item. No column has this name.
EVERY_ITEM = ""
_NEVER_SHOWN = Moments(means={"slots": 0.0})

# Each group's estimate, and the number of users that it is over.
_Estimates = dict[Group, tuple[Estimate, int]]


@dataclass(frozen=True)
class GroupFigures:
    """The `rows` of `item_groups`, each with its estimate, and the `items` that they were measured on.

    Those are the `TOP_ITEMS`, once for each `k` and for each group that the item is in: `segment` is the grouping's
    name, and `segment_value` the group. Every item is also in one group that has the `EVERY_ITEM` as both.
    """

    rows: list[tuple[ItemGroupRow, Estimate]]
    items: DataFrame


def measure_item_groups(lists: TopLists, groups: ItemGroups) -> GroupFigures:
    settings, unit = lists.settings, lists.aligned.keys.unit
    by_request = settings.average == "request" or len(unit) == 1
    rows = _with_groups(lists.counted(), groups, settings.k.named)
    means = Means([cast(MeanMetric, METRICS[RECALL])], unit, by_request=by_request)
    with_truth = [_recall_query(rows, means)] if settings.has_truth else []
    exposure = _exposure_query(rows, by_slot=by_request, has_requests=len(unit) > 1)
    of_exposure, *of_recall = fetch(Group, [exposure, *with_truth])
    recalls = {each.group: (each.estimate, each.users) for found in of_recall for each in means.measured(found)}
    return GroupFigures(list(_rows(lists, groups, recalls, of_exposure)), rows)


def _with_groups(rows: DataFrame, groups: ItemGroups, cutoffs: Sequence[int]) -> DataFrame:
    """A row for each group of the item and each `k`, which says whether the item `is_shown` within k."""
    memberships = [f"array(struct('{EVERY_ITEM}' AS segment, '{EVERY_ITEM}' AS segment_value))"]
    for i, grouping in enumerate(groups.groupings):
        named = f"transform(groups, value -> struct({sql.text(grouping.name)} AS segment, value AS segment_value))"
        other = f"struct({sql.text(grouping.name)} AS segment, {sql.text(grouping.otherwise)} AS segment_value)"
        rows = rows.join(grouping.rows.selectExpr("item", f"{named} AS groups{i}"), "item", "left")
        memberships.append(f"coalesce(groups{i}, array({other}))")
    # Rows multiply only once each user's are together, so the copies are never shuffled.
    spread = rows.repartition("user", "model").selectExpr("*", f"inline(concat({', '.join(memberships)}))")
    return spread.selectExpr("*", f"explode({sql.array(cutoffs)}) AS depth").selectExpr(
        "*", f"nullif(depth, {WHOLE_LIST}) AS k", "coalesce(position <= depth, false) AS is_shown"
    )


def _recall_query(rows: DataFrame, means: Means) -> Query:
    """A list's recall of a group is over its relevant items in that group. A list that has none is left out."""
    relevant = rows.where(f"is_relevant AND segment != '{EVERY_ITEM}'")
    scores = aggregate(relevant, [*GROUP, *means.unit], f"avg(double(is_shown)) AS {RECALL}")
    in_one_segment = scores.selectExpr(
        "model", *means.unit, "k", RECALL, "1 AS n_recommended", "array(struct(segment, segment_value)) AS segments"
    )
    return means.query(in_one_segment, Segments((SegmentTable(in_one_segment, list(means.unit), {}),)))


def _exposure_query(rows: DataFrame, *, by_slot: bool, has_requests: bool) -> Query:
    """Sums over the users who were shown the group, of their `slots` in it and their `total` of slots.

    Without `by_slot`, each user's slots add up to 1.
    """
    counted = aggregate(rows.where("is_shown"), [*GROUP, "user"], "double(count(*)) AS shown")
    # No group has more of a user's slots than the one that holds every item.
    users = counted.selectExpr("*", "max(shown) OVER (PARTITION BY user, model, k) AS all_shown").selectExpr(
        *GROUP,
        "user",
        "shown / all_shown AS share",
        f"{'shown' if by_slot else 'shown / all_shown'} AS slots",
        f"{'all_shown' if by_slot else '1D'} AS total",
    )
    in_part = "if(share < 1, share, NULL)"
    totals = {"in_part": f"count({in_part})", "lowest": f"min({in_part})", "highest": f"max({in_part})"}
    # With one list each, users differ only in the length of their lists, and none can dominate.
    of_everything = {"total": f"if(segment = '{EVERY_ITEM}', total, NULL)"} if has_requests else {}
    of_all = Needs({"total": "total"}, denominators=of_everything)
    return Query(users, {"shown": Needs({"slots": "slots", "total": "total"}, totals), "all": of_all})


def _exposure_share(fetched: Fetched[Group], group: Group) -> tuple[Estimate, int]:
    """The ratio of per-user sums. Users who were not shown the group add 0 to its sums, and so need no row."""
    everything = fetched.get(Group(group.model, EVERY_ITEM, EVERY_ITEM, group.k))
    if everything is None:
        return Estimate(), 0
    shown = fetched[group]["shown"] if group in fetched else _NEVER_SHOWN
    moments, in_part = shown.among(everything["all"]), shown.count("in_part")
    have_one_share = shown.totals.get("lowest") == shown.totals.get("highest")
    at_commonest_share = max(moments.users - shown.users, shown.users - in_part, in_part * have_one_share)
    estimate, differing = moments.estimate(ratio("slots", "total")), moments.users - at_commonest_share
    return estimate.guarded(SHARE, differing, moments.effective_users("total")), moments.users


def _rows(
    lists: TopLists, groups: ItemGroups, recalls: _Estimates, exposure: Fetched[Group]
) -> Iterator[tuple[ItemGroupRow, Estimate]]:
    """Every model has a row for every group, also for one that it never shows."""
    sizes = {(name, group): size for name, of_name in groups.sizes.items() for group, size in of_name.items()}
    for found in (found for found in (*recalls, *exposure) if found.segment != EVERY_ITEM):
        sizes.setdefault((found.segment, found.segment_value), 0)
    cutoffs = map(as_stored, lists.settings.k.named)
    for model, (grouped_by, item_group), k in product(lists.aligned.models, sorted(sizes), cutoffs):
        group = Group(model.name, grouped_by, item_group, k)
        estimates = {RECALL: recalls.get(group, (Estimate(), 0)), EXPOSURE_SHARE: _exposure_share(exposure, group)}
        for metric in (metric.name for metric in lists.settings.item_group_metrics):
            estimate, users = estimates[metric]
            low, high = estimate.interval(*SHARE)
            row: ItemGroupRow = {
                "model": model.name,
                "grouped_by": grouped_by,
                "item_group": item_group,
                "metric": metric,
                "k": k,
                "value": estimate.value,
                "ci_low": low,
                "ci_high": high,
                "users": users,
                "items": sizes[grouped_by, item_group],
                "standard_error": widened_error(estimate.value, (low, high), users - 1),
            }
            yield row, estimate
