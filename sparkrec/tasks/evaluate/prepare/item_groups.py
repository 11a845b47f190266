"""Puts each item into groups: by its popularity, or by columns of the input `items`."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from sparkrec.config import limits
from sparkrec.config.columns import default_names, each_name, fold_name
from sparkrec.data.ids import id_sql, label_sql
from sparkrec.data.input import Field, Input, listing
from sparkrec.data.segments import UNKNOWN
from sparkrec.engine import sql
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import aggregate
from sparkrec.engine.schema import Schema
from sparkrec.errors import ConfigError, InputError
from sparkrec.metrics.registry import METRICS
from sparkrec.tasks.evaluate.config.fit import POPULARITY
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.prepare.aligned import Aligned
from sparkrec.tasks.evaluate.prepare.catalogue import Catalogue, categories_sql, read_catalogue
from sparkrec.tasks.evaluate.prepare.train import Train
from sparkrec.tasks.evaluate.rows import BANDS, COLD, HEAD, LONG_TAIL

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
    """`sizes` has the number of the catalogue's items in each group, by the grouping's name."""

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
    """`given` is the input `items`, and `catalogue` the one that the metrics have read, if they need one."""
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
    """The catalogue of the metric long_tail_share, so that both have the same head."""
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
    """An item with several values, in an array or on several rows, is in each of their groups."""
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
        """As ids are, so that the tier 2 is one group whether a file says 2 or 2.0."""
        return label_sql(value) if isinstance(value.type, T.NumericType | T.StringType) else f"string({value.sql})"

    if is_category:
        return f"transform({categories_sql(field)}, value -> {spelled(field.at('value', T.StringType()))})"
    if isinstance(field.type, T.ArrayType):
        return f"transform({field.sql}, value -> {spelled(field.at('value', kind))})"
    return f"array({spelled(field)})"


def _sizes(grouping: Grouping) -> dict[str, int]:
    """With at most one group more than the limit allows."""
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
