"""An opened source, and the look-up of which of its columns has which role.

The end of the file notes where rows came from, such as a split. That note is kept in every column's metadata, which
outlasts filters, projections, joins and Parquet files.
"""

import json
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkrec.config.columns import (
    Name,
    can_share_a_column,
    default_names,
    each_name,
    fold_name,
    is_row_index,
    matching,
)
from sparkrec.config.identity import row_filter_rule
from sparkrec.config.source import Holds, Spelling
from sparkrec.data.questions import setting
from sparkrec.engine import sql
from sparkrec.errors import InputError, noting, raise_faults
from sparkrec.findings.findings import ReadColumn
from sparkrec.records import Record

# Uses of a column that a setting names, and `Columns` does not.
SEGMENT, ITEM_GROUP, ORDER_BY, BASKET = "segment", "item_group", "order_by", "basket"

_KEY = "sparkrec.origin"

_HELD_BY_TYPE = {
    (T.NumericType, T.BooleanType): Holds.NUMBERS,
    (T.DateType, T.TimestampType, T.TimestampNTZType): Holds.TIMES,
    (T.ArrayType, T.MapType): Holds.LISTS,
}


@dataclass(frozen=True)
class Field:
    """One column of an input. `sql` is the expression that reads it, and `name` is what the user calls it."""

    sql: str
    name: str
    type: T.DataType
    label: str
    spelling: Spelling
    is_map: bool = False

    @property
    def place(self) -> str:
        """The words with which a message names this column."""
        return f"{self.label}: the column {self.name!r}"

    @property
    def holds(self) -> Holds:
        """The kind of values in the column. For a CSV file's text, its first rows tell."""
        if isinstance(self.type, T.StringType):
            return dict(self.spelling.contents).get(self.name, Holds.ANY_TEXT)
        return next((held for types, held in _HELD_BY_TYPE.items() if isinstance(self.type, types)), Holds.OTHER)

    @property
    def is_member(self) -> bool:
        """Whether this is a field of the structs in an array."""
        return self.sql.startswith("element.")

    def is_called(self, names: Iterable[str]) -> bool:
        return not set(map(fold_name, names)).isdisjoint(map(fold_name, (self.name, self.name.split(".")[-1])))

    def at(self, expression: str, kind: T.DataType | None = None) -> "Field":
        """Returns this column with another SQL expression, such as one for a part of it."""
        return replace(self, sql=expression, type=kind or self.type)

    def refuse(self, reason: str) -> str:
        """Returns SQL that stops the job with a message that shows this column's value."""
        return sql.refuse(f"{self.place} holds '", self.sql, f"', {reason}")


def by_position(frame: DataFrame, label: str, spelling: Spelling) -> tuple[DataFrame, list[Field]]:
    """Renames the columns, so that no name of the user's is ever parsed as SQL."""
    fields = [Field(f"c{i}_", f.name, f.dataType, label, spelling) for i, f in enumerate(frame.schema.fields)]
    return frame.toDF(*(field.sql for field in fields)), fields


# For each role that was looked for in an input, the columns that have it.
Roles = Mapping[str, Sequence[Field]]


@dataclass(frozen=True, eq=False)
class Input:
    """A source's rows, and what the user has said of its columns. Looking up a role goes by names alone.

    Attributes:
        fields: The frame's columns.
        own: The names that the user gave to this source, by role.
        shared: Those given to the whole job.
        record: What a run stores about the source.
        split: The split that made these rows, if one did.
    """

    label: str
    frame: DataFrame
    fields: list[Field]
    own: Mapping[str, Name]
    shared: Mapping[str, Name]
    record: Record
    split: Record | None = None

    @cached_property
    def nested(self) -> list[Field]:
        """The fields inside structs, with names such as `input.userId`."""
        return [inner for field in self.fields for inner in _nested(field)]

    @property
    def names(self) -> dict[str, Name]:
        """The names that hold for this input, by role."""
        return {**self.shared, **self.own}

    def as_given(self, frame: DataFrame, *extra: str) -> DataFrame:
        """Returns rows of this input under the user's own column names."""
        return frame.select(*(f.sql for f in self.fields), *extra).toDF(*(f.name for f in self.fields), *extra)

    def has_kept(self, field: Field) -> bool:
        """Whether the frame still has a column. After a job's split it lacks those that no role could read."""
        return field not in self.fields or field.sql in self.frame.columns

    def narrowed(self, label: str, frame: DataFrame, split: Record | None = None) -> "Input":
        """Returns some of this input's rows as an input of their own."""
        return replace(self, label=label, frame=frame, split=split or self.split)

    def naming(self, **names: Name) -> "Input":
        """Returns this input as if the user had also named these columns for it."""
        return replace(self, own={**self.own, **names})

    def may_be(self, field: Field, *roles: str) -> bool:
        """Whether a column has the chosen or a default name of one of these roles."""
        return field.is_called(name for role in roles for name in (*self._names_of(role), *default_names(role)))

    def is_declined(self, role: str) -> bool:
        """Whether the user has said that there is no such column."""
        return role in self.names and self.names[role] is None

    def is_named(self, field: Field, role: str) -> bool:
        """Whether the user named this very column for the role."""
        return field.is_called(self._names_of(role))

    def is_settled(self, role: str) -> bool:
        """Whether the user has named a column of this input for the role, or said that it has none."""
        return self.is_declined(role) or any(map(self.has_anywhere, self._names_of(role)))

    def role_given_to(self, field: Field, but: str) -> str | None:
        """Returns another role that the user gave this column, if that keeps it from being the default for `but`."""
        if self.record["format"] == "trec":
            # These files have no header, so the columns' names are our own.
            return None
        others = (role for role in self.names if role != but and not can_share_a_column(role, but))
        return next((role for role in others if self.is_named(field, role)), None)

    def is_filtered_on(self, field: Field) -> bool:
        """Whether the source's `where` picks rows by this column's values."""
        without_texts = re.sub(sql.STRING_LITERAL, "", self.record["where"] or "").replace("`", "")
        # Leaving out the missing values says nothing about the others.
        return (
            re.search(rf"(?<!\w){re.escape(field.name)}(?!\w|\s+is\s+not\s+null)", without_texts, re.IGNORECASE)
            is not None
        )

    def answer(self, role: str, name: Name) -> str:
        """Spells the setting that gives a column a role, for this input alone if it could mislead the others."""
        others = (
            default for other in ("rank", "score", "relevance") if other != role for default in default_names(other)
        )
        is_taken = not set(map(fold_name, others)).isdisjoint(map(fold_name, each_name(name)))
        if not (is_taken or role in self.names):
            return setting(role, name)
        return setting(role, name, self.key)

    @property
    def key(self) -> str:
        """What a flag calls this input."""
        return "recs" if self.record["role"] == "recommendations" else str(self.record["role"])

    def option(self, name: str, value: str) -> str:
        """An option of this source as the user would type it, in Python and as a flag."""
        return f"Source(..., options={ {name: value}!r}) or --option {shlex.quote(f'{self.key}.{name}={value}')}"

    def named(self, name: str, among: Sequence[Field] | None = None) -> Field | None:
        """Finds the column of this name `among` some, or by default among all columns and then in structs."""
        fields = self.fields if among is None else among
        found = [fields[i] for i in matching(name, [field.name for field in fields])]
        if not found and among is None:
            names = [field.name if "." in name else field.name.split(".")[-1] for field in self.nested]
            found = [self.nested[i] for i in matching(name, names)]
        if len(found) > 1:
            raise InputError(
                f"{self.label}: the columns {listing(found)} could each be {str(name)!r}. "
                "Give the exact name of the right one in `columns`, or rename the others."
            )
        return found[0] if found else None

    def find_named(self, role: str, among: Sequence[Field] | None = None) -> list[Field]:
        """Returns the columns that the user named for a role.

        An input may lack a name that was given for the whole job, but not one that was given for the input itself.
        """
        found = {name: self.named(name, among) for name in self._names_of(role)}
        if role in self.own or any(found.values()):
            self.check_has(role, found)
        return list(filter(None, found.values()))

    def check_has(self, role: str, names: Iterable[str]) -> None:
        """Refuses a name for a role that fits none of the columns."""
        for name in names:
            if not self.has_anywhere(name):
                raise self.missing(role, name)

    def by_default(self, role: str, among: Sequence[Field] | None = None) -> list[Field]:
        """Returns the columns with a default name of a role, unless the user has named or declined that role."""
        if role in self.own or self.is_settled(role):
            return []
        found = filter(None, (self.named(name, among) for name in default_names(role)))
        return [field for field in found if not self.role_given_to(field, but=role)]

    def find_all(self, role: str, among: Sequence[Field] | None = None) -> list[Field]:
        """Returns the columns that have a role. There are several only where the user has named them."""
        if len(defaults := self.by_default(role, among)) > 1:
            raise InputError(self.which_of(role, defaults))
        return self.find_named(role, among) or defaults

    def find(self, role: str, among: Sequence[Field] | None = None) -> Field | None:
        return next(iter(self.find_all(role, among)), None)

    def find_roles(self, *roles: str) -> Roles:
        """Finds the columns of several roles, and asks in one message about all that are ambiguous."""
        points: list[str] = []
        found = {}
        for role in roles:
            with noting(points, InputError):
                found[role] = self.find_all(role)
        raise_faults(points, error=InputError)
        return found

    def require(self, role: str) -> Field:
        if found := self.find(role):
            return found
        raise self.missing(role, [*self._names_of(role), *default_names(role), role][0])

    def which_of(self, role: str, fields: Sequence[Field]) -> str:
        """Words the question of which of several columns has a role."""
        answers = " ".join(f"For {field.name!r}, give {self.answer(role, field.name)}." for field in fields)
        return f"{self.label}: the columns {listing(fields)} could each be the {role}. {answers}"

    def missing(self, role: str, name: str) -> InputError:
        """Returns the error for a role that no column has."""
        if self.is_declined(role):
            return InputError(
                f"{self.label} needs a column for the {role}, but Columns({role}=None) says that there is none. Drop "
                f"that setting, or name one of {listing(self.fields + self.nested)}."
            )
        if (field := self.named(name)) and (other := self.role_given_to(field, but=role)):
            return InputError(
                f"{field.place} is named as the {other}, so it is not used as the {role}. If it is both, give "
                f"{self.answer(role, field.name)}. Otherwise name the right one of {listing(self.fields)}, for this "
                f"input alone: {setting(role, 'NAME', self.key)}."
            )
        return InputError(
            f"{self.label}: there is no {role} column {str(name)!r}. "
            f"The columns are {listing(self.fields + self.nested)}. "
            f"Name the right one: Columns({role}=...), --columns {role}=NAME, or `columns` in a job file."
        )

    def has_anywhere(self, name: str) -> bool:
        """Whether a column has this name, or a field of a struct, also within an array."""
        inner = [member for field in self.fields + self.nested for member in members(field)]
        return bool(self.named(name) or self.named(name, inner))

    def _names_of(self, role: str) -> list[str]:
        return each_name(self.names.get(role))


def _nested(field: Field) -> list[Field]:
    if not isinstance(field.type, T.StructType):
        return []
    inner = [replace(f, name=f"{field.name}.{f.name}") for f in _struct_fields(field, field.sql, field.type)]
    return [deeper for f in inner for deeper in (f, *_nested(f))]


def _struct_fields(owner: Field, struct: str, kind: T.StructType) -> list[Field]:
    return [
        replace(owner, sql=f"{struct}.{sql.identifier(f.name)}", name=f.name, type=f.dataType)
        for f in kind.fields
        if "${" not in f.name
    ]


def members(array: Field) -> list[Field]:
    """Returns the fields of an array of structs, as SQL on one `element`."""
    if not isinstance(array.type, T.ArrayType) or not isinstance(array.type.elementType, T.StructType):
        return []
    return _struct_fields(array, "element", array.type.elementType)


def listing(fields: Iterable[Field]) -> str:
    return ", ".join(repr(field.name[:60]) for field in islice(fields, 50)) or "none"


def describe_roles(given: Input, roles: Roles, named_by_settings: Sequence[str] = ()) -> list[ReadColumn]:
    """Returns the role of each column, including the fields of structs, as a run stores and shows it."""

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
    """Refuses a column name that fits no input. A mistyped relevance would otherwise make every row a hit."""
    for given, _ in read:
        for role, names in given.own.items():
            given.check_has(role, each_name(names))
    for role, names in shared.items():
        takers = [given for given, roles in read if role in roles and role not in given.own]
        if names and takers and not any(given.is_settled(role) for given in takers):
            raise takers[0].missing(role, each_name(names)[0])


def with_origin(frame: DataFrame, origin: Mapping[str, object]) -> DataFrame:
    """Notes on each column how the rows were made. `origin` has scoring rules by name, and replaces any older note."""
    note, fields = {_KEY: json.dumps(origin, sort_keys=True)}, frame.schema.fields
    places = [f"c{i}" for i in range(len(fields))]
    noted = (F.col(place).alias(f.name, metadata=f.metadata | note) for place, f in zip(places, fields, strict=True))
    return frame.toDF(*places).select(*noted)


def origin_of(given: Input, rule: str) -> object:
    """Returns what the note of `with_origin` says of one scoring rule, or None."""
    notes = (json.loads(field.metadata[_KEY]) for field in given.frame.schema.fields if _KEY in field.metadata)
    return next((note[rule] for note in notes if rule in note), None)


def filter_rule(given: Input) -> str | None:
    """Returns the input's row filter, joined to that of the events which `split` made it from."""
    filters = (origin_of(given, "truth_filter"), row_filter_rule(given.record))
    return " AND ".join(str(each) for each in filters if each) or None
