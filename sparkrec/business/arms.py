"""The arms of an A/B test, and whether they can be trusted."""

from dataclasses import dataclass

from pyspark.sql import DataFrame

from sparkrec.analysis.stats import chi_square_p
from sparkrec.business.events import EventLog
from sparkrec.errors import InputError
from sparkrec.records import Record
from sparkrec.spark.frames import aggregate
from sparkrec.spec import limits
from sparkrec.spec.impact import ImpactPlan

# The usual bar for a sample ratio mismatch: a sound test trips it once in a thousand.
_IMPLAUSIBLE = 0.001
_CONTROL_NAMES = ("control", "a", "0", "false")


@dataclass(frozen=True)
class Arms:
    """`members` has `user` and `user_arm`, for the users who are in exactly one."""

    members: DataFrame
    sizes: dict[str, int]
    control: str
    checks: Record


def find_arms(log: EventLog, plan: ImpactPlan) -> Arms | None:
    users = aggregate(
        log.events, ["user"], "if(min(arm) = max(arm), min(arm), NULL) AS user_arm", "count(arm) > 0 AS has_arm"
    )
    groups = users.groupBy("user_arm", "has_arm").count().take(limits.MAX_ARMS + 3) if "arm" in log.has else []
    sizes = dict(sorted((row.user_arm, row["count"]) for row in groups if row.user_arm is not None))
    names = ", ".join(map(repr, list(sizes)[:5])) or "none"
    if len(sizes) > limits.MAX_ARMS:
        raise InputError(
            f"{log.label}: there are more than {limits.MAX_ARMS} arms, such as {names}. Check the arm column."
        )
    if len(sizes) < 2 and plan.control_arm is None:
        return None
    control = plan.control_arm or next((arm for arm in sizes if arm.lower() in _CONTROL_NAMES), None)
    if control not in sizes or len(sizes) < 2:
        raise InputError(
            f"{log.label}: the arms are {names}. There must be two or more, and control_arm must name one."
        )
    if plan.arm_shares and plan.arm_shares.keys() != sizes.keys():
        raise InputError(f"{log.label}: the arms are {names}, and arm_shares must give the share of each.")
    p_value = chi_square_p(list(sizes.values()), [plan.arm_shares.get(arm, 1) for arm in sizes])
    outside = {row.has_arm: row["count"] for row in groups if row.user_arm is None}
    checks = {
        "arm_sizes": sizes,
        "arm_sizes_p_value": p_value,
        "arm_sizes_implausible": p_value < _IMPLAUSIBLE,
        "users_in_several_arms": outside.get(True, 0),
        "users_without_arm": outside.get(False, 0),
    }
    return Arms(users.where("user_arm IS NOT NULL").drop("has_arm"), sizes, str(control), checks)
