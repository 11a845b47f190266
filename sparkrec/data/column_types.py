"""Gives columns the plain types that every later step expects."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkrec.config.spelling import Spelling
from sparkrec.data.input import Field, by_position

# RecBole's headers give each column's type, as in `genre:token_seq`. These two are lists apart by spaces.
_LIST_SUFFIXES = (":token_seq", ":float_seq")


def with_plain_types(frame: DataFrame, label: str) -> DataFrame:
    """Text loses its collation, under which distinct ids could be equal, and a RecBole sequence becomes an array."""
    raw, fields = by_position(frame, label, Spelling())
    if not any(_is_sequence(field) or _without_collation(field.type) != field.type for field in fields):
        return frame
    return raw.select(*map(_plain, fields)).toDF(*(field.name for field in fields))


def _is_sequence(field: Field) -> bool:
    return isinstance(field.type, T.StringType) and field.name.endswith(_LIST_SUFFIXES)


def _plain(field: Field) -> Column:
    column = F.col(field.sql).cast(_without_collation(field.type))
    return F.array_remove(F.split(column, " "), "") if _is_sequence(field) else column


def _without_collation(kind: T.DataType) -> T.DataType:
    if isinstance(kind, T.StringType):
        return T.StringType()
    if isinstance(kind, T.ArrayType):
        return T.ArrayType(_without_collation(kind.elementType), kind.containsNull)
    if isinstance(kind, T.MapType):
        return T.MapType(_without_collation(kind.keyType), _without_collation(kind.valueType), kind.valueContainsNull)
    if isinstance(kind, T.StructType):
        return T.StructType(
            [T.StructField(f.name, _without_collation(f.dataType), f.nullable, f.metadata) for f in kind]
        )
    return kind
