"""Gives each user, item and request id one spelling, whatever type it came in."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from sparkrec.config.source import Spelling
from sparkrec.data.input import BASKET, Field, Input, listing
from sparkrec.engine import sql
from sparkrec.engine.bloom_filter import keeping_users
from sparkrec.errors import InputError

TEXT = "string"

_WHOLE_NUMBER_WITH_POINT = "^(-?[0-9]+)[.]0+$"
# The Latin letters with an accent, and each one's bare letter.
_UNACCENTED = {
    letter: parts[0]
    for letter in map(chr, [*range(0xE0, 0x180), *range(0x1EA0, 0x1F00)])
    if len(parts := unicodedata.normalize("NFD", letter)) > 1 and letter.islower()
}


def key_type(fields: Iterable[Field], literals: Collection[str] = ()) -> str:
    """Returns the SQL type in which ids are compared: an integer type if all are integers, which is faster, or text."""
    kinds = [field.type for field in fields]
    if not all(isinstance(kind, T.IntegralType) for kind in kinds):
        return TEXT
    if not all(re.fullmatch("0|-?[1-9][0-9]{0,17}", literal) for literal in literals):
        return TEXT
    return "bigint" if literals or T.LongType() in kinds else "int"


def id_sql(field: Field, key: str = TEXT) -> str:
    """Returns SQL for the id in the type `key`. A missing id is NULL, and 7.0 is spelled 7."""
    value, kind = field.sql, field.type
    if isinstance(kind, T.IntegralType | T.DateType | T.NullType):
        return f"CAST({value} AS {key})"
    if isinstance(kind, T.StringType | T.VarcharType | T.CharType):
        value = f"CAST({value} AS STRING)"
        # The last character spares most ids the search, and the search spares nearly all the regular expression.
        may_have_point = f"endswith({value}, '0') AND contains({value}, '.0')"
        plain = f"regexp_replace({value}, '{_WHOLE_NUMBER_WITH_POINT}', '$1')"
        in_csv = _csv_cases(field) if field.spelling.is_csv else ""
        return f"CASE {in_csv}WHEN {may_have_point} THEN {plain} WHEN {value} != '' THEN {value} END"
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


def _csv_cases(field: Field) -> str:
    """Returns the CASE branches for what only a CSV cell holds: a word for a missing id, or an id like 8.8E+12."""
    value, pattern = field.sql, r"^-?\d(?:[.,](\d+))?[eE]\+(\d\d)$"
    decimals, exponent = f"length({sql.extract(value, pattern)})", f"int({sql.extract(value, pattern, 2)})"
    number = f"double(replace({value}, ',', '.'))"
    # NumPy writes every digit, and R writes 100000 as 1e+05. A spreadsheet rounds from twelve digits on.
    is_exact = f"({decimals} >= {exponent} AND {exponent} < 15) OR ({decimals} = 0 AND {exponent} < 11)"
    rounded = field.refuse(
        "an id that has lost digits, as when a spreadsheet saves a long number, so that distinct ids have become "
        "equal. Export the file again from its origin, with the ids as text."
    )
    return (
        f"WHEN {sql.is_one_of(value, field.spelling.missing_words)} THEN NULL "
        f"WHEN contains({value}, '+') AND {sql.matches(value, pattern)} "
        f"THEN if(({is_exact}) AND {number} = floor({number}), string(floor({number})), {rounded}) "
    )


def label_sql(field: Field) -> str:
    """Returns SQL for a segment's value, spelled as an id is. No word means a missing one, since NA is a country."""
    return id_sql(replace(field, spelling=Spelling()))


def word_sql(field: Field) -> str:
    """Returns SQL for the name of an arm, an event or a placement. It is NULL where a CSV file marks it as missing."""
    # An arm or a placement without recommendations may well be called None.
    words = [word for word in field.spelling.missing_words if word != "None"]
    value = f"CAST({field.sql} AS STRING)"
    return f"if({sql.is_one_of(value, words)}, NULL, {value})"


def id_array_sql(array: str, element: Field, key: str, *, keeps_missing: bool = False) -> str:
    """Returns SQL for an array's ids. A missing one is dropped, or with `keeps_missing` stays NULL in its place."""
    cleaned = f"transform({array}, element -> {id_sql(element.at('element'), key)})"
    cleaned = cleaned if keeps_missing else f"array_compact({cleaned})"
    # Clean arrays skip the lambda, which is interpreted.
    # Where it finds no match, array_contains gives NULL if the array holds one.
    if isinstance(element.type, T.IntegralType):
        is_clean = f"NOT array_contains({array}, {2**31 - 1})"
    elif isinstance(element.type, T.StringType):
        joined = f"array_join({array}, ' ')"
        is_clean = f"NOT array_contains({array}, '') AND NOT contains({joined}, '.0')"
        if element.spelling.is_csv:
            signs = "|".join(map(re.escape, (".0", "+", *element.spelling.missing_words)))
            is_clean = f"NOT array_contains({array}, '') AND NOT {sql.matches(joined, signs)}"
    else:
        return cleaned
    return f"if({is_clean}, CAST({array} AS ARRAY<{key}>), {cleaned})"


def loose_id_sql(value: str) -> str:
    """Returns SQL for a text id without padding, leading zeros, letter case and accents, to find near misses."""
    padding = sql.text(r"^[\s\p{Z}]+|[\s\p{Z}]+$")
    bare = f"regexp_replace(regexp_replace({value}, {padding}, ''), '{_WHOLE_NUMBER_WITH_POINT}', '$1')"
    accented, plain = (sql.text("".join(letters)) for letters in (_UNACCENTED, _UNACCENTED.values()))
    unaccented = f"translate(lower({bare}), {accented}, {plain})"
    loose = sql.substitute(unaccented, r"^0+(?=.)|[\u0300-\u036f]")
    # Most ids have none of these but letter case, and one search spares them the rest.
    is_plain = sql.matches(value, r"^[1-9A-Za-z][\w:-]*\z")
    return f"if({is_plain}, lower({value}), {loose})"


def probably_in(rows: DataFrame, others: DataFrame, ids: Sequence[str]) -> DataFrame:
    """Keeps the rows whose `ids` are among the `others`, and a few more, by a Bloom filter that needs no shuffle."""
    # The filter is over a column `user`, so each combination of ids poses as one.
    as_user = f"xxhash64({', '.join(ids)}) AS user"
    return keeping_users(others.selectExpr(as_user))(rows.selectExpr(as_user, "struct(*) AS row")).select("row.*")


@dataclass(frozen=True)
class Keys:
    """The SQL types in which ids are compared. Where each user has one list, there is no `request`."""

    user: str
    item: str
    request: str | None = None

    @property
    def unit(self) -> list[str]:
        """The columns that name one list, which is what gets a score. Intervals are clustered by `user` alone."""
        return ["user"] if self.request is None else ["user", "request"]


def find_request(given: Input) -> Field | None:
    """Finds the request, as one id even if it is several columns."""
    parts = given.find_all("request")
    return as_request(parts) if parts else None


def find_basket(given: Input, name: str) -> Field:
    """Finds the column that the setting `basket` names, as an id."""
    if field := given.named(name):
        return _as_id(field)
    raise InputError(
        f"{given.label}: there is no column {name!r} for `{BASKET}`. "
        f"The columns are {listing(given.fields + given.nested)}."
    )


def as_request(parts: Sequence[Field]) -> Field:
    """Joins the request's columns into one id, which is a JSON array if there are several."""
    ids = [_as_id(part) for part in parts]
    if len(ids) == 1:
        return ids[0]
    each = [id_sql(part) for part in ids]
    is_whole = " AND ".join(f"{part} IS NOT NULL" for part in each)
    joined = ids[0].at(f"if({is_whole}, to_json({sql.array(each)}), NULL)", T.StringType())
    return replace(joined, name=" + ".join(part.name for part in parts))


def user_or_guest(user: Field, request: Field, known_user: str = "NULL") -> Field:
    """Makes a request without a user, as of a visitor who is not signed in, a user of its own.

    `known_user` is SQL for the user that other rows give the request.
    """
    guest = f"concat('guest of request ', {id_sql(request)})"
    either = user.at(f"coalesce({id_sql(user)}, {known_user}, {guest})", T.StringType())
    return replace(either, spelling=Spelling())


def _as_id(field: Field) -> Field:
    """Spells a time or a boolean as text, so that it can be an id. An instant is always written in UTC."""
    if isinstance(field.type, T.TimestampType):
        in_utc = f"TIMESTAMP_NTZ '1970-01-01' + make_dt_interval(0, 0, 0, 0.000001) * unix_micros({field.sql})"
        return field.at(f"string({in_utc})", T.StringType())
    if isinstance(field.type, T.TimestampNTZType | T.BooleanType):
        return field.at(f"string({field.sql})", T.StringType())
    return field
