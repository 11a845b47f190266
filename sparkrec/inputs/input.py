"""A source that has been opened, and the look-up of its columns by role."""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from pyspark.sql import DataFrame
from pyspark.sql.types import ArrayType, DataType, StructType

from sparkrec.errors import InputError
from sparkrec.records import Record
from sparkrec.spark import sql
from sparkrec.spec.column_names import suggests_grade
from sparkrec.spec.columns import ROLES, Columns, Name, default_names, each_name, fold_name, matching
from sparkrec.spec.spelling import Spelling


@dataclass(frozen=True)
class Field:
    """A user's column: `sql` reaches it, and `name` is what the user calls it."""

    sql: str
    name: str
    type: DataType
    label: str
    spelling: Spelling
    is_map: bool = False

    @property
    def place(self) -> str:
        return f"{self.label}: the column {self.name!r}"

    def at(self, expression: str, kind: DataType | None = None) -> "Field":
        """The same column, or a part of it, reached another way."""
        return replace(self, sql=expression, type=kind or self.type)

    def refuse(self, reason: str) -> str:
        """SQL that stops the job, and shows the value."""
        return sql.refuse(f"{self.place} holds '", self.sql, f"', {reason}")


def by_position(frame: DataFrame, label: str, spelling: Spelling) -> tuple[DataFrame, list[Field]]:
    """Renames the columns, so that no name of the user's is ever parsed as SQL."""
    fields = [Field(f"c{i}_", f.name, f.dataType, label, spelling) for i, f in enumerate(frame.schema.fields)]
    return frame.toDF(*(field.sql for field in fields)), fields


class Input:
    """`fields` are the frame's columns, and `record` is what a run stores about the source.

    `split` describes the split that made these rows, if one did.
    """

    def __init__(
        self, label: str, frame: DataFrame, spelling: Spelling, own: Columns, shared: Columns, record: Record
    ) -> None:
        self.label = label
        self.record = record
        self.split: Record | None = None
        self.frame, self.fields = by_position(frame, label, spelling)
        self._own, self._shared = own.chosen(), shared.chosen()
        self._asked: set[str] = set()
        self._shared_found: set[str] = set()

    @cached_property
    def nested(self) -> list[Field]:
        """The fields inside structs, with names such as `input.userId`."""
        return [inner for field in self.fields for inner in _nested(field)]

    def as_given(self, frame: DataFrame, *extra: str) -> DataFrame:
        """Rows of this input under the user's column names again."""
        return frame.select(*(f.sql for f in self.fields), *extra).toDF(*(f.name for f in self.fields), *extra)

    def used(self) -> list[Field]:
        """The columns that a role could name, or that may hold grades. The others need not be kept, or be readable."""
        return [
            field
            for field in self.fields
            if self.may_be(field, *ROLES) or suggests_grade(field.name) or isinstance(field.type, StructType)
        ]

    def has_kept(self, field: Field) -> bool:
        """Whether the frame still has a column. After a job's split it has only those that are `used`."""
        return field not in self.fields or field.sql in self.frame.columns

    def may_be(self, field: Field, *roles: str) -> bool:
        """Whether a column has the chosen or a default name of one of these roles."""
        chosen = self._shared | self._own
        names = {fold_name(name) for role in roles for name in (*each_name(chosen.get(role)), *default_names(role))}
        return not names.isdisjoint(map(fold_name, (field.name, field.name.split(".")[-1])))

    def narrowed(self, label: str, frame: DataFrame, split: Record | None = None) -> "Input":
        """Some of this input's rows, as an input of their own."""
        part = copy(self)
        part.label, part.frame, part.split = label, frame, split or self.split
        return part

    def with_names(self, **names: str) -> "Input":
        """This input, as if its source had given these names, by role."""
        named = copy(self)
        named._own = self._own | names
        self._asked.update(names)
        return named

    def chosen(self, role: str) -> dict[str, Name]:
        """The user's word on a role: empty where there is none."""
        return {key: name for key, name in (self._shared | self._own).items() if key == role}

    def is_declined(self, role: str) -> bool:
        """Whether the user has said that there is no such column."""
        return self.chosen(role) == {role: None}

    def is_named(self, field: Field, role: str) -> bool:
        """Whether the user named this very column for the role."""
        names = set(map(fold_name, each_name(self.chosen(role).get(role))))
        return not names.isdisjoint(map(fold_name, (field.name, field.name.split(".")[-1])))

    def names_itself(self, role: str) -> bool:
        """Whether the name for a role was given to this source, and not to the whole job."""
        return bool(self._own.get(role))

    def find_named(self, role: str) -> Field | None:
        """The column that the user named for a role, if this input has it."""
        return next(filter(None, map(self.named, each_name(self.chosen(role).get(role)))), None)

    def find_quietly(self, role: str) -> Field | None:
        """As `find`, but nothing is missing where the input has no such column."""
        if self.is_declined(role) or self.names_itself(role):
            return self.find_named(role)
        return self.find_named(role) or next(filter(None, map(self.named, default_names(role))), None)

    def named(self, name: str, among: Sequence[Field] | None = None) -> Field | None:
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

    def find(self, role: str, among: Sequence[Field] | None = None) -> Field | None:
        """The column by the source's own name for it; else by the job's, or by the default name."""
        self._asked.add(role)
        if role in self._own:
            name = next(iter(each_name(self._own[role])), None)
            found = self.named(name, among) if name else None
            if name and not found and not self._has_anywhere(name):
                raise self.missing(role, name)
            return found
        if role in self._shared:
            name = next(iter(each_name(self._shared[role])), None)
            if not name:
                return None
            if found := self.named(name, among):
                self._shared_found.add(role)
                return found
        return next(filter(None, (self.named(name, among) for name in default_names(role))), None)

    def find_all(self, role: str) -> list[Field]:
        """For a role that may be several columns. A default name is passed over where another role has the column."""
        self._asked.add(role)
        chosen = self._shared | self._own
        found = {name: self.named(name) for name in each_name(chosen.get(role))}
        if any(found.values()) or role in self._own:
            for name in (name for name, field in found.items() if field is None):
                raise self.missing(role, name)
            self._shared_found.add(role)
            return list(filter(None, found.values()))
        if role in chosen and not found:
            return []
        taken = {fold_name(name) for other, names in chosen.items() if other != role for name in each_name(names)}
        defaults = (self.named(name) for name in default_names(role) if fold_name(name) not in taken)
        return list(islice(filter(None, defaults), 1))

    def require(self, role: str) -> Field:
        if found := self.find(role):
            return found
        raise self.missing(role, [*each_name(self.chosen(role).get(role)), *default_names(role)][0])

    def missing(self, role: str, name: str) -> InputError:
        return InputError(
            f"{self.label}: there is no {role} column {str(name)!r}. "
            f"The columns are {listing(self.fields + self.nested)}. "
            f"Name the right one: Columns({role}=...), --columns {role}=NAME, or `columns` in a job file."
        )

    def _has_anywhere(self, name: str) -> bool:
        inner = [member for field in self.fields + self.nested for member in members(field)]
        return bool(self.named(name) or self.named(name, inner))


def _nested(field: Field) -> list[Field]:
    if not isinstance(field.type, StructType):
        return []
    inner = [replace(f, name=f"{field.name}.{f.name}") for f in _struct_fields(field, field.sql, field.type)]
    return [deeper for f in inner for deeper in (f, *_nested(f))]


def _struct_fields(owner: Field, struct: str, kind: StructType) -> list[Field]:
    return [
        replace(owner, sql=f"{struct}.{sql.identifier(f.name)}", name=f.name, type=f.dataType)
        for f in kind.fields
        if "${" not in f.name
    ]


def members(array: Field) -> list[Field]:
    """The fields of an array of structs, as SQL on one `element`."""
    if not isinstance(array.type, ArrayType) or not isinstance(array.type.elementType, StructType):
        return []
    return _struct_fields(array, "element", array.type.elementType)


def listing(fields: Iterable[Field]) -> str:
    return ", ".join(repr(field.name[:60]) for field in islice(fields, 50)) or "none"


def check_shared_names(shared: Columns, inputs: Sequence[Input]) -> None:
    """A name that fits no input is a typo; for relevance, a silent one would make every row a hit."""
    for given in inputs:
        unasked = [(role, name) for role in given._own.keys() - given._asked for name in each_name(given._own[role])]
        for role, absent in sorted(unasked):
            if not given._has_anywhere(absent):
                raise given.missing(role, absent)
    for role, name in shared.chosen().items():
        askers = [given for given in inputs if role in given._asked and role not in given._own]
        if name and askers and not any(role in given._shared_found for given in askers):
            raise askers[0].missing(role, each_name(name)[0])
