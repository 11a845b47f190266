"""Which of the values in an arm column are arms, and which arm is the control."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from pyspark.sql import DataFrame, Row

from sparkrec.config import limits
from sparkrec.data.input import Field
from sparkrec.engine import sql
from sparkrec.errors import InputError
from sparkrec.tasks.impact.columns import in_where
from sparkrec.tasks.impact.config import ImpactConfig

_FIRST_OF_A_SERIES = ("a", "0", "false")
_MAY_BE_CONTROL = re.compile("control|ctrl|baseline|hold.?(out|back)|default|original|champion|^old$", re.IGNORECASE)
# What analytics tools and feature flags log for a user who is in no arm.
_NO_ARM = re.compile(r"[($]?(not.set|null|nan|n/a|undefined|unknown|unassigned|multiple|false)[)]?", re.IGNORECASE)
# A value with at most this share of the rows of the second largest arm is a slip, such as a misspelling.
_STRAY = 0.01


def settle_arms(groups: Sequence[Row], field: Field, plan: ImpactConfig) -> tuple[list[str], dict[str, int]]:
    """The arms in the `groups` of `count_by_day`, and the stray values with their rows. An arm that is named is one."""
    rows: Counter[str] = Counter()
    for group in (group for group in groups if group.arm is not None):
        rows[group.arm] += group.kept
    named = {plan.control_arm, *plan.arm_shares, *(rule.model for rule in plan.gate)}
    second = sorted([0, 0, *rows.values()])[-2]
    few = min(max(2, _STRAY * second), second / 10)
    strays = {name: count for name, count in sorted(rows.items()) if count <= few and name not in named}
    arms = sorted(rows.keys() - strays.keys())
    if len(arms) > limits.MAX_ARMS:
        raise InputError(
            f"{field.label}: there are more than {limits.MAX_ARMS} arms, such as {listed(arms)}. Check the arm column."
        )
    # Beside `true`, `false` is an arm.
    named |= {arm for arm in arms if arm.lower() == "false" and "true" in map(str.lower, arms)}
    real = [arm for arm in arms if arm in named or not _NO_ARM.fullmatch(arm)]
    unplanned = [arm for arm in arms if arm not in (plan.arm_shares or real)]
    if unplanned and len(arms) - len(unplanned) > 1:
        name = in_where(field.name)
        raise InputError(
            f"{field.place} has the value {unplanned[0]!r} beside the arms {listed(sorted({*arms} - {*unplanned}))}. "
            f'If it is no arm, leave its rows out with `where`: "{name} IS NULL OR {name} != '
            f"{unplanned[0]!r}\". If those rows hold orders of the test's users, make their arm empty instead. "
            "If it is an arm, give every arm's share in `arm_shares`."
        )
    return arms, strays


def without_strays(rows: DataFrame, strays: Mapping[str, int]) -> DataFrame:
    return rows.where(f"arm IS NULL OR NOT {sql.is_one_of('arm', list(strays))}") if strays else rows


def choose_control(arms: Sequence[str], given: str | None, label: str) -> str:
    """The given arm; else the one called control; else A, 0 or false, unless another sounds more like a control."""
    found = [arm for arm in arms if arm == given] or [
        arm for arm in arms if arm.lower() == (given or "control").lower()
    ]
    if not found and given is None and not any(map(_MAY_BE_CONTROL.search, arms)):
        found = [arm for arm in arms if arm.lower() in _FIRST_OF_A_SERIES]
    if len(found) != 1 or len(arms) < 2:
        raise InputError(
            f"{label}: the arms are {listed(arms)}. There must be two or more, and control_arm (--control-arm) "
            "must name one."
        )
    return found[0]


def listed(arms: Sequence[str]) -> str:
    return ", ".join(map(repr, arms[:5])) or "none"
