"""The arms of an A/B test: who is in them, and whether they can be compared."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple

from pyspark.sql import DataFrame

from sparkrec.config.dates import from_micros, parse_micros
from sparkrec.data import id_checks
from sparkrec.data.log_end import covered_days, logged_days, merged
from sparkrec.data.questions import ask, is_widespread
from sparkrec.engine.cache import Cache
from sparkrec.errors import InputError
from sparkrec.records import Record
from sparkrec.stats.distribution import chi_square_p
from sparkrec.stats.moments import Moments
from sparkrec.stats.query import Needs, Query, fetch
from sparkrec.tasks.impact import periods
from sparkrec.tasks.impact.arm_names import choose_control, listed
from sparkrec.tasks.impact.assignments import Assignments
from sparkrec.tasks.impact.columns import COUNTS_PER_ARM, in_where
from sparkrec.tasks.impact.config import ImpactConfig
from sparkrec.tasks.impact.entering import Recent, refuse_uneven_entry
from sparkrec.tasks.impact.events import EventLog
from sparkrec.tasks.impact.flaws import IMPLAUSIBLE, Flaw, events_end_early, missing_unevenly, users_in_several_arms
from sparkrec.tasks.impact.periods import DAY, Period, micros_in
from sparkrec.tasks.impact.users import Gap, gaps_of, per_user

# With fewer users than this share known by anything but an order, the log is one of orders.
_FEW_VISITORS = 0.05
# `before` is suggested if this share of the users has earlier events.
_ENOUGH_HISTORY = 0.2
# Whether a user saw a variant before they entered. An assignment may be logged a little after the first such event.
_WAS_TREATED = f"first_treated < entry - {micros_in(timedelta(hours=1))}L"

_Found = Mapping[str, Moments]


class _Arm(NamedTuple):
    arm: str | None


@dataclass(frozen=True)
class Arms:
    """The arms of a test.

    Attributes:
        users: The rows of `per_user`. A user `is_late` if the test ended before their `window` did.
        period: None in a log without times.
        checks: What the result's details say of the arms.
        growth: The users who have lately entered each day, as a share of all.
        has_covariates: Whether enough users have events from before the test for `before` to help.
    """

    users: DataFrame
    control: str
    variants: list[str]
    period: Period | None
    sizes: dict[str, int]
    checks: Record
    flaws: list[Flaw]
    growth: float | None
    has_covariates: bool

    @property
    def members(self) -> DataFrame:
        return self.users.where("arm IS NOT NULL")


def find_arms(
    log: EventLog, assigned: Assignments | None, control_arm: str | None, plan: ImpactConfig, cache: Cache
) -> Arms | None:
    """None where the log is of no A/B test."""
    names, label = (assigned or log).arms, (assigned or log).label
    is_wanted = control_arm is not None or assigned is not None
    if len(names) < 2 and not is_wanted:
        return None
    control = choose_control(names, control_arm, label)
    if plan.arm_shares and plan.arm_shares.keys() != set(names):
        raise InputError(f"{label}: the arms are {listed(names)}, and arm_shares must give the share of each.")
    _check_times(log, assigned, plan)
    shares, to_end = {name: plan.arm_shares.get(name, 1) for name in names}, plan.is_end_past and not log.is_running
    period = periods.period_of_test(log.days, assigned.days if assigned else [], plan, to_end=to_end)
    ask(f"{log.label}: {question}" for question in _period_questions(log, assigned, period, shares, plan))

    days = [*log.days, *(assigned.days if assigned else [])]
    ends = period and (period.end if to_end else periods.end_of_log(days, period))
    gaps = list(gaps_of(log, plan))
    is_late = f"closes > {parse_micros('', ends, plan.timezone)}L" if plan.window and ends else "false"
    users = per_user(log, assigned, control, period, plan).selectExpr("*", f"{is_late} AS is_late")
    users = cache.keep(users, is_derived=True)
    last_day = logged_days(log.days)[-1].day if log.days else None
    recent = Recent.of(period, days, plan.timezone) if period else None
    unseen = f"entry >= {parse_micros('', last_day + DAY, plan.timezone)}L" if last_day else "false"
    groups = _count(users, gaps, unseen=unseen, recent=recent.holds_sql("entry") if recent else "false")
    in_arms = {arm: found for arm, found in groups.items() if arm is not None}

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
    p_value = chi_square_p(list(sizes.values()), list(shares.values()))
    outside = groups[None]["counts"] if None in groups else Moments()
    checks: Record = {"arm_sizes": sizes, "arm_sizes_p_value": p_value, "arm_sizes_implausible": p_value < IMPLAUSIBLE}
    checks |= {name: outside.count(name) for name in ("users_in_several_arms", "users_without_arm")}
    checks |= {name: total(name) for name in ("users_entered_late", "events_before_entering", "events_after_test")}
    was_treated = any(is_widespread(in_arms[arm]["counts"].count("treated"), sizes[arm]) for arm in in_arms)
    if plan.before and was_treated:
        _refuse_before(users, log.label, plan)
    variants = [arm for arm in names if arm != control]
    flaws = list(users_in_several_arms(checks["users_in_several_arms"], total("users")))
    flaws += events_end_early(total("unseen"), total("users"), log.counts["events"], last_day) if last_day else []
    flaws += _flaws_of_gaps(gaps, in_arms, variants, control, log.label)
    if not flaws and not checks["arm_sizes_implausible"]:
        fillings = {arm: found["filling"] for arm, found in in_arms.items()}
        for arm in variants:
            refuse_uneven_entry(fillings, arm, control, label, has_entries=not assigned or bool(assigned.days))
    growth = recent.growth(total("recent"), total("users")) if recent else None
    has_covariates = total("with_history") >= _ENOUGH_HISTORY * total("users") and not was_treated
    return Arms(users, control, variants, period, sizes, checks, flaws, growth, has_covariates)


def check_users_overlap(users: DataFrame, ours: str, theirs: str, label: str, other_label: str) -> None:
    """A user whose id only nearly matches would quietly have no events, or no segment.

    `users` has a row per user. `ours` and `theirs` are SQL for whether each of the two inputs has them.
    """
    ids = users.selectExpr("'' AS input", "'user' AS kind", "user AS id", f"{ours} AS ours", f"{theirs} AS theirs")
    for found in id_checks.near_misses([ids]):
        id_checks.check_near_misses(found, label, other_label)
        id_checks.check_any_in_common(found, label, other_label)


def _period_questions(
    log: EventLog, assigned: Assignments | None, period: Period | None, shares: Mapping[str, float], plan: ImpactConfig
) -> Iterator[str]:
    in_arms = merged(day for day in log.days if day.arm is not None)
    # Beside assignments, a log that has each user's arm only once says nothing about the test's end.
    is_once = assigned and sum(day.events for day in in_arms) <= 1.5 * assigned.counts["assignments"]
    if log.days:
        days = assigned.days if assigned else None
        yield from periods.period_questions(log.days, days, shares, plan, may_end=not (log.is_running or is_once))
    if period and in_arms and not assigned and "revenue" in log.has:
        yield from periods.gap_questions(covered_days(in_arms), period, plan)


def _count(users: DataFrame, gaps: Sequence[Gap], *, unseen: str, recent: str) -> dict[str | None, _Found]:
    """What the checks need of each arm, and of the users who are in none."""
    cases = {
        "users": "true",
        "users_in_several_arms": "is_in_several",
        "users_without_arm": "arm_number IS NULL AND is_active",
        "users_entered_late": "is_late",
        "visitors": "is_visitor",
        "with_history": "has_history",
        "treated": _WAS_TREATED,
        "unseen": unseen,
        "recent": recent,
    }
    totals = {name: f"count_if({case})" for name, case in cases.items()}
    totals |= {name: f"sum({name})" for name in ("events_before_entering", "events_after_test")}
    times = {"entered": f"first_seen / {micros_in(DAY)}D", "seen": f"mean_seen / {micros_in(DAY)}D"}
    needs = {"counts": Needs(totals=totals), "filling": Needs(times)}
    for i in range(len(gaps)):
        needs[f"gap{i}"] = Needs({name: f"if(is_late, NULL, {name}{i})" for name in ("due", "lacking")})
    return {key.arm: found for key, found in fetch(_Arm, [Query(users, needs)])[0].items()}


def _check_has_users(log: EventLog, label: str, users: int, arms: int, visitors: int) -> None:
    if users == arms and log.has.isdisjoint({"event", "purchase"}):
        raise InputError(f"{label}: {COUNTS_PER_ARM}")
    if visitors < _FEW_VISITORS * users:
        raise InputError(
            f"{label}: the arms are known only from purchases, so the users who bought nothing are missing, and an "
            "arm that loses buyers could look better. Give everyone in the test as `assignments` (--assignments): a "
            "source with a user and an arm. If every user did buy, give this log as `assignments` too."
        )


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


def _refuse_before(users: DataFrame, label: str, plan: ImpactConfig) -> None:
    """A covariate that holds part of the effect would take that part away."""
    [(began,)] = users.where(_WAS_TREATED).selectExpr("approx_percentile(first_treated, 0.02)").collect()
    raise InputError(
        f"{label}: many users have events in their arm from {from_micros(began, plan.timezone).date()} on, before "
        "their events begin to count. `before` would overlap the test, and take away part of its effect. Leave "
        "`before` out, or give `assignments` with the time at which each user first entered."
    )


def _flaws_of_gaps(
    gaps: Sequence[Gap], in_arms: Mapping[str, _Found], variants: Sequence[str], control: str, label: str
) -> Iterator[Flaw]:
    questions = []
    for place, gap in enumerate(gaps):
        missing = {arm: found[f"gap{place}"] for arm, found in in_arms.items()}
        often = (is_widespread(round(each.sum("lacking")), round(each.sum("due"))) for each in missing.values())
        if gap.outcome and all(often):
            questions.append(
                f"{label}: the column {gap.outcome!r} is often missing in every arm. If that means 0, as for users who "
                f"did not buy, give missing_as_zero={gap.outcome!r} (--missing-as-zero). If the values are unknown, "
                f'leave those rows out with `where`: "{in_where(gap.outcome)} IS NOT NULL".'
            )
        for arm in variants:
            yield from missing_unevenly(missing, arm, control, gap.what, gap.called)
    ask(questions)
