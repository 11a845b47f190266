"""Finds which of two rankers users prefer, where each list mixes the items of both."""

from collections.abc import Iterator
from typing import NamedTuple

from sparkrec.data.log_end import logged_days
from sparkrec.data.questions import HANDFUL, setting
from sparkrec.engine import sql
from sparkrec.engine.frames import aggregate
from sparkrec.errors import InputError
from sparkrec.metrics.business import MEASURES, PREFERENCE
from sparkrec.records import EVERYONE
from sparkrec.report.figures import percent
from sparkrec.stats.distribution import critical_z
from sparkrec.stats.estimates import ConfidenceSequence
from sparkrec.stats.moments import Moments, ratio
from sparkrec.stats.query import Needs, Query, fetch
from sparkrec.stats.results import Group
from sparkrec.stats.two_sample import Side, against_half, side_totals
from sparkrec.tasks.impact.arms import IMPLAUSIBLE, choose_control
from sparkrec.tasks.impact.config import ImpactConfig
from sparkrec.tasks.impact.effects import Analysis, Comparison, Effect, experiment_rows, judge_effects
from sparkrec.tasks.impact.events import EventLog, listed
from sparkrec.tasks.impact.periods import RecentDays, whole_period
from sparkrec.tasks.impact.rows import Flaw

# The least gap between a team's share of the slots and one half that counts, however sure it is.
_LEAST_GAP = 0.005


class Teams(NamedTuple):
    """The two rankers of an interleaving."""

    new: str
    old: str


class _Everyone(NamedTuple):
    segment: str


def find_teams(log: EventLog, plan: ImpactConfig) -> Teams | None:
    """Returns None if the log is of no interleaving. A column that is merely called team seldom has just two values."""
    if "team" not in log.has:
        return None
    names = [row.team for row in log.within(plan).select("team").dropna().distinct().orderBy("team").take(5)]
    otherwise = f"If the log is not from an interleaving test, give {setting('team', None)}."
    if len(names) == 2 and "click" in log.has:
        try:
            old = choose_control(names, plan.control_arm if plan.control_arm in names else None, log.label)
        except InputError:
            raise InputError(
                f"{log.label}: the teams are {names[0]!r} and {names[1]!r}. Name the old ranker with control_arm "
                f"(--control-arm). {otherwise}"
            ) from None
        return Teams(names[1 - names.index(old)], old)
    names_a_team = plan.control_arm is not None and not log.arms and not plan.assignments
    if log.columns.given.is_settled("team") or names_a_team or any(rule.metric == PREFERENCE for rule in plan.gate):
        found = f"The teams are {listed(names)}" if names else "No row has a team"
        raise InputError(
            f"{log.label}: interleaving needs clicks and exactly two teams. {found}"
            f"{'' if 'click' in log.has else ', and there are no clicks'}. An item that both rankers chose, or "
            f"neither, must have an empty team or be left out with `where`. {otherwise}"
        )
    return None


def analyse_interleaving(log: EventLog, teams: Teams, plan: ImpactConfig) -> Analysis:
    """Scores a user 1 if they clicked more of the new ranker's items, 0 if fewer and 1/2 if as many."""
    period, is_running = whole_period(logged_days(log.days), plan), log.is_running
    is_new, is_click = f"team = {sql.text(teams.new)}", "kind = 'click'"
    # A lower slot is seen less. Any falling weight will do, since fair teams get the same of every slot.
    weight = "if(kind = 'impression', 1 / (1 + greatest(position, 0D)), 0D)"
    users = aggregate(
        log.within(plan).where("team IS NOT NULL"),
        ["user"],
        f"(sign(sum(if({is_click}, if({is_new}, 1, -1), NULL))) + 1) / 2 AS y",
        f"max(if({is_click}, 1D, NULL)) AS w",
        f"min(if({is_click}, time, NULL)) AS entry",
        f"sum(if({is_new}, {weight}, 0D)) AS new_slots",
        f"sum({weight}) AS slots",
    )
    recent = RecentDays.of(period, log.days, plan.timezone)
    needs = {
        "clicks": Needs({"y": "y", "w": "w"}, side_totals() | {"recent": f"count_if({recent.holds_sql('entry')})"}),
        "slots": Needs({"new": "if(slots > 0, new_slots, NULL)", "both": "if(slots > 0, slots, NULL)"}),
    }
    [found] = fetch(_Everyone, [Query(users.selectExpr("*", f"'{EVERYONE}' AS segment"), needs)])[0].values()
    side, flaws, effects = Side(found["clicks"]), list(unequal_slots(found["slots"], teams)), []
    if clickers := side.users:
        sides = against_half(side, ConfidenceSequence(clickers, plan.planned_users) if is_running else None)
        group = Group(teams.new, EVERYONE, EVERYONE, None)
        effects.append(Effect(group, MEASURES[PREFERENCE], sides, (clickers, clickers), clickers))
    growth = recent.growth(int(side.total("recent")), clickers)
    about = Comparison("interleaving", teams.new, teams.old, period, period, not flaws, growth)
    rules = [rule for rule in plan.gate if rule.metric == PREFERENCE]
    gates = judge_effects(plan, rules, teams.old, [teams.new], effects, is_running=is_running, flaws=flaws)
    checked = ["the teams got equal slots"] * (found["slots"].users > HANDFUL)
    return Analysis(experiment_rows([(about, effect) for effect in effects], PREFERENCE), {}, gates, flaws, checked)


def unequal_slots(slots: Moments, teams: Teams) -> Iterator[Flaw]:
    """Finds a team that got more or higher slots, since it gets more clicks whatever its items."""
    share = slots.estimate(ratio("new", "both"))
    if slots.users <= HANDFUL or share.value is None or share.standard_error is None:
        return
    if abs(share.value - 0.5) > max(_LEAST_GAP, critical_z(IMPLAUSIBLE) * share.standard_error):
        yield Flaw(
            found=f"the teams got unequal slots: {teams.new} has {percent(share.value, decimals=0)} of the "
            "impressions, weighted by position",
            advice="Draw for each list which team picks first, and log the impressions of both teams alike.",
        )
