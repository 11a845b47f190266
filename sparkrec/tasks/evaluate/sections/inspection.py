"""Users' lists as tables, a table for each user or request."""

from collections.abc import Mapping, Sequence
from itertools import groupby

from sparkrec.errors import ConfigError, suggest
from sparkrec.findings.rows import ListRow
from sparkrec.report.section import Section

Row = Mapping[str, object]

_ITEM_COLUMNS = 3
_LONGEST_CELL = 50
_TITLES = ("title", "name", "description")


def list_sections(rows: Sequence[Row], columns: Sequence[str], asked: Sequence[str]) -> list[Section]:
    """`rows` and `columns` are those of `inspect`. `asked` names the items' columns to show."""
    shown = _item_columns([name for name in columns if name not in ListRow.__annotations__], asked)
    sections = []
    for (user, request), of_list in groupby(rows, lambda row: (row["user_id"], row.get("request_id"))):
        lines = [
            [
                str(row["model"]),
                str(row["position"] or ""),
                str(row["item_id"]),
                _remark(row),
                *(_cell(row[name]) for name in shown),
            ]
            for row in of_list
        ]
        title = f"User {user}" + ("" if request is None else f", request {request}")
        header = ["model", "position", "item", "is", *shown]
        sections.append(Section(title, header, lines, labels=len(header)))
    return sections


def _item_columns(known: Sequence[str], asked: Sequence[str]) -> Sequence[str]:
    for name in (name for name in asked if name not in known):
        hint = suggest(name, known) if known else "The run had no `items`."
        raise ConfigError(f"The items have no column {name!r}. {hint}")
    return asked or sorted(known, key=lambda name: not any(word in name.lower() for word in _TITLES))[:_ITEM_COLUMNS]


def _remark(row: Row) -> str:
    words = ["missed" if row["position"] is None else "hit"] if row["is_relevant"] else []
    return ", ".join([*words, *(["seen"] if row["was_seen"] else [])])


def _cell(value: object) -> str:
    text = ", ".join(map(str, value)) if isinstance(value, list) else "" if value is None else str(value)
    return text if len(text) <= _LONGEST_CELL else f"{text[: _LONGEST_CELL - 3]}..."
