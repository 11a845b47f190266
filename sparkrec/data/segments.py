"""Gives each user or request one value in every segment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from sparkrec.config import limits
from sparkrec.config.columns import is_row_index
from sparkrec.data.ids import TEXT, Keys, id_sql, label_sql, user_or_guest
from sparkrec.data.input import SEGMENT, Field, Input, Roles
from sparkrec.data.shape import find_owner
from sparkrec.engine import sql
from sparkrec.engine.frames import aggregate
from sparkrec.errors import InputError
from sparkrec.records import EVERYONE

UNKNOWN, AMBIGUOUS = "unknown", "ambiguous"


@dataclass(frozen=True)
class SegmentTable:
    """A table of segment values, with one row for each key that it is joined `by`.

    `columns` has the column of each segment, and a list that the table lacks gets the value `otherwise`.
    """

    rows: DataFrame
    by: list[str]
    columns: Mapping[str, str]
    otherwise: str = UNKNOWN


@dataclass(frozen=True)
class Segments:
    """All segments of a run. `given` is the one of the `tables` that comes from the input `segments`."""

    tables: tuple[SegmentTable, ...] = ()
    given: SegmentTable | None = None
    value_count: int = 0

    @property
    def values(self) -> dict[str, str]:
        """Each segment's value as SQL."""
        return {
            name: f"coalesce({column}, '{table.otherwise}')"
            for table in self.tables
            for name, column in table.columns.items()
        }

    @property
    def columns(self) -> list[str]:
        """What `attach` adds. Without segments there is nothing, which spares every row a column."""
        return ["segments"] if self.tables else []

    def attach(self, units: DataFrame) -> DataFrame:
        """Adds `segments`: an array of `segment` and `segment_value`."""
        if not self.tables:
            return units
        joined = units
        for table in self.tables:
            joined = joined.join(table.rows.hint("merge"), table.by, "left")
        pairs = {EVERYONE: sql.text(EVERYONE)} | self.values
        each = (f"struct({sql.text(name)} AS segment, {value} AS segment_value)" for name, value in pairs.items())
        return joined.selectExpr(*units.columns, f"{sql.array(each)} AS segments")

    def spread(self, attached: DataFrame) -> DataFrame:
        """A row for each `segment` and `segment_value` that a row is in, everyone's included."""
        if self.tables:
            return attached.selectExpr("*", "inline(segments)")
        return attached.selectExpr("*", f"'{EVERYONE}' AS segment", f"'{EVERYONE}' AS segment_value")


def segment_roles(given: Input, names: Sequence[str], *, by_request: bool) -> Roles:
    """Finds the ids of the input `segments`, and its segment columns: those that are named, or else all the others."""
    owner = find_owner(given)
    ids = {**owner.roles, **({} if by_request or not owner.has_user else {"request": []})}
    others = [f for f in given.fields if f not in (*ids["user"], *ids["request"]) and not is_row_index(f.name)]
    return ids | {SEGMENT: list(filter(None, map(given.named, names))) or others}


def segments_of_input(given: Input, names: Sequence[str], keys: Keys) -> SegmentTable:
    """Reads the input `segments` as a table with one row for each user or request."""
    owner, fields = find_owner(given), segment_roles(given, names, by_request=bool(keys.request))[SEGMENT]
    ids = {"user": id_sql(owner.user, keys.user)}
    if owner.request and keys.request:
        if keys.user == TEXT:
            ids["user"] = id_sql(user_or_guest(owner.user, owner.request))
        ids = (ids if owner.has_user else {}) | {"request": id_sql(owner.request, keys.request)}
    if not fields:
        raise InputError(f"{given.label}: there is no segment column, only the user column.")
    for field in fields:
        if [other.name for other in fields].count(field.name) > 1:
            raise InputError(f"{field.place} has a name that another segment has. Rename it.")
    columns = {field.name: f"segment{i}" for i, field in enumerate(fields)}
    rows = given.frame.selectExpr(
        *(f"{value} AS {name}" for name, value in ids.items()),
        *(f"{value_sql(field)} AS {columns[field.name]}" for field in fields),
    )
    return one_value_each(rows, list(ids), columns)


def value_sql(field: Field) -> str:
    """Returns SQL for a segment's value as text."""
    if field.name == EVERYONE:
        raise InputError(f"{field.place} has a name that another segment has. Rename it.")
    if isinstance(field.type, T.ArrayType | T.MapType | T.StructType):
        raise InputError(f"{field.place} is {field.type.simpleString()}. Pick plain columns with segment_by.")
    # As ids are spelled, so that the tier 2 is one segment whether a file says 2 or 2.0.
    spelled = label_sql(field) if isinstance(field.type, T.NumericType | T.StringType) else f"string({field.sql})"
    return f"nullif(trim({spelled}), '')"


def one_value_each(rows: DataFrame, by: list[str], columns: Mapping[str, str]) -> SegmentTable:
    """Groups the rows by their key. A key with several values of a segment gets the value `ambiguous`."""
    settled = (f"if(min({name}) != max({name}), '{AMBIGUOUS}', min({name})) AS {name}" for name in columns.values())
    return SegmentTable(aggregate(rows.where(f"{by[0]} IS NOT NULL"), by, *settled), by, columns)


def count_values(tables: Sequence[SegmentTable]) -> int:
    """Counts the values of all segments, and refuses more than the limit."""
    counts: dict[str, int] = {}
    for table in tables:
        found = table.rows.selectExpr(*(f"count(DISTINCT {name})" for name in table.columns.values())).collect()[0]
        counts |= dict(zip(table.columns, found, strict=True))
    if sum(counts.values()) > limits.MAX_SEGMENT_VALUES:
        most = max(counts, key=counts.__getitem__)
        raise InputError(
            f"The segment {most!r} has {counts[most]:,} values, and all segments together may have "
            f"{limits.MAX_SEGMENT_VALUES:,}. Group them into bands, or pick columns with segment_by."
        )
    return sum(counts.values())
