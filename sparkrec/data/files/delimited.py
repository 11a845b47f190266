"""Reads CSV as people save it. The driver has looked at the first lines; the executors read the file, all as text."""

import re

from pyspark.sql import DataFrame

from sparkrec.config.columns import fold_name
from sparkrec.config.spelling import MISSING_IN_CSV, option_hint
from sparkrec.data.files.listing import Files, text_columns
from sparkrec.data.files.sheet import TOTALS, Row, Sheet
from sparkrec.data.files.text import BYTE_ORDER_MARK, decoded_sql, has_wide_characters, line_options, read_lines
from sparkrec.engine import paths, sql
from sparkrec.errors import InputError

ROW_NUMBER = "row_number"

# Up to this size a file gains nothing from being split between tasks.
_SMALL_FILE_BYTES = 64 * 2**20
# So many cells at the start of a line tell a row from prose.
_TELLING_CELLS = 8


def read_sheet(files: Files, sheet: Sheet, line_end: str) -> DataFrame:
    """The rows of data, under the sheet's column names."""
    cells = [f"cell{i}_" for i in range(len(sheet.names))]
    whole_files = _reads_whole_files(files)
    defaults = line_options(line_end, whole_files=whole_files) | {
        "escape": '"',
        "ignoreleadingwhitespace": "true",
        "ignoretrailingwhitespace": "true",
    }
    fixed = {"sep": sheet.separator, "header": "false", "mode": "PERMISSIVE", "columnnameofcorruptrecord": "ragged_"}
    frame = files.reader(defaults, fixed).schema(files.schema(text_columns(*cells, "ragged_"))).csv(files.path)
    partitions = frame.columns[len(cells) + 1 :]
    # The first cell of a file keeps its byte order mark, and with it its quotes.
    unmarked = sql.substitute(cells[0], f'^{BYTE_ORDER_MARK}"?|"$')
    plain = [f"if(startswith({cells[0]}, {sql.text(BYTE_ORDER_MARK)}), {unmarked}, {cells[0]})", *cells[1:]]
    cases = {_is_no_data(sheet, plain): "false"}
    if whole_files and "multiline" not in files.options:
        cases |= _open_quote(sheet, cells, files.label)
    cases |= _other_header(sheet, plain, files.label) | _ragged_row(sheet, files.label)
    is_data = f"CASE {' '.join(f'WHEN {case} THEN {then}' for case, then in cases.items())} ELSE true END"
    values = _decoded(plain, sheet, files)
    numbers = _row_numbers(sheet, files)
    rows = frame.where(is_data).selectExpr(*values, *map(sql.identifier, partitions), *numbers.values())
    return rows.toDF(*sheet.names, *partitions, *numbers)


def _row_numbers(sheet: Sheet, files: Files) -> dict[str, str]:
    """The column that the option `row_number` adds. One task reads the file, so its rows keep their order."""
    if not (name := files.options.get(ROW_NUMBER)):
        return {}
    if len(files.found) > 1:
        raise InputError(f"{files.label} is {len(files.found)} files, but {ROW_NUMBER} numbers the rows of one file.")
    if fold_name(name) in map(fold_name, sheet.names):
        raise InputError(f"{files.label} already has a column {name!r}. Give {ROW_NUMBER} another name, or drop it.")
    return {name: "monotonically_increasing_id() + 1"}


def read_list_lines(files: Files, sheet: Sheet) -> DataFrame:
    """Lines like `7 11 12 13`, whose last column takes the rest of the line."""
    between = r"\s+" if sheet.separator == " " else f" *{re.escape(sheet.separator)} *"
    parts = f"split(line, {sql.text(between)}, {len(sheet.names)})"
    cells = [f"nullif(get({parts}, {i}), '')" for i in range(len(sheet.names))]
    if sheet.separator.strip():
        cells[-1] = f"replace({cells[-1]}, {sql.text(sheet.separator)}, ',')"
    lines = read_lines(files)
    partitions = lines.columns[1:]
    rows = lines.where(f"NOT ({_is_no_data(sheet, cells)})")
    return rows.selectExpr(*_decoded(cells, sheet, files), *map(sql.identifier, partitions)).toDF(
        *sheet.names, *partitions
    )


def _reads_whole_files(files: Files) -> bool:
    """Only then can a quoted value span lines, but one task reads each file."""
    if has_wide_characters(files) or files.options.get(ROW_NUMBER):
        return True
    if "multiline" in files.options:
        return files.options["multiline"].lower() == "true"
    return _largest_file_bytes(files) <= _SMALL_FILE_BYTES


def _largest_file_bytes(files: Files) -> int:
    """Files on this machine's disk take no Spark job."""
    on_disk = (paths.local_path(files.spark, file) for file in files.found)
    sizes = [path.stat().st_size for path in on_disk if path and path.is_file()]
    if len(sizes) == len(files.found):
        return max(sizes)
    return int(files.reader().format("binaryFile").load(files.path).selectExpr("max(length)").collect()[0][0])


def _decoded(cells: list[str], sheet: Sheet, files: Files) -> list[str]:
    places = (f"{files.label}: the column {name!r}" for name in sheet.names)
    return [decoded_sql(cell, place, files) for cell, place in zip(cells, places, strict=True)]


def _is_no_data(sheet: Sheet, cells: list[str]) -> str:
    """Empty rows, titles, the header and totals. Only what they hold tells them: no executor knows a row's number."""

    def is_row(row: Row) -> str:
        padded = [*row, *[""] * len(cells)]
        return " AND ".join(
            f"lower(ifnull({cell}, '')) = lower({sql.text(value)})" for cell, value in zip(cells, padded, strict=False)
        )

    cases = [is_row(row) for row in [[], *sheet.above]]
    if sheet.has_digits[0]:
        cases.append(f"coalesce({sql.is_one_of(f'lower({cells[0]})', TOTALS)}, false)")
    return " OR ".join(f"({case})" for case in cases)


def _open_quote(sheet: Sheet, cells: list[str], label: str) -> dict[str, str]:
    """A quote that is not closed swallows the rows after it, so its cell holds one row's end and the next's start."""
    separator = re.escape(sheet.separator)
    # Java runs out of stack on a repeated group, so a cell is a class of characters, if a rough one for `::`.
    character = r"[^\r\n]" if len(sheet.separator) > 1 else rf"[^\r\n{separator}]"
    no_value = "|".join(map(re.escape, MISSING_IN_CSV))
    # Prose has commas and line breaks too, but no digits where the rows have them.
    first_cells = [
        rf"(?:(?={character}*?\d){character}*?|{no_value}|)" if has_digits else f"{character}*?"
        for has_digits in sheet.has_digits[:_TELLING_CELLS]
    ]
    swallowed = []
    for i, cell in enumerate(cells):
        row_end = rf"^(?:{character}*?{separator}){{{len(cells) - 1 - i}}}(?s:.*?)[\r\n]"
        row_start = "".join(pattern + separator for pattern in first_cells[:i])
        has_rows = sql.matches(cell, rf"{row_end}(?=[^ \r\n]){row_start}")
        swallowed.append(f"((contains({cell}, chr(10)) OR contains({cell}, chr(13))) AND {has_rows})")
    first_line = sql.extract(_joined(sheet, cells), r"^[^\r\n]{0,120}", 0)
    refusal = sql.refuse(
        f"{label}: the row '",
        f'concat({first_line}, "\' in ", _metadata.file_name)',
        " opens a quote that runs on into the following rows. Close the quote; or read each line as one row with "
        f"{option_hint('multiLine', 'false')}; or, if the value does span these lines, set multiLine=true.",
    )
    return {" OR ".join(swallowed): refusal}


def _ragged_row(sheet: Sheet, label: str) -> dict[str, str]:
    refusal = sql.refuse(
        f"{label}: the row '",
        'concat(left(trim(ragged_), 120), "\' in ", _metadata.file_name)',
        f" does not have {len(sheet.names)} cells, one for each column. Fix the row; or name the separator with "
        f"{option_hint('sep', 'X')}; or, if quoted values span lines, set {option_hint('multiLine', 'true')}; or, if "
        f"quotes are plain text here, set {option_hint('quote', '')}.",
    )
    return {"ragged_ IS NOT NULL": refusal}


def _other_header(sheet: Sheet, cells: list[str], label: str) -> dict[str, str]:
    """Spark binds every file's columns by position, so another header would put values in the wrong columns."""
    if not sheet.above:
        return {}
    header = [name.lower() for name in sheet.above[-1] if name and not name.isdecimal()]
    id_names = [name for name in header if fold_name(name).endswith("id") and len(name) > 2]
    names_an_id = " OR ".join(sql.is_one_of(f"lower({cell})", id_names) for cell in cells[:2])
    has_two_names = " AND ".join(sql.is_one_of(f"lower({cell})", header) for cell in cells[-3:][:2])
    refusal = sql.refuse(
        f"{label}: one file has the header '",
        f"coalesce(trim(ragged_), {_joined(sheet, cells)})",
        "', which differs from the others'. Give all files the same columns, or read them as separate sources.",
    )
    return {f"{names_an_id} OR ({has_two_names})": refusal}


def _joined(sheet: Sheet, cells: list[str]) -> str:
    return f"concat_ws({sql.text(sheet.separator)}, {', '.join(cells)})"
