"""Reads a path, in the format that its name or its first lines show."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePosixPath

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from sparkrec.config.columns import ROLES, Columns, default_names, each_name, fold_name
from sparkrec.config.source import Holds, Source, Spelling, format_by_suffix
from sparkrec.config.values import as_list
from sparkrec.data.files.csv import read_list_lines, read_sheet, sheet_with_header, sheet_with_names
from sparkrec.data.files.json import holds_scores, is_json, read_records, read_scores
from sparkrec.data.files.text import Files, Head, check_is_text, find_files, is_trec, read_head, read_trec
from sparkrec.data.input import Field, by_position
from sparkrec.data.times import wall_clock_sql
from sparkrec.engine import delta, paths
from sparkrec.errors import InputError

_MAGIC = {"PAR1": "parquet", "ORC": "orc"}
_INSIDE_A_TABLE = r"(/[^/]*[=*][^/]*|/part-[^/]*)+/?$"
_SVMLIGHT = r"\s*(#.*|[-+]?[\d.]+(\s+qid:\S+)?(\s+\d+:[-+.\w]*)+\s*(#.*)?)"

# In nanoseconds, this is the year 1973. In any other unit, it is no time at all.
_LEAST_NANOS = 10**17
# What follows a column's name in a Parquet footer if it holds times in nanoseconds: without a zone, and in UTC.
_NAIVE_NANOS, _UTC_NANOS = "6C8C121C3C", "6C8C111C3C"
# The byte that comes before each name there.
_BEFORE_A_NAME = "\x18"


@dataclass(frozen=True)
class Loaded:
    """A source's rows, and what reading has shown about it.

    `is_query` says that the frame may join or filter other rows, as a view does. `Spelling` explains the last three.
    """

    frame: DataFrame
    format: str
    version: int | None = None
    is_query: bool = False
    has_decimal_commas: bool = False
    set_columns: tuple[str, ...] = ()
    contents: tuple[tuple[str, Holds], ...] = ()


def read_path(spark: SparkSession, source: Source, shared: Columns, label: str) -> Loaded:
    """Reads a Delta table, or the files of a path."""
    path, options = paths.qualify(spark, source.data), source.reader_options
    root = re.sub(_INSIDE_A_TABLE, "", path)
    if source.format == "delta" or delta.is_table_folder(spark, root, options):
        if root != path and source.format != "delta":
            raise InputError(
                f"{label} lies inside a Delta table, whose files include removed rows. "
                "Name the table's own folder, and pick rows with `where`."
            )
        version = source.version
        if version is None:
            version = delta.latest_version(spark, delta.path_reference(path))
        frame = spark.read.options(**options).option("versionAsOf", version).format("delta").load(path)
        return Loaded(delta.resolved(frame), "delta", version)
    if source.version is not None:
        raise InputError(f"{label} is not a Delta table, so it has no versions. Leave `version` out.")
    files = find_files(spark, path, options, label)
    kind = source.format or _format_by_names(files)
    if kind not in ("parquet", "orc"):
        head = read_head(files)
        magic = None if kind else next((v for k, v in _MAGIC.items() if head.lines[0].startswith(k)), None)
        if not magic or head.lines[0].isprintable():
            return _read_text(files, head, kind, source, shared)
        kind = magic
    time_names = set(map(fold_name, _column_names(source, shared, "timestamp")))

    def may_hold_times(column: str) -> bool:
        return fold_name(column) in time_names or column.lower() in (source.where or "").lower()

    return Loaded(read_columnar(files, kind, may_hold_times), kind)


def _format_by_names(files: Files) -> str | None:
    examples = {format_by_suffix(file): PurePosixPath(file).name for file in files.found}
    if len(examples) > 1:
        raise InputError(
            f"{files.label} holds files of several kinds, such as {' and '.join(map(repr, examples.values()))}. "
            "Pick the right ones with a pattern like folder/*.csv."
        )
    return next(iter(examples))


def _column_names(source: Source, shared: Columns, *roles: str) -> list[str]:
    """Returns every name that a column with one of these roles could have."""
    chosen = shared.chosen() | source.columns.chosen()
    return [name for role in roles for name in (*each_name(chosen.get(role)), *default_names(role))]


def _read_text(files: Files, head: Head, kind: str | None, source: Source, shared: Columns) -> Loaded:
    """Reads text files as JSON, TREC or CSV, going by `kind` or else by their first lines."""
    check_is_text(head, files.label)
    id_names = _column_names(source, shared, "user", "item", "request", "anchor")
    if kind == "json" or (kind is None and is_json(head)):
        if holds_scores(head, id_names, files.label):
            return Loaded(read_scores(files, head), "json")
        return Loaded(read_records(files, head, _column_names(source, shared, *ROLES)), "json")
    names = [str(name) for name in as_list(source.options.get("names", []))]
    if kind == "trec" or (source.format is None and not names and is_trec(head)):
        return Loaded(read_trec(files, head), "trec")
    if not names:
        _check_is_not_svmlight(head, files.label)
        # A shuffled log needs no ids, only its positions and clicks. Nor does an A/B test with a row for each person.
        telling = [*id_names, *_column_names(source, shared, "position", "arm")]
        has_no_user = (shared.chosen() | source.columns.chosen()).get("user", "") is None
        sheet = sheet_with_header(files, head, telling, or_first_line=has_no_user)
    else:
        ends_in_list = fold_name(names[-1]) in map(fold_name, _column_names(source, shared, "items"))
        sheet = sheet_with_names(files, head, names, ends_in_list=ends_in_list)
        # A list in quotes is one cell, as in any CSV file.
        if ends_in_list and not any('"' in line for line in head.lines):
            return Loaded(read_list_lines(files, sheet), "csv")
    return Loaded(
        read_sheet(files, sheet, head.line_end),
        "csv",
        has_decimal_commas=sheet.has_decimal_commas,
        contents=tuple(zip(sheet.names, sheet.contents, strict=True)),
    )


def _check_is_not_svmlight(head: Head, label: str) -> None:
    if all(re.fullmatch(_SVMLIGHT, line) for line in head.lines) and ":" in head.lines[-1]:
        raise InputError(
            f"{label} is in the SVMlight (LETOR) format, which holds features and no item column, and is not read. "
            "Make one table of its labels and your model's scores for the same rows, and evaluate that without a "
            "truth: _, label, qid = sklearn.datasets.load_svmlight_file(path, query_id=True), and then "
            "sparkrec.evaluate(pandas.DataFrame({'qid': qid, 'label': label, 'score': scores}))."
        )


def read_columnar(files: Files, kind: str, may_hold_times: Callable[[str], bool]) -> DataFrame:
    """Reads Parquet or ORC with the columns of all files. By default Spark would take only those of one file."""
    reader = files.reader({"mergeschema": "true"}).format(kind)
    frame = reader.load(files.path)
    if files.text_partitions:
        frame = reader.schema(files.schema(frame.schema)).load(files.path)
    return _with_nanos_as_times(frame, files, may_hold_times) if kind == "parquet" else frame


def _with_nanos_as_times(frame: DataFrame, files: Files, may_hold_times: Callable[[str], bool]) -> DataFrame:
    """Turns pandas' nanosecond columns into times. Spark reads them as plain numbers, which have no time zone."""
    raw, fields = by_position(frame, files.label, Spelling())
    times = [f for f in fields if f.type == T.LongType() and may_hold_times(f.name) and _holds_nanos(raw, f)]
    if not times:
        return frame

    def as_time(field: Field) -> str:
        if _is_marked(files, field.name, _NAIVE_NANOS):
            return wall_clock_sql(f"{field.sql} DIV 1000")
        return f"timestamp_micros({field.sql} DIV 1000)" if _is_marked(files, field.name, _UTC_NANOS) else field.sql

    return raw.selectExpr(*(as_time(f) if f in times else f.sql for f in fields)).toDF(*frame.columns)


def _holds_nanos(frame: DataFrame, field: Field) -> bool:
    return any(row[0] >= _LEAST_NANOS for row in frame.select(field.sql).dropna().take(1))


def _is_marked(files: Files, column: str, mark: str) -> bool:
    """Whether one file's footer has this mark. Spark has no call that tells, so the file is searched as bytes."""
    reader = files.spark.read.options(**{key: value for key, value in files.options.items() if key != "basepath"})
    file = files.found[0]
    if file.lower().endswith((".gz", ".gzip")):
        # The text reader, which needs no memory for the whole file, would try to unpack one with such a name.
        pieces = reader.format("binaryFile").load(paths.escape(file)).selectExpr("content AS value")
    else:
        pieces = reader.text(paths.escape(file), lineSep=_BEFORE_A_NAME)
    return bool(pieces.where(f"contains(binary(value), X'{column.encode().hex()}{mark}')").selectExpr("1").take(1))
