"""The items that could have been shown, with their popularity and what they are like."""

from dataclasses import dataclass
from itertools import accumulate

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from sparkrec.config.columns import fold_name
from sparkrec.data.ids import id_sql
from sparkrec.data.input import Field, Input, Roles, listing
from sparkrec.data.lists import as_array
from sparkrec.data.numbers import number_sql
from sparkrec.data.reading import ITEM_GROUP
from sparkrec.engine import sql
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import aggregate
from sparkrec.errors import InputError
from sparkrec.metrics.kinds import Basis, Extra, MeanMetric
from sparkrec.metrics.variety import HEAD_SHARE
from sparkrec.tasks.evaluate.config.fit import POPULARITY
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.prepare.train import Train


@dataclass(frozen=True)
class Catalogue:
    """`items` has `item`, `in_catalogue`, `had_by` and, for diversity, `categories` or, with `has_vectors`, a unit
    `vector`."""

    items: DataFrame
    size: int
    total_users: int | None
    least_in_head: float
    has_vectors: bool


def item_roles(given: Input, settings: Settings, *, has_train: bool) -> Roles:
    """The columns of the input `items` that the settings read."""
    by_columns = [name for name in settings.item_groups if fold_name(name) != POPULARITY]
    roles = {"item": [given.require("item")]}
    if not has_train and (settings.reads(Basis.POPULARITY) or len(by_columns) < len(settings.item_groups)):
        roles["popularity"] = given.find_all("popularity")
    if settings.reads(Basis.LIKENESS):
        vector = _describing_vector(given, settings)
        roles |= {"vector": [vector] if vector else [], "category": [] if vector else given.find_all("category")}
    return roles | {ITEM_GROUP: list(filter(None, map(given.named, by_columns)))}


def read_catalogue(
    given: Input | None, train: Train | None, settings: Settings, item_key: str, cache: Cache
) -> Catalogue | None:
    total_users = train.user_count if train else settings.total_users
    if given:
        items = _from_table(given, settings, item_key, has_train=train is not None)
        if train:
            items = items.drop("had_by").join(train.items, "item", "full")
        items = cache.keep(items)
    elif train:
        items = train.items.selectExpr("*", "true AS in_catalogue")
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
        items,
        size,
        total_users,
        head[-1],
        has_vectors=given is not None and _describing_vector(given, settings) is not None,
    )


def _from_table(given: Input, settings: Settings, item_key: str, *, has_train: bool) -> DataFrame:
    columns = {"in_catalogue": "bool_or(true)", "had_by": "max(0D)"}
    for metric in [] if has_train else settings.of_kind(MeanMetric, Basis.POPULARITY):
        popularity = given.find("popularity")
        needs_total = Extra.TOTAL_USERS in metric.extras
        if not popularity or (needs_total and not settings.total_users):
            raise InputError(
                f"{given.label}: {metric.name} needs `train`, or else a popularity column with the number of "
                f"users who had each item{' and total_users' if needs_total else ''}."
            )
        columns["had_by"] = f"max({number_sql(popularity, finite=True)})"
    if settings.reads(Basis.LIKENESS):
        if vector := _describing_vector(given, settings):
            columns["vector"] = f"max({_unit_vector_sql(vector)})"
        elif category := given.find("category"):
            columns["categories"] = f"array_distinct(flatten(collect_list({categories_sql(category)})))"
        else:
            raise InputError(
                f"{given.label}: diversity needs a category or a vector column, and the columns are "
                f"{listing(given.fields)}. Name one: Columns(category=...), or --columns category=NAME."
            )
    rows = given.frame.selectExpr("*", f"{id_sql(given.require('item'), item_key)} AS item").where("item IS NOT NULL")
    return aggregate(rows, ["item"], *(f"{value} AS {name}" for name, value in columns.items()))


def _describing_vector(given: Input, settings: Settings) -> Field | None:
    """The column of vectors, where items are to be compared by it and not by their categories."""
    if not settings.reads(Basis.LIKENESS):
        return None
    is_preferred = "vector" in given.names and "category" not in given.names
    return given.find("vector") if (is_preferred and given.find("vector")) or not given.find("category") else None


def categories_sql(field: Field) -> str:
    if isinstance(field.type, T.ArrayType):
        return f"array_compact(CAST({field.sql} AS ARRAY<STRING>))"
    # RecBole marks a column whose values are apart by spaces. Elsewhere, `Science Fiction` is one category.
    separator = " +" if field.name.endswith(":token_seq") else " *[|] *"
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
