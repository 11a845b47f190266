"""Settles, from the columns of all inputs together, whether users have several lists, and what tells them apart."""

from collections.abc import Sequence
from dataclasses import replace

from sparkrec.data.evidence import is_widespread
from sparkrec.data.ids import id_sql
from sparkrec.data.input import Field, listing
from sparkrec.data.layout import Layout
from sparkrec.data.questions import setting
from sparkrec.data.request import as_request
from sparkrec.data.shape import find_owner
from sparkrec.data.times import holds_times
from sparkrec.engine.frames import aggregate
from sparkrec.errors import InputError
from sparkrec.tasks.evaluate.config.settings import Settings


def settle_requests(lists: Sequence[Layout], truth: Layout, settings: Settings) -> tuple[list[Layout], Layout]:
    """Lists with a request column are scored by request. The truth's counts beside theirs, or where it is named."""
    if settings.window:
        truth = truth.with_roles(timestamp=truth.input.require("timestamp"))
        return _timed(lists, truth), without_request(truth)
    logged = [layout for layout in lists if layout.request]
    if not (logged or truth.is_request_named):
        truth = without_request(truth)
    if not truth.request:
        _check_not_timed(logged, truth)
    return list(lists), truth


def without_request(layout: Layout) -> Layout:
    about_it = find_owner(layout.input).doubts
    return replace(layout, request=None, doubts=tuple(doubt for doubt in layout.doubts if doubt not in about_it))


def _timed(lists: Sequence[Layout], truth: Layout) -> list[Layout]:
    """For a window. Lists that have a time and no request are told apart by their time."""
    timed = []
    for layout in lists:
        time = layout.input.require("timestamp") if layout.request else layout.input.find("timestamp")
        if time and not layout.request:
            layout = replace(layout, request=as_request([time]))
            if not layout.array:
                _check_one_time_each(layout, time)
        timed.append(layout.with_roles(timestamp=time))
    if not any(layout.request for layout in timed):
        columns = f" The columns of {lists[0].input.label} are {listing(lists[0].input.fields)}." if lists else ""
        raise InputError(
            f"A window starts when a list was served, and no model's lists have a time.{columns} "
            "Name it: Columns(timestamp=...), --columns timestamp=NAME, or `columns` in a job file."
        )
    for layout in (truth, *timed):
        layout.input.require("user")
    return timed


def _check_one_time_each(layout: Layout, time: Field) -> None:
    """A logger may stamp each row of one list with a time of its own."""
    given = layout.input
    rows = given.frame.selectExpr(f"{id_sql(layout.user)} AS user", f"{id_sql(as_request([time]))} AS time")
    users = aggregate(rows.where("user IS NOT NULL"), ["user"], "min(time) != max(time) AS varies")
    if is_widespread(*users.selectExpr("count_if(varies)", "count(*)").collect()[0]):
        raise InputError(
            f"{time.place} has several times for one user, and no column says which rows are one list. Name that "
            f"column, or this one if all rows of a list have the same time: {given.answer('request', time.name)}."
        )


def _check_not_timed(logged: Sequence[Layout], truth: Layout) -> None:
    """Without a window, an event from before a list was served would count as its hit."""
    for layout in logged:
        given = layout.input
        if (served := _time_of(layout)) and (happened := _time_of(truth)):
            unnamed = [
                f" Name {time.name!r} as the time: {setting('timestamp', time.name, each.input.key)}."
                for each, time in ((layout, served), (truth, happened))
                if not each.input.may_be(time, "timestamp")
            ]
            raise InputError(
                f"{served.place} {'says' if given.may_be(served, 'timestamp') else 'seems to say'} when each list was "
                f"served, and {truth.input.label} has times too, but nothing says which events count for a list. "
                f"Give a window (window='30m', --window 30m).{''.join(unnamed)} If all of a user's events count for "
                f"each list, even earlier ones, give {setting('timestamp', None, given.key)}. If each user has one "
                f"list, give {given.answer('request', None)}."
            )


def _time_of(layout: Layout) -> Field | None:
    likely = (field for field in layout.likely_times() if holds_times(layout.input.frame, field))
    return layout.input.find("timestamp") or next(likely, None)
