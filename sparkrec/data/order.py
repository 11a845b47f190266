"""Finds the rank or the score that orders each list, and notes other columns that could have been meant."""

from collections.abc import Collection
from dataclasses import replace

from pyspark.sql import types as T

from sparkrec.config.columns import DefaultName, suggests
from sparkrec.config.source import Holds
from sparkrec.data.input import Field, listing
from sparkrec.data.layout import ColumnAmbiguity, Layout
from sparkrec.data.shape import as_array
from sparkrec.errors import InputError

_MAY_BE_NUMBERS = (Holds.NUMBERS, Holds.ANY_TEXT)


def with_order(
    layout: Layout, *, needs_scores: bool = False, grades: Collection[str] = (), position: Field | None = None
) -> Layout:
    """Adds the rank and the score. A score that the user named wins over a rank, and a rank over any other score.

    With `needs_scores`, a metric reads the scores themselves. `grades` are the names that the truth's own source gave
    its relevance. `position` stands in for a missing rank.
    """
    if layout.array and layout.array.is_map:
        return replace(layout.with_roles(rank=None, score=layout.members[0]), is_in_listed_order=True)
    layout = _with_parsed_arrays(layout)
    given = layout.input
    ranks, scores = _candidates(layout, "rank") or ([position] if position else []), _candidates(layout, "score")
    is_score_named = any(given.is_named(score, "score") for score in scores)
    rank = next((rank for rank in ranks if given.is_named(rank, "rank") or not is_score_named), None)
    is_listed = layout.array is not None and not rank and not is_score_named
    layout = replace(layout.with_roles(rank=rank, score=None), is_in_listed_order=is_listed)
    if is_score_named:
        return layout.with_roles(score=scores[0]) if needs_scores or not rank else layout
    layout = replace(layout, unused_score=_unused_score(layout, scores))
    if not needs_scores and (rank or is_listed):
        return layout
    return _with_unnamed_score(layout, scores, grades)


def position_as_rank(layout: Layout, *, is_truth_too: bool) -> Field | None:
    """Returns the `position` column if it should order lists that have no rank.

    In the truth's own table, the position is the order that was logged, so a model's score comes first.
    """
    given, among = layout.input, layout.members if layout.array else None
    scores = [field for field in _unread_numbers(layout) if suggests("score", field.name)]
    if given.is_settled("rank") or (is_truth_too and scores and not given.is_declined("score")):
        return None
    position = next(iter(given.find_named("position", among)), None) or given.named(DefaultName("position"), among)
    is_free = position and position.holds in _MAY_BE_NUMBERS and not given.role_given_to(position, but="position")
    return position if is_free else None


def _with_parsed_arrays(layout: Layout) -> Layout:
    """Parses a list that is a text, and the texts of ranks or scores beside it, into arrays once for each row."""
    given, array = layout.input, layout.array
    if not (array and all(isinstance(field.type, T.StringType) for field in layout.roles["items"])):
        return layout
    texts = [
        field
        for field in given.fields
        if isinstance(field.type, T.StringType)
        and field.holds in (Holds.LISTS, Holds.WORDS, Holds.ANY_TEXT)
        and field not in layout.roles["items"]
        and (suggests("scores", field.name) or given.is_named(field, "rank") or given.is_named(field, "score"))
    ]
    if not texts:
        return layout
    arrays = {field: as_array(field, keeps_gaps=True) for field in texts}
    parsed = {field: each.at(f"{field.sql}array_") for field, each in arrays.items()}
    columns = (f"{arrays[field].sql} AS {parsed[field].sql}" for field in texts)
    frame = given.frame.selectExpr("*", f"{array.sql} AS items_", *columns)
    given = replace(given, frame=frame, fields=[parsed.get(field, field) for field in given.fields])
    return replace(layout, input=given, array=array.at("items_"))


def _candidates(layout: Layout, role: str) -> list[Field]:
    """Returns the column that the user named for a role, or else those with its default names."""
    given = layout.input
    for among in (layout.members, None):
        found = given.find_named(role, among) or given.by_default(role, among)
        found = [field for field in found if field not in layout.roles["items"]]
        if layout.array and among is None:
            found = _beside_the_list(layout, layout.array, role, found)
        if found:
            return found
    return []


def _beside_the_list(layout: Layout, array: Field, role: str, fields: list[Field]) -> list[Field]:
    """Keeps those of the `fields` that are arrays parallel to the list. One value for a whole list orders nothing."""
    for field in fields:
        if field.holds is not Holds.LISTS and layout.input.is_named(field, role):
            raise InputError(
                f"{field.place} is named as the {role}, but is not an array with a value for each item in "
                f"{array.name!r}, and so cannot order it. To keep the lists in their current order, give "
                f"{layout.input.answer(role, None)}."
            )
    return [each for field in fields if (each := layout.for_each_item(field)) and each != field]


def _unused_score(layout: Layout, scores: list[Field]) -> Field | None:
    """Finds a score that does not order the lists but may be meant to, such as a prediction beside a logged rank."""
    given, rank = layout.input, layout.column("rank")
    if given.is_declined("score") or (rank and given.is_named(rank, "rank")):
        return None
    if rank:
        # A position is more often an earlier model's than a rank is, so any score beside it is a rival.
        kind = "prediction" if given.may_be(rank, "rank") else "score"
        scores = [field for field in _unread_numbers(layout) if suggests(kind, field.name)]
        scores = [field for field in scores if field.holds is Holds.NUMBERS or given.may_be(field, "score")]
    elif layout.array:
        members = [field for field in _unread_numbers(layout) if field.holds is Holds.NUMBERS]
        scores = scores or [field for field in members if suggests("score", field.name)]
        scores = scores or _score_arrays(layout, layout.array)
    return next(iter(scores), None) if rank or layout.array else None


def _score_arrays(layout: Layout, array: Field) -> list[Field]:
    """Returns the value at an item's place in each array such as `scores`. An array of another length gives NULL."""
    return [
        field.at(
            f"if(size({field.sql}) = size({array.sql}), try_cast(get({field.sql}, place) AS DOUBLE), NULL)",
            T.DoubleType(),
        )
        for field in layout.input.fields
        if isinstance(field.type, T.ArrayType)
        and isinstance(field.type.elementType, T.NumericType | T.StringType)
        and (suggests("scores", field.name) or suggests("score", field.name))
        and field not in layout.roles["items"]
    ]


def _unread_numbers(layout: Layout) -> list[Field]:
    return [
        field
        for field in layout.unread()
        if field.holds in _MAY_BE_NUMBERS
        and field.is_member == (layout.array is not None)
        and not layout.input.role_given_to(field, but="score")
    ]


def _with_unnamed_score(layout: Layout, scores: list[Field], grades: Collection[str]) -> Layout:
    """Takes the first of the `scores`, and notes an ambiguity if there is none or another column could be it."""
    given = layout.input
    numbers = [field for field in _unread_numbers(layout) if field.holds is Holds.NUMBERS or field in scores]
    if len(numbers) > 1:
        # These rows may be the truth's own, with a prediction added.
        scores = [score for score in scores if not score.is_called(grades)]
    # ALS calls the score in its structs a rating.
    scores = scores or list(filter(None, [given.named("rating", layout.members)]))
    if not scores:
        is_ordered = layout.column("rank") or layout.is_in_listed_order
        return layout if is_ordered else layout.with_ambiguities(ColumnAmbiguity(_without_order(layout)))
    layout = layout.with_roles(score=scores[0])
    if len(scores) > 1:
        return layout.with_ambiguities(ColumnAmbiguity(given.which_of("score", scores)))
    others = [f for f in _unread_numbers(layout) if suggests("score", f.name) and not f.is_called(grades)]
    return layout.with_ambiguities(
        *(ColumnAmbiguity(given.which_of("score", [*scores, field]), field, about_numbers=True) for field in others)
    )


def _without_order(layout: Layout) -> str:
    """Words the error for lists that have neither a rank nor a score."""
    given = layout.input
    likely = [field for field in layout.unread() if suggests("score", field.name)]
    passed_over = [
        f" {field.name!r} is named as the {role}, so it is not used as the score unless you name it as that too."
        for field in likely
        if (role := given.role_given_to(field, but="score"))
    ]
    name = likely[0].name if likely else "NAME"
    by_row_order = {
        "csv": f"give {given.option('row_number', 'rank')}",
        "pandas": "add frame['rank'] = range(len(frame))",
    }.get(given.record["format"], "number them in a rank column where they are written")
    return (
        f"{given.label}: nothing says which item comes first, and Spark keeps no row order. The columns are "
        f"{listing(given.fields)}.{''.join(passed_over)} Name a score column, where the highest is best "
        f"({given.answer('score', name)}), or a rank column, where the lowest is best "
        f"({given.answer('rank', 'NAME')}). If the rows stand in order, with the best first, {by_row_order}."
    )


def with_session_ambiguities(layout: Layout) -> Layout:
    """Asks about a column like `session_id` in lists that have no request."""
    given = layout.input
    if layout.request or given.is_settled("request"):
        return layout
    sessions = [
        field
        for field in layout.unread()
        if suggests("session", field.name)
        and field.holds is not Holds.TIMES
        and not field.is_member
        and not given.role_given_to(field, but="request")
    ]
    return layout.with_ambiguities(
        *(
            ColumnAmbiguity(
                f"{field.place} looks like a session, and merging a user's sessions gives a false score. To score "
                f"each one separately, give {given.answer('request', field.name)}. If each user's rows are one list, "
                f"give {given.answer('request', None)}.",
                field,
            )
            for field in sessions
        )
    )
