"""Finds an input's user, request and items. The items may be in rows, an array, a text, several columns or a map."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from pyspark.sql import types as T

from sparkrec.config.columns import ROLES, fold_name, is_row_index, suggests
from sparkrec.config.source import Holds
from sparkrec.data.ids import as_request, id_sql
from sparkrec.data.input import Field, Input, Roles, listing, members
from sparkrec.data.layout import ColumnAmbiguity, Layout
from sparkrec.data.numbers import number_sql
from sparkrec.engine import sql
from sparkrec.errors import InputError

_ID_TYPES = (T.IntegralType, T.StringType)

_TEXT_ARRAY = T.ArrayType(T.StringType())
_SCORED_ARRAY = T.ArrayType(T.StructType().add("score", T.DoubleType()).add("item_id", T.StringType()))
_QUOTED = r"""(?<=')[^',\s\]][^']*(?=')|(?<=")[^",\s\]][^"]*(?=")"""
_NO_ITEM = "None|null|NULL|nan|NaN|<NA>"


@dataclass(frozen=True)
class Owner:
    """The columns that say which list a row belongs to. Without a user column, each request is its own user."""

    user: Field
    request: Field | None
    has_user: bool
    roles: Roles
    ambiguities: tuple[ColumnAmbiguity, ...]

    def layout(self, given: Input, item: Field, array: Field | None = None) -> Layout:
        return Layout(
            given, self.user, item, array, self.request, self.has_user, roles=self.roles, ambiguities=self.ambiguities
        )


def find_owner(given: Input) -> Owner:
    """Finds the user and the request.

    Beside a user, two possible request columns are only an ambiguity and no error, since many inputs need no request.
    """
    user, defaults = given.find("user"), given.by_default("request")
    is_doubtful = user is not None and len(defaults) > 1
    parts = defaults[:1] if is_doubtful else given.find_all("request")
    request = as_request(parts) if parts else None
    return Owner(
        user or request or given.require("user"),
        request,
        user is not None,
        {"user": [user] if user else [], "request": parts},
        (ColumnAmbiguity(given.which_of("request", defaults)),) if is_doubtful else (),
    )


def find_layout(given: Input, *, is_ranking: bool = False) -> Layout:
    """Finds the columns of an input of users and items.

    With `is_ranking`, a text column beside the user can be the list, since a single item would have no order.
    """
    owner, item, lists = find_owner(given), given.find("item"), given.find("items")
    is_list_chosen = lists is not None and given.is_named(lists, "items")
    if item and not isinstance(item.type, T.ArrayType | T.MapType) and not is_list_chosen:
        return owner.layout(given, item).with_roles(item=item, items=None)
    named = lists or item
    columns = [named] if named else _unnamed_list(given, owner, is_ranking)
    if not columns:
        return owner.layout(given, given.require("item"))
    if is_ranking:
        check_has_order(columns[0])
    if len(columns) > 1:
        array = wide_list(columns, keeps_gaps=is_ranking)
    else:
        array = as_array(columns[0], keeps_gaps=is_ranking)
    assert isinstance(array.type, T.ArrayType)
    member = _item_member(given, array) if members(array) else None
    layout = owner.layout(given, member or array.at("element", array.type.elementType), array)
    return replace(layout, roles={**layout.roles, "items": columns, "item": [member] if member else []})


def _unnamed_list(given: Input, owner: Owner, is_ranking: bool) -> list[Field]:
    """Finds a list that has no known name: numbered columns, or the only array. An ambiguous choice is refused."""
    taken = [field for fields in owner.roles.values() for field in fields]
    free = [field for field in given.fields + given.nested if field not in taken and not is_row_index(field.name)]
    choices = [*numbered_columns(free), *([field] for field in free if field.holds is Holds.LISTS)]
    choices = choices or ([[field] for field in _lists_in_words(given, free)] if is_ranking else [])
    of_ids = [columns for columns in choices if not _is_vector(columns[0])]
    if choices and not of_ids:
        raise InputError(
            f"{choices[0][0].place} looks like a vector of numbers, such as an embedding, and no column holds item "
            "ids. Give each user's recommended items, and not the model's factors. If these really are item ids, "
            f"give {given.answer('items', choices[0][0].name)}."
        )
    by_name = [columns for columns in of_ids if _is_called_a_list(given, columns[0])]
    if len(of_ids) > 1 and len(by_name) != 1:
        first, second, *_ = by_name or of_ids
        raise InputError(
            f"{given.label}: there is no items column 'items', and {_called(first)!r} and {_called(second)!r} could "
            f"each be the list. {_if_list(given, first, second)} {_if_list(given, second, first)}"
        )
    columns = next(iter(by_name or of_ids), [])
    if columns:
        _check_no_rival(given, columns, free)
    return columns


def _lists_in_words(given: Input, free: list[Field]) -> list[Field]:
    """Finds text columns like `a b c`: the only one beside the user, or those named like a list that has no order."""
    others = [field for field in free if not given.may_be(field, "timestamp", "model")]
    texts = [f for f in others if isinstance(f.type, T.StringType) and fold_name(f.name) not in ("score", "rank")]
    if len(others) == 1:
        return texts
    named = [field for field in texts if suggests("list", field.name) and not suggests("item", field.name)]
    has_order = any(given.may_be(field, "rank", "score") for field in others if field not in named)
    return [] if has_order else named


def _is_vector(field: Field) -> bool:
    """Whether an array is an embedding. Under a list's name, floats are ids, as pandas makes them."""
    has_fractions = isinstance(field.type, T.ArrayType) and isinstance(field.type.elementType, T.FractionalType)
    return suggests("vector", field.name) or (has_fractions and not suggests("list", field.name))


def _is_called_a_list(given: Input, field: Field) -> bool:
    return suggests("list", field.name) or any(given.may_be(member, "item") for member in members(field))


def _called(columns: list[Field]) -> str:
    return wide_list(columns).name if len(columns) > 1 else columns[0].name


def _if_list(given: Input, columns: list[Field], rivals: list[Field]) -> str:
    remedy = f"drop {listing(rivals)}" if len(columns) > 1 else f"give {given.answer('items', columns[0].name)}"
    return f"If {_called(columns)!r} is the list of items, {remedy}."


def _check_no_rival(given: Input, columns: list[Field], free: list[Field]) -> None:
    """Refuses to guess the list where another column could hold one item in each row."""
    if any(given.may_be(member, "item") for member in members(columns[0])):
        return
    rivals = [
        field
        for field in free
        if isinstance(field.type, _ID_TYPES)
        and field in given.fields
        and field not in columns
        and not given.may_be(field, *ROLES)
        and (suggests("item", field.name) or not suggests("list", columns[0].name))
    ]
    if rivals:
        rival = max(rivals, key=lambda field: suggests("item", field.name)).name
        raise InputError(
            f"{given.label}: there is no item column 'item_id', and the items could be in {rival!r} or in "
            f"{_called(columns)!r}. If each row holds one item, give {given.answer('item', rival)}. "
            f"{_if_list(given, columns, rivals)}"
        )


def _item_member(given: Input, array: Field) -> Field:
    """Finds the field that holds the item's id in an array of structs."""
    fields = members(array)
    if array.is_map:
        return fields[1]
    if item := given.find("item", fields) or given.named("item_id", fields):
        return item
    # ALS names the id after its own item column, and the other field `rating`.
    others = [field for field in fields if field.name.lower() not in ("rating", "score", "rank", "relevance")]
    if len(others) != 1:
        raise InputError(
            f"{array.place} holds structs of {listing(fields)}. Name the field with the item's id: "
            "Columns(item=...), --columns item=NAME, or `columns` in a job file."
        )
    return others[0]


def as_array(field: Field, *, keeps_gaps: bool = False) -> Field:
    """Reads a column of lists as an array.

    With `keeps_gaps`, a missing item in a text stays a NULL element, so that the later items keep their slots.
    """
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
    """Returns SQL that cuts `[1, 2]` out of `array([1, 2])`, `tensor([[1, 2]])`, `[np.int64(1), 2]` or `c(1, 2)`."""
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
    """Parses `a b c`, `a,b,c`, `a|b|c`, or a list as Python, NumPy, PyTorch or JSON prints it."""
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
    """Sorts a map of item to score, best first. An item without a score loses its id, and is counted as such."""
    item = id_sql(field.at("entry.key", kind.keyType))
    score = number_sql(field.at("entry.value", kind.valueType))
    entry = f"struct(0D + {score} AS score, if({score} IS NULL, NULL, {item}) AS item_id)"
    entries = f"sort_array(transform(map_entries({field.sql}), entry -> {entry}), false)"
    return replace(field.at(entries, _SCORED_ARRAY), is_map=True)


def numbered_columns(fields: Iterable[Field]) -> list[list[Field]]:
    """Returns each family of columns such as `rec_1 ... rec_10`, in numeric order."""
    families: dict[str, dict[int, Field]] = defaultdict(dict)
    for field in fields:
        numbered = re.fullmatch(r"(\D*)(\d+)", fold_name(field.name))
        if numbered and "score" not in numbered[1]:
            families[numbered[1]][int(numbered[2])] = field
    return [[family[n] for n in sorted(family)] for family in families.values() if len(family) > 1]


def wide_list(columns: Sequence[Field], *, keeps_gaps: bool = False) -> Field:
    """Joins numbered columns into one array."""
    cells = sql.array(map(id_sql, columns))
    array = columns[0].at(cells if keeps_gaps else f"array_compact({cells})", _TEXT_ARRAY)
    return replace(array, name=f"{columns[0].name} ... {columns[-1].name}")
