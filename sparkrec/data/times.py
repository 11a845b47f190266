"""Reads times as microseconds since 1970, which mean the same in every session's time zone."""

import re

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from sparkrec.config.dates import COMPACT, EPOCH_UNITS
from sparkrec.config.source import Holds, option_hint
from sparkrec.data.input import Field
from sparkrec.data.numbers import MISSING_WORDS
from sparkrec.engine import sql
from sparkrec.errors import InputError

MICROS_PER_DAY = 86_400_000_000

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = f"({'|'.join(_MONTHS)})[a-z]*[.]?"
_YEAR = r"(\d{4}|\d\d)(?!\d)"
_YEAR_FIRST = r"^(\d{4})[-/.] ?(\d\d?)[-/.] ?(\d\d?)[.]?"
_YEAR_LAST = rf"^(\d\d?)[-/.](\d\d?)[-/.]{_YEAR}"
_DAY_THEN_NAME = rf"^(?:[a-z]+, )?(\d\d?)[-. ]+{_MONTH}[-, ]+{_YEAR}"
_NAME_THEN_DAY = rf"^(?:[a-z]+, )?{_MONTH} (\d\d?),? {_YEAR}"
_DATE = "|".join((_YEAR_FIRST, _YEAR_LAST, _DAY_THEN_NAME, _NAME_THEN_DAY))
_CLOCK = r"^(?:[ t,]+(\d\d?):(\d\d)(:\d\d(?:[.]\d+)?)?\s*([ap]m)?\s*(z|utc|gmt|[+-]\d\d(?::?\d\d)?)?)?$"
_USUAL = r"^\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d([.]\d+)?$"
_COMPACT_PARTS = r"^(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)(\d{3})$"
# A comma after one to three digits may separate thousands.
_NUMBER = r"^-?\d+([.]\d+)?$|^\d{4,},\d+$"
# A day as a spreadsheet counts them.
_SERIAL_1970, _SERIAL_2100 = 25_569, 73_051
_SAMPLE_ROWS = 100


def looks_like_date(cell: str) -> bool:
    return re.match(_DATE, cell.strip().lower()) is not None


def holds_times(frame: DataFrame, field: Field) -> bool:
    """Whether a column holds dates or Unix times, and not durations or hours of the day."""
    if field.holds is Holds.TIMES:
        return True
    is_time = sql.matches(f"lower(trim(string({field.sql})))", rf"{_DATE}|^\d{{8}}|^\d[.]\d+e(9|1\d)$")
    return not frame.where(is_time).isEmpty()


def time_sql(frame: DataFrame, field: Field, zone: str = "UTC") -> str:
    """Returns SQL for the time in microseconds, or NULL if it is missing. A time without an offset is in `zone`."""
    if isinstance(field.type, T.TimestampType):
        return f"unix_micros({field.sql})"
    if isinstance(field.type, T.TimestampNTZType | T.DateType):
        return _instant(f"string(CAST({field.sql} AS TIMESTAMP_NTZ))", sql.text(zone))
    if isinstance(field.type, T.NumericType):
        return _from_number(frame, field, zone)
    if not isinstance(field.type, T.StringType):
        raise InputError(f"{field.place} is {field.type.simpleString()}, but must hold times.")
    value = f"trim({field.sql})"
    unreadable = field.refuse(
        "which is not a time like 2026-09-01 14:30:00, or has its day and month in another order than the other rows. "
        "Fix the value, or leave such rows out with `where`."
    )
    parsed = (
        f"CASE WHEN {sql.matches(value, _USUAL)} THEN {_instant(value, sql.text(zone))} "
        f"WHEN {sql.matches(value, _NUMBER)} THEN {_from_number(frame, field, zone)} "
        f"ELSE {_from_words(field, _day_first(frame, field), zone)} END"
    )
    return f"if({value} IS NULL OR lower({value}) IN {MISSING_WORDS}, NULL, coalesce({parsed}, {unreadable}))"


def wall_clock_sql(micros: str, zone: str = "UTC") -> str:
    """Returns SQL for what a clock in `zone` showed at that time."""
    in_utc = f"TIMESTAMP_NTZ '1970-01-01 00:00:00' + ({micros}) * INTERVAL 1 MICROSECOND"
    return f"convert_timezone('UTC', {sql.text(zone)}, {in_utc})"


def _instant(local: str, zone: str) -> str:
    return f"unix_micros(try_cast(concat({local}, ' ', {zone}) AS TIMESTAMP))"


def _from_number(frame: DataFrame, field: Field, zone: str) -> str:
    """Reads a number as an epoch, as a date like 20260901143000, or as a spreadsheet's count of days.

    In a column of epochs no value is read as a date, since that would put it out of order.
    """
    text = f"trim(string({field.sql}))"
    number = field.sql if isinstance(field.type, T.NumericType) else f"replace({text}, ',', '.')"
    value = f"try_cast({number} AS DECIMAL(28, 6))"
    units = (f"WHEN abs({value}) < {limit} THEN bigint({value} * {unit})" for limit, unit in EPOCH_UNITS.items())
    epoch = f"CASE {' '.join(units)} ELSE {value} DIV 1000 END"
    digits = f"string(floor({value}))"
    is_compact, is_serial = sql.matches(digits, COMPACT), f"{value} BETWEEN {_SERIAL_1970} AND {_SERIAL_2100}"
    forms = frame.where(f"lower({text}) NOT IN {MISSING_WORDS}").selectExpr(
        f"CASE WHEN {is_compact} THEN 'compact' WHEN {is_serial} THEN 'serial' "
        f"WHEN {value} IS NULL THEN 'text' ELSE 'epoch' END AS form"
    )
    sample = [row.form for row in forms.take(_SAMPLE_ROWS)]
    # One stray number must not turn a column of such dates into epochs, centuries away.
    if 2 * sample.count("compact") > len(sample):
        epoch = field.refuse(
            "which is not a time like the other rows' 20260901 or 20260901143000. Fix the value, or leave such rows "
            "out with `where`."
        )
    else:
        others = [form for form in sample if form in ("epoch", "text")]
        others = others or [row.form for row in forms.where("form IN ('epoch', 'text')").take(1)]
        if others[:1] == ["epoch"]:
            return epoch
    compact = sql.substitute(f"rpad({digits}, 17, '0')", _COMPACT_PARTS, "$1-$2-$3 $4:$5:$6.$7")
    no_such_day = field.refuse("which is not a time: there is no such day. Fix the value.")
    serial = wall_clock_sql(f"bigint(round(({value} - {_SERIAL_1970}) * 86400)) * 1000000")
    return (
        f"CASE WHEN {value} IS NULL THEN NULL "
        f"WHEN {is_compact} THEN coalesce({_instant(compact, sql.text(zone))}, {no_such_day}) "
        f"WHEN {is_serial} THEN {_instant(f'string({serial})', sql.text(zone))} ELSE {epoch} END"
    )


def _day_first(frame: DataFrame, field: Field) -> bool | None:
    """The order that the first telling row shows. A later row that contradicts it is no valid date."""
    if field.spelling.day_first is not None:
        return field.spelling.day_first
    value = f"trim({field.sql})"
    first, second = (f"try_cast({sql.extract(value, _YEAR_LAST, group)} AS INT)" for group in (1, 2))
    is_other_form = f"{first} IS NULL AND lower({value}) NOT IN {MISSING_WORDS}"
    telling = frame.where(f"{first} > 12 OR {second} > 12 OR {is_other_form}").selectExpr(f"{first} > 12")
    return next((row[0] for row in telling.take(1)), None)


def _from_words(field: Field, day_first: bool | None, zone: str) -> str:
    value = f"lower(trim({field.sql}))"

    def reordered(pattern: str, order: str) -> str:
        return sql.substitute(value, f"{pattern}.*", order)

    numeric = reordered(_YEAR_LAST, "$3-$1-$2" if day_first is False else "$3-$2-$1")
    if day_first is None:
        doubtful = field.refuse(
            f"which could have the day or the month first. Say which with {option_hint('day_first', 'true')}."
        )
        # No country that writes dates with points puts the month first.
        is_clear = sql.matches(value, r"^\d+[.]|^0?(\d+)[-/]0?\1[-/]")
        numeric = f"if({is_clear}, {numeric}, {doubtful})"
    month_name = sql.extract(value, rf"{_MONTH}[-, ]+\d")
    month = f"string(array_position({sql.array(map(sql.text, _MONTHS))}, {month_name}))"
    date = (
        f"CASE WHEN {sql.matches(value, _YEAR_FIRST)} THEN {reordered(_YEAR_FIRST, '$1-$2-$3')} "
        f"WHEN {sql.matches(value, _YEAR_LAST)} THEN {numeric} "
        f"WHEN {sql.matches(value, _DAY_THEN_NAME)} THEN replace({reordered(_DAY_THEN_NAME, '$3-M-$1')}, 'M', {month}) "
        f"WHEN {sql.matches(value, _NAME_THEN_DAY)} THEN replace({reordered(_NAME_THEN_DAY, '$3-M-$2')}, 'M', {month}) "
        "END"
    )
    # Two-digit years run from 1970 to 2069.
    date = sql.substitute(sql.substitute(date, r"^([0-6]\d-)", "20$1"), r"^(\d\d-)", "19$1")
    rest = sql.substitute(value, _DATE)
    hour, minute, second, half, offset = (f"nullif({sql.extract(rest, _CLOCK, group)}, '')" for group in range(1, 6))
    hour = f"CASE {half} WHEN 'am' THEN int({hour}) % 12 WHEN 'pm' THEN int({hour}) % 12 + 12 ELSE int({hour}) END"
    clock = f"coalesce(concat({hour}, ':', {minute}, coalesce({second}, ':00')), '00:00:00')"
    instant = _instant(f"concat({date}, ' ', {clock})", f"coalesce(upper({offset}), {sql.text(zone)})")
    return f"if({sql.matches(rest, _CLOCK)}, {instant}, NULL)"
