"""What CSV, JSON and TREC files have in common: a first look, and an encoding."""

from pyspark.sql import DataFrame, SparkSession

from sparkrec.errors import InputError
from sparkrec.spark import sql
from sparkrec.spec.spelling import option_hint

HEAD_WIDTH = 100_000
_HEAD_LINES = 200
_UNDECODED = "\ufffd"


def line_options(*, whole_files: bool) -> dict[str, str]:
    """A reader of whole files would take the first line end for the only one. A CR before the LF is padding."""
    return {"multiline": "true", "linesep": "\n"} if whole_files else {"multiline": "false"}


def read_lines(spark: SparkSession, path: str, options: dict[str, str], *, whole_files: bool) -> DataFrame:
    """A `line` per row. Spark's text reader takes no encoding, so this is CSV with nothing to split on."""
    plain = {"sep": "\x1f", "quote": "", "header": "false"} | line_options(whole_files=whole_files)
    return spark.read.options(**(options | plain)).schema("line STRING").csv(path)


def read_head(spark: SparkSession, path: str, options: dict[str, str]) -> list[str]:
    lines = read_lines(spark, path, options, whole_files=True).selectExpr(f"left(line, {HEAD_WIDTH})")
    return [line for row in lines.take(_HEAD_LINES) if (line := (row[0] or "").strip("\ufeff\r")).strip()]


def _not_in_encoding(options: dict[str, str]) -> str:
    return (
        f"whose bytes are not {options.get('encoding', 'UTF-8')}. "
        f"Name the file's encoding with {option_hint('encoding', 'cp1252')}."
    )


def check_decoded(line: str, label: str, options: dict[str, str]) -> None:
    if _UNDECODED in line or "\0" in line:
        raise InputError(f"{label} starts with {line[:40]!r}, {_not_in_encoding(options)}")


def decoded_sql(value: str, place: str, options: dict[str, str]) -> str:
    """Spark turns all bytes that it cannot decode into one character, which would merge distinct ids."""
    refusal = sql.refuse(f"{place} holds '", value, f"', {_not_in_encoding(options)}")
    return f"if(contains({value}, {sql.text(_UNDECODED)}), {refusal}, {value})"
