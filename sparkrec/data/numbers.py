"""Reads scores, ranks and grades as doubles, also from text with either decimal mark."""

import re
from collections.abc import Iterable

from pyspark.sql import types as T

from sparkrec.config.limits import MAX_K
from sparkrec.config.source import MISSING_IN_CSV, option_hint
from sparkrec.data.input import Field
from sparkrec.engine import sql
from sparkrec.errors import InputError

# Where a number or a time is expected, these words mean a missing one in any source and any letter case.
MISSING_WORDS = f"({', '.join(map(sql.text, sorted({'', *map(str.lower, MISSING_IN_CSV)})))})"

YES_AND_NO = ("true", "false", "yes", "no")

_LEADING_GROUP = "^[-+]?[1-9][0-9]{0,2}"
_EXPONENT = "([eE][-+]?[0-9]+)?$"
_PLAIN = f"^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+){_EXPONENT}"
_DECIMAL_COMMA = f"(^[-+]?[0-9]+|{_LEADING_GROUP}([.][0-9]{{3}})+),[0-9]+{_EXPONENT}"
_GROUPED_BY_COMMAS = f"{_LEADING_GROUP}(,[0-9]{{3}})+([.][0-9]+)?$"
_GROUPED_BY_POINTS = f"{_LEADING_GROUP}([.][0-9]{{3}})+$"
_DOUBTFUL_COMMA = f"{_LEADING_GROUP},[0-9]{{3}}$"
_DOUBTFUL_POINT = f"{_LEADING_GROUP}[.][0-9]{{3}}$"


def looks_like_number(cell: str) -> bool:
    return any(re.match(pattern, cell) for pattern in (_PLAIN, _DECIMAL_COMMA, _GROUPED_BY_COMMAS))


def shows_decimal_commas(cells: Iterable[str], separator: str) -> bool:
    """Whether a file's cells prove that the comma is its decimal mark. Semicolons between cells are a sign of that."""
    numbers = [cell for cell in cells if looks_like_number(cell)]
    commas = [cell for cell in numbers if re.match(_DECIMAL_COMMA, cell)]
    points = [cell for cell in numbers if "." in cell and cell not in commas]
    is_clear = any(separator == ";" or not re.match(_DOUBTFUL_COMMA, cell) for cell in commas)
    return is_clear and all(re.match(_DOUBTFUL_POINT, cell) for cell in points)


def number_sql(field: Field, *, finite: bool = False, if_words: str = "") -> str:
    """Returns SQL for the value as a double, or NULL if it is missing or NaN.

    Text that is no number stops the job, with `if_words` as further advice.
    """
    if isinstance(field.type, T.StringType):
        value = _parse_sql(field, if_words)
    elif isinstance(field.type, T.NumericType | T.BooleanType | T.NullType):
        value = f"CAST({field.sql} AS DOUBLE)"
        if isinstance(field.type, T.FloatType | T.DoubleType):
            value = f"if(isnan({value}), NULL, {value})"
    else:
        raise InputError(f"{field.place} is {field.type.simpleString()}, but must hold numbers.")
    if not finite:
        return value
    infinite = sql.refuse(f"{field.place} holds ", field.sql, ", but its values must be finite.")
    return f"if(abs({value}) = double('inf'), {infinite}, {value})"


def slot_sql(field: Field) -> str:
    """Returns SQL for a position in a list, as a double. Anything but a whole number from 1 stops the job."""
    value = number_sql(field)
    refusal = field.refuse(
        f"but a position is a whole number from 1 to {MAX_K:,}. If the log counts from 0, add 1 to it. Otherwise "
        "mend such rows, or leave them out with `where`."
    )
    return f"if({value} < 1 OR {value} > {MAX_K} OR {value} % 1 != 0, {refusal}, {value})"


def _parse_sql(field: Field, if_words: str) -> str:
    value, spelling = f"trim({field.sql})", field.spelling
    # Among the values of a JSON object, Spark puts NaN and Infinity in quotes.
    word = f"lower(trim(BOTH '\"' FROM {value}))"
    with_comma = f"double(translate({value}, ',.', '.'))"
    with_point = f"double(replace({value}, ',', ''))"
    doubtful = field.refuse(
        "in which the separator could be a decimal mark or a thousands separator. Give the decimal mark as "
        f"{option_hint('decimal', ',')}."
    )
    # The first form that fits wins. A bare cast would take Java's spellings too, and read '7D' as 7.
    forms = {_PLAIN: f"double({value})", _DECIMAL_COMMA: with_comma, _GROUPED_BY_COMMAS: with_point}
    if spelling.decimal == ",":
        forms = {_GROUPED_BY_POINTS: with_comma} | forms
    elif spelling.decimal == ".":
        forms = {_PLAIN: forms[_PLAIN], _GROUPED_BY_COMMAS: with_point}
    elif spelling.commas_seen:
        forms = {_DOUBTFUL_POINT: doubtful, _GROUPED_BY_POINTS: with_comma} | forms
    else:
        forms = {_PLAIN: forms[_PLAIN], _DOUBTFUL_COMMA: doubtful} | forms
    unreadable = field.refuse(f"which is not a number. Fix the value, or leave such rows out with `where`.{if_words}")
    return (
        f"CASE {' '.join(f'WHEN {sql.matches(value, form)} THEN {read}' for form, read in forms.items())} "
        f"WHEN {value} IS NULL OR {word} IN {MISSING_WORDS} THEN NULL "
        f"WHEN {word} RLIKE '^[-+]?inf(inity)?$' THEN double({word}) "
        f"WHEN {word} = 'true' THEN 1D WHEN {word} = 'false' THEN 0D ELSE {unreadable} END"
    )
