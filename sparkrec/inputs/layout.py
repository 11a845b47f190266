"""Which columns of an input hold its users and items."""

from dataclasses import dataclass
from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from sparkrec.errors import InputError
from sparkrec.inputs.ids import id_sql
from sparkrec.inputs.input import Field, Input, listing, members
from sparkrec.inputs.keys import Keys
from sparkrec.inputs.lists import as_array, check_has_order, wide_list
from sparkrec.inputs.numbers import number_sql
from sparkrec.inputs.request import find_request
from sparkrec.spark import sql
from sparkrec.spec.column_names import suggests_item, suggests_list
from sparkrec.spec.columns import ROLES, each_name, fold_name, is_row_index

_ID_TYPES = (T.IntegralType, T.StringType)
_PLAIN_TYPES = (T.NumericType, T.StringType, T.BooleanType, T.DateType, T.TimestampType, T.TimestampNTZType)


@dataclass(frozen=True)
class Layout:
    """With an `array`, each row holds a list and `item` is SQL on one `element` of it.

    Without a user column, `user` is the request. Without an item column, `item` numbers each list's rows.
    """

    input: Input
    user: Field
    item: Field
    array: Field | None
    request: Field | None = None
    has_user: bool = True
    has_items: bool = True

    @property
    def is_request_named(self) -> bool:
        """Whether the request is the column that the user named, and not one with a default name."""
        names = each_name(self.input.chosen("request").get("request"))
        return self.request is not None and any(map(self.input.named, names))

    def owner(self, keys: Keys) -> dict[str, str]:
        """SQL for the `user` and, where there is one, the `request`. A row without its request has no user either."""
        user = id_sql(self.user, keys.user)
        if not (self.request and keys.request):
            return {"user": user}
        request = id_sql(self.request, keys.request)
        return {"user": f"if({request} IS NULL, NULL, {user})", "request": request}

    def owner_sql(self, keys: Keys) -> list[str]:
        return [f"{value} AS {name}" for name, value in self.owner(keys).items()]

    @property
    def id_array(self) -> str:
        """The array's ids, without the other fields of its structs."""
        assert self.array is not None
        return f"({self.array.sql})" + self.item.sql.removeprefix("element")

    def find(self, role: str) -> Field | None:
        """A column that describes one item: in the array's structs, in an array of the same length, or beside it."""
        if not self.array:
            return self.input.find(role)
        found = self.input.find(role, members(self.array)) or self.input.find(role)
        if found and found not in members(self.array) and isinstance(found.type, T.ArrayType):
            return self._in_step(found)
        return found

    def find_order(self, role: str) -> Field | None:
        """The rank or the score of each `element` of the array. One value for a whole list orders nothing."""
        assert self.array is not None
        found = None if self.array.is_map else self.find(role)
        if found is None or found not in self.input.fields + self.input.nested:
            return found
        if not self.input.is_named(found, role):
            return None
        raise InputError(
            f"{found.place} is named as the {role}, but is no array with a value for each item in {self.array.name!r}, "
            f"and so cannot order it. To take the lists as they stand, give this source Columns({role}=None)."
        )

    def _in_step(self, values: Field) -> Field:
        """Of an array beside the list, the value at the item's `place`."""
        assert self.array is not None
        assert isinstance(values.type, T.ArrayType)
        length, items = (f"greatest(size({array.sql}), 0)" for array in (values, self.array))
        unequal = sql.refuse(
            f"{values.place} must have a value for each item in {self.array.name!r}, but one row has ",
            f"concat({length}, ' for ', {items})",
            ". Mend it, or name another column.",
        )
        return values.at(f"if({length} = {items}, get({values.sql}, place), {unequal})", values.type.elementType)

    def unread(self, *, in_structs: bool = True) -> list[Field]:
        """The columns of plain values that are no part of the user, the request or the item."""
        ids = " ".join(field.sql for field in (self.user, self.request, self.item, self.array) if field)
        inner = members(self.array) if self.array and in_structs and not self.array.is_map else []
        return [
            field
            for field in self.input.fields + self.input.nested + inner
            if isinstance(field.type, _PLAIN_TYPES) and field.sql not in ids and not is_row_index(field.name)
        ]

    def each_item(self) -> DataFrame:
        """The input's frame with a row per item, on which the SQL of any `unread` column works."""
        frame = self.input.frame
        return frame.selectExpr("*", f"explode({self.array.sql}) AS element") if self.array else frame

    def element_score_sql(self) -> str | None:
        """As `score_sql`, for the `element` at a `place` of the array. None where the list stands in its order."""
        rank, score = self.find_order("rank"), self.find_order("score")
        if rank:
            return f"0D - {number_sql(rank)}"
        return f"0D + {number_sql(score)}" if score and self.input.is_named(score, "score") else None

    def rival_score(self) -> Field | None:
        """A score that does not order the lists, although the user may expect it to. It must agree with what does."""
        given, find = self.input, self.find_order if self.array else self.input.find
        rank, score = find("rank"), find("score")
        if not score or (rank and given.is_named(rank, "rank")):
            return None
        is_named = given.is_named(score, "score")
        is_passed_over = is_named if rank else self.array is not None and not is_named
        return score if is_passed_over else None

    def score_sql(self) -> str:
        """A number by which the best item is the greatest."""
        if rank := self.input.find("rank"):
            self.input.find("score")
            return f"0D - {number_sql(rank)}"
        if score := self.input.find("score"):
            # Adding zero turns -0.0 into 0.0, which sorts apart from it.
            return f"0D + {number_sql(score)}"
        raise InputError(
            f"{self.input.label}: nothing says which item comes first, and Spark keeps no row order. "
            f"The columns are {listing(self.input.fields)}. Name one as the rank or the score: "
            "Columns(score=...), --columns score=NAME, or `columns` in a job file."
        )


def item_rows(layout: Layout, frame: DataFrame, keys: Keys, *extra: str) -> DataFrame:
    """A row per user and item of the input's `frame`. `is_row` is false where one stands for an empty array."""
    if layout.array:
        frame = frame.selectExpr("*", f"posexplode_outer({layout.array.sql}) AS (place, element)")
    user = layout.owner(keys)["user"]
    return frame.selectExpr(
        *layout.owner_sql(keys),
        f"if({user} IS NULL, NULL, {id_sql(layout.item, keys.item)}) AS item",
        f"{'place IS NOT NULL' if layout.array else 'true'} AS is_row",
        *extra,
    )


class Owner(NamedTuple):
    """Whose a row is. Without a user column, each request is its own user."""

    user: Field
    request: Field | None
    has_user: bool


def find_owner(given: Input) -> Owner:
    user, request = given.find("user"), find_request(given)
    return Owner(user or request or given.require("user"), request, user is not None)


def find_layout(given: Input, *, is_ranking: bool = False) -> Layout:
    """With `is_ranking`, the only column beside the user is taken for the list: one item has no order."""
    user, request, has_user = find_owner(given)
    item, lists = given.find("item"), given.find("items")
    is_list_chosen = lists is not None and bool(given.chosen("items"))
    if item and not isinstance(item.type, T.ArrayType | T.MapType) and not is_list_chosen:
        return Layout(given, user, item, None, request, has_user)
    lists = lists or item or _guess_list(given, user, is_ranking)
    if lists is None:
        return Layout(given, user, given.require("item"), None, request, has_user)
    if is_ranking:
        check_has_order(lists)
    array = as_array(lists)
    assert isinstance(array.type, T.ArrayType)
    item = _item_member(given, array) if members(array) else array.at("element", array.type.elementType)
    return Layout(given, user, item, array, request, has_user)


def _guess_list(given: Input, user: Field, is_ranking: bool) -> Field | None:
    """Numbered columns, or the only list, unless another column could as well hold the items."""
    guess = wide_list(given, user) or _only_list(given, user, is_ranking)
    if guess is None or any(given.may_be(member, "item") for member in members(guess)):
        return guess
    rivals = [
        field
        for field in given.fields
        if isinstance(field.type, _ID_TYPES)
        and field.sql not in (guess.sql + user.sql)
        and not (given.may_be(field, *ROLES) or is_row_index(field.name))
        and (suggests_item(field.name) or not suggests_list(guess.name.split(" ... ")[0]))
    ]
    if not rivals:
        return guess
    rival = max(rivals, key=lambda field: suggests_item(field.name)).name
    if_list = f"name it: Columns(items={guess.name!r})" if given.named(guess.name) else f"drop {listing(rivals)}"
    raise InputError(
        f"{given.label}: there is no item column 'item_id', and the items could be in {rival!r} or in {guess.name!r}. "
        f"Name the item column: Columns(item={rival!r}), --columns item={rival}, or `columns` in a job file. "
        f"If {guess.name!r} is the list of items, {if_list}."
    )


def _only_list(given: Input, user: Field, is_ranking: bool) -> Field | None:
    lists = [field for field in given.fields + given.nested if isinstance(field.type, T.ArrayType | T.MapType)]
    if len(lists) > 1:
        # Fractions beside a list are its scores.
        lists = [field for field in lists if field.type.simpleString() not in ("array<double>", "array<float>")]
    if len(lists) > 1:
        raise given.missing("items", "items")
    about_lists = [user, *given.find_all("request"), given.find("timestamp")]
    others = [field for field in given.fields if field not in about_lists and not is_row_index(field.name)]
    if not lists and is_ranking and len(others) == 1 and isinstance(others[0].type, T.StringType):
        return None if fold_name(others[0].name) in ("score", "rank", "model") else others[0]
    return lists[0] if lists else None


def _item_member(given: Input, array: Field) -> Field:
    fields = members(array)
    if item := given.find("item", fields):
        return item
    # ALS names the id after its own item column, and the other field `rating`.
    others = [field for field in fields if field.name.lower() not in ("rating", "score", "rank", "relevance")]
    if len(others) != 1:
        raise InputError(
            f"{array.place} holds structs of {listing(fields)}. Name the field with the item's id: "
            "Columns(item=...), --columns item=NAME, or `columns` in a job file."
        )
    return others[0]
