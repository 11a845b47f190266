"""Lists the files of a path and reads their lines, for CSV, JSON and TREC files."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import PurePosixPath

from pyspark.sql import DataFrame, DataFrameReader, SparkSession
from pyspark.sql import types as T

from sparkrec.config.source import option_hint
from sparkrec.engine import paths, sql
from sparkrec.errors import InputError

HEAD_WIDTH = 100_000
BYTE_ORDER_MARK = "\ufeff"

_HEAD_LINES = 200
_UNDECODED = "\ufffd"
_SAVE_AS_CSV = "Save the sheet as CSV, or pass pandas.read_excel(path) as the source."
_IS_UTF_16 = "is UTF-16 text. Save it as UTF-8, or set"

_WHOLE_NUMBER, _DAY = r"0|-?[1-9]\d{0,17}", r"\d{4}-\d\d-\d\d"
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"

_RUN = r"^\s*\S+\s+\S+\s+\S+\s+\S+\s+[-+.0-9eE]+\s+\S+"
_JUDGEMENT = r"^\s*\S+\s+Q?[0-9.]+\s+\S+\s+-?\d+\s*$"
_COMMENT = "#"
# How files that are no UTF-8 text begin once they are decoded as such, and what to do about each.
_NOT_TEXT = {
    r"PK\x03\x04.*(\[Content_Types\]|xl/|docProps/|_rels/|opendocument)": f"is a workbook. {_SAVE_AS_CSV}",
    r"PK\x03\x04": "is a ZIP archive, which Spark does not open. Unpack it, or compress the file with gzip.",
    r"\ufffd+\x11\ufffd+\x1a": f"is a workbook. {_SAVE_AS_CSV}",
    r"\x1f\ufffd\x08": "is compressed with gzip. End its name in .gz.",
    r"\ufffd\ufffd.?.?(\x00[^\x00]|[^\x00]\x00)": f"{_IS_UTF_16} {option_hint('encoding', 'UTF-16')}.",
    r"([^\x00]\x00){3}": f"{_IS_UTF_16} {option_hint('encoding', 'UTF-16LE')}.",
    r"(\x00[^\x00]){3}": f"{_IS_UTF_16} {option_hint('encoding', 'UTF-16BE')}.",
    r".{0,16}[\x00-\x08]": "is not text, Parquet or ORC. Save it as one of these, or pass a DataFrame as the source.",
}


@dataclass(frozen=True)
class Head:
    """The first lines that are not blank, each cut to `HEAD_WIDTH`, and what ends a line."""

    lines: list[str]
    line_end: str


def line_options(line_end: str, *, whole_files: bool) -> dict[str, str]:
    """Returns Spark's options for what ends a line. A reader of whole files must be told, or it takes the first end."""
    return {"multiline": "true", "linesep": line_end} if whole_files else {"multiline": "false"}


@dataclass(frozen=True)
class Files:
    """One source's files.

    Attributes:
        path: What Spark is asked to read.
        found: Each file that this stands for.
        options: The options for Spark's reader.
        label: How messages refer to the source.
        text_partitions: The partition columns that must be read as text. As numbers, `model=1.1` and
            `model=1.10` would be one model, and `user_id=007` the user 7.
    """

    spark: SparkSession
    path: str
    found: list[str]
    options: dict[str, str]
    label: str
    text_partitions: list[str]

    def reader(self, defaults: dict[str, str] | None = None, fixed: dict[str, str] | None = None) -> DataFrameReader:
        """The user's options win over `defaults`, but not over `fixed`."""
        return self.spark.read.options(**((defaults or {}) | self.options | (fixed or {})))

    def schema(self, columns: T.StructType) -> T.StructType:
        """The `columns`, and the text partitions as such. Spark adds the other partition columns itself."""
        others = [column for column in columns.fields if column.name not in self.text_partitions]
        return T.StructType([*others, *text_columns(*self.text_partitions).fields])


def find_files(spark: SparkSession, path: str, options: dict[str, str], label: str) -> Files:
    """Lists the files of an absolute path, which may be a file, a folder or a pattern."""
    pattern = paths.as_pattern(spark, path, options)
    found = paths.list_files(spark, pattern, options, recursive=True)
    if not found:
        raise InputError(f"{label}: there is no such file, or it is an empty folder. Check the path.")
    fixed_part = re.sub(r"/[^/]*[*?\[{].*", "", path)
    if pattern == path != fixed_part and _are_partitioned(found, fixed_part):
        # Of `recs/model=*`, Spark would read each folder as a table of its own, and so drop the model.
        options = {"basepath": fixed_part} | options
    if len(found) != len(paths.list_files(spark, pattern, options, recursive=False)):
        # Spark would skip the subfolders without a word.
        return Files(spark, pattern, found, options | {"recursivefilelookup": "true"}, label, [])
    return Files(spark, pattern, found, options, label, _text_partitions(found, options.get("basepath", path)))


def _folders_below(base: str, file: str) -> tuple[str, ...]:
    def parts(path: str) -> tuple[str, ...]:
        return PurePosixPath(re.sub("^[^/]+:(//[^/]*)?", "", path)).parts

    return parts(file)[len(parts(base)) : -1]


def _are_partitioned(files: list[str], base: str) -> bool:
    """Whether every file lies in folders like `name=value`, with the same names."""
    layouts = {tuple(re.sub("=.*", "=", folder) for folder in _folders_below(base, file)) for file in files}
    return len(layouts) == 1 and all(layout and all(name.endswith("=") for name in layout) for layout in layouts)


def _text_partitions(files: list[str], base: str) -> list[str]:
    """Returns the partition columns whose values are neither all plain whole numbers nor all days."""
    values: dict[str, set[str]] = defaultdict(set)
    for folder in {folder for file in files for folder in _folders_below(base, file)}:
        name, equals, value = folder.partition("=")
        if equals and value != _NO_VALUE:
            values[name].add(value)
    return sorted(
        name
        for name, seen in values.items()
        if not any(all(re.fullmatch(form, value) for value in seen) for form in (_WHOLE_NUMBER, _DAY))
    )


def has_wide_characters(files: Files) -> bool:
    """Whether the user has named an encoding that Spark can split into lines only by reading whole files."""
    return re.match("utf.?(16|32)", files.options.get("encoding", ""), re.IGNORECASE) is not None


def _as_lines(files: Files, *, whole_files: bool) -> DataFrame:
    # Spark's text reader takes no encoding, so this is CSV with nothing to split on.
    plain = {"sep": "\x1f", "quote": "", "header": "false"} | line_options("\n", whole_files=whole_files)
    return files.reader(fixed=plain).schema(files.schema(text_columns("line"))).csv(files.path)


def read_lines(files: Files) -> DataFrame:
    """Reads each `line` that is not blank, trimmed, beside the files' partition columns."""
    lines = _as_lines(files, whole_files=has_wide_characters(files))
    trimmed = sql.substitute("line", rf"^[\s{BYTE_ORDER_MARK}]+|\s+$")
    partitions = map(sql.identifier, lines.columns[1:])
    return lines.selectExpr(f"{trimmed} AS line", *partitions).where("line != ''")


def read_head(files: Files) -> Head:
    """Fetches the first lines to the driver, which tells the format from them."""
    rows = _as_lines(files, whole_files=True).selectExpr(f"left(line, {HEAD_WIDTH})").take(_HEAD_LINES)
    lines = [line for row in rows if (line := (row[0] or "").strip(BYTE_ORDER_MARK + "\r")).strip()]
    if not lines:
        raise InputError(f"{files.label}: there are no rows. The file is empty.")
    # Excel for Mac ends each line with a lone CR.
    if "\r" in lines[0].strip():
        parts = [part for line in lines for part in line.split("\r") if part.strip()]
        return Head(parts[:_HEAD_LINES], "\r")
    return Head(lines, "\n")


def check_is_text(head: Head, label: str) -> None:
    for start, what in _NOT_TEXT.items():
        if re.match(start, "\n".join(head.lines[:3]), re.DOTALL):
            raise InputError(f"{label} {what}")


def _not_in_encoding(files: Files) -> str:
    return (
        f"whose bytes are not {files.options.get('encoding', 'UTF-8')}. Save the file as UTF-8, or name its "
        f"encoding, such as Western Windows', with {option_hint('encoding', 'cp1252')}."
    )


def check_decoded(line: str, files: Files) -> None:
    if _UNDECODED in line:
        raise InputError(f"{files.label} starts with {line[:40]!r}, {_not_in_encoding(files)}")


def decoded_sql(value: str, place: str, files: Files) -> str:
    """Returns SQL that refuses undecodable bytes. Spark turns them all into one character, which would merge ids."""
    refusal = sql.refuse(f"{place} holds '", value, f"', {_not_in_encoding(files)}")
    return f"if(contains({value}, {sql.text(_UNDECODED)}), {refusal}, {value})"


def text_columns(*names: str) -> T.StructType:
    return T.StructType([T.StructField(name, T.StringType()) for name in names])


def _without_comments(head: Head) -> list[str]:
    return [line for line in head.lines if not line.lstrip().startswith(_COMMENT)]


def is_trec(head: Head) -> bool:
    """Whether the lines are a TREC file's. Only a constant second field tells them from others without a header."""
    lines = _without_comments(head)
    return bool(lines) and all(
        (re.match(_RUN, line) or re.match(_JUDGEMENT, line)) and line.split()[1] in ("Q0", "0") for line in lines
    )


def read_trec(files: Files, head: Head) -> DataFrame:
    """Reads a TREC run or its judgements. A run goes by its scores, and its ranks and further fields are ignored."""
    is_run = any(len(line.split()) > 4 for line in _without_comments(head)[:1])
    form = "topic Q0 document rank score tag" if is_run else "topic 0 document grade"
    unreadable = sql.refuse(f"{files.label}: the line '", "line", f"' is not of the TREC form '{form}'.")
    words = sql.text(r"\S+")
    fields = f"regexp_extract_all({decoded_sql('line', f'{files.label}: a line', files)}, {words}, 0)"
    checked = f"if({sql.matches('line', _RUN if is_run else _JUDGEMENT)}, {fields}, {unreadable}) AS line"
    lines = read_lines(files).where(f"NOT startswith(line, '{_COMMENT}')")
    partitions = list(map(sql.identifier, lines.columns[1:]))
    number = "line[4] AS score" if is_run else "line[3] AS relevance"
    return lines.selectExpr(checked, *partitions).selectExpr(
        "line[0] AS user_id", "line[2] AS item_id", number, *partitions
    )
