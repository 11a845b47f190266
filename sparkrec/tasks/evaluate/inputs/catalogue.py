"""Reads the catalogue: the items that could have been shown, with their popularity, categories and other columns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from sparkrec.config.columns import default_names, each_name, fold_name, is_row_index
from sparkrec.data.ids import id_sql
from sparkrec.data.input import ITEM_GROUP, Field, Input, Roles, listing
from sparkrec.data.layout import ColumnAmbiguity, questions_about
from sparkrec.data.numbers import number_sql
from sparkrec.data.questions import is_widespread
from sparkrec.data.shape import as_array
from sparkrec.engine import sql
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import Schema, aggregate
from sparkrec.errors import InputError
from sparkrec.findings.rows import ListRow
from sparkrec.metrics.kinds import Basis, Definition, Extra
from sparkrec.metrics.lists import HEAD_SHARE
from sparkrec.tasks.evaluate.config.settings import POPULARITY, Settings
from sparkrec.tasks.evaluate.inputs.train import Train

_PLAIN = (T.StringType, T.NumericType, T.BooleanType, T.DateType, T.TimestampType, T.TimestampNTZType)

CATALOGUE = Schema(
    "item in the input `items` or in train",
    {
        "item": "The item's id",
        "in_catalogue": "True, or NULL for an item that train has and the input `items` lacks",
        "had_by": "How many users had it; 0 or NULL where none did, or where no metric asks",
    },
    optional={
        "categories": "For diversity by category",
        "vector": "For diversity by vectors: one of length 1",
        "providers": "For the metrics of providers: the ids of those that the item has",
    },
)


@dataclass(frozen=True)
class Catalogue:
    """`items` is the `CATALOGUE`. An item is in its head if at least `least_in_head` users had it.

    `most_had_by` users had its most popular item. It `is_given` as the input `items`, or else is that of train.
    """

    items: DataFrame
    size: int
    total_users: int | None
    least_in_head: float
    most_had_by: float
    has_vectors: bool
    is_given: bool

    @property
    def is_unknown_sql(self) -> str:
        """Whether a slot that was joined to the catalogue has no real item. Train alone cannot tell a made-up id."""
        return "in_catalogue IS NULL" if self.is_given else "item IS NULL"


def item_roles(given: Input, settings: Settings, *, has_train: bool) -> Roles:
    """The columns of the input `items` that the settings read."""
    by_columns = [name for name in settings.item_groups if fold_name(name) != POPULARITY]
    roles = {"item": [given.require("item")]}
    if not has_train and (settings.reads(Basis.POPULARITY) or len(by_columns) < len(settings.item_groups)):
        roles["popularity"] = given.find_all("popularity")
    if settings.reads(Basis.LIKENESS):
        vector = _describing_vector(given)
        roles |= {"vector": [vector] if vector else [], "category": [] if vector else given.find_all("category")}
    if settings.wants(Extra.PROVIDERS):
        roles["provider"] = [given.require("provider")]
    return roles | {ITEM_GROUP: list(filter(None, map(given.named, by_columns)))}


def read_catalogue(
    given: Input | None,
    train: Train | None,
    metrics: Sequence[Definition],
    total_users: int | None,
    item_key: str,
    cache: Cache,
) -> Catalogue | None:
    """With as much as the `metrics` need to know. None where they need nothing, or there is no input to say it."""
    bases = {metric.basis for metric in metrics}
    compares_lists = given and any(Extra.COMMONEST_LIST in metric.extras for metric in metrics)
    if not compares_lists and bases.isdisjoint((Basis.POPULARITY, Basis.CATALOGUE, Basis.LIKENESS, Basis.EXPOSURE)):
        return None
    total_users = train.user_count if train else total_users
    likeness: dict[str, str] = {}
    if given:
        had_by = "max(0D)" if train else _popularity(given, metrics, total_users)
        likeness = _likeness(given) if Basis.LIKENESS in bases else {}
        providers = _providers(given) if any(Extra.PROVIDERS in metric.extras for metric in metrics) else {}
        rows = given.frame.selectExpr("*", f"{id_sql(given.require('item'), item_key)} AS item")
        items = CATALOGUE.aggregate(
            rows.where("item IS NOT NULL"), "item", in_catalogue="bool_or(true)", had_by=had_by, **likeness, **providers
        )
        if train:
            items = items.drop("had_by").join(train.items, "item", "full")
        items = cache.keep(items)
    elif train:
        items = CATALOGUE.select(train.items, in_catalogue="true")
    else:
        return None
    by_popularity = aggregate(items.where("in_catalogue"), ["had_by"], "count(*) AS items").collect()
    histogram = sorted(((row.had_by or 0, row["items"]) for row in by_popularity), reverse=True)
    size = sum(count for _, count in histogram)
    if given and not size:
        raise InputError(f"{given.label}: no row has an item. Check the source and its row filter.")
    if given and total_users and not train and histogram[0][0] > total_users:
        raise InputError(f"{given.label}: an item's popularity is {histogram[0][0]:,}, more than total_users.")
    above = accumulate((count for _, count in histogram), initial=0)
    head = [had_by for (had_by, _), n in zip(histogram, above, strict=False) if n < round(HEAD_SHARE * size, 6)]
    return Catalogue(
        items, size, total_users, head[-1], head[0], has_vectors="vector" in likeness, is_given=bool(given)
    )


def _popularity(given: Input, metrics: Sequence[Definition], total_users: int | None) -> str:
    """The aggregate for `had_by`, where there is no train to count it in."""
    had_by = "max(0D)"
    for metric in (metric for metric in metrics if metric.basis is Basis.POPULARITY):
        popularity = given.find("popularity")
        needs_total = Extra.TOTAL_USERS in metric.extras
        if not popularity or (needs_total and not total_users):
            raise InputError(
                f"{given.label}: {metric.name} needs `train`, or else a popularity column with the number of "
                f"users who had each item{' and total_users' if needs_total else ''}."
            )
        had_by = f"max({number_sql(popularity, finite=True)})"
    return had_by


def _providers(given: Input) -> dict[str, str]:
    """The aggregate for the `providers`. An item has several where it has several rows, or an array of them."""
    field = given.require("provider")
    if isinstance(field.type, T.ArrayType):
        ids = f"transform({field.sql}, one -> {id_sql(field.at('one', field.type.elementType))})"
        return {"providers": f"array_distinct(array_compact(flatten(collect_list({ids}))))"}
    return {"providers": f"collect_set({id_sql(field)})"}


def _likeness(given: Input) -> dict[str, str]:
    """The aggregate for the `vector`, or else for the `categories`."""
    if vector := _describing_vector(given):
        return {"vector": f"max({_unit_vector_sql(vector)})"}
    if category := given.find("category"):
        return {"categories": f"array_distinct(flatten(collect_list({categories_sql(category)})))"}
    raise InputError(
        f"{given.label}: diversity needs a category or a vector column, and the columns are "
        f"{listing(given.fields)}. Name one: Columns(category=...), or --columns category=NAME."
    )


def _describing_vector(given: Input) -> Field | None:
    """The column of vectors, where items are to be compared by it and not by their categories."""
    is_preferred = "vector" in given.names and "category" not in given.names
    return given.find("vector") if (is_preferred and given.find("vector")) or not given.find("category") else None


def categories_sql(field: Field) -> str:
    if isinstance(field.type, T.ArrayType):
        return f"array_compact(CAST({field.sql} AS ARRAY<STRING>))"
    # RecBole marks a column whose values are apart by spaces. Elsewhere, `Science Fiction` is one category.
    separator = " +" if field.name.endswith(":token_seq") else f" *{re.escape(field.spelling.category_sep or '|')} *"
    several = f"split(trim(string({field.sql})), {sql.text(separator)})"
    is_printed_list = f"startswith(string({field.sql}), '[')"
    printed = as_array(field.at(f"string({field.sql})", T.StringType())).sql
    return f"array_remove(if({is_printed_list}, {printed}, {several}), '')"


def _unit_vector_sql(field: Field) -> str:
    if not isinstance(field.type, T.ArrayType | T.StringType):
        raise InputError(f"{field.place} must be an array of numbers. Convert an MLlib vector with vector_to_array.")
    array = as_array(field)
    assert isinstance(array.type, T.ArrayType)
    numbers = f"transform({array.sql}, x -> {number_sql(array.at('x', array.type.elementType), finite=True)})"
    # The one-element arrays bind the vector and its length, which would else be worked out for each element.
    length = "array(sqrt(aggregate(v, 0D, (total, x) -> total + x * x)))"
    unit = f"transform({length}, n -> if(n > 0, transform(v, x -> x / n), NULL))[0]"
    return f"transform(array({numbers}), v -> {unit})[0]"


@dataclass(frozen=True)
class ItemColumns:
    """`rows` has each `item` once, with its `item_columns` as JSON that fits the `schema`.

    As JSON they need no columns of their own in the stored table, which jobs with other catalogues share.
    """

    rows: DataFrame
    schema: T.StructType


def read_item_columns(given: Input | None, item_key: str) -> ItemColumns | None:
    """Vectors and binary columns are left out: they are large, and tell a reader nothing."""
    if given is None:
        return None
    item = given.require("item")
    vectors = set(map(fold_name, each_name(given.names.get("vector"))))
    vectors |= set(map(fold_name, default_names("vector")[:1]))
    fields = [
        field
        for field in given.fields
        if field != item
        and _is_readable(field.type)
        and not is_row_index(field.name)
        and fold_name(field.name) not in vectors
    ]
    if not fields:
        return None
    names = _apart([field.name for field in fields])
    pairs = ", ".join(f"{sql.text(name)}, {field.sql}" for name, field in zip(names, fields, strict=True))
    rows = given.frame.selectExpr(f"{id_sql(item, item_key)} AS item", f"to_json(named_struct({pairs})) AS described")
    # Of an item's several rows, the same one is shown each time.
    once = aggregate(rows, ["item"], "max(described) AS item_columns")
    schema = T.StructType([T.StructField(name, field.type) for name, field in zip(names, fields, strict=True)])
    return ItemColumns(once, schema)


def _is_readable(kind: T.DataType) -> bool:
    if isinstance(kind, T.ArrayType):
        return _is_readable(kind.elementType) and not isinstance(kind.elementType, T.FractionalType)
    if isinstance(kind, T.MapType):
        return isinstance(kind.keyType, T.StringType) and _is_readable(kind.valueType)
    if isinstance(kind, T.StructType):
        return all(_is_readable(field.dataType) for field in kind.fields)
    return isinstance(kind, _PLAIN)


def _apart(names: list[str]) -> list[str]:
    """A car's `model` becomes `item_model`, since the lists have a column of that name."""
    taken, result = set(ListRow.__annotations__), []
    for name in names:
        free = name
        while free.lower() in taken:
            free = f"item_{free}"
        taken.add(free.lower())
        result.append(free)
    return result


def category_questions(items: Input, settings: Settings) -> list[str]:
    roles = item_roles(items, settings, has_train=True)
    grouped_by = [field for field in roles[ITEM_GROUP] if items.may_be(field, "category")]
    ambiguities = (
        ColumnAmbiguity(
            f"{field.place} seems to hold several categories in one text, joined by {separator!r}. To split them "
            f"there, give {items.option('category_sep', separator)}. If {separator!r} is part of a category's name, "
            f"as in 'Home{separator} Garden & Tools', give {items.option('category_sep', '|')}.",
            matters_if=f"bool_or(contains({field.sql}, {sql.text(separator)}))",
            confirm=partial(_seems_joined, items, field, separator),
        )
        for field in dict.fromkeys([*roles.get("category", ()), *grouped_by])
        if isinstance(field.type, T.StringType) and not field.spelling.category_sep
        for separator in ",;"
    )
    return questions_about(items, ambiguities)


def _seems_joined(items: Input, field: Field, separator: str) -> bool:
    """Whether many items have a category of several parts, one of which is in another category too."""
    categories = items.frame.selectExpr(f"explode({categories_sql(field)}) AS category").groupBy("category").count()
    parts = categories.selectExpr("*", f"explode(array_distinct(split(category, ' *{separator} *'))) AS part")
    shared = parts.selectExpr("*", "part != category AND count(*) OVER (PARTITION BY part) > 1 AS is_shared")
    each = aggregate(shared, ["category", "count"], "bool_or(is_shared) AS is_joined")
    joined, total = each.selectExpr("sum(if(is_joined, count, 0))", "sum(count)").collect()[0]
    return is_widespread(joined or 0, total or 0)
