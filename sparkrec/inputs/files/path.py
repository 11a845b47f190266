"""Reads a path, in the format that its name or its first lines show."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from pyspark.sql import DataFrame, SparkSession

from sparkrec.errors import InputError
from sparkrec.inputs.files.delimited import describe_sheet, find_header, read_sheet
from sparkrec.inputs.files.json_records import is_json, read_json
from sparkrec.inputs.files.text import check_decoded, read_head, read_lines
from sparkrec.inputs.files.trec import is_trec, read_trec
from sparkrec.spark import delta, paths
from sparkrec.spec.columns import ROLES, Columns, default_names
from sparkrec.spec.source import Source, format_by_suffix
from sparkrec.spec.values import as_list

# Up to this size a file gains nothing from being split between tasks.
_SMALL_FILE_BYTES = 64 * 2**20
_MAGIC = {"PAR1": "parquet", "ORC": "orc"}
_INSIDE_A_TABLE = r"(/[^/]*[=*][^/]*|/part-[^/]*)+/?$"


@dataclass(frozen=True)
class Loaded:
    frame: DataFrame
    format: str
    version: int | None = None
    has_decimal_commas: bool = False


def read_path(spark: SparkSession, source: Source, shared: Columns, label: str) -> Loaded:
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
        return Loaded(frame, "delta", version)
    if source.version is not None:
        raise InputError(f"{label} is not a Delta table, so it has no versions. Leave `version` out.")
    path = paths.literal(path)
    files = paths.list_files(spark, path, options, recursive=True)
    if not files:
        raise InputError(f"{label}: there is no such file, or it is an empty folder. Check the path.")
    if len(files) != len(paths.list_files(spark, path, options, recursive=False)):
        # Spark would skip the subfolders without a word.
        options["recursivefilelookup"] = "true"
    kind = source.format or _format_by_names(files, label)
    if kind not in ("parquet", "orc"):
        head = read_head(spark, path, options)
        if not head:
            raise InputError(f"{label}: there are no rows. The file is empty.")
        magic = None if kind else next((v for k, v in _MAGIC.items() if head[0].startswith(k)), None)
        if not magic or head[0].isprintable():
            return _read_text(spark, path, source, kind, head, options, shared, label)
        kind = magic
    return Loaded(spark.read.options(**options).format(kind).load(path), kind)


def _format_by_names(files: list[str], label: str) -> str | None:
    examples = {format_by_suffix(file): PurePosixPath(file).name for file in files}
    if len(examples) > 1:
        raise InputError(
            f"{label} holds files of several kinds, such as {' and '.join(map(repr, examples.values()))}. "
            "Pick the right ones with a pattern like folder/*.csv."
        )
    return next(iter(examples))


def _read_text(
    spark: SparkSession,
    path: str,
    source: Source,
    kind: str | None,
    head: list[str],
    options: dict[str, str],
    shared: Columns,
    label: str,
) -> Loaded:
    if kind == "json" or (kind is None and is_json(head)):
        check_decoded(head[0][:2], label, options)
        return Loaded(read_json(spark, path, head, options, label), "json")
    ends_in_cr = "\r" in head[0]
    head = [part for line in head for part in line.split("\r") if part.strip()]
    names = [str(name) for name in as_list(source.options.get("names", []))]
    chosen = [name for name in (shared.chosen() | source.columns.chosen()).values() if name]
    header = find_header(head, names or [*chosen, *(name for role in ROLES for name in default_names(role))])
    if header is None:
        check_decoded(head[0], label, options)
    if kind == "trec" or (source.format is None and header is None and not names and is_trec(head)):
        lines = read_lines(spark, path, options, whole_files=False)
        return Loaded(read_trec(lines, head[0], options, label), "trec")
    separator = options.pop("delimiter", options.get("sep"))
    sheet = describe_sheet(head, header, names, separator and separator.replace("\\t", "\t"))
    sizes = spark.read.options(**options).format("binaryFile").load(path).selectExpr("max(length)")
    # Only a reader of whole files can split UTF-16 into lines, and only the other one splits at a lone CR.
    whole_files = "16" in options.get("encoding", "") or (not ends_in_cr and sizes.collect()[0][0] <= _SMALL_FILE_BYTES)
    frame = read_sheet(spark, path, sheet, options, label, whole_files=whole_files)
    return Loaded(frame, "csv", has_decimal_commas=sheet.has_decimal_commas)
