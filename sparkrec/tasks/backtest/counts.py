"""A fold's counts, in a form that can be pooled: lists add up over the folds, and users do not."""

from collections.abc import Mapping
from typing import Any

from pyspark.sql import DataFrame

from sparkrec.findings.diagnostics import Diagnostics
from sparkrec.metrics.exposure import ExposureTotals
from sparkrec.metrics.kinds import Basis, GlobalMetric
from sparkrec.tasks.evaluate.checks.counts import case_conditions
from sparkrec.tasks.evaluate.steps import Scored

_SCORED_USERS = "scored_users"


def of_lists(scored: Scored) -> Diagnostics:
    """The fold's diagnostics. Where it has one list per user, each count of users is a count of requests too."""
    if scored.aligned.keys.request:
        return scored.diagnostics
    return {
        model: found | {_of_requests(name): count for name, count in found.items() if name.startswith("users")}
        for model, found in scored.diagnostics.items()
    }


def user_cases(scored: Scored) -> tuple[DataFrame, dict[str, str]]:
    """The fold's lists; and for each count of users in its diagnostics, the condition on a list of such a user."""
    lists, population = scored.hits.lists.where("user IS NOT NULL"), scored.aligned.population
    conditions = case_conditions(scored.hits, scored.aligned.models)
    names = dict.fromkeys(name for found in scored.diagnostics.values() for name in found)
    cases = {name: conditions.get(name) or conditions[_of_requests(name)] for name in names if name.startswith("users")}
    if _SCORED_USERS in names:
        is_in = "counts" if population.is_served_only else "true"
        if population.users is not None:
            chosen = population.users.selectExpr("user", "true AS is_chosen").distinct()
            lists, is_in = lists.join(chosen.hint("merge"), "user", "left"), "is_chosen"
        cases[_SCORED_USERS] = f"length > 0 AND {is_in}"
    return lists, cases


def users_of(metric: GlobalMetric[Any], counts: Mapping[str, int]) -> int:
    """How many users a value for everyone is over, from a model's pooled diagnostics."""
    if metric.basis is Basis.SCORES:
        return counts[_SCORED_USERS]
    return metric.users_of(ExposureTotals(0, counts["users_with_list"], counts["users_served"], 0))


def _of_requests(name: str) -> str:
    return name.replace("users", "requests", 1)
