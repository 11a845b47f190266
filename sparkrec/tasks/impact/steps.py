"""Measures business effect. Only what an experiment shows is called an effect."""

import logging
from collections.abc import Iterator, Sequence
from datetime import date
from typing import NamedTuple, cast

from sparkrec.config import limits
from sparkrec.data.input import Input
from sparkrec.data.questions import setting
from sparkrec.data.read import Reader
from sparkrec.data.times import wall_clock_sql
from sparkrec.engine import sql
from sparkrec.engine.cache import Cache
from sparkrec.errors import InputError
from sparkrec.findings.decisions import GATES
from sparkrec.findings.findings import Findings
from sparkrec.metrics.business import MEASURES, PREFERENCE, REVENUE_PER_USER, Measure
from sparkrec.records import EVERYONE, Record
from sparkrec.stats.groups import Group
from sparkrec.stats.running import Running
from sparkrec.stats.two_sides import TwoSides
from sparkrec.tasks.impact.arms import Arms, choose_control, find_arms
from sparkrec.tasks.impact.assignments import assignment_roles, read_assignments
from sparkrec.tasks.impact.config import EVENT_NAMES, ImpactConfig, ImpactPlan
from sparkrec.tasks.impact.days import covered_days, merged
from sparkrec.tasks.impact.effects import Effect
from sparkrec.tasks.impact.events import IS_MONEY, EventLog, event_roles, read_events
from sparkrec.tasks.impact.experiment import Analysis, analyse_arms
from sparkrec.tasks.impact.gate import judge_effects
from sparkrec.tasks.impact.launch import with_drift
from sparkrec.tasks.impact.observed import REVENUE_CHANGE, Observed, measure_sides, side
from sparkrec.tasks.impact.periods import DAY, WEEK, Period, around_launch, micros_in, period_of
from sparkrec.tasks.impact.ratios import against_half, overlapping
from sparkrec.tasks.impact.rows import IMPACT, ImpactRow
from sparkrec.tasks.impact.segments import read_segments
from sparkrec.tasks.impact.table import Comparison, compared_row, experiment_rows, projected_rows
from sparkrec.tasks.outcome import Outcome

log = logging.getLogger(__name__)

_ORDER = ("overall", "placement", "arms", "interleaving", "launch", "period")
_NEED_ARMS = ("window", "before", "cap", "segments", "segment_by")


class _Launch(NamedTuple):
    before: Period
    after: Period


class _Teams(NamedTuple):
    """The two rankers of an interleaving."""

    new: str
    old: str


def run(plan: ImpactConfig, reader: Reader, cache: Cache) -> Outcome:
    given = reader.open("impact", plan.events)
    assignments = reader.open("assignments", plan.assignments) if plan.assignments else None
    segments = reader.open("segments", plan.segments) if plan.segments else None
    logged = read_events(given, plan, cache)
    reader.remember(given, event_roles(given, plan), plan.outcomes)
    assigned = read_assignments(assignments, logged, plan, cache) if assignments else None
    if assignments:
        reader.remember(assignments, assignment_roles(assignments))
    log.info("Measuring business effect")
    _check_periods(logged, plan)
    is_running = plan.is_running(logged.counts["events"], logged.counts["last_time"])
    teams = _find_teams(given, logged, plan)
    is_teams_control = teams and plan.control_arm == teams.old and teams.old not in (assigned or logged).arms
    arms = find_arms(logged, assigned, None if is_teams_control else plan.control_arm, plan, is_running, cache)
    has = logged.has if teams else logged.has - {"team"}
    measures = [measure for measure in plan.metrics if has.issuperset(measure.needs)]
    _check_can_be_answered(logged.label, plan, measures, arms, teams)
    windows = around_launch(logged.days, plan, logged.label) if logged.days else None
    launch, roll_out = _Launch(*windows) if windows else None, _roll_out(logged, plan)

    is_new_team = f"team = {sql.text(teams.new)}" if teams else "boolean(NULL)"
    events = logged.events.selectExpr("*", f"{is_new_team} AS is_new_team")
    observed = measure_sides(events, list(_sides(logged, plan, teams, launch)), measures)
    # Beside `assignments`, a log may have only the buyers, and their history too. "Everyone" is then the test's users.
    of_test = [measure for measure in measures if assigned and "overall" in measure.comparisons]
    rows = _observed_rows(observed, measures, logged, plan, launch)
    parts = [Analysis([row for row in rows if not (assigned and row["comparison"] == "overall")])]
    if arms:
        sliced = read_segments(reader, segments, [*filter(None, [assignments]), given], arms, plan)
        of_arms = [measure for measure in measures if "arms" in measure.comparisons]
        parts.append(
            analyse_arms(logged, arms, of_arms, of_test, sliced, plan, cache, is_running=is_running, roll_out=roll_out)
        )
    elif launch and roll_out and MEASURES[REVENUE_PER_USER] in measures:
        parts.append(Analysis(projected=list(_projected_at_launch(observed, launch, plan, roll_out))))
    if teams:
        parts.append(_interleaving(observed, teams, logged, plan, is_running))

    details = logged.counts | (assigned.counts if assigned else {}) | {"running": is_running}
    details |= {"has_assignments": assigned is not None}
    details |= {"not_measured": _not_measured(logged.has, plan, has_arms=bool(arms), has_teams=bool(teams))}
    details |= {"launch_window_days": launch.after.days} if launch else {}
    return Outcome(_findings(parts, details).in_order())


def _findings(parts: Sequence[Analysis], details: Record) -> Findings:
    measured = sorted((row for part in parts for row in part.rows), key=lambda row: _ORDER.index(row["comparison"]))
    rows = [*measured, *(row for part in parts for row in part.projected)]
    tables = {
        IMPACT.name: [{**row, "line": line} for line, row in enumerate(rows, 1)],
        GATES.name: [cast(Record, row) for part in parts for row in part.gates],
    }
    return Findings(tables, details={"impact": details | {k: v for part in parts for k, v in part.details.items()}})


def _check_periods(logged: EventLog, plan: ImpactPlan) -> None:
    if len({_start_of(day.day, plan.period) for day in logged.days}) > limits.MAX_PERIODS:
        raise InputError(
            f"{logged.label}: the events fall in more than {limits.MAX_PERIODS:,} {plan.period}s. "
            "Give a longer `period`, or a `start` and an `end`."
        )


def _check_can_be_answered(
    label: str, plan: ImpactConfig, measures: Sequence[Measure], arms: Arms | None, teams: _Teams | None
) -> None:
    """A setting must not quietly do nothing, least of all a gate."""
    on_arms = ["gate"] if any(rule.metric != PREFERENCE for rule in plan.gate) else []
    for name in [] if arms else [*on_arms, *(name for name in _NEED_ARMS if getattr(plan, name))]:
        raise InputError(
            f"{label}: `{name}` is about the arms of an A/B test, but there are fewer than two arms. Name the column "
            "with Columns(arm=...) or --columns arm=NAME, or give `assignments`."
        )
    if not teams and any(rule.metric == PREFERENCE for rule in plan.gate):
        raise InputError(f"{label}: a rule is on {PREFERENCE}, which needs a team column with two rankers.")
    if plan.primary and plan.metric(plan.primary) not in measures:
        needs = _needs(plan.metric(plan.primary).needs)
        raise InputError(
            f"{label}: the `primary` measure, {plan.primary}, needs {needs}. Check the log, or name another."
        )


def _find_teams(given: Input, logged: EventLog, plan: ImpactConfig) -> _Teams | None:
    """A column that is merely called team may be about something else, and then has other values than two."""
    names = logged.teams
    if len(names) != 2 or "click" not in logged.has:
        names_a_team = plan.control_arm is not None and not logged.arms and not plan.assignments
        is_meant = given.is_settled("team") or names_a_team or any(rule.metric == PREFERENCE for rule in plan.gate)
        if "team" in logged.has and is_meant:
            found = f"The teams are {', '.join(map(repr, names))}" if names else "No row has a team"
            raise InputError(
                f"{logged.label}: interleaving needs clicks and exactly two teams. {found}"
                f"{'' if 'click' in logged.has else ', and there are no clicks'}. An item that both rankers chose, or "
                "neither, must have an empty team or be left out with `where`. If the log is not from an "
                f"interleaving test, give {setting('team', None)}."
            )
        return None
    try:
        old = choose_control(names, plan.control_arm if plan.control_arm in names else None, logged.label)
    except InputError:
        raise InputError(
            f"{logged.label}: the teams are {names[0]!r} and {names[1]!r}. Name the old ranker with control_arm "
            f"(--control-arm). If the log is not from an interleaving test, give {setting('team', None)}."
        ) from None
    return _Teams(names[1 - names.index(old)], old)


def _roll_out(logged: EventLog, plan: ImpactPlan) -> date | None:
    """The day from which every user is taken to get the variant."""
    if not logged.days:
        return None
    launch = plan.clock("launch")
    return launch.date() if launch else covered_days(merged(logged.days))[-1].day + DAY


def _start_of(day: date, period: str) -> date:
    return {"day": day, "week": day - DAY * day.weekday(), "month": day.replace(day=1)}[period]


def _sides(logged: EventLog, plan: ImpactPlan, teams: _Teams | None, launch: _Launch | None) -> Iterator[str]:
    yield side("overall", f"'{EVERYONE}'", "false")
    if "recommended" in logged.has:
        yield side("placement", "'recommended'", "NOT coalesce(is_recommended, false)")
    if launch:
        before, after = (window.holds_sql(plan.timezone) for window in launch)
        is_before = f"CASE WHEN {before} THEN true WHEN {after} THEN false END"
        yield side("launch", "'after'", is_before)
        starts = [window.micros(plan.timezone)[0] for window in launch]
        week = f"(time - if({before}, {starts[0]}L, {starts[1]}L)) DIV {micros_in(WEEK)}L"
        yield side("week", f"string({week})", is_before)
    if logged.days and "recommended" in logged.has:
        day = f"date({wall_clock_sql('time', plan.timezone)})"
        start = day if plan.period == "day" else f"trunc({day}, '{plan.period}')"
        yield side("period", f"if({IS_MONEY}, string({start}), NULL)", "false")


def _observed_rows(
    observed: Observed, measures: Sequence[Measure], logged: EventLog, plan: ImpactPlan, launch: _Launch | None
) -> Iterator[ImpactRow]:
    days, whole = merged(logged.days), _whole_period(logged, plan)
    comparisons = [
        Comparison("overall", EVERYONE, None, whole),
        Comparison("placement", "recommended", "other", whole, whole),
    ]
    comparisons += [Comparison("launch", "after", "before", launch.after, launch.before)] if launch else []
    for start in sorted({variant for kind, variant, _ in observed if kind == "period"}):
        within = [day for day in days if str(_start_of(day.day, plan.period)) == start]
        comparisons.append(Comparison("period", start, None, period_of(within, plan)))
    for about in comparisons:
        for measure in measures:
            if about.kind in measure.comparisons and (both := observed.get((about.kind, about.variant, measure.name))):
                sides = overlapping(*both, is_share=measure.is_share)
                if launch and about.kind == "launch":
                    sides = _across_launch(sides, observed, measure.name, launch)
                yield compared_row(about, measure.name, sides, (both[0].users, both[1].users))


def _whole_period(logged: EventLog, plan: ImpactPlan) -> Period | None:
    return period_of(merged(logged.days), plan) if logged.days else None


def _across_launch(by_users: TwoSides, observed: Observed, measure: str, launch: _Launch) -> TwoSides:
    weeks = [observed.get(("week", str(week), measure)) for week in range(int(launch.after.days // 7))]

    def weekly(place: int) -> list[float | None]:
        if measure == REVENUE_CHANGE:
            return [both[place].moments.sum(f"{both[place].prefix}y") if both else 0.0 for both in weeks]
        return [both[place].value if both else None for both in weeks]

    return with_drift(by_users, before=weekly(1), after=weekly(0))


def _projected_at_launch(observed: Observed, launch: _Launch, plan: ImpactPlan, start: date) -> Iterator[ImpactRow]:
    if both := observed.get(("launch", "after", REVENUE_CHANGE)):
        about = Comparison("launch", "after", "before", launch.after, launch.before)
        revenue = _across_launch(overlapping(*both, is_share=False), observed, REVENUE_CHANGE, launch)
        yield from projected_rows(about, revenue, both[0].moments.users, plan.costs, start)


def _interleaving(
    observed: Observed, teams: _Teams, logged: EventLog, plan: ImpactConfig, is_running: bool
) -> Analysis:
    effects, whole = [], _whole_period(logged, plan)
    if both := observed.get(("overall", EVERYONE, PREFERENCE)):
        users = both[0].users
        sides = against_half(both[0], Running(users, plan.planned_users) if is_running else None)
        effects.append(
            Effect(Group(teams.new, EVERYONE, EVERYONE, None), MEASURES[PREFERENCE], sides, (users, users), users)
        )
    about = Comparison("interleaving", teams.new, teams.old, whole, whole, shows_effects=True)
    rules = [rule for rule in plan.gate if rule.metric == PREFERENCE]
    gates = judge_effects(plan, rules, teams.old, [teams.new], effects, is_running=is_running)
    return Analysis(experiment_rows([(about, effect) for effect in effects], PREFERENCE), gates=gates)


def _needs(needs: Sequence[str]) -> str:
    return " and ".join(f"{need} events" if need in EVENT_NAMES else f"a column for {need}" for need in needs)


def _not_measured(has: set[str], plan: ImpactConfig, *, has_arms: bool, has_teams: bool) -> dict[str, str]:
    def lacking(needs: Sequence[str]) -> str:
        return _needs([need for need in needs if need not in has])

    needs = {"an effect": "" if has_arms or has_teams else "a column with two or more arms"}
    needs[PREFERENCE] = "clicks and exactly two teams" if "team" in has and not has_teams else ""
    # A log of outcomes alone was never meant to give the measures of events.
    has_events = not has.isdisjoint({"event", "purchase"})
    if has_events:
        needs |= {measure.name: lacking(measure.needs) for measure in plan.metrics if measure.name != PREFERENCE}
        needs["recommended against other placements"] = lacking(["recommended"])
        needs["shares over time"] = lacking(["timestamp", "recommended", "purchase"])
    if plan.launch is not None:
        needs["before and after the launch"] = lacking(["timestamp"])
    if has_events or plan.costs:
        needs["break-even"] = lacking(["purchase", "revenue", "timestamp"]) or (
            "costs" if not plan.costs else "" if has_arms or plan.launch else "arms or a launch date"
        )
    return {what: need for what, need in needs.items() if need}
