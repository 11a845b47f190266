"""Reads the table of who was put into which arm, and when."""

from dataclasses import dataclass

from pyspark.sql import DataFrame

from sparkrec.config.columns import suggests
from sparkrec.config.source import Holds
from sparkrec.data.ids import id_sql
from sparkrec.data.input import Input, Roles
from sparkrec.data.log_end import Day
from sparkrec.data.questions import setting
from sparkrec.data.times import time_sql
from sparkrec.engine.cache import Cache
from sparkrec.errors import InputError
from sparkrec.tasks.impact.arm_names import settle_arms, without_strays
from sparkrec.tasks.impact.columns import name_sql
from sparkrec.tasks.impact.config import ImpactConfig
from sparkrec.tasks.impact.events import count_by_day, days_of, kept_unless_columnar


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


def read_assignments(given: Input, plan: ImpactConfig, cache: Cache, *, log_has_times: bool) -> Assignments:
    user, arm, timestamp = given.require("user"), given.require("arm"), given.find("timestamp")
    if timestamp is None and log_has_times and not given.is_declined("timestamp"):
        _ask_about_unread_time(given, plan)
    time = time_sql(given.frame, timestamp, plan.timezone) if timestamp else "bigint(NULL)"
    rows = given.frame.selectExpr(f"{id_sql(user)} AS user", f"{name_sql(arm)} AS arm", f"{time} AS time")
    rows = kept_unless_columnar(rows, given, cache)
    is_whole, end = "user IS NOT NULL AND arm IS NOT NULL", plan.micros("end")
    is_late = "false" if end is None else f"coalesce(time >= {end}L, false)"
    is_kept = f"{is_whole} AND NOT {is_late}"
    matters = timestamp is not None or (log_has_times and plan.start is None)
    cases = {
        "assignments_incomplete": f"NOT ({is_whole})",
        "assignments_after_end": f"{is_whole} AND {is_late}",
        "assignments_without_time": f"{is_whole} AND {matters} AND time IS NULL",
    }
    groups = count_by_day(rows, is_kept, {"kind": "string(NULL)"}, cases, plan, given.label)
    arms, strays = settle_arms(groups, arm, plan)
    counts = {name: sum(row[name] for row in groups) for name in cases}
    counts |= {"assignments": sum(row.kept for row in groups), "assignments_in_stray_arms": sum(strays.values())}
    days = [day for day in days_of(groups) if day.arm not in strays]
    return Assignments(without_strays(rows.where(is_kept), strays), given.label, arms, days, counts)


def _ask_about_unread_time(given: Input, plan: ImpactConfig) -> None:
    for field in given.fields:
        if (field.holds is Holds.TIMES or suggests("time", field.name)) and not field.is_called(plan.segment_by):
            raise InputError(
                f"{field.place} may say when each user entered the test, and their earlier events must not count. "
                f"If it does, give {setting('timestamp', field.name, 'assignments')}. If not, give "
                f"{setting('timestamp', None, 'assignments')}."
            )
