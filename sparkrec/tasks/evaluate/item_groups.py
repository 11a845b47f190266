"""Puts items into groups, measures each group's recall and exposure, and judges the rules that name a group.

A user has rows only for the groups that their list or their truth touches, so many groups cost no more than few.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import cast

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from sparkrec.config import limits
from sparkrec.config.columns import default_names, each_name, fold_name
from sparkrec.config.rule import Rule
from sparkrec.config.values import WHOLE_LIST, as_stored
from sparkrec.data.ids import id_sql, label_sql
from sparkrec.data.input import Field, Input, listing
from sparkrec.data.segments import UNKNOWN, Segments, SegmentTable
from sparkrec.engine import sql
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import Schema, aggregate
from sparkrec.errors import ConfigError, InputError
from sparkrec.findings.rows import GateRow, ItemGroupRow, is_of_group
from sparkrec.findings.verdict import INCONCLUSIVE, NO_VALUE
from sparkrec.metrics.kinds import MeanMetric
from sparkrec.metrics.registry import METRICS
from sparkrec.records import EVERYONE, first_few
from sparkrec.stats.contrasts import Contrast
from sparkrec.stats.estimates import ROUNDING, Estimate, widened_error
from sparkrec.stats.evidence import judge
from sparkrec.stats.gate import Judge, without_repeats
from sparkrec.stats.log_bias import Matches
from sparkrec.stats.moments import Moments, ratio
from sparkrec.stats.query import Fetched, Needs, Query, fetch
from sparkrec.stats.results import GROUP, Compared, Everyone, Group, Measured
from sparkrec.tasks.evaluate.config.settings import POPULARITY, Settings
from sparkrec.tasks.evaluate.inputs.align import Aligned
from sparkrec.tasks.evaluate.inputs.catalogue import Catalogue, categories_sql, read_catalogue
from sparkrec.tasks.evaluate.inputs.train import Train
from sparkrec.tasks.evaluate.inspection import TopLists
from sparkrec.tasks.evaluate.rows import BANDS, COLD, EXPOSURE_SHARE, HEAD, LONG_TAIL, RECALL
from sparkrec.tasks.evaluate.scoring.means import Means

SHARE = (0.0, 1.0)
# The grouping, and its one group, that holds every item. No column has this name.
EVERY_ITEM = ""
_NEVER_SHOWN = Moments(means={"slots": 0.0})

# Each group's estimate, and the number of users that it is over.
_Estimates = dict[Group, tuple[Estimate, int]]

_MOST_NAMED = 12

GROUPED_ITEMS = Schema(
    "item",
    {"item": "The item's id", "groups": "The groups that it is in", "in_catalogue": "As in the `CATALOGUE`"},
)


@dataclass(frozen=True)
class Grouping:
    """One way to group items. An item that is not in the `GROUPED_ITEMS` in `rows` is in the group `otherwise`."""

    name: str
    rows: DataFrame
    otherwise: str


@dataclass(frozen=True)
class ItemGroups:
    """The groupings that a job asks for. `sizes` counts the catalogue's items in each group, by grouping."""

    groupings: tuple[Grouping, ...]
    sizes: Mapping[str, Mapping[str, int]]


def read_item_groups(
    given: Input | None,
    train: Train | None,
    catalogue: Catalogue | None,
    aligned: Aligned,
    settings: Settings,
    cache: Cache,
) -> ItemGroups | None:
    """Puts the items into the groups that the settings ask for, if they ask for any.

    `given` is the input `items`, and `catalogue` the one that the metrics have read, if they need one.
    """
    found: dict[str, Grouping] = {}
    keys = aligned.keys
    for name in settings.item_groups:
        if fold_name(name) != POPULARITY:
            assert given is not None
            grouping = _by_column(name, given, keys.item, cache)
        elif catalogue and train:
            grouping = _by_popularity(catalogue)
        else:
            grouping = _by_popularity(_with_popularity(given, train, settings.total_users, keys.item, cache))
        found[grouping.name] = grouping
    if not found:
        return None
    sizes = {name: _sizes(grouping) for name, grouping in found.items()}
    _check_size(Counter({name: len(groups) for name, groups in sizes.items()}), len(aligned.models), settings)
    return ItemGroups(tuple(found.values()), sizes)


def _with_popularity(
    given: Input | None, train: Train | None, total_users: int | None, item_key: str, cache: Cache
) -> Catalogue:
    """Reads the catalogue as the metric long_tail_share does, so that both have the same head."""
    if given and not train and not given.find("popularity"):
        raise InputError(
            f"{given.label}: grouping items by popularity needs `train`, or else a popularity column with the number "
            f"of users who had each item. The columns are {listing(given.fields)}."
        )
    catalogue = read_catalogue(given, train, [METRICS["long_tail_share"]], total_users, item_key, cache)
    assert catalogue is not None
    return catalogue


def _by_popularity(catalogue: Catalogue) -> Grouping:
    band = (
        f"CASE WHEN coalesce(had_by, 0) <= 0 THEN '{COLD}' "
        f"WHEN had_by >= {sql.number(catalogue.least_in_head)} THEN '{HEAD}' ELSE '{LONG_TAIL}' END"
    )
    items = catalogue.items.where("in_catalogue")
    return Grouping(
        POPULARITY, GROUPED_ITEMS.select(items, groups=f"array({band})"), UNKNOWN if catalogue.is_given else COLD
    )


def _by_column(name: str, given: Input, item_key: str, cache: Cache) -> Grouping:
    """Groups the items by a column. An item with several values, in an array or on several rows, is in each group."""
    field = given.named(name)
    if field is None:
        raise InputError(
            f"item_groups has {name!r}, but the columns of {given.label} are {listing(given.fields)}. "
            f"Name one of them, or {POPULARITY!r}."
        )
    item = id_sql(given.require("item"), item_key)
    rows = given.frame.selectExpr(f"{item} AS item", f"explode_outer({_values_sql(field, given)}) AS value")
    items = aggregate(rows.where("item IS NOT NULL"), ["item"], "collect_set(nullif(trim(value), '')) AS groups")
    groups = f"if(size(groups) = 0, array('{UNKNOWN}'), groups)"
    return Grouping(field.name, cache.keep(GROUPED_ITEMS.select(items, groups=groups, in_catalogue="true")), UNKNOWN)


def _values_sql(field: Field, given: Input) -> str:
    kind = field.type.elementType if isinstance(field.type, T.ArrayType) else field.type
    if isinstance(kind, T.ArrayType | T.MapType | T.StructType | T.BinaryType | T.UserDefinedType):
        raise InputError(f"{field.place} is {field.type.simpleString()}. Group items by a plain column, or an array.")
    categories = each_name(given.names.get("category")) or default_names("category")
    is_category = isinstance(kind, T.StringType) and fold_name(field.name) in map(fold_name, categories)

    def spelled(value: Field) -> str:
        """Spells a value as an id is, so that the tier 2 is one group whether a file says 2 or 2.0."""
        return label_sql(value) if isinstance(value.type, T.NumericType | T.StringType) else f"string({value.sql})"

    if is_category:
        return f"transform({categories_sql(field)}, value -> {spelled(field.at('value', T.StringType()))})"
    if isinstance(field.type, T.ArrayType):
        return f"transform({field.sql}, value -> {spelled(field.at('value', kind))})"
    return f"array({spelled(field)})"


def _sizes(grouping: Grouping) -> dict[str, int]:
    """Counts the catalogue's items in each group, and stops at one group more than the limit allows."""
    members = grouping.rows.selectExpr("explode(groups) AS item_group", "in_catalogue")
    counted = aggregate(members, ["item_group"], "count(in_catalogue)").limit(limits.MAX_ITEM_GROUPS + 1).collect()
    return dict.fromkeys(BANDS if grouping.name == POPULARITY else (), 0) | {row[0]: row[1] for row in counted}


def _check_size(groups: Counter[str], models: int, settings: Settings) -> None:
    if groups.total() > limits.MAX_ITEM_GROUPS:
        raise InputError(
            f"item_groups makes more than {limits.MAX_ITEM_GROUPS:,} groups, most of them by "
            f"{groups.most_common(1)[0][0]!r}. Group by a column with fewer values, or put its values into bands."
        )
    rows = 2 * groups.total() * models * len(settings.k.named)
    if rows > limits.MAX_SUMMARY_ROWS:
        raise ConfigError(
            f"Models x item groups x cut-offs x 2 metrics come to {rows:,} rows, and the limit is "
            f"{limits.MAX_SUMMARY_ROWS:,}. Ask for fewer, or spread them over several runs."
        )


@dataclass(frozen=True)
class GroupFigures:
    """The `rows` of `item_groups`, each with its estimate, and the `items` that they were measured on.

    Those are the `TOP_ITEMS`, once for each `k` and for each group that the item is in: `segment` is the grouping's
    name, and `segment_value` the group. Every item is also in one group that has the `EVERY_ITEM` as both.
    """

    rows: list[tuple[ItemGroupRow, Estimate]]
    items: DataFrame


def measure_item_groups(lists: TopLists, groups: ItemGroups) -> GroupFigures:
    """Measures each group's recall and its share of exposure, for every model, in one query."""
    settings, unit = lists.settings, lists.aligned.keys.unit
    by_request = settings.average == "request" or len(unit) == 1
    rows = _with_groups(lists.counted(), groups, settings.k.named)
    means = Means([cast(MeanMetric, METRICS[RECALL])], unit, by_request=by_request)
    with_truth = [_recall_query(rows, means)] if any(each.needs_truth for each in settings.item_group_metrics) else []
    exposure = _exposure_query(rows, by_slot=by_request, has_requests=len(unit) > 1)
    of_exposure, *of_recall = fetch(Group, [exposure, *with_truth])
    recalls = {each.group: (each.estimate, each.users) for found in of_recall for each in means.measured(found)}
    return GroupFigures(list(_rows(lists, groups, recalls, of_exposure)), rows)


def _with_groups(rows: DataFrame, groups: ItemGroups, cutoffs: Sequence[int]) -> DataFrame:
    """Repeats each item's row for each of its groups and each `k`, and says whether it `is_shown` within k."""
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
    """Returns the query for recall, which is over a list's relevant items in the group. One with none is left out."""
    relevant = rows.where(f"is_relevant AND segment != '{EVERY_ITEM}'")
    scores = aggregate(relevant, [*GROUP, *means.unit], f"avg(double(is_shown)) AS {RECALL}")
    in_one_segment = scores.selectExpr(
        "model", *means.unit, "k", RECALL, "1 AS n_recommended", "array(struct(segment, segment_value)) AS segments"
    )
    return means.query(in_one_segment, Segments((SegmentTable(in_one_segment, list(means.unit), {}),)))


def _exposure_query(rows: DataFrame, *, by_slot: bool, has_requests: bool) -> Query:
    """Returns the query for exposure. Each user who was shown a group has `slots` in it, out of a `total`.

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
    """Estimates a group's share of the slots. Users who were not shown the group add 0, and so need no row."""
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
    """Yields the rows of `item_groups`. Every model has one for every group, even for a group that it never shows."""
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


def judge_item_groups(
    figures: GroupFigures, settings: Settings, models: Sequence[str], unit: list[str], matches: Matches
) -> list[GateRow]:
    """Returns the rows of `gates` for the rules that name a group of items."""
    rules = (rule for rule in settings.gate if rule.item_group)
    return without_repeats(row for rule in rules for row in _rule_rows(rule, figures, settings, models, unit, matches))


def _rule_rows(
    rule: Rule, figures: GroupFigures, settings: Settings, models: Sequence[str], unit: list[str], matches: Matches
) -> list[GateRow]:
    named, metric, judged = (
        cast(tuple[str, str], rule.item_group),
        settings.metric(rule.metric),
        settings.models_of(rule, models),
    )
    own = [
        (row, estimate)
        for row, estimate in figures.rows
        if is_of_group(row, named) and (row["metric"], row["k"]) == (rule.metric, rule.k)
    ]
    if not own:
        why = _no_such_group(named, [row for row, _ in figures.rows])
        return [Judge(rule, metric, model, settings.control).unjudged(INCONCLUSIVE, NO_VALUE, why) for model in judged]
    groups = {row["model"]: Group(row["model"], EVERYONE, EVERYONE, row["k"]) for row, _ in own}
    measured = [Measured(groups[row["model"]], metric, found, row["users"], row["users"]) for row, found in own]
    compared = []
    if rule.needs_control:
        users = _parts_by_user(figures.items, own[0][0], unit, by_request=settings.average == "request")
        for model, moments in _beside_control(users, judged, str(settings.control)):
            compared.append(Compared(groups[model], metric, contrast_of(moments), moments.users))
    return judge(settings.replaced(gate=(rule,)), models, measured, compared, matches)


def _no_such_group(named: tuple[str, str], rows: Sequence[ItemGroupRow]) -> str:
    known = sorted({row["item_group"] for row in rows if fold_name(row["grouped_by"]) == fold_name(named[0])})
    return f"no item has the {named[0]} {named[1]!r}; the groups are {first_few(known, _MOST_NAMED)}"


def _parts_by_user(items: DataFrame, row: ItemGroupRow, unit: list[str], *, by_request: bool) -> DataFrame:
    """Returns each model's and user's `part` and `whole`. The `row`'s figure is the ratio of their sums."""
    is_in_group = f"segment = {sql.text(row['grouped_by'])} AND segment_value = {sql.text(row['item_group'])}"
    items = items.where(f"k <=> {row['k'] or 'NULL'}")
    if row["metric"] == RECALL:
        relevant = items.where(f"is_relevant AND {is_in_group}")
        lists = aggregate(relevant, ["model", *unit], "avg(double(is_shown)) AS recall")
        users = aggregate(lists, ["model", "user"], "sum(recall) AS part", "count(*) AS whole")
    else:
        sums = f"count_if({is_in_group}) AS part", f"count_if(segment = '{EVERY_ITEM}') AS whole"
        users = aggregate(items.where("is_shown"), ["model", "user"], *sums)
    return (
        users
        if by_request or len(unit) == 1
        else users.selectExpr("model", "user", "part / whole AS part", "1 AS whole")
    )


def _beside_control(users: DataFrame, models: Sequence[str], control: str) -> Iterator[tuple[str, Moments]]:
    """Pairs each model's sums with the control's, over the users whom either has, as the table shows them."""
    sums = (
        f"double(sum(if(model = {sql.text(model)}, {name}, 0))) AS {name}{i}"
        for i, model in enumerate((control, *models))
        for name in ("part", "whole")
    )
    needs = {}
    for i, model in enumerate(models, 1):
        sides = {"part": f"part{i}", "whole": f"whole{i}", "control_part": "part0", "control_whole": "whole0"}
        differing = f"count_if(abs(part{i} * whole0 - part0 * whole{i}) >= {ROUNDING})"
        of_either = {name: f"if(whole{i} + whole0 > 0, {value}, NULL)" for name, value in sides.items()}
        needs[model] = Needs(of_either, {"differing": differing})
    [fetched] = fetch(Everyone, [Query(aggregate(users, ["user"], *sums), needs)])
    yield from fetched[Everyone()].items()


def contrast_of(moments: Moments) -> Contrast:
    """Compares a model's ratio of sums with the control's, where each user has the sums of both."""
    return Contrast.paired(
        moments,
        lambda sums: sums.part / sums.whole - sums.control_part / sums.control_whole,
        ratio("control_part", "control_whole"),
        differing=moments.count("differing"),
        bounds=SHARE,
        weight="whole",
    )
