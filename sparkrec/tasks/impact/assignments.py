"""Reads the table of who was put into which arm, and when."""

from dataclasses import dataclass

from pyspark.sql import DataFrame

from sparkrec.config.column_names import suggests_time
from sparkrec.config.spelling import Holds
from sparkrec.data import id_checks
from sparkrec.data.ids import id_sql
from sparkrec.data.input import Input, Roles
from sparkrec.data.questions import setting
from sparkrec.data.times import time_sql
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import aggregate
from sparkrec.errors import InputError
from sparkrec.tasks.impact.config import ImpactConfig
from sparkrec.tasks.impact.days import Day
from sparkrec.tasks.impact.events import EventLog, arm_names, count_days, name_sql, second_of_day_sql


@dataclass(frozen=True)
class Assignments:
    """`rows` have a `user`, an `arm` and perhaps a `time`, which is before the plan's `end`.

    `days` is empty where there are no times.
    """

    rows: DataFrame
    label: str
    arms: list[str]
    days: list[Day]
    counts: dict[str, int]


def assignment_roles(given: Input) -> Roles:
    return given.find_roles("user", "arm", "timestamp")


def read_assignments(given: Input, log: EventLog, plan: ImpactConfig, cache: Cache) -> Assignments:
    user, arm, timestamp = given.require("user"), given.require("arm"), given.find("timestamp")
    if timestamp is None and log.days and not given.is_declined("timestamp"):
        _ask_about_unread_time(given, plan)
    time = time_sql(given.frame, timestamp, plan.timezone) if timestamp else "bigint(NULL)"
    rows = cache.keep(given.frame.selectExpr(f"{id_sql(user)} AS user", f"{name_sql(arm)} AS arm", f"{time} AS time"))
    is_whole, end = "user IS NOT NULL AND arm IS NOT NULL", plan.micros("end")
    is_late = "false" if end is None else f"coalesce(time >= {end}, false)"
    [counts] = aggregate(
        rows,
        [],
        f"count_if(NOT ({is_whole})) AS assignments_incomplete",
        f"count_if({is_whole} AND {is_late}) AS assignments_after_end",
        f"count_if({is_whole} AND {timestamp is not None} AND time IS NULL) AS assignments_without_time",
    ).collect()
    rows = rows.where(f"{is_whole} AND NOT {is_late}")
    days = count_days(rows.selectExpr("*", "string(NULL) AS kind"), plan.timezone) if timestamp else []
    if log.days and not any(day.latest for day in log.days):
        # The events have only a date, so those of the day of entering would all seem to come before it.
        midnight = f"time - pmod(time, 1000000) - {second_of_day_sql(plan.timezone)} * 1000000L"
        rows = rows.selectExpr("user", "arm", f"{midnight} AS time")
    arms = arm_names(rows, given.label)
    if arms and not plan.trust_ids:
        check_users_meet(given.label, rows, log.label, log.with_earlier)
    return Assignments(rows, given.label, arms, days, counts.asDict())


def check_users_meet(label: str, rows: DataFrame, other_label: str, other: DataFrame) -> None:
    """A user whose id only nearly matches would quietly have no events, or no segment."""
    for found in id_checks.near_misses([id_checks.sides(label, "user", rows, other)]):
        id_checks.check_near_misses(found, label, other_label)
        id_checks.check_any_in_common(found, label, other_label)


def _ask_about_unread_time(given: Input, plan: ImpactConfig) -> None:
    for field in given.fields:
        if (field.holds is Holds.TIMES or suggests_time(field.name)) and not field.is_called(plan.segment_by):
            raise InputError(
                f"{field.place} may say when each user entered the test, and their earlier events must not count. "
                f"If it does, give {setting('timestamp', field.name, 'assignments')}. If not, give "
                f"{setting('timestamp', None, 'assignments')}."
            )
