"""Opens sources, applies their row filters, and remembers them for the run's record."""

import logging
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.types import StringType

from sparkrec.config.columns import Columns
from sparkrec.config.source import (
    MISSING_IN_CSV,
    Source,
    SourceLike,
    Spelling,
    as_source,
    check_columns,
    format_by_suffix,
    is_pandas_frame,
)
from sparkrec.data.files.csv import ROW_NUMBER
from sparkrec.data.files.path import Loaded, read_path
from sparkrec.data.in_memory import from_pandas, from_score_dict, set_columns
from sparkrec.data.input import Field, Input, Roles, by_position, check_names, describe_roles, listing
from sparkrec.data.numbers import looks_like_number, number_sql
from sparkrec.data.times import looks_like_date, time_sql, wall_clock_sql
from sparkrec.engine import delta, paths, sql
from sparkrec.engine.errors import explaining_spark_errors, first_sentence
from sparkrec.errors import InputError
from sparkrec.findings.findings import COLUMN_ROLES
from sparkrec.records import Record

log = logging.getLogger(__name__)

_TABLE_NAME = r"(\w+|`[^`]+`)([.](\w+|`[^`]+`)){0,2}"

# RecBole's headers give each column's type, as in `genre:token_seq`. These two are lists apart by spaces.
_LIST_SUFFIXES = (":token_seq", ":float_seq")

_OPERATOR = r"\s*(?:[-+*/%<>=!]+|(?:not\s+)?(?:between|in\s*\())\s*"


class Reader:
    """Opens the sources of one run, and keeps track of how each was read."""

    def __init__(self, spark: SparkSession, columns: Columns | None) -> None:
        self.spark = spark
        self.columns = Columns() if columns is None else columns
        check_columns(self.columns)
        self._opened: list[Input] = []
        self._roles: dict[int, dict[str, list[Field]]] = defaultdict(dict)
        self._named_by_settings: list[str] = []

    @property
    def records(self) -> list[Record]:
        """What a run stores about each source, and how it was read."""
        return [
            given.record | {COLUMN_ROLES: describe_roles(given, self._roles_of(given), self._named_by_settings)}
            for given in self._opened
        ]

    def is_pinned(self) -> bool:
        """Whether every source gives the same rows however often it is read."""
        return all(given.record["version"] is not None for given in self._opened)

    def open(self, role: str, value: SourceLike) -> Input:
        """Loads a source, and applies its row filter."""
        source = as_source(value)
        label = source.label(role)
        log.info("Reading %s", label)
        with source.masking_filter(self.columns), explaining_spark_errors(label):
            loaded = self._load(source, label)
            if ROW_NUMBER in source.reader_options and source.reader_options[ROW_NUMBER] not in loaded.frame.columns:
                raise InputError(f"{label}: the option {ROW_NUMBER} is only for a CSV file with one item in each row.")
            spelling, frame = _spelling(source, loaded), loaded.frame
            if source.where:
                frame = filter_rows(frame, source.where, label, spelling, is_query=loaded.is_query)
            if source.where or loaded.is_query:
                frame = frame.where(sql.BARRIER)
            frame = with_plain_types(frame, label)
            record = {"role": role, **source.describe(), "format": loaded.format, "version": loaded.version}
            rows, fields = by_position(frame, label, spelling)
            self._opened.append(Input(label, rows, fields, source.columns.chosen(), self.columns.chosen(), record))
        return self._opened[-1]

    def remember(self, given: Input, roles: Roles, named_by_settings: Sequence[str] = ()) -> None:
        """Notes how an input, or a part that a split made of it, is read."""
        for role, fields in roles.items():
            self._roles_of(given).setdefault(role, []).extend(fields)
        self._named_by_settings += named_by_settings

    def _roles_of(self, given: Input) -> dict[str, list[Field]]:
        # The parts of a source share its record.
        return self._roles[id(given.record)]

    def check_names(self) -> None:
        """Refuses a column name in `columns` that none of the opened inputs has."""
        check_names(self.columns.chosen(), [(given, self._roles_of(given)) for given in self._opened])

    def _load(self, source: Source, label: str) -> Loaded:
        if is_pandas_frame(source.data):
            return Loaded(from_pandas(self.spark, source.data, label), "pandas", set_columns=set_columns(source.data))
        if isinstance(source.data, Mapping):
            return Loaded(from_score_dict(self.spark, source.data), "dict")
        if source.location is None:
            return Loaded(source.data, "DataFrame", is_query=True)
        if source.format == "table" or (source.format is None and self._is_table(source.location)):
            return self._read_table(source, label)
        return read_path(self.spark, source, self.columns, label)

    def _is_table(self, name: str) -> bool:
        if paths.looks_like_path(name) or not re.fullmatch(_TABLE_NAME, name):
            return False
        if Path(name).is_file():
            return False
        return self._has_table(name) or not (Path(name).exists() or format_by_suffix(name))

    def _has_table(self, name: str) -> bool:
        try:
            return bool(re.fullmatch(_TABLE_NAME, name)) and self.spark.catalog.tableExists(name)
        except PySparkException:
            return False

    def _read_table(self, source: Source, label: str) -> Loaded:
        if not self._has_table(source.data):
            raise InputError(f"{label}: there is no such table in this session's catalog, and no such file.")
        reader = self.spark.read.options(**source.reader_options)
        if not delta.is_catalog_table(self.spark, source.data):
            if source.version is not None:
                raise InputError(f"{label} is not a Delta table, so it has no versions. Leave `version` out.")
            is_view = self.spark.catalog.getTable(source.data).tableType not in ("MANAGED", "EXTERNAL")
            return Loaded(reader.table(source.data), "table", is_query=is_view)
        if source.version is not None:
            frame = reader.option("versionAsOf", source.version).table(source.data)
            return Loaded(delta.resolved(frame), "delta", source.version)
        # Whoever may read a table need not be allowed its history.
        with suppress(PySparkException):
            version = delta.latest_version(self.spark, source.data)
            if (pinned := delta.read_pinned(self.spark, source.data, version, source.reader_options)) is not None:
                return Loaded(delta.resolved(pinned), "delta", version)
        log.info("%s cannot be read at one version, so it is read as it is now", label)
        return Loaded(reader.table(source.data), "delta", is_query=True)


def _spelling(source: Source, loaded: Loaded) -> Spelling:
    """Collects what the options and the first rows say about how the source writes its values."""
    is_csv = loaded.format == "csv"
    # With Spark's own option, the user has named the one word that means a missing value.
    named = source.reader_options.get("nullvalue")
    words = MISSING_IN_CSV if named is None else (named,)
    return replace(
        Spelling.from_options(source.options),
        commas_seen=loaded.has_decimal_commas,
        is_csv=is_csv,
        missing_words=words if is_csv else (),
        set_columns=loaded.set_columns,
        contents=loaded.contents,
    )


def with_plain_types(frame: DataFrame, label: str) -> DataFrame:
    """Takes the collation off text, under which distinct ids could be equal, and splits RecBole's sequences."""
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


def filter_rows(frame: DataFrame, where: str, label: str, spelling: Spelling, *, is_query: bool) -> DataFrame:
    """Keeps the rows that meet `where`. `is_query` says that the frame may join or filter rows, as a view does.

    Spark would compare '0.85' > 0 as integers, and '12/1/2010' < '2011-11-01' as text. So the filter sees such columns
    typed, and the rows that it keeps are still as they were read.
    """
    raw, fields = by_position(frame, label, spelling)
    outline = re.sub(sql.STRING_LITERAL, "''", where)
    typed = [_typed_sql(raw, field, outline) if isinstance(field.type, StringType) else field.sql for field in fields]
    names, kept = [field.name for field in fields], [field.sql for field in fields]
    if is_query and typed != kept:
        raw = raw.where(sql.BARRIER)
    try:
        return raw.selectExpr("*", *typed).toDF(*kept, *names).where(where).select(*kept).toDF(*names).alias("source")
    except AnalysisException as error:
        raise InputError(
            f"{label}: the row filter {where!r} cannot be used: {first_sentence(error)} "
            f"The columns are {listing(fields)}."
        ) from None


def _typed_sql(frame: DataFrame, field: Field, outline: str) -> str:
    """Returns a text column as a number or a time, if the filter's `outline` uses it as one."""
    column = rf"(?:{re.escape(sql.identifier(field.name))}|\b{re.escape(field.name)}\b)"

    def is_used(pattern: str) -> bool:
        return re.search(pattern, outline, re.IGNORECASE) is not None

    if is_used(rf"{column}{_OPERATOR}[-+.]*\d|\b\d[\d.]*{_OPERATOR}{column}"):
        # The cast takes off a collation, under which Spark refuses regular expressions.
        return number_sql(field.at(f"CAST({field.sql} AS STRING)"))
    if not field.spelling.is_csv or not is_used(column) or is_used(rf"{column}\s+(not\s+)?[ri]?like\b"):
        return field.sql
    present = frame.where(f"NOT ({sql.is_one_of(field.sql, field.spelling.missing_words)})")
    sample = [row[0] for row in present.select(field.sql).take(100)]
    if sample and all(map(looks_like_date, sample)):
        return wall_clock_sql(time_sql(frame, field))
    is_ordered = is_used(rf"{column}\s*([-+*/]|<(?!>)|>|between\b)|([-+*/<]|(?<!<)>)=?\s*{column}")
    return number_sql(field) if is_ordered and sample and all(map(looks_like_number, sample)) else field.sql
