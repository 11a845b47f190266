"""What the first lines of a CSV file show: its separator, its header, and what its rows look like."""

import csv
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, product
from statistics import mode

from sparkrec.config.columns import fold_name
from sparkrec.config.spelling import MISSING_IN_CSV, Holds, option_hint
from sparkrec.data.files.listing import Files
from sparkrec.data.files.text import Head, check_decoded
from sparkrec.data.numbers import YES_AND_NO, looks_like_number, shows_decimal_commas
from sparkrec.data.times import looks_like_date
from sparkrec.errors import InputError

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
    """The header is the first line that has one of the `id_names`; failing that, with `or_first_line`, the first."""
    folded = set(map(fold_name, id_names))
    # A title has spaces between its words, so a space separates only where nothing else does.
    for separators in [[given]] if (given := _given_separator(files)) else [_SEPARATORS, [" "]]:
        readings = {separator: _rows(files, head, separator) for separator in separators}
        for line, separator in product(range(len(head.lines)), separators):
            rows = readings[separator]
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
    """A file whose columns the user has named. With `ends_in_list`, a row may have any number of cells."""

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
    """A file with `names` may have a header all the same. But one cell that equals a name does not make one."""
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
