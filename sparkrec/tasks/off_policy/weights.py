"""Weighs the log's rows for each policy, and adds them up: by user, and then for each segment value."""

from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import DataFrame

from sparkrec.engine import sql
from sparkrec.engine.frames import aggregate, union
from sparkrec.metrics.rewards import LOGGED
from sparkrec.records import EVERYONE
from sparkrec.stats.groups import GROUP, Group
from sparkrec.stats.query import Needs, Query, fetch
from sparkrec.tasks.off_policy.context import in_words, joined
from sparkrec.tasks.off_policy.log import Log
from sparkrec.tasks.off_policy.policy import Policy
from sparkrec.tasks.off_policy.positions import at_positions
from sparkrec.tasks.off_policy.predictions import Predictions
from sparkrec.tasks.off_policy.sums import Sums

_WITHOUT_PREDICTIONS = ("0D AS predicted", "0D AS expected", "0D AS unlogged")

# What each row adds to its user's sums, whose variances are needed.
_PLAIN = {"rows": "1D", "reward": "reward", "weight": "w", "weighted": "w * reward"}
_CAPPED = {"uncapped": "uncapped"}
_ROBUST = {
    "robust": "expected + w * (reward - predicted)",
    "error": "reward - predicted",
    "weighted_error": "w * (reward - predicted)",
}


def add_up(
    log: Log, policies: Sequence[Policy], predictions: Predictions | None, max_weight: float | None
) -> dict[Group, Sums]:
    """The sums of each policy, the logged one included, in each segment value. Spark runs one query for them all."""
    logged = log.rows.selectExpr(
        "*", f"{sql.text(LOGGED)} AS model", "1D AS uncapped", "true AS is_served", *_WITHOUT_PREDICTIONS
    )
    rows = union([logged, *(_weighed(log, policy, predictions) for policy in policies)])
    weight = "uncapped" if max_weight is None else f"least(uncapped, {sql.number(max_weight)})"
    varying = _PLAIN | (_CAPPED if max_weight else {}) | (_ROBUST if predictions else {})
    lowest, highest = sql.number(log.facts["lowest_reward"]), sql.number(log.facts["highest_reward"])
    added = {
        "squared_weight": "w * w",
        "rewarded_rows": "int(reward != 0)",
        "rewarded_weight": "if(reward != 0, w, 0D)",
        "weight_above_lowest": f"if(reward > {lowest}, w, 0D)",
        "weight_below_highest": f"if(reward < {highest}, w, 0D)",
        "earned": "abs(w * reward)",
        "rows_capped": "int(w < uncapped)",
        "rows_without_list": "int(NOT is_served)",
        "unlogged": "unlogged",
    }
    by_user = aggregate(
        _in_segments(rows.selectExpr("*", f"{weight} AS w", f"{_unit_sql(log)} AS unit"), log),
        [*GROUP, "unit"],
        *(f"sum({value}) AS {name}" for name, value in (varying | added).items()),
        "max(w) AS largest_weight",
    )
    totals = {name: f"sum({name})" for name in added} | {
        "squared_earned": "sum(earned * earned)",
        "largest_weight": "max(largest_weight)",
        "served": "count_if(rows_without_list < rows)",
    }
    [fetched] = fetch(Group, [Query(by_user, {"sums": Needs({name: name for name in varying}, totals)})])
    return {group: Sums(found["sums"], **found["sums"].totals) for group, found in fetched.items()}


def _weighed(log: Log, policy: Policy, predictions: Predictions | None) -> DataFrame:
    # Lists are often far longer than the few slots that a log has. The rest need not be shuffled.
    if "position" in policy.context and sum(log.rows_at.values()) == log.facts["rows"]:
        policy = replace(policy, rows=at_positions(policy.rows, log.rows_at))
    served = aggregate(policy.rows, policy.context, "count(*) > 0 AS is_served")
    rows = joined(log.rows, served, policy.context, "left").join(policy.rows, [*policy.context, "item"], "left")
    absent = sql.refuse(
        f"{policy.label} has no probabilities for ",
        in_words(policy.context),
        f", which {log.label} has. Give it some that add up to 1, or leave such rows out of the log with `where`.",
    )
    predicted: Sequence[str] = _WITHOUT_PREDICTIONS
    if predictions:
        rows = joined(predictions.attach(rows, log.label), *predictions.expected(policy, log), "left")
        predicted = ("predicted", "coalesce(expected, 0D) AS expected", "coalesce(unlogged, 0D) AS unlogged")
    return rows.selectExpr(
        *log.rows.columns,
        f"{sql.text(policy.name)} AS model",
        "coalesce(probability, 0D) / propensity AS uncapped",
        f"coalesce(is_served, {'false' if policy.is_lists else absent}) AS is_served",
        *predicted,
    )


def _unit_sql(log: Log) -> str:
    """The user. A row without one goes by its request, and one without either stands alone."""
    ids = [f"concat('{name} ', {name})" for name in ("user", "request") if name in log.context]
    return f"coalesce({', '.join([*ids, 'string(monotonically_increasing_id())'])})"


def _in_segments(rows: DataFrame, log: Log) -> DataFrame:
    values = {EVERYONE: sql.text(EVERYONE), **log.segments}
    each = (f"struct({sql.text(name)} AS segment, {value} AS segment_value)" for name, value in values.items())
    return rows.selectExpr("*", f"inline({sql.array(each)})", "int(NULL) AS k")
