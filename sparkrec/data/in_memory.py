"""Turns pandas frames and Python dicts into Spark frames with the same values and the nearest types."""

import math
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from itertools import islice
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from sparkrec.errors import InputError

_PLAIN_TYPES: dict[type, T.DataType] = {
    bool: T.BooleanType(),
    str: T.StringType(),
    bytes: T.BinaryType(),
    date: T.DateType(),
}
_MOST_DIGITS, _DECIMALS = 38, 18


@dataclass(frozen=True)
class _Column:
    """Values that Spark takes as they are for this type."""

    values: list[Any]
    type: T.DataType


def from_pandas(spark: SparkSession, table: Any, label: str) -> DataFrame:
    """Converts a pandas frame, with its index if that has a name."""
    if table.empty:
        raise InputError(f"{label}: there are no rows.")
    table = table.reset_index(drop=not any(name and name not in table.columns for name in table.index.names))
    return _to_frame(spark, [(str(name), _from_series(series)) for name, series in table.items()])


def set_columns(table: Any) -> tuple[str, ...]:
    """The columns of a pandas frame that hold sets."""
    objects = ((name, series) for name, series in table.items() if series.dtype == object)
    return tuple(str(name) for name, series in objects if any(isinstance(cell, set | frozenset) for cell in series))


def from_score_dict(spark: SparkSession, scores: Mapping[Any, Mapping[Any, Any]]) -> DataFrame:
    """Converts `{user: {item: score}}` to a `user_id` and a map of `items`."""
    return _to_frame(spark, [("user_id", _column(list(scores))), ("items", _maps(list(scores.values())))])


def _to_frame(spark: SparkSession, columns: list[tuple[str, _Column]]) -> DataFrame:
    schema = T.StructType([T.StructField(f"c{i}", column.type) for i, (_, column) in enumerate(columns)])
    rows = list(zip(*(column.values for _, column in columns), strict=True))
    return spark.createDataFrame(rows, schema).toDF(*(name for name, _ in columns))


def _from_series(series: Any) -> _Column:
    column = _column(series.astype(object).where(series.notna(), None).tolist())
    dtype = series.dtype.categories.dtype if hasattr(series.dtype, "categories") else series.dtype
    if dtype.kind == "f":
        # The type tells whether ids may have lost digits, even where every value is missing.
        return _Column(column.values, T.FloatType() if dtype.itemsize <= 4 else T.DoubleType())
    return column


def _plain(value: Any) -> Any:
    """Converts a value of NumPy, PyTorch or pandas to Python's own, and a missing one to None."""
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if hasattr(value, "to_pydatetime"):
        return value.to_pydatetime(warn=False)
    value = value.tolist() if hasattr(value, "tolist") else value
    return None if isinstance(value, float) and math.isnan(value) else value


def _column(cells: Sequence[Any], *, is_in_list: bool = False) -> _Column:
    """Converts the cells to one type that holds them all without loss, or else to text."""
    values = [cell if type(cell) in (str, int) else _plain(cell) for cell in cells]
    present = [value for value in values if value is not None]
    kinds = set(map(type, present))

    def are(*bases: type) -> bool:
        return bool(kinds) and all(issubclass(kind, bases) for kind in kinds)

    def converted(convert: Any, kind: T.DataType) -> _Column:
        return _Column([None if value is None else convert(value) for value in values], kind)

    if kinds == {int} and max(map(abs, present)) < 2**63:
        return _Column(values, T.LongType())
    if kinds == {int} and max(map(abs, present)) < 10**_MOST_DIGITS:
        return converted(Decimal, T.DecimalType(_MOST_DIGITS, 0))
    if kinds in ({float}, {int, float}):
        return converted(float, T.FloatType() if _is_narrow(cells) else T.DoubleType())
    if len(kinds) == 1 and (kind := _PLAIN_TYPES.get(type(present[0]))):
        return _Column(values, kind)
    if kinds == {Decimal} and all(v.is_finite() and v.adjusted() < _MOST_DIGITS - _DECIMALS for v in present):
        return _Column(values, T.DecimalType(_MOST_DIGITS, _DECIMALS))
    if kinds == {datetime} and len(has_zone := {value.tzinfo is not None for value in present}) == 1:
        return _Column(values, T.TimestampType() if True in has_zone else T.TimestampNTZType())
    if are(Mapping):
        scores = _column([score for value in present for score in value.values()]).type
        return _maps(values) if isinstance(scores, T.NumericType) and not is_in_list else _structs(values)
    if are(tuple) and is_in_list:
        return _structs([None if value is None else _by_name(value) for value in values])
    if are(list, tuple, Set):
        return _arrays([sorted(value, key=str) if isinstance(value, Set) else value for value in values], cells)
    return converted(str, T.StringType())


def _arrays(lists: Sequence[Any], cells: Sequence[Any]) -> _Column:
    inner = _column([element for each in lists for element in each or ()], is_in_list=True)
    is_narrow = inner.type == T.DoubleType() and _is_narrow(cells)
    elements = iter(inner.values)
    values = [None if each is None else list(islice(elements, len(each))) for each in lists]
    return _Column(values, T.ArrayType(T.FloatType() if is_narrow else inner.type))


def _is_narrow(cells: Sequence[Any]) -> bool:
    """Whether the cells are floats of 32 bits or fewer, or arrays of them."""
    return any(str(getattr(cell, "dtype", "")).endswith(("float16", "float32")) for cell in cells[:100])


def _maps(dicts: Sequence[Any]) -> _Column:
    keys = _column([key for each in dicts for key in each or ()])
    scores = _column([score for each in dicts for score in (each or {}).values()])
    pairs = zip(keys.values, scores.values, strict=True)
    values = [None if each is None else {k: v for k, v in islice(pairs, len(each)) if k is not None} for each in dicts]
    return _Column(values, T.MapType(keys.type, scores.type))


def _structs(dicts: Sequence[Any]) -> _Column:
    names = list(dict.fromkeys(name for each in dicts for name in each or ()))
    fields = [_column([(each or {}).get(name) for each in dicts]) for name in names]
    kind = T.StructType([T.StructField(str(name), field.type) for name, field in zip(names, fields, strict=True)])
    rows = [tuple(field.values[i] for field in fields) for i in range(len(dicts))]
    return _Column([None if each is None else row for each, row in zip(dicts, rows, strict=True)], kind)


def _by_name(values: tuple[Any, ...]) -> dict[str, Any]:
    """A tuple's values under the names that Spark would give them."""
    names = getattr(values, "__fields__", None) or getattr(values, "_fields", None)
    return dict(zip(names or (f"_{i + 1}" for i in range(len(values))), values, strict=True))
