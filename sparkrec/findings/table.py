"""A stored table, whose columns follow from the type of its rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from functools import cached_property
from typing import Annotated, Generic, NamedTuple, TypedDict, TypeVar, get_args, get_type_hints

Row = TypeVar("Row", bound=Mapping[str, object], covariant=True)

_SQL_TYPES = {str: "STRING", int: "BIGINT", float: "DOUBLE", bool: "BOOLEAN", date: "DATE", datetime: "TIMESTAMP"}


class Column(NamedTuple):
    sql_type: str
    comment: str


def columns_of(row: type) -> dict[str, Column]:
    """Reads a row type's columns. Each field is `Annotated[type, comment]`; a further word overrules the SQL type."""
    columns = {}
    for name, hint in get_type_hints(row, include_extras=True).items():
        kind, comment, *sql_type = get_args(hint)
        [kind] = [member for member in get_args(kind) or [kind] if member is not type(None)]
        columns[name] = Column(sql_type[0] if sql_type else _SQL_TYPES[kind], comment)
    return columns


class Stamps(TypedDict):
    """The columns that say which run a stored row belongs to."""

    run_id: Annotated[str, "The run"]
    attempt_id: Annotated[str, "The attempt at the run that wrote this row"]
    name: Annotated[str, "The job's name"]
    as_of: Annotated[date, "The date that the run is about"]


STAMPS = columns_of(Stamps)


@dataclass(frozen=True, eq=False)
class Table(Generic[Row]):
    """A stored table. Its `keys` say what a row is about, and with the stamps tell it from another of that name.

    `further` has the columns that the row's type cannot list, since they depend on the run's metrics.
    """

    name: str
    comment: str
    row: type[Row]
    keys: tuple[str, ...]
    further: Mapping[str, Column] = field(default_factory=dict)

    @cached_property
    def columns(self) -> dict[str, Column]:
        return STAMPS | columns_of(self.row) | dict(self.further)

    def with_columns(self, columns: Mapping[str, Column]) -> "Table[Row]":
        return replace(self, further={**self.further, **columns})

    def types(self, *, stamped: bool) -> dict[str, str]:
        return {name: column.sql_type for name, column in self.columns.items() if stamped or name not in STAMPS}
