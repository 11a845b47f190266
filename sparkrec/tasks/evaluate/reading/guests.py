"""Gives a user to the rows that have a request and none: the one that other rows show, or else the request itself."""

from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql.types import StringType

from sparkrec.data.ids import id_sql
from sparkrec.data.input import Field
from sparkrec.data.layout import Layout
from sparkrec.data.request import as_request, user_or_guest
from sparkrec.engine import sql
from sparkrec.engine.frames import aggregate, union
from sparkrec.tasks.evaluate.reading.opened import Opened


def with_users(opened: Opened) -> Opened:
    scored = opened.lists if opened.is_one_table else [*opened.lists, opened.truth]
    candidates = opened.candidates
    if candidates and not any(layout.request for layout in scored):
        candidates = replace(candidates, request=None)
    with_guests = [_with_guests(layout, scored) for layout in scored]
    scored = [_with_borrowed_users(layout, with_guests) for layout in with_guests]
    return replace(
        opened,
        recs=tuple(replace(recs, layout=layout) for recs, layout in zip(opened.recs, scored, strict=False)),
        truth=scored[-1],
        train=opened.train and _with_guests(opened.train, []),
        candidates=candidates and _with_guests(candidates, with_guests),
    )


def _request_column(layout: Layout) -> Field | None:
    """The request also where it does not tell lists apart, as in train."""
    return as_request(parts) if (parts := layout.roles["request"]) else None


def _with_guests(layout: Layout, others: Sequence[Layout]) -> Layout:
    request = _request_column(layout)
    if not (request and layout.has_user):
        return layout
    # Without such a row the result is the same, and whole numbers as ids are faster than text.
    if layout.input.frame.where(f"{id_sql(layout.user)} IS NULL AND {id_sql(request)} IS NOT NULL").isEmpty():
        return layout
    if (known := _known_users(others, if_several="NULL")) is None:
        return replace(layout, user=user_or_guest(layout.user, request))
    return _joined(layout, request, known, user_or_guest(layout.user, request, "user_"))


def _with_borrowed_users(layout: Layout, others: Sequence[Layout]) -> Layout:
    """An input with requests and no user column takes each request's user from the inputs that have both."""
    if layout.has_user or not layout.request:
        return layout
    shared = sql.refuse(
        f"{layout.input.label} has no user column, and several users have the request '",
        "request_",
        "'. Add the user column, or name columns that tell the requests apart: Columns(request=...), "
        "--columns request=NAME, or `columns` in a job file.",
    )
    if (known := _known_users([other for other in others if other.request], if_several=shared)) is None:
        return layout
    return _joined(layout, layout.request, known, layout.user.at("coalesce(user_, request_)", StringType()))


def _known_users(layouts: Sequence[Layout], if_several: str) -> DataFrame | None:
    """Each `request_` with its `user_`; None where no input has both."""
    pairs = [
        layout.input.frame.selectExpr(f"{id_sql(request)} AS request_", f"{id_sql(layout.user)} AS user_")
        for layout in layouts
        if layout.has_user and (request := _request_column(layout))
    ]
    if not pairs:
        return None
    only = f"if(min(user_) != max(user_), {if_several}, min(user_)) AS user_"
    return aggregate(union(pairs).where("request_ IS NOT NULL"), ["request_"], only)


def _joined(layout: Layout, request: Field, known: DataFrame, user: Field) -> Layout:
    rows = layout.input.frame.selectExpr("*", f"{id_sql(request)} AS request_")
    frame = rows.join(known.hint("merge"), "request_", "left")
    return replace(layout, input=layout.input.narrowed(layout.input.label, frame), user=user)
