"""What CSV, JSON and TREC files have in common: lines, a look at the first of them, and an encoding."""

import re
from dataclasses import dataclass

from pyspark.sql import DataFrame

from sparkrec.config.spelling import option_hint
from sparkrec.data.files.listing import Files, text_columns
from sparkrec.engine import sql
from sparkrec.errors import InputError

HEAD_WIDTH = 100_000
BYTE_ORDER_MARK = "\ufeff"

_HEAD_LINES = 200
_UNDECODED = "\ufffd"
_SAVE_AS_CSV = "Save the sheet as CSV, or pass pandas.read_excel(path) as the source."
_IS_UTF_16 = "is UTF-16 text. Save it as UTF-8, or set"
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
    """A reader of whole files would take the first line end for the only one. A CR before the LF is padding."""
    return {"multiline": "true", "linesep": line_end} if whole_files else {"multiline": "false"}


def has_wide_characters(files: Files) -> bool:
    """Whether the user has named an encoding that Spark can split into lines only by reading whole files."""
    return re.match("utf.?(16|32)", files.options.get("encoding", ""), re.IGNORECASE) is not None


def _as_lines(files: Files, *, whole_files: bool) -> DataFrame:
    # Spark's text reader takes no encoding, so this is CSV with nothing to split on.
    plain = {"sep": "\x1f", "quote": "", "header": "false"} | line_options("\n", whole_files=whole_files)
    return files.reader(fixed=plain).schema(files.schema(text_columns("line"))).csv(files.path)


def read_lines(files: Files) -> DataFrame:
    """Each `line` that is not blank, without the space round it, and the files' partition columns."""
    lines = _as_lines(files, whole_files=has_wide_characters(files))
    trimmed = sql.substitute("line", rf"^[\s{BYTE_ORDER_MARK}]+|\s+$")
    partitions = map(sql.identifier, lines.columns[1:])
    return lines.selectExpr(f"{trimmed} AS line", *partitions).where("line != ''")


def read_head(files: Files) -> Head:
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
    """Spark turns all bytes that it cannot decode into one character, which would merge distinct ids."""
    refusal = sql.refuse(f"{place} holds '", value, f"', {_not_in_encoding(files)}")
    return f"if(contains({value}, {sql.text(_UNDECODED)}), {refusal}, {value})"
