"""Measures business effect. Only what an experiment shows is called an effect."""

import logging
from collections.abc import Sequence
from datetime import date
from typing import cast

from sparkrec.data.log_end import logged_days
from sparkrec.data.read import Reader
from sparkrec.engine.cache import Cache
from sparkrec.errors import InputError
from sparkrec.findings.findings import Findings
from sparkrec.findings.rows import GATES
from sparkrec.metrics.business import PREFERENCE
from sparkrec.records import Record
from sparkrec.tasks.impact.arms import Arms, find_arms
from sparkrec.tasks.impact.assignments import assignment_roles, read_assignments
from sparkrec.tasks.impact.columns import find_columns
from sparkrec.tasks.impact.config import EVENT_NAMES, ImpactConfig, ImpactPlan
from sparkrec.tasks.impact.doubts import ask_about_columns
from sparkrec.tasks.impact.events import EventLog, read_events
from sparkrec.tasks.impact.experiment import analyse_arms, read_segments
from sparkrec.tasks.impact.interleaving import Teams, analyse_teams, find_teams
from sparkrec.tasks.impact.observed import observe
from sparkrec.tasks.impact.periods import DAY
from sparkrec.tasks.impact.rows import IMPACT
from sparkrec.tasks.impact.table import Analysis
from sparkrec.tasks.outcome import Outcome

log = logging.getLogger(__name__)

_ORDER = ("overall", "placement", "arms", "interleaving", "launch", "period")
_NEED_ARMS = ("window", "before", "cap", "segments", "segment_by")


def run(plan: ImpactConfig, reader: Reader, cache: Cache) -> Outcome:
    given = reader.open("impact", plan.events)
    assignments = reader.open("assignments", plan.assignments) if plan.assignments else None
    segments = reader.open("segments", plan.segments) if plan.segments else None
    columns, assigned = find_columns(given, plan, cache), None
    reader.remember(given, columns.roles, plan.outcome_columns)
    ask_about_columns(columns, assignments, plan)
    if assignments:
        assigned = read_assignments(assignments, plan, cache, log_has_times="timestamp" in columns.found)
        reader.remember(assignments, assignment_roles(assignments))
    logged = read_events(columns, assigned.arms if assigned else None, plan, cache)

    log.info("Measuring business effect")
    teams, roll_out = find_teams(logged, plan), _roll_out(logged, plan)
    is_teams_control = teams and plan.control_arm == teams.old and teams.old not in (assigned or logged).arms
    arms = find_arms(logged, assigned, None if is_teams_control else plan.control_arm, plan, cache)
    _check_can_be_answered(logged, plan, arms, teams)
    parts = [observe(logged, roll_out, plan, has_arms=arms is not None)]
    if arms:
        sliced = read_segments(reader, segments, [*filter(None, [assignments]), columns.given], arms, plan)
        parts.append(analyse_arms(logged, arms, sliced, roll_out, plan))
    if teams:
        parts.append(analyse_teams(logged, teams, plan))

    details = logged.counts | (assigned.counts if assigned else {}) | {"running": logged.is_running}
    details |= {"has_assignments": assigned is not None, "flaws": [flaw for part in parts for flaw in part.flaws]}
    details |= {"not_measured": _not_measured(logged.has, plan, has_arms=bool(arms), has_teams=bool(teams))}
    return Outcome(_findings(parts, details).in_order())


def _findings(parts: Sequence[Analysis], details: Record) -> Findings:
    measured = sorted((row for part in parts for row in part.rows), key=lambda row: _ORDER.index(row["comparison"]))
    rows = [*measured, *(row for part in parts for row in part.projected)]
    tables = {
        IMPACT.name: [{**row, "line": line} for line, row in enumerate(rows, 1)],
        GATES.name: [cast(Record, row) for part in parts for row in part.gates],
    }
    return Findings(tables, details={"impact": details | {k: v for part in parts for k, v in part.details.items()}})


def _check_can_be_answered(logged: EventLog, plan: ImpactConfig, arms: Arms | None, teams: Teams | None) -> None:
    """A setting must not quietly do nothing, least of all a gate."""
    label, measures = logged.label, [measure.name for measure in logged.measures]
    on_arms = ["gate"] if any(rule.metric != PREFERENCE for rule in plan.gate) else []
    for name in [] if arms else [*on_arms, *(name for name in _NEED_ARMS if getattr(plan, name))]:
        raise InputError(
            f"{label}: `{name}` is about the arms of an A/B test, but there are fewer than two arms. Name the column "
            "with Columns(arm=...) or --columns arm=NAME, or give `assignments`."
        )
    if not teams and any(rule.metric == PREFERENCE for rule in plan.gate):
        raise InputError(f"{label}: a rule is on {PREFERENCE}, which needs a team column with two rankers.")
    if plan.primary and plan.primary not in measures and not (teams and plan.primary == PREFERENCE):
        needs = _needs(plan.metric(plan.primary).needs)
        raise InputError(
            f"{label}: the `primary` measure, {plan.primary}, needs {needs}. Check the log, or name another."
        )


def _roll_out(logged: EventLog, plan: ImpactPlan) -> date | None:
    """The day from which every user is taken to get the variant."""
    if not logged.days:
        return None
    launch = plan.clock("launch")
    return launch.date() if launch else logged_days(logged.days)[-1].day + DAY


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
