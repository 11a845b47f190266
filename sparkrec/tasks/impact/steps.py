"""Measures business effect. `run` reads the log, and hands it to each analysis that the log has the data for."""

import logging
from collections.abc import Sequence
from typing import cast

from sparkrec.data.read import Reader
from sparkrec.engine.cache import Cache
from sparkrec.errors import InputError
from sparkrec.findings.findings import Findings
from sparkrec.findings.rows import GATES
from sparkrec.metrics.business import MEASURES, PREFERENCE, REVENUE_PER_USER
from sparkrec.records import Record
from sparkrec.tasks.impact.ab_test import analyse_ab_test, read_segments
from sparkrec.tasks.impact.arms import Arms, find_arms
from sparkrec.tasks.impact.columns import ask_about_columns, assignment_roles, find_columns
from sparkrec.tasks.impact.config import EVENT_NAMES, ImpactConfig
from sparkrec.tasks.impact.effects import Analysis
from sparkrec.tasks.impact.events import EventLog, read_assignments, read_events
from sparkrec.tasks.impact.interleaving import Teams, analyse_interleaving, find_teams
from sparkrec.tasks.impact.observational import analyse_launch, analyse_placements, around_launch, observe
from sparkrec.tasks.impact.rows import IMPACT, PROJECTIONS
from sparkrec.tasks.outcome import Outcome

logger = logging.getLogger(__name__)

_ORDER = ("overall", "placement", "arms", "interleaving", "launch", "period")
_NEED_ARMS = ("window", "before", "cap", "segments", "segment_by")


def run(plan: ImpactConfig, reader: Reader, cache: Cache) -> Outcome:
    events = reader.open("impact", plan.events)
    assignments = reader.open("assignments", plan.assignments) if plan.assignments else None
    segments = reader.open("segments", plan.segments) if plan.segments else None
    columns, assigned = find_columns(events, plan, cache), None
    reader.remember(events, columns.roles, plan.outcome_columns)
    ask_about_columns(columns, assignments, plan)
    if assignments:
        assigned = read_assignments(assignments, plan, cache, log_has_times="timestamp" in columns.found)
        reader.remember(assignments, assignment_roles(assignments))
    log = read_events(columns, assigned, plan, cache)

    logger.info("Measuring business effect")
    teams = find_teams(log, plan)
    names_a_team = teams and plan.control_arm == teams.old and teams.old not in (assigned or log).arms
    arms = find_arms(log, assigned, None if names_a_team else plan.control_arm, plan, cache)
    _check_can_be_answered(log, plan, arms, teams)
    launch = around_launch(log.days, plan, log.label)

    # Placements and a launch share one pass. An A/B test gives the overall measures and the projection itself.
    observed = observe(log, launch, plan, with_overall=not arms)
    analyses = [analyse_placements(observed, log, plan)]
    if launch:
        analyses.append(analyse_launch(observed, log, launch, plan, with_projection=not arms))
    if arms:
        slices = read_segments(reader, segments, [*filter(None, [assignments]), columns.given], arms, plan)
        analyses.append(analyse_ab_test(log, arms, slices, plan))
    if teams:
        analyses.append(analyse_interleaving(log, teams, plan))

    details = log.counts | (assigned.counts if assigned else {}) | {"has_assignments": assigned is not None}
    details |= {"running": log.is_running, "not_measured": _not_measured(log.has, plan, arms, teams)}
    return Outcome(_findings(analyses, details).in_order())


def _check_can_be_answered(log: EventLog, plan: ImpactConfig, arms: Arms | None, teams: Teams | None) -> None:
    """Refuses a setting that this log would leave without effect, above all a gate."""
    on_arms = ["gate"] if any(rule.metric != PREFERENCE for rule in plan.gate) else []
    for name in [] if arms else [*on_arms, *(name for name in _NEED_ARMS if getattr(plan, name))]:
        raise InputError(
            f"{log.label}: `{name}` is about the arms of an A/B test, but there are fewer than two arms. Name the "
            "column with Columns(arm=...) or --columns arm=NAME, or give `assignments`."
        )
    if not teams and any(rule.metric == PREFERENCE for rule in plan.gate):
        raise InputError(f"{log.label}: a rule is on {PREFERENCE}, which needs a team column with two rankers.")
    if plan.primary and plan.primary not in [teams and PREFERENCE, *(measure.name for measure in log.measures)]:
        raise InputError(
            f"{log.label}: the `primary` measure, {plan.primary}, needs {_in_words(plan.metric(plan.primary).needs)}. "
            "Check the log, or name another."
        )


def _not_measured(has: set[str], plan: ImpactConfig, arms: Arms | None, teams: Teams | None) -> dict[str, str]:
    """Returns what was asked for and could not be measured, each with what it needs."""

    def lacking(*needs: str) -> str:
        return _in_words([need for need in needs if need not in has])

    asked = {measure.name for measure in plan.metrics}
    if asked >= MEASURES.keys():
        # Of the default measures, only those that decide are missed. A table of outcomes was never meant to give one.
        asked = {rule.metric for rule in plan.gate} | ({REVENUE_PER_USER} if has & {"event", "purchase"} else set())
    needs = {"an effect": "" if arms or teams else "a column with two or more arms"}
    needs |= {measure.name: lacking(*measure.needs) for measure in plan.metrics if measure.name in asked}
    needs[PREFERENCE] = "clicks and exactly two teams" if "team" in has and not teams else ""
    if plan.launch is not None:
        needs["before and after the launch"] = lacking("timestamp")
    if plan.costs:
        comparison = "" if arms or plan.launch else "arms or a launch date"
        needs["break-even"] = lacking("purchase", "revenue", "timestamp") or comparison
    return {what: need for what, need in needs.items() if need}


def _in_words(needs: Sequence[str]) -> str:
    return " and ".join(f"{need} events" if need in EVENT_NAMES else f"a column for {need}" for need in needs)


def _findings(analyses: Sequence[Analysis], details: Record) -> Findings:
    rows = [row for each in analyses for row in each.rows]
    rows.sort(key=lambda row: (row["measure"] in PROJECTIONS, _ORDER.index(row["comparison"])))
    tables = {
        IMPACT.name: [{**row, "line": line} for line, row in enumerate(rows, 1)],
        GATES.name: [cast(Record, row) for each in analyses for row in each.gates],
    }
    details = details | {name: value for each in analyses for name, value in each.details.items()}
    details["flaws"] = [flaw for each in analyses for flaw in each.flaws]
    details["checked"] = [check for each in analyses for check in each.checked]
    return Findings(tables, details={"impact": details})
