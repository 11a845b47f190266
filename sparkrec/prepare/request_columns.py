"""Settles, from all inputs together, whether users have several lists, and which columns tell them apart."""

from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql.types import StringType

from sparkrec.errors import InputError
from sparkrec.inputs.ids import id_sql
from sparkrec.inputs.input import Field, listing
from sparkrec.inputs.layout import Layout
from sparkrec.inputs.request import as_request
from sparkrec.prepare.opened import Opened
from sparkrec.spark import sql
from sparkrec.spark.frames import aggregate, union
from sparkrec.spec.settings import Settings

_NAME_IT = "Columns(request=...), --columns request=NAME, or `columns` in a job file"


def settle_requests(opened: Opened, settings: Settings) -> Opened:
    """Afterwards a layout has a `request` only where it applies, and then a user too."""
    lists, truth = opened.lists, opened.truth
    if settings.window:
        lists, truth = _timed(lists, truth), replace(truth, request=None)
    elif not _have_requests(opened):
        lists = [replace(layout, request=None) for layout in lists]
        truth = truth if truth.is_request_named else replace(truth, request=None)
    logged = [layout for layout in lists if layout.request]
    if logged and not truth.request and not settings.window:
        _check_not_timed(logged, truth)
    lenders = [layout for layout in (*logged, truth) if layout.request and layout.has_user]
    candidates = opened.candidates
    if candidates and not (logged or truth.request):
        candidates = replace(candidates, request=None)
    recs = (replace(recs, layout=_with_users(layout, lenders)) for recs, layout in zip(opened.recs, lists, strict=True))
    return replace(opened, recs=tuple(recs), truth=_with_users(truth, lenders), candidates=candidates)


def _have_requests(opened: Opened) -> bool:
    """Whether the lists' request columns count. One with a default name may be only a label of a user's one list."""
    logged, truth = [layout for layout in opened.lists if layout.request], opened.truth
    needs_them = any(other and other.request and not other.has_user for other in (truth, opened.candidates))
    if not logged or needs_them or any(map(_applies, logged)):
        return bool(logged)
    if truth.request and not (opened.is_one_table or truth.is_request_named) and _applies(truth):
        raise InputError(
            f"{truth.request.place} has several values for one user, while each user has one list. If only the rows "
            f"with the list's request count, name the column: {_NAME_IT}. If all of the user's rows count, give "
            "Columns(request=None), or --columns request=."
        )
    return False


def _applies(layout: Layout) -> bool:
    assert layout.request is not None
    return layout.is_request_named or not layout.has_user or _varies_within_a_user(layout, layout.request)


def _varies_within_a_user(layout: Layout, field: Field) -> bool:
    rows = layout.input.frame.selectExpr(f"{id_sql(layout.user)} AS user", f"{id_sql(field)} AS value")
    users = aggregate(rows.where("user IS NOT NULL"), ["user"], "min(value) != max(value) AS varies")
    return bool(users.where("varies").take(1))


def _timed(lists: Sequence[Layout], truth: Layout) -> list[Layout]:
    """For a window. Lists that have a time and no request are told apart by their time."""
    truth.input.require("timestamp")
    timed = []
    for layout in lists:
        time = layout.input.require("timestamp") if layout.request else layout.input.find("timestamp")
        if time and not layout.request:
            layout = replace(layout, request=as_request([time]))
            if not layout.array and _varies_within_a_user(layout, as_request([time])):
                raise InputError(
                    f"{time.place} has several times for one user, and no column says which rows are one list. "
                    f"Name it, or this one if all rows of a list have the same time: {_NAME_IT}."
                )
        timed.append(layout)
    if not any(layout.request for layout in timed):
        columns = f" The columns of {lists[0].input.label} are {listing(lists[0].input.fields)}." if lists else ""
        raise InputError(
            f"A window starts when a list was served, and no model's lists have a time.{columns} "
            "Name it: Columns(timestamp=...), --columns timestamp=NAME, or `columns` in a job file."
        )
    for layout in (truth, *timed):
        layout.input.require("user")
    return timed


def _check_not_timed(logged: Sequence[Layout], truth: Layout) -> None:
    for layout in logged:
        if (time := layout.input.find("timestamp")) and truth.input.find("timestamp"):
            raise InputError(
                f"{time.place} says when each list was served, and {truth.input.label} has times too, but nothing "
                "says which events count for a list. Give a window (window='30m', --window 30m). If all of a "
                "user's events count for each list, even earlier ones, give this source Columns(timestamp=None), "
                "or --columns recs.timestamp=."
            )


def _with_users(layout: Layout, lenders: Sequence[Layout]) -> Layout:
    """An input with requests and no users takes each request's user from the inputs that have both."""
    if layout.has_user or not layout.request or not lenders:
        return layout
    known = union(
        lender.input.frame.selectExpr(f"{id_sql(lender.request)} AS request_", f"{id_sql(lender.user)} AS user_")
        for lender in lenders
        if lender.request
    )
    shared = sql.refuse(
        f"{layout.input.label} has no user column, and several users have the request '",
        "request_",
        f"'. Add the user column, or name columns that tell the requests apart: {_NAME_IT}.",
    )
    users = aggregate(
        known.where("request_ IS NOT NULL"),
        ["request_"],
        f"if(min(user_) != max(user_), {shared}, min(user_)) AS user_",
    )
    rows = layout.input.frame.selectExpr("*", f"{id_sql(layout.request)} AS request_")
    frame = rows.join(users.hint("merge"), "request_", "left")
    user = layout.user.at("coalesce(user_, request_)", StringType())
    return replace(layout, input=layout.input.narrowed(layout.input.label, frame), user=user)
