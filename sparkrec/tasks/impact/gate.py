"""Puts an experiment's effects before the gate."""

from collections.abc import Sequence
from copy import copy

from sparkrec.config.rule import Rule, Unsaid
from sparkrec.errors import InputError, suggest
from sparkrec.findings.decisions import GateRow
from sparkrec.findings.verdict import PASS
from sparkrec.stats.evidence import judge
from sparkrec.stats.measured import Compared, Measured
from sparkrec.tasks.impact.config import ImpactConfig
from sparkrec.tasks.impact.effects import Effect


def judge_effects(
    plan: ImpactConfig,
    rules: Sequence[Rule],
    control: str,
    variants: Sequence[str],
    effects: Sequence[Effect],
    *,
    is_running: bool,
    doubt: str | None = None,
) -> list[GateRow]:
    """A rule's `min_users` is held against the smaller side. A `doubt` about the experiment allows no verdict."""
    for rule in rules:
        if rule.model is not None and rule.model not in variants:
            raise InputError(
                f"The rule on {rule.metric} has the model {rule.model!r}, but no arm of that name is compared with "
                f"{control!r}. {suggest(rule.model, variants)}"
            )
    measured, compared = [], []
    for each in effects:
        users = min(each.users)
        measured.append(Measured(each.group, each.measure, each.sides.ours, each.users[0], each.users[0], doubt=doubt))
        compared.append(Compared(each.group, each.measure, each.sides, users, doubt=doubt))
    gate = tuple(_while_running(rule) if is_running else rule for rule in rules)
    return judge(plan.replaced(gate=gate, control=control), variants, measured, compared)


def _while_running(rule: Rule) -> Rule:
    """A test that is not over has not had the chance to prove anything, so only a proven loss stops it."""
    lenient = copy(rule)
    lenient.if_unsure = PASS if isinstance(rule.if_unsure, Unsaid) else rule.if_unsure
    return lenient
