"""The arms of an A/B test, when they ran, and whether they can be trusted."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict

from pyspark.sql import DataFrame

from sparkrec.engine.frames import aggregate
from sparkrec.errors import InputError
from sparkrec.stats.distribution import chi_square_p
from sparkrec.tasks.impact.config import ImpactPlan
from sparkrec.tasks.impact.days import covered_days, merged
from sparkrec.tasks.impact.events import EventLog
from sparkrec.tasks.impact.periods import DAY, GIVE_PERIOD, Period, days_of_test, period_of, refuse_gaps

# The usual bar for a sample ratio mismatch: a sound test trips it once in a thousand.
_IMPLAUSIBLE = 0.001
_FIRST_OF_A_SERIES = ("a", "0", "false")
_MAY_BE_CONTROL = re.compile("control|ctrl|baseline|hold.?(out|back)|default|original|champion|^old$", re.IGNORECASE)


class ArmChecks(TypedDict):
    arm_sizes: dict[str, int]
    arm_sizes_p_value: float
    arm_sizes_implausible: bool
    users_in_several_arms: int
    users_without_arm: int


@dataclass(frozen=True)
class Arms:
    """`members` has `user` and `user_arm`, for the users who were in exactly one arm during the test.

    `periods` says when each other arm ran beside the control; None in a log without times.
    """

    members: DataFrame
    control: str
    periods: dict[str, Period | None]
    checks: ArmChecks

    @property
    def users(self) -> int:
        return sum(self.checks["arm_sizes"].values())


def find_arms(log: EventLog, plan: ImpactPlan) -> Arms | None:
    if len(log.arms) < 2 and plan.control_arm is None:
        return None
    control = choose_control(log.arms, plan.control_arm, log.label)
    if plan.arm_shares and plan.arm_shares.keys() != set(log.arms):
        raise InputError(f"{log.label}: the arms are {_listed(log.arms)}, and arm_shares must give the share of each.")
    periods = {arm: _when_both_ran(log, plan, arm, control) for arm in log.arms if arm != control}
    # A roll-out after the test moves the control's users to another arm, which is no fault of the test.
    during = " OR ".join(period.holds_sql(plan.timezone) if period else "true" for period in periods.values())
    arm = f"if(time IS NULL OR {during}, arm, NULL)"
    users = aggregate(
        log.events,
        ["user"],
        # A user whose arm was logged only before the test is still in it.
        f"CASE WHEN count({arm}) = 0 AND min(arm) = max(arm) AND max(time IS NULL OR {during}) THEN min(arm) "
        f"WHEN min({arm}) = max({arm}) THEN min({arm}) END AS user_arm",
        f"count({arm}) > 0 AS has_arm",
    )
    groups = users.groupBy("user_arm", "has_arm").count().collect()
    sizes = {name: sum(row["count"] for row in groups if row.user_arm == name) for name in log.arms}
    if not sizes[control] or sum(map(bool, sizes.values())) < 2:
        if plan.control_arm is None:
            return None
        raise InputError(f"{log.label}: fewer than two arms have users who are in no other arm. Check the arm column.")
    outside = {row.has_arm: row["count"] for row in groups if row.user_arm is None}
    p_value = chi_square_p(list(sizes.values()), [plan.arm_shares.get(name, 1) for name in sizes])
    checks = ArmChecks(
        arm_sizes=sizes,
        arm_sizes_p_value=p_value,
        arm_sizes_implausible=p_value < _IMPLAUSIBLE,
        users_in_several_arms=outside.get(True, 0),
        users_without_arm=outside.get(False, 0),
    )
    periods = {name: _with_later_events(log, plan, period, sum(sizes.values())) for name, period in periods.items()}
    return Arms(users.where("user_arm IS NOT NULL").drop("has_arm"), control, periods, checks)


def choose_control(arms: Sequence[str], given: str | None, label: str) -> str:
    """The given arm; else the one called control; else A, 0 or false, unless another sounds more like a control."""
    found = [arm for arm in arms if arm == given] or [
        arm for arm in arms if arm.lower() == (given or "control").lower()
    ]
    if not found and given is None and not any(map(_MAY_BE_CONTROL.search, arms)):
        found = [arm for arm in arms if arm.lower() in _FIRST_OF_A_SERIES]
    if len(found) != 1 or len(arms) < 2:
        raise InputError(
            f"{label}: the arms are {_listed(arms)}. There must be two or more, and control_arm (--control-arm) "
            "must name one."
        )
    return found[0]


def _when_both_ran(log: EventLog, plan: ImpactPlan, arm: str, control: str) -> Period | None:
    if not any(day.arm in (arm, control) for day in log.days):
        return None
    days = days_of_test(log.days, arm, control)
    period = period_of(days, plan)
    if "revenue" in log.has:
        refuse_gaps(days, period, plan, log.label)
    return period


def _with_later_events(log: EventLog, plan: ImpactPlan, period: Period | None, users: int) -> Period | None:
    """Where an arm is logged only when a user is assigned to it, the last such event is not the test's end."""
    armed = [day for day in log.days if day.arm is not None]
    if period is None or sum(day.events for day in armed) > users or any(day.purchases for day in armed):
        return period
    later = [day for day in merged(log.days) if day.day >= period.first_day]
    if later[-1].day <= period.last_day:
        return period
    if plan.end is not None:
        return period_of(later, plan)
    if (last := covered_days(merged(log.days))[-1].day) > period.last_day:
        raise InputError(
            f"{log.label}: each user's arm is logged only once, last on {period.last_day}, but the events go on "
            f"until {last}, so it is unclear when the test ended. {GIVE_PERIOD} If it ran throughout, `end` is "
            f"{last + DAY}."
        )
    return period


def _listed(arms: Sequence[str]) -> str:
    return ", ".join(map(repr, arms[:5])) or "none"
