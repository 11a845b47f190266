"""The arms of an A/B test: when they ran, who entered them and when, and whether they can be trusted."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict

from pyspark.sql import DataFrame

from sparkrec.config.dates import parse_micros
from sparkrec.engine import sql
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import aggregate
from sparkrec.errors import InputError
from sparkrec.stats.distribution import chi_square_p
from sparkrec.tasks.impact.assignments import Assignments
from sparkrec.tasks.impact.config import ImpactConfig, ImpactPlan
from sparkrec.tasks.impact.days import Day, covered_days, merged
from sparkrec.tasks.impact.entering import filling_sql, read_filling, refuse_uneven_entry
from sparkrec.tasks.impact.events import IS_MONEY, EventLog
from sparkrec.tasks.impact.flaws import IMPLAUSIBLE, Flaw, events_end_early, users_in_several_arms
from sparkrec.tasks.impact.periods import (
    DAY,
    GIVE_PERIOD,
    Period,
    days_of_test,
    end_of_log,
    micros_in,
    period_of,
    refuse_gaps,
)

# With fewer users than this share known by anything but an order, the log is one of orders.
_FEW_VISITORS = 0.05
# Times before and after any event's.
_ALWAYS, _NEVER = -(2**61), 2**61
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
    """`periods` says when each other arm ran beside the control; None in a log without times.

    Each of the `spans` is one of those periods. `members` has a row for each `user` and each `span` (by its place) in
    which their `arm` is compared. They entered at `entry`, and their events count from `opens` on and before
    `closes`. Without a `window`, that is when the test `ends`. A user `is_late` if the test ended before their window.
    """

    members: DataFrame
    control: str
    periods: dict[str, Period | None]
    checks: ArmChecks
    flaws: list[Flaw]

    @property
    def spans(self) -> list[Period | None]:
        return list(dict.fromkeys(self.periods.values()))


def find_arms(
    log: EventLog,
    assigned: Assignments | None,
    control_arm: str | None,
    plan: ImpactConfig,
    is_running: bool,
    cache: Cache,
) -> Arms | None:
    names, label = (assigned or log).arms, (assigned or log).label
    is_wanted = control_arm is not None or assigned is not None
    if len(names) < 2 and not is_wanted:
        return None
    control = choose_control(names, control_arm, label)
    if plan.arm_shares and plan.arm_shares.keys() != set(names):
        raise InputError(f"{label}: the arms are {_listed(names)}, and arm_shares must give the share of each.")
    _check_times(log, assigned, plan)
    variants = [arm for arm in names if arm != control]
    periods: dict[str, Period | None]
    if assigned:
        periods = dict.fromkeys(variants, _since_first_assignment(log, assigned, plan))
        users = _assigned_users(log, assigned, plan)
    else:
        periods = {arm: _when_both_ran(log, plan, arm, control) for arm in variants}
        users = _users_with_an_arm(log, list(periods.values()), plan)
    users = cache.keep(users, is_derived=True)
    last_day = covered_days(merged(log.days))[-1].day if log.days else None
    after_log = parse_micros("", last_day + DAY, plan.timezone) if last_day else _NEVER
    groups = aggregate(
        users,
        ["arm", "has_arm"],
        "count(*) AS users",
        "count_if(is_visitor) AS visitors",
        f"count_if(entries[0] >= {after_log}L) AS unseen",
        f"{sql.array([_filling(place, span, plan) for place, span in enumerate(periods.values())])} AS fillings",
    ).collect()
    sizes = {name: sum(row.users for row in groups if row.arm == name) for name in names}
    if not sizes[control] or sum(map(bool, sizes.values())) < 2:
        if not is_wanted:
            return None
        raise InputError(f"{label}: fewer than two arms have users who are in no other arm. Check the arm column.")
    if sum(row.visitors for row in groups if row.arm is not None) < _FEW_VISITORS * sum(sizes.values()):
        raise InputError(
            f"{label}: the arms are known only from purchases, so the users who bought nothing are missing, and an "
            "arm that loses buyers could look better. Give everyone in the test as `assignments` (--assignments): a "
            "source with a user and an arm. If every user did buy, give this log as `assignments` too."
        )
    outside = {row.has_arm: row.users for row in groups if row.arm is None}
    p_value = chi_square_p(list(sizes.values()), [plan.arm_shares.get(name, 1) for name in sizes])
    checks = ArmChecks(
        arm_sizes=sizes,
        arm_sizes_p_value=p_value,
        arm_sizes_implausible=p_value < IMPLAUSIBLE,
        users_in_several_arms=outside.get(True, 0),
        users_without_arm=outside.get(False, 0),
    )
    in_arms, in_test = [row for row in groups if row.arm is not None], sum(sizes.values())
    flaws = list(users_in_several_arms(checks["users_in_several_arms"], in_test))
    if last_day:
        flaws += events_end_early(sum(row.unseen for row in in_arms), in_test, log.counts["events"], last_day)
    if not flaws and not checks["arm_sizes_implausible"]:
        for place, arm in enumerate(variants):
            refuse_uneven_entry({row.arm: read_filling(row.fillings[place]) for row in in_arms}, arm, control, label)
    if not assigned:
        periods = {arm: _with_later_events(log, plan, each, in_test) for arm, each in periods.items()}
    days = [*log.days, *(assigned.days if assigned else [])]
    return Arms(_members(users, control, periods, days, plan, is_running), control, periods, checks, flaws)


def _filling(place: int, span: Period | None, plan: ImpactPlan) -> str:
    """Whoever entered before the `span` is watched from its start."""
    start, seen = span.micros(plan.timezone)[0] if span else _ALWAYS, f"seen[{place}]"
    days = (
        f"if({seen} IS NULL, NULL, double(greatest({time}, {start}L)) / {micros_in(DAY)}L)"
        for time in (f"entries[{place}]", seen)
    )
    return filling_sql(*days)


def _check_times(log: EventLog, assigned: Assignments | None, plan: ImpactConfig) -> None:
    for name in (name for name in ("window", "before") if plan.has(name)):
        if not log.days:
            raise InputError(
                f"{log.label}: `{name}` needs each event's time, and there is none. Name the column with "
                f"Columns(timestamp=...), or leave `{name}` out."
            )
        if assigned and not assigned.days and plan.start is None:
            raise InputError(
                f"{assigned.label}: `{name}` needs the time at which each user entered the test. Add a timestamp "
                "column, or give `start` if everyone entered at once."
            )


def _users_with_an_arm(log: EventLog, periods: Sequence[Period | None], plan: ImpactPlan) -> DataFrame:
    """A row per user, with their one `arm` if they have one, and their `entries` into each of the `periods`.

    `seen` has the mean time of their events with an arm, in each period.
    """
    zone, entries, seen = plan.timezone, [], []
    during = [f"(time IS NULL OR {period.holds_sql(zone)})" if period else "true" for period in periods]
    for period, holds in zip(periods, during, strict=True):
        start = period.micros(zone)[0] if period else _ALWAYS
        # A user whose arm was logged only before the test is in it from its start, provided that they came back.
        is_known = f"bool_or({holds}) AND bool_or(arm IS NOT NULL AND coalesce(time < {start}, true))"
        first = f"min(if(arm IS NOT NULL AND {holds}, time, NULL))"
        entries.append(f"coalesce({first}, if({is_known}, {start}L, NULL))")
        seen.append(f"coalesce(avg(if(arm IS NOT NULL AND {holds}, double(time), NULL)), double({entries[-1]}))")
    # A roll-out after the test moves the control's users to another arm, which is no fault of the test.
    arm = f"if({' OR '.join(during)}, arm, NULL)"
    return aggregate(
        log.events,
        ["user"],
        f"CASE WHEN min({arm}) = max({arm}) THEN min({arm}) "
        f"WHEN min(arm) = max(arm) AND coalesce({', '.join(entries)}) IS NOT NULL THEN min(arm) END AS arm",
        f"count({arm}) > 0 AS has_arm",
        f"bool_or(arm IS NOT NULL AND NOT coalesce({IS_MONEY} AND NOT revenue <=> 0, false)) AS is_visitor",
        f"{sql.array(entries)} AS entries",
        f"{sql.array(seen)} AS seen",
    )


def _assigned_users(log: EventLog, assigned: Assignments, plan: ImpactPlan) -> DataFrame:
    """As `_users_with_an_arm`. Where the assignments have no times, a user's first event with an arm stands in."""
    stand_in = "bigint(NULL)" if assigned.days else f"if(arm IS NULL OR coalesce({IS_MONEY}, false), NULL, time)"
    rows = assigned.rows.unionByName(log.events.selectExpr("user", "string(NULL) AS arm", f"{stand_in} AS time"))
    start = plan.micros("start")
    if start is None:
        start = period_of(merged(assigned.days), plan).micros(plan.timezone)[0] if assigned.days else _ALWAYS
    entry, spans = f"coalesce(min(time), {start}L)", len(assigned.arms) - 1
    return aggregate(
        rows,
        ["user"],
        "if(min(arm) = max(arm), min(arm), NULL) AS arm",
        "count(arm) > 0 AS has_arm",
        "true AS is_visitor",
        f"array_repeat({entry}, {spans}) AS entries",
        f"array_repeat({entry if assigned.days else 'avg(double(time))'}, {spans}) AS seen",
    )


def _members(
    users: DataFrame,
    control: str,
    periods: dict[str, Period | None],
    days: Sequence[Day],
    plan: ImpactConfig,
    is_running: bool,
) -> DataFrame:
    zone, rows = plan.timezone, []
    for place, span in enumerate(dict.fromkeys(periods.values())):
        arms = [arm for arm, period in periods.items() if period == span]
        entry = f"if({sql.is_one_of('arm', [control, *arms])}, entries[{list(periods).index(arms[0])}], NULL)"
        # With assignments, the period only describes the test. Without them, later events would water its effect down.
        closes = ends = f"{span.micros(zone)[1] if span and not plan.assignments else _NEVER}L"
        opens, is_late = f"greatest({entry}, {plan.micros('start') or _ALWAYS}L)", "false"
        if plan.window and span:
            is_as_given = (
                plan.end is not None and not is_running and (plan.assignments or span.end == plan.clock("end"))
            )
            end = plan.micros("end") if is_as_given else parse_micros("", end_of_log(days, span), zone)
            closes = f"{opens} + {micros_in(plan.window)}L"
            is_late = f"{closes} > {end}L"
        times = f"{entry} AS entry, {opens} AS opens, {closes} AS closes, {ends} AS ends"
        rows.append(f"struct({place} AS span, {times}, {is_late} AS is_late)")
    return users.selectExpr("user", "arm", f"inline({sql.array(rows)})").where("entry IS NOT NULL")


def _since_first_assignment(log: EventLog, assigned: Assignments, plan: ImpactPlan) -> Period | None:
    """Until the events or the assignments end."""
    if not log.days:
        return None
    first, start = covered_days(merged(assigned.days or log.days))[0].day, plan.clock("start")
    first = max(first, start.date()) if start else first
    days = [
        day
        for source in (log.days, assigned.days)
        if (later := merged(day for day in source if day.day >= first))
        for day in covered_days(later)
    ]
    return period_of(merged(days), plan) if days else None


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
