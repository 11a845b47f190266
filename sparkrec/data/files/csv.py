"""Reads CSV as people save it. The driver looks at the first lines, and the executors read the file."""

import csv
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, product
from statistics import mode

from pyspark.sql import DataFrame

from sparkrec.config.columns import fold_name
from sparkrec.config.source import MISSING_IN_CSV, Holds, option_hint
from sparkrec.data.files.text import (
    BYTE_ORDER_MARK,
    Files,
    Head,
    check_decoded,
    decoded_sql,
    has_wide_characters,
    line_options,
    read_lines,
    text_columns,
)
from sparkrec.data.numbers import YES_AND_NO, looks_like_number, shows_decimal_commas
from sparkrec.data.times import looks_like_date
from sparkrec.engine import paths, sql
from sparkrec.errors import InputError

ROW_NUMBER = "row_number"

# Up to this size a file gains nothing from being split between tasks.
_SMALL_FILE_BYTES = 64 * 2**20
# So many cells at the start of a line tell a row from prose.
_TELLING_CELLS = 8

Row = list[str]

# What the first cell of a row of totals says.
TOTALS = ("total", "totals", "total:", "grand total", "sum")

_SEPARATORS = (",", "::", "\t", ";", "|")
# What Spark trims from a cell. Python's own strip would take a no-break space too.
_PADDING = "".join(map(chr, range(33)))
_NAMES_HINT = option_hint("names", "user_id,item_id,...")


@dataclass(frozen=True)
class Sheet:
    """The layout of a CSV file.

    Attributes:
        separator: What stands between cells.
        names: The columns' names.
        above: The rows that are no data: titles, and the header.
        has_decimal_commas: Whether the first rows leave no doubt that a comma is the decimal mark.
        has_digits: For each column, whether its first values all have a digit, as ids, numbers and times do.
        contents: For each column, what most of its first values are.
    """

    separator: str
    names: list[str]
    above: list[Row]
    has_decimal_commas: bool
    has_digits: list[bool]
    contents: list[Holds]


def sheet_with_header(files: Files, head: Head, id_names: Collection[str], *, or_first_line: bool = False) -> Sheet:
    """Finds the header: the first line with one of the `id_names`, or else, with `or_first_line`, the very first."""
    folded = set(map(fold_name, id_names))
    # A title has spaces between its words, so a space separates only where nothing else does.
    for separators in [[given]] if (given := _given_separator(files)) else [_SEPARATORS, [" "]]:
        rows_by_separator = {separator: _rows(files, head, separator) for separator in separators}
        for line, separator in product(range(len(head.lines)), separators):
            rows = rows_by_separator[separator]
            if _count_names(rows[line], folded):
                return _sheet_under(head, separator, rows, line, files.label)
    check_decoded(head.lines[0], files)
    if or_first_line:
        separator = _given_separator(files) or max(_SEPARATORS, key=lambda each: len(_rows(files, head, each)[0]))
        return _sheet_under(head, separator, _rows(files, head, separator), 0, files.label)
    raise InputError(
        f"{files.label}: there is no user column and no item column. The first line is {head.lines[0][:200]!r}. "
        "If that is the header, name the right columns: Columns(user=..., item=...), --columns user=NAME,item=NAME, "
        f"or `columns` in a job file. If the file has no header, give its columns' names with {_NAMES_HINT}."
    )


def _sheet_under(head: Head, separator: str, rows: list[Row], header: int, label: str) -> Sheet:
    names = [name or f"_c{i}" for i, name in enumerate(rows[header])]
    return _sheet(head, separator, names, rows, header + 1, label)


def sheet_with_names(files: Files, head: Head, names: list[str], *, ends_in_list: bool) -> Sheet:
    """Finds the layout of a file whose columns the user has named. With `ends_in_list`, rows may differ in length."""

    def fit(separator: str) -> tuple[int, int]:
        rows = _rows(files, head, separator)
        return sum(len(row) == len(names) for row in rows), sum(len(row) > 1 for row in rows)

    def list_fit(separator: str) -> tuple[bool, bool]:
        """Of `7 11,12` and `7,11 12`, the separator is the one that leaves the user a single word."""
        users = [row[0] for row in _rows(files, head, separator) if len(row) > 1]
        return bool(users), not any(set(user) & set(" \t,;|") for user in users)

    # Where two fit alike, the comma is the one that stands within values.
    candidates = (*_SEPARATORS[1:], ",", " ") if len(names) > 1 else (",",)
    separator = _given_separator(files) or max(candidates, key=list_fit if ends_in_list else fit)
    rows = _rows(files, head, separator)
    return _sheet(head, separator, names, rows, _rows_above_data(rows, names, files), files.label)


def _rows_above_data(rows: list[Row], names: list[str], files: Files) -> int:
    """Counts the title and header rows of a file with `names`. One cell that equals a name makes no header."""
    folded = set(map(fold_name, names))
    held = [0 if set(_shape(row)) & {"number", "date"} else _count_names(row, folded) for row in rows]
    best = held.index(max(held))
    is_clear = 2 * held[best] > len(names)
    has_header = files.options.get("header", "").lower()
    if has_header == "false":
        return 0
    if is_clear:
        return best + 1
    if has_header == "true":
        return 1
    if held[0] and not any(_count_names(row, folded) for row in rows if row != rows[0]):
        raise InputError(
            f"{files.label}: the first row, {', '.join(map(repr, rows[0]))}, could be a header or data. "
            f"Say whether it is a header with {option_hint('header', 'true')}, or header=false."
        )
    return 0


def _sheet(head: Head, separator: str, names: list[str], rows: list[Row], start: int, label: str) -> Sheet:
    """Makes the layout of a file whose data begins at the row `start`."""
    # In a folder, each file has the titles and the header again.
    titles, sample = rows[: max(start - 1, 0)], [row for row in rows[start:] if row not in rows[:start]]
    shapes = set(map(_shape, sample or titles[-1:]))
    for title in titles:
        if sum(map(bool, title)) >= min(2, len(names)) and _shape(title) in shapes:
            raise InputError(
                f"{label}: the row {separator.join(title)[:200]!r} looks like data, but stands above "
                f"{separator.join(rows[start - 1])[:200]!r}, which looks like the header. Make the header the "
                f"first line. If the file has none, give its columns' names with {_NAMES_HINT}."
            )
    quotes_before = accumulate((line.count('"') for line in head.lines), initial=0)
    # After an odd number of quotes, a line goes on with a value and starts no row.
    starts = [row for row, quotes in zip(rows, quotes_before, strict=False) if quotes % 2 == 0 and row in sample]
    columns = [_values(row[i] for row in starts if i < len(row)) for i in range(len(names))]
    has_digits = [bool(values) and all(re.search(r"\d", value) for value in values) for values in columns]
    has_commas = shows_decimal_commas((cell for row in sample for cell in row), separator)
    return Sheet(separator, names, rows[:start], has_commas, has_digits, list(map(_content, columns)))


def _values(cells: Iterable[str]) -> list[str]:
    return [cell for cell in cells if cell and cell not in MISSING_IN_CSV and cell.lower() not in TOTALS]


def _content(values: Sequence[str]) -> Holds:
    def held(value: str) -> Holds:
        if looks_like_number(value) or value.lower() in YES_AND_NO:
            return Holds.NUMBERS
        if looks_like_date(value):
            return Holds.TIMES
        return Holds.LISTS if re.match(r"([\w.]+\()?\[.*[\])]$", value) else Holds.WORDS

    return mode(map(held, values)) if values else Holds.ANY_TEXT


def _shape(row: Row) -> tuple[str, ...]:
    return tuple(
        "empty" if not cell else "number" if looks_like_number(cell) else "date" if looks_like_date(cell) else "text"
        for cell in row
    )


def _count_names(row: Sequence[str], folded: set[str]) -> int:
    return len(folded & set(map(fold_name, row)))


def _given_separator(files: Files) -> str:
    return files.options.get("sep", "").replace("\\t", "\t")


def _rows(files: Files, head: Head, separator: str) -> list[Row]:
    quote = files.options.get("quote", '"')[:1] or None
    # Python's reader splits on one character only, and before 3.11 it refuses a NUL.
    single = separator if len(separator) == 1 else "\x1f"

    def cells(line: str) -> Row:
        line = line.replace(separator, single).replace("\0", "").replace("\r", "")
        [row] = csv.reader([line], delimiter=single, quotechar=quote, skipinitialspace=True)
        return [cell.strip(_PADDING) for cell in row]

    return list(map(cells, head.lines))


def read_sheet(files: Files, sheet: Sheet, line_end: str) -> DataFrame:
    """Reads the rows of data, under the sheet's column names."""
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
    """Returns SQL for the column that the option `row_number` adds. One task reads the file, so the order holds."""
    if not (name := files.options.get(ROW_NUMBER)):
        return {}
    if len(files.found) > 1:
        raise InputError(f"{files.label} is {len(files.found)} files, but {ROW_NUMBER} numbers the rows of one file.")
    if fold_name(name) in map(fold_name, sheet.names):
        raise InputError(f"{files.label} already has a column {name!r}. Give {ROW_NUMBER} another name, or drop it.")
    return {name: "monotonically_increasing_id() + 1"}


def read_list_lines(files: Files, sheet: Sheet) -> DataFrame:
    """Reads lines like `7 11 12 13`, whose last column takes the rest of the line."""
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
    """Whether one task reads each file whole. Only then can a quoted value span lines."""
    if has_wide_characters(files) or files.options.get(ROW_NUMBER):
        return True
    if "multiline" in files.options:
        return files.options["multiline"].lower() == "true"
    return _largest_file_bytes(files) <= _SMALL_FILE_BYTES


def _largest_file_bytes(files: Files) -> int:
    """Returns the size of the largest file, without a Spark job if the files are local."""
    on_disk = (paths.local_path(files.spark, file) for file in files.found)
    sizes = [path.stat().st_size for path in on_disk if path and path.is_file()]
    if len(sizes) == len(files.found):
        return max(sizes)
    return int(files.reader().format("binaryFile").load(files.path).selectExpr("max(length)").collect()[0][0])


def _decoded(cells: list[str], sheet: Sheet, files: Files) -> list[str]:
    places = (f"{files.label}: the column {name!r}" for name in sheet.names)
    return [decoded_sql(cell, place, files) for cell, place in zip(cells, places, strict=True)]


def _is_no_data(sheet: Sheet, cells: list[str]) -> str:
    """Returns SQL that spots empty rows, titles, the header and totals by their cells, since rows have no numbers."""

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
    """Returns a CASE branch that refuses an unclosed quote, whose cell holds one row's end and the next's start."""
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
    """Returns a CASE branch that refuses a row with too few or too many cells."""
    refusal = sql.refuse(
        f"{label}: the row '",
        'concat(left(trim(ragged_), 120), "\' in ", _metadata.file_name)',
        f" does not have {len(sheet.names)} cells, one for each column. Fix the row; or name the separator with "
        f"{option_hint('sep', 'X')}; or, if quoted values span lines, set {option_hint('multiLine', 'true')}; or, if "
        f"quotes are plain text here, set {option_hint('quote', '')}.",
    )
    return {"ragged_ IS NOT NULL": refusal}


def _other_header(sheet: Sheet, cells: list[str], label: str) -> dict[str, str]:
    """Returns a CASE branch that refuses a file with another header, since Spark binds columns by position."""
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
