"""Gives each user one value in every segment."""

from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from sparkrec.errors import InputError
from sparkrec.inputs.ids import id_sql
from sparkrec.inputs.input import Field, Input, listing
from sparkrec.prepare.train import Train
from sparkrec.records import EVERYONE
from sparkrec.spark import sql
from sparkrec.spark.cache import Cache
from sparkrec.spark.frames import aggregate
from sparkrec.spec import limits
from sparkrec.spec.columns import is_row_index
from sparkrec.spec.settings import HISTORY

UNKNOWN, AMBIGUOUS = "unknown", "ambiguous"

_HISTORY_BANDS = {100: "100+", 20: "20-99", 5: "5-19", 1: "1-4"}


@dataclass(frozen=True)
class Segments:
    """`table` has `user` and a column per segment; `values` gives each segment's value as SQL."""

    table: DataFrame | None
    train: Train | None
    values: dict[str, str]
    value_count: int

    def attach(self, people: DataFrame) -> DataFrame:
        """Adds `segments`: an array of `segment` and `segment_value`."""
        if not self.values:
            return people
        kept = people.columns
        if self.table is not None:
            people = people.join(self.table.hint("merge"), "user", "left")
        if self.train is not None:
            lengths = self.train.users.selectExpr("user", "size(seen) AS history_length")
            people = people.join(lengths.hint("merge"), "user", "left")
        pairs = {EVERYONE: sql.text(EVERYONE)} | self.values
        each = (f"struct({sql.text(name)} AS segment, {value} AS segment_value)" for name, value in pairs.items())
        return people.selectExpr(*kept, f"{sql.array(each)} AS segments")


def by_segment(frame: DataFrame) -> DataFrame:
    """A row for each segment that the user is in, everyone's included."""
    if "segments" in frame.columns:
        return frame.selectExpr("*", "inline(segments)")
    return frame.selectExpr("*", f"'{EVERYONE}' AS segment", f"'{EVERYONE}' AS segment_value")


def read_segments(
    given: Input | None, names: Sequence[str], train: Train | None, user_key: str, cache: Cache
) -> Segments:
    by_history = HISTORY in names and train is not None and not (given and given.named(HISTORY))
    fields = _fields(given, [name for name in names if name != HISTORY or not by_history]) if given else []
    values = {field.name: f"coalesce(segment{i}, '{UNKNOWN}')" for i, field in enumerate(fields)}
    table, value_count = None, 0
    if given:
        table = cache.keep(_one_value_each(given, fields, user_key))
        value_count = _count_values(table, fields)
    if by_history:
        bands = " ".join(f"WHEN history_length >= {least} THEN '{band}'" for least, band in _HISTORY_BANDS.items())
        values[HISTORY] = f"CASE {bands} ELSE '0' END"
        value_count += len(_HISTORY_BANDS) + 1
    return Segments(table, train if by_history else None, values, value_count)


def _fields(given: Input, names: Sequence[str]) -> list[Field]:
    user = given.require("user")
    fields = [field for field in given.fields if field != user and not is_row_index(field.name)]
    if names:
        found = {name: given.named(name) for name in names}
        for name in (name for name, field in found.items() if field is None):
            raise InputError(f"{given.label}: segment_by has {name!r}, but the columns are {listing(fields)}.")
        fields = list(filter(None, found.values()))
    if not fields:
        raise InputError(f"{given.label}: there is no column to slice by beside the user's.")
    for field in fields:
        if field.name == EVERYONE or [other.name for other in fields].count(field.name) > 1:
            raise InputError(f"{field.place} has a name that another segment has. Rename it.")
        if isinstance(field.type, T.ArrayType | T.MapType | T.StructType):
            raise InputError(f"{field.place} is {field.type.simpleString()}. Pick plain columns with segment_by.")
    return fields


def _one_value_each(given: Input, fields: Sequence[Field], user_key: str) -> DataFrame:
    def value(field: Field) -> str:
        # As ids are spelled, so that the tier 2 is one segment whether a file says 2 or 2.0.
        spelled = id_sql(field) if isinstance(field.type, T.NumericType | T.StringType) else f"string({field.sql})"
        return f"nullif(trim({spelled}), '')"

    rows = given.frame.selectExpr(
        f"{id_sql(given.require('user'), user_key)} AS user", *(f"{value(f)} AS v{i}" for i, f in enumerate(fields))
    )
    settled = (f"if(min(v{i}) != max(v{i}), '{AMBIGUOUS}', min(v{i})) AS segment{i}" for i in range(len(fields)))
    return aggregate(rows.where("user IS NOT NULL"), ["user"], *settled)


def _count_values(table: DataFrame, fields: Sequence[Field]) -> int:
    counts = list(table.selectExpr(*(f"count(DISTINCT segment{i})" for i in range(len(fields)))).collect()[0])
    if sum(counts) > limits.MAX_SEGMENT_VALUES:
        raise InputError(
            f"{fields[counts.index(max(counts))].place} has {max(counts):,} values, and all segments together "
            f"may have {limits.MAX_SEGMENT_VALUES:,}. Group them into bands, or pick columns with segment_by."
        )
    return int(sum(counts))
