"""Says which column of an input has which role, and reads any such input as one row for each user and item."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from sparkrec.config.columns import TRUTH_AMOUNTS, is_row_index, suggests
from sparkrec.config.source import Holds
from sparkrec.data.ids import Keys, id_sql
from sparkrec.data.input import Field, Input, Roles, members
from sparkrec.data.numbers import YES_AND_NO, number_sql
from sparkrec.engine import sql
from sparkrec.engine.frames import Schema

# These words, and single letters, are marks as numbers are.
_MARKS = (*YES_AND_NO, "relevant", "irrelevant", "positive", "negative", "like", "dislike", "exact", "substitute")
_NO_HIT = r"^(-.*|0([.]0*)?|false|no|n|f)$"

ITEM_ROWS = Schema(
    "item of a source's row",
    {
        "user": "NULL where the row lacks its user or its request",
        "item": "NULL where the row lacks any of its ids",
        "is_row": "False where the row only stands for an empty array",
    },
    optional={"request": "Where the source tells a user's lists apart"},
)


@dataclass(frozen=True)
class ColumnAmbiguity:
    """A question about an input's columns that must be answered, unless the rows show that it cannot matter.

    Attributes:
        unread: The column in question. Nothing is asked if it holds a single value, or the source's `where` uses it.
        about_numbers: Nothing is asked either if the column's text is names, and not numbers or marks.
        matters_if: An SQL aggregate over the input's rows, in place of those two tests of the column's values.
        confirm: A last test that needs a query of its own. It runs only if the question is still open.
    """

    question: str
    unread: Field | None = None
    about_numbers: bool = False
    matters_if: str | None = None
    confirm: Callable[[], bool] | None = None


@dataclass(frozen=True)
class Layout:
    """Which column has which role.

    Attributes:
        user: Without a user column, it is the request.
        item: With an `array`, it is SQL on one `element` of that. Without an item column, it numbers each list's rows.
        array: The list that each row holds, if it holds one.
        request: What tells a user's lists apart, as one id.
        roles: The user's own columns behind all of these, and those of every other role.
        is_in_listed_order: Whether the array's own order is the ranking.
        unused_score: A score that orders nothing, although the user may expect it to.
    """

    input: Input
    user: Field
    item: Field
    array: Field | None
    request: Field | None = None
    has_user: bool = True
    has_items: bool = True
    roles: Roles = field(default_factory=dict)
    is_in_listed_order: bool = False
    unused_score: Field | None = None
    ambiguities: tuple[ColumnAmbiguity, ...] = ()

    def column(self, role: str) -> Field | None:
        return next(iter(self.roles.get(role, ())), None)

    def with_roles(self, **found: Field | None) -> "Layout":
        """Returns the layout with these roles set. None says that the role was looked for and not found."""
        return replace(self, roles={**self.roles, **{role: [each] if each else [] for role, each in found.items()}})

    def with_ambiguities(self, *ambiguities: ColumnAmbiguity) -> "Layout":
        return replace(self, ambiguities=(*self.ambiguities, *ambiguities))

    @property
    def is_request_named(self) -> bool:
        """Whether the request is the column that the user named, and not one with a default name."""
        return self.request is not None and bool(self.input.find_named("request"))

    def owner(self, keys: Keys) -> dict[str, str]:
        """Returns SQL for the `user` and for any `request`. A row that lacks its request gets a NULL user too."""
        user = id_sql(self.user, keys.user)
        if not (self.request and keys.request):
            return {"user": user}
        request = id_sql(self.request, keys.request)
        return {"user": f"if({request} IS NULL, NULL, {user})", "request": request}

    def owner_sql(self, keys: Keys) -> list[str]:
        return [f"{value} AS {name}" for name, value in self.owner(keys).items()]

    @property
    def id_array(self) -> str:
        """The SQL for the array's ids, without the other fields of its structs."""
        assert self.array is not None
        return f"({self.array.sql})" + self.item.sql.removeprefix("element")

    @property
    def members(self) -> list[Field]:
        return members(self.array) if self.array else []

    def find(self, role: str) -> Field | None:
        """Finds a role's column for each item: in the array's structs, in a parallel array, or beside the list."""
        return self.for_each_item(self.input.find(role, self.members) or self.input.find(role))

    def for_each_item(self, values: Field | None) -> Field | None:
        """Turns an array that is parallel to the list into its value at the item's `place`. Other columns stay."""
        if not (values and self.array and isinstance(values.type, T.ArrayType)) or values.is_member:
            return values
        length, items = (f"greatest(size({array.sql}), 0)" for array in (values, self.array))
        unequal = sql.refuse(
            f"{values.place} must have a value for each item in {self.array.name!r}, but one row has ",
            f"concat({length}, ' for ', {items})",
            ". Fix the row, or name another column.",
        )
        return values.at(f"if({length} = {items}, get({values.sql}, place), {unequal})", values.type.elementType)

    def unread(self) -> list[Field]:
        """Returns the columns of plain values that have no role, including those in the array's structs."""
        read = {(each.name, each.is_member) for fields in self.roles.values() for each in fields}
        inner = [] if self.array and self.array.is_map else self.members
        return [
            each
            for each in self.input.fields + self.input.nested + inner
            if each.holds not in (Holds.LISTS, Holds.OTHER)
            and (each.name, each.is_member) not in read
            and not is_row_index(each.name)
            and not self.input.may_be(each, *TRUTH_AMOUNTS)
        ]

    def likely_times(self) -> list[Field]:
        """Returns the unread columns that, by their type or name, may say when each row's event happened."""
        return [
            each
            for each in self.unread()
            if (each.holds is Holds.TIMES or (suggests("time", each.name) and each.holds is not Holds.WORDS))
            and not (each.is_member or suggests("other time", each.name) or self.input.is_declined("timestamp"))
            and self.input.has_kept(each)
        ]

    def each_item(self) -> DataFrame:
        """Returns the input's frame with a row for each item, on which the SQL of any `unread` column works."""
        frame = self.input.frame
        return frame.selectExpr("*", f"explode({self.array.sql}) AS element") if self.array else frame

    def sort_key_sql(self) -> str | None:
        """Returns SQL for a number that is greatest for the best item, or None if an array's own order counts."""
        if self.is_in_listed_order:
            return None
        rank, score = self.column("rank"), self.column("score")
        if rank:
            return f"0D - {number_sql(rank)}"
        assert score is not None
        # Adding zero turns -0.0 into 0.0, which sorts apart from it.
        return f"0D + {number_sql(score)}"


def item_rows(layout: Layout, frame: DataFrame, keys: Keys, schema: Schema = ITEM_ROWS, **values: str) -> DataFrame:
    """Reads the input's `frame` as `ITEM_ROWS`. `values` has the SQL of any columns that the `schema` adds."""
    if layout.array:
        frame = frame.selectExpr("*", f"posexplode_outer({layout.array.sql}) AS (place, element)")
    owner = layout.owner(keys)
    return schema.select(
        frame,
        **owner,
        item=f"if({owner['user']} IS NULL, NULL, {id_sql(layout.item, keys.item)})",
        is_row="place IS NOT NULL" if layout.array else "true",
        **values,
    )


def open_questions(layout: Layout) -> list[str]:
    """Returns the questions about a layout's columns that its rows leave open."""
    is_per_item = any(ambiguity.unread and ambiguity.unread.is_member for ambiguity in layout.ambiguities)
    return questions_about(layout.input, layout.ambiguities, layout.each_item() if is_per_item else None)


def questions_about(given: Input, ambiguities: Iterable[ColumnAmbiguity], rows: DataFrame | None = None) -> list[str]:
    """Returns the questions that the `rows`, by default the input's, leave open. One query tests them all."""
    ambiguities = [
        ambiguity for ambiguity in ambiguities if not (ambiguity.unread and given.is_filtered_on(ambiguity.unread))
    ]
    if any(ambiguity.unread or ambiguity.matters_if for ambiguity in ambiguities):
        rows = given.frame if rows is None else rows
        _, *are_open = rows.selectExpr("count(*)", *map(_is_open_sql, ambiguities)).collect()[0]
        ambiguities = [ambiguity for ambiguity, is_open in zip(ambiguities, are_open, strict=True) if is_open]
    return [ambiguity.question for ambiguity in ambiguities if ambiguity.confirm is None or ambiguity.confirm()]


def _is_open_sql(ambiguity: ColumnAmbiguity) -> str:
    """Returns an SQL aggregate that is true if the ambiguous column could change the result."""
    field = ambiguity.unread
    if ambiguity.matters_if or field is None:
        return ambiguity.matters_if or "true"
    text = f"lower(trim(string({field.sql})))"
    is_open = f"min(xxhash64({field.sql})) != max(xxhash64({field.sql}))"
    if suggests("grade", field.name):
        # A grade that is 0 in every row says that none is a hit.
        is_open += f" OR bool_and(coalesce({sql.matches(text, _NO_HIT)}, true))"
    if ambiguity.about_numbers and field.holds in (Holds.ANY_TEXT, Holds.WORDS):
        is_mark = f"length({text}) = 1 OR {sql.is_one_of(text, _MARKS)}"
        is_number = f"try_cast(replace({text}, ',', '.') AS DOUBLE) IS NOT NULL OR {is_mark}"
        is_open = f"({is_open}) AND 2 * count_if({is_number}) >= count(nullif({text}, ''))"
    return is_open
