"""Lists that do not come as arrays: in one cell, across columns, or as a map."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from pyspark.sql import types as T

from sparkrec.config.columns import fold_name
from sparkrec.data.ids import id_sql
from sparkrec.data.input import Field
from sparkrec.data.numbers import number_sql
from sparkrec.engine import sql
from sparkrec.errors import InputError

_TEXT_ARRAY = T.ArrayType(T.StringType())
_SCORED_ARRAY = T.ArrayType(T.StructType().add("score", T.DoubleType()).add("item_id", T.StringType()))
_QUOTED = r"""(?<=')[^',\s\]][^']*(?=')|(?<=")[^",\s\]][^"]*(?=")"""
_NO_ITEM = "None|null|NULL|nan|NaN|<NA>"


def as_array(field: Field, *, keeps_gaps: bool = False) -> Field:
    """With `keeps_gaps`, a missing item in a text stays a NULL element, so that the later items keep their slots."""
    if isinstance(field.type, T.ArrayType):
        return field
    if isinstance(field.type, T.MapType):
        return _from_map(field, field.type)
    if isinstance(field.type, T.StringType):
        return _from_cell(field, keeps_gaps)
    raise InputError(
        f"{field.place} is {field.type.simpleString()}, not a list. If each row holds one item, "
        f"name it as the item column: Columns(item={field.name!r}), or --columns item={field.name}."
    )


def check_has_order(field: Field) -> None:
    if field.name in field.spelling.set_columns:
        raise InputError(f"{field.place} holds sets, which have no order. Give lists, with the best item first.")


def _without_wrappers(cell: str) -> str:
    """`[1, 2]` out of `array([1, 2], dtype=int32)`, `tensor([[1, 2]])`, `[np.int64(1), tensor(2)]` or `c(1, 2)`."""
    wrappers = {
        r"(?s)^\s*<tf[.]Tensor:.*?numpy=\s*(.*)>\s*$": "$1",
        # A batch of one list, and then any one list, inside a call.
        r"^\s*[\w.]+\(\[(\[[^\[\]]*\])\][^\[\]]*\)\s*$": "$1",
        r"(?s)^\s*[\w.]+\(\s*(\[.*\])[^\[\]]*\)\s*$": "$1",
        r"np[.]\w+\(([^)]*)\)": "$1",
        r"\b(?:tensor|array)\(([^,()\[]*)[^()\[]*\)": "$1",
        r"(?s)^\s*(?:c|List|Vector|WrappedArray|ArraySeq)\((.*)\)\s*$": "[$1]",
    }
    unwrapped = cell
    for pattern, replacement in wrappers.items():
        unwrapped = sql.substitute(unwrapped, pattern, replacement)
    return f"if(contains({cell}, '('), {unwrapped}, {cell})"


def _from_cell(field: Field, keeps_gaps: bool) -> Field:
    """`a b c`, `a,b,c`, `a|b|c`, or a list as Python, NumPy, PyTorch or JSON prints it."""
    inner = sql.substitute(_without_wrappers(field.sql), r"^\s*[\[({]|[\])}]\s*$")
    unreadable = field.refuse("which is not a whole, plain list of ids such as [30, 10] or 30 10.")

    def each(pattern: str, text: str = "cell_text") -> str:
        return f"regexp_extract_all({text}, {sql.text(pattern)}, 0)"

    is_quoted = sql.matches("cell_text", rf"""^\s*(({_NO_ITEM})[\s,]+)*['"]""")
    # Pairs of item and score, or a list that NumPy or pandas has shortened with an ellipsis.
    is_not_plain = sql.matches("cell_text", r"""^\s*[\[({]|^\s*(['"]).*?\1\s*:|^\s*\d+: |(^|[\s,])[.]{3}""")
    # NumPy and PyTorch print the float 7 as `7.`.
    whole = sql.substitute("cell_text", r"(?<![^\s,])(-?\d+)[.](?![^\s,])", "$1")
    bare = f"if(contains(cell_text, '.'), {whole}, cell_text)"
    quoted, parts, words = each(_QUOTED), each(r"[^\s,;|]([^,;|]*[^\s,;|])?", bare), each(r"\S+", bare)
    if keeps_gaps:
        tokens = each(rf"""'[^']*'|"[^"]*"|{_NO_ITEM}""")
        unquoted = f"if({sql.matches('token', f'^({_NO_ITEM})$')}, NULL, substr(token, 2, length(token) - 2))"
        quoted = f"transform({tokens}, token -> nullif({unquoted}, ''))"
        # The outer bars of `|a|b|` are no gaps.
        trimmed = sql.substitute(bare, r"(?s)^\s*(?:[|](.*)[|]|(.*?))\s*$", "$1$2")
        separator = sql.text(r"\s*[,;|]\s*")
        parts, words = _with_nulls(f"split({trimmed}, {separator})"), _with_nulls(words)
    items = (
        f"CASE WHEN {is_not_plain} THEN {unreadable} WHEN {is_quoted} THEN {quoted} "
        f"WHEN cell_text RLIKE '[,;|]' THEN {parts} ELSE {words} END"
    )
    # The one-element array binds the text, so that it is unwrapped once.
    return field.at(f"transform(array({inner}), cell_text -> {items})[0]", _TEXT_ARRAY)


def _with_nulls(texts: str) -> str:
    return f"transform({texts}, token -> if({sql.is_one_of('token', ['', *_NO_ITEM.split('|')])}, NULL, token))"


def _from_map(field: Field, kind: T.MapType) -> Field:
    """A map of item to score, best first. An item without a score keeps no id, and is counted as such."""
    item = id_sql(field.at("entry.key", kind.keyType))
    score = number_sql(field.at("entry.value", kind.valueType))
    entry = f"struct(0D + {score} AS score, if({score} IS NULL, NULL, {item}) AS item_id)"
    entries = f"sort_array(transform(map_entries({field.sql}), entry -> {entry}), false)"
    return replace(field.at(entries, _SCORED_ARRAY), is_map=True)


def numbered_columns(fields: Iterable[Field]) -> list[list[Field]]:
    """Each family of columns such as `rec_1 ... rec_10`, in numeric order."""
    families: dict[str, dict[int, Field]] = defaultdict(dict)
    for field in fields:
        numbered = re.fullmatch(r"(\D*)(\d+)", fold_name(field.name))
        if numbered and "score" not in numbered[1]:
            families[numbered[1]][int(numbered[2])] = field
    return [[family[n] for n in sorted(family)] for family in families.values() if len(family) > 1]


def wide_list(columns: Sequence[Field], *, keeps_gaps: bool = False) -> Field:
    cells = sql.array(map(id_sql, columns))
    array = columns[0].at(cells if keeps_gaps else f"array_compact({cells})", _TEXT_ARRAY)
    return replace(array, name=f"{columns[0].name} ... {columns[-1].name}")
