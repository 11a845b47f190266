"""One spelling for each id, whatever type it came in."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from pyspark.sql import types as T

from sparkrec.errors import InputError
from sparkrec.inputs.input import Field
from sparkrec.spark import sql

TEXT = "string"

_WHOLE_NUMBER_WITH_POINT = "^(-?[0-9]+)[.]0+$"


@dataclass(frozen=True)
class Keys:
    """The SQL types in which user and item ids are compared."""

    user: str
    item: str


def key_type(fields: Iterable[Field], literals: Collection[str] = ()) -> str:
    """Integers are compared as such only where every input has them: it is faster, and the same."""
    kinds = [field.type for field in fields]
    if not all(isinstance(kind, T.IntegralType) for kind in kinds):
        return TEXT
    if not all(re.fullmatch("0|-?[1-9][0-9]{0,17}", literal) for literal in literals):
        return TEXT
    return "bigint" if literals or T.LongType() in kinds else "int"


def id_sql(field: Field, key: str = TEXT) -> str:
    """The id as `key`; NULL where it is missing."""
    value, kind = field.sql, field.type
    if isinstance(kind, T.IntegralType | T.DateType | T.NullType):
        return f"CAST({value} AS {key})"
    if isinstance(kind, T.StringType | T.VarcharType | T.CharType):
        value = f"CAST({value} AS STRING)"
        # The last character spares most ids the search, and the search spares nearly all the regular expression.
        may_have_point = f"endswith({value}, '0') AND contains({value}, '.0')"
        plain = f"regexp_replace({value}, '{_WHOLE_NUMBER_WITH_POINT}', '$1')"
        return f"CASE WHEN {may_have_point} THEN {plain} WHEN {value} != '' THEN {value} END"
    if isinstance(kind, T.DecimalType):
        trimmed = f"trim(TRAILING '0' FROM CAST({value} AS STRING))"
        return f"if({value} = floor({value}), CAST(floor({value}) AS STRING), {trimmed})"
    if isinstance(kind, T.FloatType | T.DoubleType):
        exact_below = 2**24 if isinstance(kind, T.FloatType) else 2**53
        rounded = sql.refuse(
            f"{field.place} holds the id ",
            value,
            f" as a {kind.simpleString()}, which cannot keep all its digits. Store ids as integers or text.",
        )
        return (
            f"CASE WHEN isnan({value}) THEN NULL WHEN abs({value}) >= {exact_below} THEN {rounded} "
            f"WHEN {value} = floor({value}) THEN CAST(floor({value}) AS STRING) "
            f"ELSE CAST({value} AS STRING) END"
        )
    if isinstance(kind, T.BinaryType):
        return f"lower(hex({value}))"
    raise InputError(f"{field.place} is {kind.simpleString()}, but ids must be numbers or text.")


def id_array_sql(array: str, element: Field, key: str) -> str:
    """An array's ids, without the missing ones. Clean arrays skip the lambda, which is interpreted."""
    cleaned = f"array_compact(transform({array}, element -> {id_sql(element.at('element'), key)}))"
    # Where it finds no match, array_contains gives NULL if the array holds one.
    if isinstance(element.type, T.IntegralType):
        is_clean = f"NOT array_contains({array}, {2**31 - 1})"
    elif isinstance(element.type, T.StringType):
        is_clean = f"NOT array_contains({array}, '') AND NOT contains(array_join({array}, ' '), '.0')"
    else:
        return cleaned
    return f"if({is_clean}, CAST({array} AS ARRAY<{key}>), {cleaned})"


def loose_id_sql(value: str) -> str:
    """A text id without its padding, leading zeros and letter case."""
    padding = sql.text(r"^[\s\p{Z}]+|[\s\p{Z}]+$")
    bare = f"regexp_replace(regexp_replace({value}, {padding}, ''), '{_WHOLE_NUMBER_WITH_POINT}', '$1')"
    return f"lower(regexp_replace({bare}, '^0+(?=.)', ''))"
