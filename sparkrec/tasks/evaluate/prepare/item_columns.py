"""What the input `items` says of each item, such as its title, to be shown beside the lists."""

from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from sparkrec.config.columns import default_names, each_name, fold_name, is_row_index
from sparkrec.data.ids import id_sql
from sparkrec.data.input import Input
from sparkrec.engine import sql
from sparkrec.engine.frames import aggregate
from sparkrec.findings.items import ListRow

_PLAIN = (T.StringType, T.NumericType, T.BooleanType, T.DateType, T.TimestampType, T.TimestampNTZType)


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
