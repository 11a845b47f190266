"""Says which role each column of an input got, and refuses a name that fits no column."""

from collections.abc import Mapping, Sequence

from sparkrec.config.columns import Name, each_name, is_row_index
from sparkrec.data.input import Field, Input, Roles, members
from sparkrec.findings.reading import ReadColumn

# Uses of a column that a setting names, and `Columns` does not.
SEGMENT, ITEM_GROUP, ORDER_BY = "segment", "item_group", "order_by"


def describe_reading(given: Input, roles: Roles, named_by_settings: Sequence[str] = ()) -> list[ReadColumn]:
    """A row for each column, and for each field of a struct and of the list's structs."""

    def row(field: Field, name: str) -> ReadColumn:
        holders = (role for role, fields in roles.items() if _key(field) in map(_key, fields))
        role = next(holders, None)
        is_named = role is not None and (given.is_named(field, role) or field.is_called(named_by_settings))
        return ReadColumn(input=given.record["role"], column=name, role=role, named=is_named)

    rows, parents = [], {field.name.rpartition(".")[0] for field in given.nested}
    for field in (field for field in given.fields + given.nested if field.name not in parents):
        rows.append(row(field, field.name))
        if rows[-1]["role"] in ("items", "item"):
            rows += [row(member, f"{field.name}.{member.name}") for member in members(field)]
    return [each for each in rows if each["role"] or not is_row_index(each["column"])]


def _key(field: Field) -> tuple[str, bool]:
    return field.name, field.is_member


def check_names(shared: Mapping[str, Name], read: Sequence[tuple[Input, Roles]]) -> None:
    """A name that fits no input is a typo. For relevance, a silent one would make every row a hit."""
    for given, _ in read:
        for role, names in given.own.items():
            given.check_has(role, each_name(names))
    for role, names in shared.items():
        takers = [given for given, roles in read if role in roles and role not in given.own]
        if names and takers and not any(given.is_settled(role) for given in takers):
            raise takers[0].missing(role, each_name(names)[0])
