"""CSV as people save it. The driver looks at the first lines; the executors read the file, all as text."""

import csv
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame, SparkSession

from sparkrec.inputs.files.text import decoded_sql, line_options
from sparkrec.inputs.numbers import shows_decimal_commas
from sparkrec.spark import sql
from sparkrec.spec.columns import fold_name
from sparkrec.spec.spelling import option_hint

_DELIMITERS = ",;\t|"


@dataclass(frozen=True)
class Sheet:
    """`above` has the rows that are no data: titles, and the header."""

    separator: str
    names: list[str]
    above: list[list[str]]
    has_decimal_commas: bool


def find_header(head: Sequence[str], wanted: Collection[str]) -> int | None:
    """The first line among those that hold the most of the `wanted` column names."""
    folded = set(map(fold_name, wanted))
    held = [len(folded & {fold_name(part) for part in re.split('[,;\t|"]|::', line)}) for line in head]
    return held.index(max(held)) if any(held) else None


def describe_sheet(head: Sequence[str], header: int | None, names: list[str], separator: str | None) -> Sheet:
    """Without a `header` line, the first is taken for it unless there are `names`."""
    start = (0 if names else 1) if header is None else header + 1
    telling = head[start - 1 : start] if start else head[:20]
    separator = separator or _separator("\n".join(telling), _DELIMITERS if start else _DELIMITERS + " ")
    rows = [_cells(line, separator) for line in head]
    return Sheet(
        separator,
        names or [name or f"_c{i}" for i, name in enumerate(rows[start - 1])],
        rows[:start],
        shows_decimal_commas((cell for row in rows[start:] for cell in row), separator),
    )


def _separator(sample: str, delimiters: str) -> str:
    if "::" in sample:
        return "::"
    try:
        return csv.Sniffer().sniff(sample, delimiters).delimiter
    except csv.Error:
        return ","


def _cells(line: str, separator: str) -> list[str]:
    # Python's reader splits on one character only.
    if len(separator) > 1:
        line, separator = line.replace(separator, "\x1f"), "\x1f"
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def read_sheet(
    spark: SparkSession, path: str, sheet: Sheet, options: dict[str, str], label: str, *, whole_files: bool
) -> DataFrame:
    """Only with `whole_files` can a quoted value span lines, but then one task reads each file."""
    cells = [f"cell{i}_" for i in range(len(sheet.names))]
    defaults = line_options(whole_files=whole_files) | {
        "escape": '"',
        "ignoreleadingwhitespace": "true",
        "ignoretrailingwhitespace": "true",
    }
    fixed = {"sep": sheet.separator, "header": "false", "mode": "PERMISSIVE", "columnnameofcorruptrecord": "ragged_"}
    schema = ", ".join(f"{name} STRING" for name in (*cells, "ragged_"))
    frame = spark.read.options(**(defaults | options | fixed)).schema(schema).csv(path)
    partitions = frame.columns[len(cells) + 1 :]
    frame = frame.toDF(*cells, "ragged_", *(f"partition{i}_" for i in range(len(partitions))))
    values = [
        decoded_sql(cell, f"{label}: the column {name!r}", options)
        for cell, name in zip(cells, sheet.names, strict=True)
    ]
    rows = frame.where(_is_data(sheet, cells, label)).selectExpr(*values, *frame.columns[len(cells) + 1 :])
    return rows.toDF(*sheet.names, *partitions)


def _is_data(sheet: Sheet, cells: list[str], label: str) -> str:
    """Rows are told apart by what they hold, since no executor knows a row's number in its file."""
    # The first cell of a file keeps its byte order mark, and with it its quotes.
    first = sql.substitute(cells[0], '^\ufeff"?|"$')
    plain = [f"if(startswith({cells[0]}, {sql.text(chr(0xFEFF))}), {first}, {cells[0]})", *cells[1:]]

    def is_row(row: list[str]) -> str:
        padded = [*row, *[""] * len(cells)]
        return " AND ".join(f"ifnull({c}, '') = {sql.text(v)}" for c, v in zip(plain, padded, strict=False))

    is_above = " OR ".join(f"({is_row(row)})" for row in [[], *sheet.above])
    row = f"concat_ws({sql.text(sheet.separator)}, {', '.join(cells)})"
    ragged = sql.refuse(
        f"{label}: the row '",
        'concat(trim(ragged_), "\' in ", _metadata.file_name)',
        f" does not have {len(cells)} cells, as the header has. Mend the row; or name the separator with "
        f"{option_hint('sep', 'X')}; or, if quoted values span lines, set {option_hint('multiLine', 'true')}.",
    )
    names = sql.array(map(sql.text, sheet.names))
    is_other_header = " AND ".join(f"array_contains({names}, {cell})" for cell in cells[-3:][:2])
    other_header = sql.refuse(
        f"{label}: one file has the header '", row, "', which differs from the others'. Read them apart."
    )
    return (
        f"CASE WHEN {is_above} THEN false WHEN ragged_ IS NOT NULL THEN {ragged} "
        f"WHEN {is_other_header} THEN {other_header} ELSE true END"
    )
