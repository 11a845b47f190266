"""Finds the requests that are scored, and gives each its truth."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta

from pyspark.sql import DataFrame

from sparkrec.config.dates import show_duration, show_micros
from sparkrec.data.ids import Keys
from sparkrec.data.layout import Layout
from sparkrec.data.log_end import day_sql, end_of_log
from sparkrec.data.questions import is_most, is_widespread
from sparkrec.data.times import MICROS_PER_DAY, time_sql, wall_clock_sql
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import aggregate, union
from sparkrec.errors import InputError
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.inputs.truth import TRUTH_ROWS, Truth

_UNIT = ["user", "request"]
# Rows without a user would all meet in one task. They match nothing, so they are spread out.
_BY_USER = "PARTITION BY user, if(user IS NULL, time, 0)"


@dataclass(frozen=True)
class Requests:
    """The requests that are scored. `rows` has each `user` and `request` once, and `truth` their `TRUTH_ROWS`.

    The requests that are `left_out` have no time, or a window that outlasts the events.
    """

    rows: DataFrame
    truth: DataFrame
    left_out: DataFrame | None = None
    counts: Mapping[str, int] = field(default_factory=dict)

    def serve(self, by_user: DataFrame) -> DataFrame:
        """Gives each request its user's rows. Rows without a user stay, to be counted."""
        served = by_user.join(self.rows.hint("merge"), "user", "left")
        return served.where("request IS NOT NULL OR user IS NULL")

    def scored_only(self, by_request: DataFrame) -> DataFrame:
        return by_request if self.left_out is None else by_request.join(self.left_out.hint("merge"), _UNIT, "anti")


def find_requests(lists: Sequence[Layout], truth: Truth, keys: Keys, settings: Settings, cache: Cache) -> Requests:
    """Takes the requests from the logged lists and the truth. A truth by user goes to each of the user's requests."""
    events = truth.given_rows
    logged = [layout for layout in lists if layout.request]
    if not logged:
        return Requests(events.where("user IS NOT NULL").select(*_UNIT).distinct(), events)
    rows = _logged_requests(logged, keys, times_in=settings.timezone if settings.window else None)
    if truth.layout.request:
        # Only a model with one list per user reads these rows, so they are not worth keeping. It serves the requests
        # that the logs lack too.
        of_truth = events.where("user IS NOT NULL").select(*_UNIT)
        return Requests(rows.select(*_UNIT).unionByName(of_truth).distinct(), events)
    rows = cache.keep(rows)
    if settings.window:
        return _by_window(rows, cache.keep(events), settings.window, settings.timezone, truth)
    # A user who made no request keeps the rows, so that they can be counted.
    of_users = events.join(rows.select(*_UNIT).hint("merge"), "user", "left")
    return Requests(rows.select(*_UNIT), TRUTH_ROWS.select(of_users, *_UNIT, *truth.amounts))


def _logged_requests(logged: Sequence[Layout], keys: Keys, *, times_in: str | None) -> DataFrame:
    def rows_of(layout: Layout) -> DataFrame:
        given = layout.input
        time = time_sql(given.frame, given.require("timestamp"), times_in) if times_in else "0L"
        return given.frame.selectExpr(*layout.owner_sql(keys), f"{time} AS time")

    return aggregate(union(map(rows_of, logged)).where("user IS NOT NULL"), _UNIT, "min(time) AS time")


def _by_window(requests: DataFrame, events: DataFrame, window: timedelta, zone: str, truth: Truth) -> Requests:
    """Gives each request its user's events within the window. A request whose window is unfinished is left out."""
    label, length = truth.label, window // timedelta(microseconds=1)
    last_event, are_dates, counts = _count_events(requests, events, length, zone)
    if last_event is None:
        raise InputError(f"{label}: no row has a user, an item and a time. Check the source and its row filter.")
    is_finished = f"time + {length}L <= {last_event}L"
    found = requests.selectExpr(
        f"count_if({is_finished}) AS finished",
        f"count_if(NOT {is_finished}) AS requests_unfinished",
        "count_if(time IS NULL) AS requests_without_time",
        f"count_if(NOT {_is_midnight(zone)}) AS within_a_day",
        "count(time) AS timed",
    ).collect()[0]
    if are_dates and (length < MICROS_PER_DAY or is_widespread(found.within_a_day, found.timed)):
        raise InputError(
            f"{label}: the events have only a date, and no time of day, so nothing says which of a day's events fall "
            f"in a window of {show_duration(window)} that starts or ends within that day. Give the events their times; "
            "or give each list only the date from which events count for it, and a window of a day or more."
        )
    if length < MICROS_PER_DAY and is_most(found.timed - found.within_a_day, found.timed):
        raise InputError(
            f"The lists have only a date, and no time of day, so nothing says which events of {label} fall in a window "
            f"of {show_duration(window)} after each. Give the lists the time at which they were served; or give each "
            "the date from which events count for it, and a window of a day or more."
        )
    if not found.finished:
        raise InputError(
            f"{label}: the events end at {show_micros(last_event, zone)} {zone}, and no request's window of "
            f"{show_duration(window)} has ended by then: {found.requests_unfinished:,} end later, and "
            f"{found.requests_without_time:,} have no time. Give later events too, or a shorter window."
        )
    # Time is cut into stretches as long as the window. A window touches two of them, so a busy user's request
    # meets only the events near it.
    stretch = f"floor(time / {length}D)"
    windows = requests.where(is_finished).selectExpr(
        *_UNIT, "time AS start", f"explode(array({stretch}, {stretch} + 1)) AS stretch"
    )
    near = events.selectExpr("*", f"{stretch} AS stretch").join(windows.hint("merge"), ["user", "stretch"])
    within = near.where(f"item IS NOT NULL AND time >= start AND time < start + {length}L")
    return Requests(
        requests.where(is_finished).select(*_UNIT),
        TRUTH_ROWS.select(within, *_UNIT, *truth.amounts),
        left_out=requests.where(f"NOT coalesce({is_finished}, false)").select(*_UNIT),
        counts=counts | {name: found[name] for name in ("requests_unfinished", "requests_without_time")},
    )


def _is_midnight(zone: str) -> str:
    """Returns SQL for whether `time` is midnight in the job's zone or in UTC, which is how dates are often stored."""
    clock = wall_clock_sql("time", zone)
    return f"(time % {MICROS_PER_DAY}L = 0 OR {clock} = CAST(date({clock}) AS TIMESTAMP_NTZ))"


def _count_events(
    requests: DataFrame, events: DataFrame, length: int, zone: str
) -> tuple[int | None, bool, dict[str, int]]:
    """Returns when the events end, whether most are at midnight, and the counts of those that no request gets.

    An event is in some window just if it is in that of the latest request before it.
    """
    both = requests.selectExpr("user", "time", "false AS is_event", "true AS has_ids").unionByName(
        events.where("is_row").selectExpr("user", "time", "true AS is_event", "item IS NOT NULL AS has_ids")
    )
    latest = f"max(if(is_event, NULL, time)) OVER ({_BY_USER} ORDER BY time, is_event ROWS UNBOUNDED PRECEDING)"
    marked = both.selectExpr("*", f"coalesce(time < {latest} + {length}L, false) AS is_in_window").where("is_event")
    counts = {
        "events": "true",
        "truth_rows_without_id": "NOT has_ids",
        "events_without_time": "has_ids AND time IS NULL",
        "events_in_no_window": "has_ids AND time IS NOT NULL AND NOT is_in_window",
    }
    days = aggregate(
        marked.selectExpr("*", f"if(has_ids, {day_sql('time')}, NULL) AS day"),
        ["day"],
        "max(time) AS last_time",
        f"count_if({_is_midnight(zone)}) AS at_midnight",
        *(f"count_if({condition}) AS {name}" for name, condition in counts.items()),
    ).collect()
    timed = [row for row in days if row.day is not None]
    are_dates = is_most(sum(row.at_midnight for row in timed), sum(row.events for row in timed))
    end = end_of_log((row.last_time, row.events) for row in timed)
    return end, are_dates, {name: sum(row[name] for row in days) for name in counts}
