"""Finds the arms of an A/B test, and checks that they can be compared. What speaks against that is a `Flaw`."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, timedelta
from typing import NamedTuple

from pyspark.sql import DataFrame

from sparkrec.config.dates import from_micros, parse_micros
from sparkrec.data import id_checks
from sparkrec.data.log_end import covered_days, logged_days, merged
from sparkrec.data.questions import is_widespread
from sparkrec.engine.cache import Cache
from sparkrec.errors import InputError, raise_faults
from sparkrec.records import Record
from sparkrec.report.figures import percent
from sparkrec.stats.distribution import chi_square_p, normal_p
from sparkrec.stats.moments import Moments, ratio
from sparkrec.stats.query import Needs, Query, fetch
from sparkrec.tasks.impact import periods
from sparkrec.tasks.impact.columns import COUNTS_PER_ARM, in_where
from sparkrec.tasks.impact.config import ImpactConfig
from sparkrec.tasks.impact.events import Assignments, EventLog, listed
from sparkrec.tasks.impact.periods import DAY, Period, RecentDays, micros_in
from sparkrec.tasks.impact.rows import Flaw
from sparkrec.tasks.impact.users import NeededValue, needed_values, per_user

# The usual bar for a sample ratio mismatch: a sound test trips it once in a thousand.
IMPLAUSIBLE = 0.001
ENOUGH_USERS, _ENOUGH_CASES = 30, 10
# A share of the test's users. Real tests have a few in two arms, and a few who entered since the orders were loaded.
_MANY = 0.1
# With fewer users than this share known by anything but an order, the log is one of orders.
_FEW_VISITORS = 0.05
# `before` is suggested if this share of the users has earlier events.
_ENOUGH_HISTORY = 0.2
# Whether a user saw a variant before they entered. An assignment may be logged a little after the first such event.
_WAS_TREATED = f"first_treated < entry - {micros_in(timedelta(hours=1))}L"
_MAY_BE_CONTROL = re.compile("control|ctrl|baseline|hold.?(out|back)|default|original|champion|^old$", re.IGNORECASE)

# For each arm, the moments of each thing that `_count` asks for.
_Counted = Mapping[str, Mapping[str, Moments]]


class _Arm(NamedTuple):
    arm: str | None


class Arms(NamedTuple):
    """The arms of an A/B test.

    Attributes:
        users: The rows of `per_user`. A user `is_late` if the test ended before their `window` did.
        period: The days that the test covers, or None in a log without times.
        details: What the result's details say of the arms.
        checked: A clause for each check that was made.
        growth: The users who have lately entered each day, as a share of all.
        has_covariates: Whether enough users have events from before the test for `before` to help.
    """

    users: DataFrame
    control: str
    variants: list[str]
    period: Period | None
    details: Record
    flaws: list[Flaw]
    checked: list[str]
    growth: float | None
    has_covariates: bool

    @property
    def members(self) -> DataFrame:
        return self.users.where("arm IS NOT NULL")


def find_arms(
    log: EventLog, assigned: Assignments | None, control_arm: str | None, plan: ImpactConfig, cache: Cache
) -> Arms | None:
    """Makes a row for each user, and checks the arms in one query. Returns None if the log is of no A/B test."""
    names, label = (assigned or log).arms, (assigned or log).label
    is_wanted = control_arm is not None or assigned is not None
    if len(names) < 2 and not is_wanted:
        return None
    control = choose_control(names, control_arm, label)
    variants, shares = [arm for arm in names if arm != control], {name: plan.arm_shares.get(name, 1) for name in names}
    if plan.arm_shares and plan.arm_shares.keys() != set(names):
        raise InputError(f"{label}: the arms are {listed(names)}, and arm_shares must give the share of each.")
    to_end, days = plan.is_end_past and not log.is_running, [*log.days, *(assigned.days if assigned else [])]
    period = _settle_period(log, assigned, shares, plan, to_end=to_end)

    ends = period and (period.end if to_end else periods.logged_until(days, period))
    is_late = f"closes > {parse_micros('', ends, plan.timezone)}L" if plan.window and ends else "false"
    users = per_user(log, assigned, control, period, plan).selectExpr("*", f"{is_late} AS is_late")
    users, needed = cache.keep(users, is_derived=True), list(needed_values(log, plan))
    last_day = logged_days(log.days)[-1].day if log.days else None
    recent = RecentDays.of(period, days, plan.timezone)
    unseen = f"entry >= {parse_micros('', last_day + DAY, plan.timezone)}L" if last_day else "false"
    in_arms, outside = _count(users, needed, unseen=unseen, recent=recent.holds_sql("entry"))

    def total(name: str) -> int:
        return sum(found["counts"].count(name) for found in in_arms.values())

    if assigned and not plan.trust_ids:
        check_users_overlap(users, "arm_number IS NOT NULL", "has_events", assigned.label, log.label)
    if control not in in_arms or len(in_arms) < 2:
        if not is_wanted:
            return None
        raise InputError(f"{label}: fewer than two arms have users who are in no other arm. Check the arm column.")
    _check_has_users(log, label, total("users"), len(in_arms), total("visitors"))
    sizes = dict.fromkeys(names, 0) | {arm: found["counts"].users for arm, found in in_arms.items()}
    p_value, several = chi_square_p(list(sizes.values()), list(shares.values())), outside.count("users_in_several_arms")
    details: Record = {"arm_sizes": sizes, "arm_sizes_p_value": p_value, "arm_sizes_implausible": p_value < IMPLAUSIBLE}
    details |= {"users_in_several_arms": several, "users_without_arm": outside.count("users_without_arm")}
    details |= {name: total(name) for name in ("users_entered_late", "events_before_entering", "events_after_test")}
    was_treated = any(is_widespread(in_arms[arm]["counts"].count("treated"), sizes[arm]) for arm in in_arms)
    if plan.before and was_treated:
        _refuse_before(users, log.label, plan)
    flaws = list(users_in_several_arms(several, total("users")))
    flaws += events_end_early(total("unseen"), total("users"), log.counts["events"], last_day) if last_day else []
    flaws += _missing_values(needed, in_arms, control, log.label)
    if not flaws and p_value >= IMPLAUSIBLE:
        _refuse_ramp_up(in_arms, control, label, has_entries=not assigned or bool(assigned.days))
    are_timed = all(found["entry"].users >= ENOUGH_USERS for found in in_arms.values())
    checked = ["the arms' sizes fit the split", f"{'few users are' if several else 'no user is'} in two arms"]
    checked += [*["the arms filled at the same times"] * are_timed, "no arm has more gaps in its data"]
    growth = recent.growth(total("recent"), total("users"))
    has_covariates = total("with_history") >= _ENOUGH_HISTORY * total("users") and not was_treated
    return Arms(users, control, variants, period, details, flaws, checked, growth, has_covariates)


def choose_control(arms: Sequence[str], given: str | None, label: str) -> str:
    """Returns the given arm, or the one called control, or else A, 0 or false unless another sounds like a control."""
    found = [arm for arm in arms if arm == given] or [a for a in arms if a.lower() == (given or "control").lower()]
    if not found and given is None and not any(map(_MAY_BE_CONTROL.search, arms)):
        found = [arm for arm in arms if arm.lower() in ("a", "0", "false")]
    if len(found) != 1 or len(arms) < 2:
        raise InputError(
            f"{label}: the arms are {listed(arms)}. There must be two or more, and control_arm (--control-arm) "
            "must name one."
        )
    return found[0]


def _settle_period(
    log: EventLog, assigned: Assignments | None, shares: Mapping[str, float], plan: ImpactConfig, *, to_end: bool
) -> Period | None:
    """Returns the test's period. It asks for a date or a column of times where the log leaves that unclear."""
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
    if not log.days:
        return None
    entries, in_arms = assigned.days if assigned else None, merged(day for day in log.days if day.arm is not None)
    period = periods.period_of_test(log.days, entries or [], plan, to_end=to_end)
    # Beside assignments, a log that has each user's arm only once says nothing about the test's end.
    is_once = assigned and sum(day.events for day in in_arms) <= 1.5 * assigned.counts["assignments"]
    questions = list(periods.period_questions(log.days, entries, shares, plan, may_end=not (log.is_running or is_once)))
    if period and in_arms and not assigned and "revenue" in log.has:
        questions += periods.gap_questions(covered_days(in_arms), period, plan)
    raise_faults((f"{log.label}: {question}" for question in questions), error=InputError)
    return period


def _count(users: DataFrame, needed: Sequence[NeededValue], *, unseen: str, recent: str) -> tuple[_Counted, Moments]:
    """Fetches what the checks need to know of each arm, and the counts of the users who are in none."""
    cases = {"users": "true", "visitors": "is_visitor", "with_history": "has_history", "treated": _WAS_TREATED}
    cases |= {"users_in_several_arms": "is_in_several", "users_without_arm": "arm_number IS NULL AND is_active"}
    cases |= {"users_entered_late": "is_late", "unseen": unseen, "recent": recent}
    totals = {name: f"count_if({case})" for name, case in cases.items()}
    totals |= {name: f"sum({name})" for name in ("events_before_entering", "events_after_test")}
    times = {"entered": f"first_seen / {micros_in(DAY)}D", "seen": f"mean_seen / {micros_in(DAY)}D"}
    needs = {"counts": Needs(totals=totals), "entry": Needs(times)}
    for i in range(len(needed)):
        needs[f"missing{i}"] = Needs({name: f"if(is_late, NULL, {name}{i})" for name in ("due", "lacking")})
    [fetched] = fetch(_Arm, [Query(users, needs)])
    outside = fetched.get(_Arm(None), {"counts": Moments()})["counts"]
    return {arm: fetched[_Arm(arm)] for arm in sorted(key.arm for key in fetched if key.arm is not None)}, outside


def check_users_overlap(users: DataFrame, in_first: str, in_second: str, label: str, other_label: str) -> None:
    """Refuses two inputs whose user ids only nearly match, since such a user would have no events or no segment.

    `users` has a row for each user. `in_first` and `in_second` are SQL for whether each input has them.
    """
    sides = f"{in_first} AS in_input", f"{in_second} AS in_truth"
    for found in id_checks.near_misses([users.selectExpr("'' AS input", "'user' AS kind", "user AS id", *sides)]):
        id_checks.check_near_misses(found, label, other_label)
        id_checks.check_any_in_common(found, label, other_label)


def _check_has_users(log: EventLog, label: str, users: int, arms: int, visitors: int) -> None:
    if users == arms and log.has.isdisjoint({"event", "purchase"}):
        raise InputError(f"{label}: {COUNTS_PER_ARM}")
    if visitors < _FEW_VISITORS * users:
        raise InputError(
            f"{label}: the arms are known only from purchases, so the users who bought nothing are missing, and an "
            "arm that loses buyers could look better. Give everyone in the test as `assignments` (--assignments): a "
            "source with a user and an arm. If every user did buy, give this log as `assignments` too."
        )


def _refuse_before(users: DataFrame, label: str, plan: ImpactConfig) -> None:
    """Refuses a covariate that holds part of the effect, since CUPED would take that part away."""
    [(began,)] = users.where(_WAS_TREATED).selectExpr("approx_percentile(first_treated, 0.02)").collect()
    raise InputError(
        f"{label}: many users have events in their arm from {from_micros(began, plan.timezone).date()} on, before "
        "their events begin to count. `before` would overlap the test, and take away part of its effect. Leave "
        "`before` out, or give `assignments` with the time at which each user first entered."
    )


def users_in_several_arms(several: int, others: int) -> Iterator[Flaw]:
    """Finds too many users in several arms. The others are the less active, and their arm may be why they stayed."""
    if several >= _ENOUGH_CASES and (share := several / (several + others)) > _MANY:
        yield Flaw(
            found=f"{percent(share, decimals=0)} of its users ({several:,}) are in more than one arm",
            advice="If the rows are from several tests, keep one with `where`. If a roll-out followed, give `end`.",
        )


def events_end_early(unseen: int, users: int, events: int, last_day: date) -> Iterator[Flaw]:
    """Finds too many users who entered after the log's `last_day`. A log of few `events` may end early by chance."""
    if (share := unseen / users) > _MANY and (1 - share) ** events < IMPLAUSIBLE:
        yield Flaw(
            found=f"its events end on {last_day}, before {percent(share, decimals=0)} of its users had entered",
            advice="Add the later events, or give an `end` up to which the events are complete.",
        )


def _missing_values(needed: Sequence[NeededValue], in_arms: _Counted, control: str, label: str) -> Iterator[Flaw]:
    """Finds values that one arm lacks more often, and asks about an outcome that every arm often lacks."""
    questions = []
    for place, value in enumerate(needed):
        missing = {arm: found[f"missing{place}"] for arm, found in in_arms.items()}
        often = (is_widespread(round(each.sum("lacking")), round(each.sum("due"))) for each in missing.values())
        if value.is_outcome and all(often):
            questions.append(
                f"{label}: the column {value.name!r} is often missing in every arm. If that means 0, as for users who "
                f"did not buy, give missing_as_zero={value.name!r} (--missing-as-zero). If the values are unknown, "
                f'leave those rows out with `where`: "{in_where(value.name)} IS NOT NULL".'
            )
        for arm in (arm for arm in in_arms if arm != control):
            yield from missing_unevenly(missing, arm, control, value.rows, value.name)
    raise_faults(questions, error=InputError)


def missing_unevenly(arms: Mapping[str, Moments], arm: str, control: str, rows: str, value: str) -> Iterator[Flaw]:
    """Finds a `value` that more of one arm's `rows` lack, by a percentage point or more. That arm would seem lower.

    The moments are of each user's rows on which the value is `due`, and of those `lacking` it.
    """
    both = arms[arm], arms[control]
    if not all(dues := [each.sum("due") for each in both]):
        return
    share, usual = (each.sum("lacking") / each.sum("due") for each in both)
    if abs(share - usual) < 0.01 or both[share < usual].sum("lacking") < _ENOUGH_CASES:
        return
    # The user is the unit, since one user's app may lose all their values.
    pooled = both[0].joined(both[1])
    variance = pooled.variance(pooled.gradient(ratio("lacking", "due"))) * sum(dues) ** 2 / (dues[0] * dues[1])
    if normal_p((share - usual) / variance**0.5) < IMPLAUSIBLE:
        yield Flaw(
            found=f"{percent(share)} of the {rows} in {arm} have no {value}, against {percent(usual)} in {control}",
            advice="Fill in the values, with 0 where that is meant, or name only `metrics` and `outcomes` that need "
            "none of them.",
        )


def _refuse_ramp_up(in_arms: _Counted, control: str, label: str, *, has_entries: bool) -> None:
    """Refuses an arm that was opened late or ramped up, since its users had less time to buy.

    A `window` would not mend it, since those who come early are the keener users, and they see other days.
    """
    for arm, found in in_arms.items():
        if gap := days_later(found["entry"], in_arms[control]["entry"]):
            by_events = " That is by their first events. If they did enter alike, add each user's time of entering."
            raise InputError(
                f"{label}: on average, the users of {arm!r} entered {abs(gap):.2f} days "
                f"{'later' if gap > 0 else 'earlier'} than those of {control!r}, which would pass for an effect. An "
                "arm may have been opened late or ramped up. Give as `assignments` (--assignments) only the users who "
                "first entered while the split stayed the same, for example with `where`, and give that split as "
                f"`arm_shares`.{'' if has_entries else by_events}"
            )


def days_later(arm: Moments, control: Moments) -> float:
    """Returns how much later the arm was filled than the control, or 0 unless that is certain.

    The moments are of two times in days: when each user `entered`, and the mean time at which they were `seen`.
    In a log, an arm that makes its users more active has earlier first events too. But then its later events are
    no earlier, while a change of the split moves them all.
    """
    if min(arm.users, control.users) < ENOUGH_USERS:
        return 0.0

    def difference(name: str) -> tuple[float, float]:
        squares = sum((side.users - 1) * side.covariances[name, name] for side in (arm, control))
        return arm.means[name] - control.means[name], math.sqrt(squares / (arm.users * control.users))

    (gap, error), (seen_gap, seen_error) = difference("entered"), difference("seen")
    # Chance goes beyond 3.9 standard errors once in ten thousand times, and beyond 3.1 in a given direction once in a
    # thousand. Arms that were assigned in one batch may still be up to an hour apart.
    return gap if abs(gap) > max(3.9 * error, 1 / 24) and math.copysign(1, gap) * seen_gap > 3.1 * seen_error else 0.0
