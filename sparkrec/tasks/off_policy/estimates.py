"""Weighs the log's rows for each policy, estimates its reward, and says whether that can be trusted."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame

from sparkrec.engine import sql
from sparkrec.engine.frames import aggregate, union
from sparkrec.metrics.click_logs import DOUBLY_ROBUST, LOGGED, OffPolicyMetric
from sparkrec.records import EVERYONE
from sparkrec.stats.contrasts import Contrast
from sparkrec.stats.estimates import Estimate
from sparkrec.stats.moments import Moments, ratio
from sparkrec.stats.query import Needs, Query, fetch
from sparkrec.stats.results import GROUP, Compared, Group, Measured
from sparkrec.tasks.off_policy.log import Log, at_positions, in_words, joined
from sparkrec.tasks.off_policy.policy import Policy, Predictions

_WITHOUT_PREDICTIONS = ("0D AS predicted", "0D AS expected", "0D AS unlogged")

# What each row adds to its user's sums, whose variances are needed.
_PLAIN = {"rows": "1D", "reward": "reward", "weight": "w", "weighted": "w * reward"}
_CAPPED = {"uncapped": "uncapped"}

MIN_EFFECTIVE_ROWS = 100
MIN_EFFECTIVE_USERS = 30
MIN_REWARDED = 10
# Weights have a mean of 1. One is far from it where chance cannot explain the gap, and rounding cannot either.
_CHANCE, _ROUNDING = 0.001, 0.01
_ROBUST = {
    "robust": "expected + w * (reward - predicted)",
    "error": "reward - predicted",
    "weighted_error": "w * (reward - predicted)",
}


@dataclass(frozen=True)
class Sums:
    """`moments` is over users, of the sums that the metrics read. With a cap it also has the `uncapped` weight, and
    with predictions their `error` and `weighted_error`. The other fields are totals over all rows, of weight w:

    - `rewarded_weight`, `weight_above_lowest` and `weight_below_highest`: w, where the reward is not 0, is above the
      log's lowest, and is below its highest
    - `earned`: |w x reward|; `squared_earned` squares each user's sum of that
    - `unlogged`: the policy's probability of items that the log never shows
    - `served`: the users for whom the policy shows anything
    """

    moments: Moments
    squared_weight: float
    largest_weight: float
    rewarded_rows: float
    rewarded_weight: float
    weight_above_lowest: float
    weight_below_highest: float
    earned: float
    squared_earned: float
    rows_capped: float
    rows_without_list: float
    unlogged: float
    served: float

    @property
    def rows(self) -> int:
        return round(self.moments.sum("rows"))

    @property
    def weight(self) -> float:
        return self.moments.sum("weight")

    @property
    def effective_rows(self) -> float:
        """How many rows of equal weight would tell as much."""
        return self.weight**2 / self.squared_weight if self.squared_weight else 0.0

    @property
    def effective_earners(self) -> float:
        """How many users with equal parts of the weighted reward would tell as much."""
        return self.earned**2 / self.squared_earned if self.squared_earned else 0.0

    def effective(self, weight: float) -> float:
        """The effective rows that this part of the weight stands for."""
        return self.effective_rows * weight / self.weight if self.weight else 0.0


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
    # A policy's rows for positions that the log lacks need not be shuffled.
    if "position" in policy.context and log.deepest_position is not None:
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


@dataclass(frozen=True)
class Estimated:
    """One metric of one policy in one segment value. A figure that is in doubt has no interval.

    With `is_on_predictions`, the weights are wrong and only the predictions carry it.
    """

    measured: Measured
    compared: Compared
    is_on_predictions: bool


def estimate_all(sums: Mapping[Group, Sums], metrics: Sequence[OffPolicyMetric], unit: str) -> list[Estimated]:
    found = []
    for group, own in sums.items():
        overall = sums[Group(group.model, EVERYONE, EVERYONE, None)]
        # A segment may be too small to show a fault of the weights that the whole log shows.
        wrong = wrong_weights(overall) or wrong_weights(own)
        little, of_logged = too_little(own, unit), too_little(sums[group._replace(model=LOGGED)], unit)
        for metric in metrics:
            survives = metric is DOUBLY_ROBUST and predictions_hold(own) and predictions_hold(overall)
            reasons = [little, None if survives or not own.weight else wrong]
            why_unreliable = "; ".join(filter(None, reasons)) or None
            why_incomparable = why_unreliable or (of_logged and f"the logged policy has {of_logged}")
            measured = _measured(group, own, metric, why_unreliable)
            compared = _compared(group, own, metric, why_incomparable)
            found.append(Estimated(measured, compared, bool(wrong) and not why_unreliable))
    return found


def _measured(group: Group, sums: Sums, metric: OffPolicyMetric, why_unreliable: str | None) -> Measured:
    estimate = sums.moments.estimate(metric.of_sums)
    shown = Estimate(estimate.value) if why_unreliable else estimate
    return Measured(group, metric, shown, sums.moments.users, int(sums.served), why_unreliable=why_unreliable)


def _compared(group: Group, sums: Sums, metric: OffPolicyMetric, why_unreliable: str | None) -> Compared:
    logged = ratio("reward", "rows")
    contrast = Contrast.paired(
        sums.moments,
        lambda means: metric.of_sums(means) - logged(means),
        logged,
        differing=sums.moments.users,
    )
    shown = Contrast(contrast.difference, contrast.control) if why_unreliable else contrast
    return Compared(group, metric, shown, sums.moments.users, why_unreliable=why_unreliable)


def too_little(sums: Sums, unit: str) -> str | None:
    """Why the log is too small for this policy, if it is. `unit` is what counts as one user."""
    if not sums.weight:
        return "the policy would have shown none of the logged items; check that both name the same kind of id"
    users, rewarded = sums.moments.effective_users("weight"), sums.effective(sums.rewarded_weight)
    varied = sums.effective(min(sums.weight_above_lowest, sums.weight_below_highest))
    needs = (
        (sums.effective_rows, MIN_EFFECTIVE_ROWS, "few effective rows"),
        (users, MIN_EFFECTIVE_USERS, f"few effective {unit}s"),
        # Heavy rows that have earned nothing yet leave no trace in the variance, so their number is not enough.
        (rewarded, MIN_REWARDED, "few rewarded rows among the effective ones"),
        (sums.effective_earners, MIN_REWARDED, f"few {unit}s that hold the weighted reward"),
        (varied, MIN_REWARDED, "few effective rows whose reward differs from the rest"),
    )
    for found, needed, what in needs:
        if round(found, 6) < needed:
            return f"{what}: {math.floor(round(found, 6) * 10) / 10:g}, where {needed} are needed"
    return None


def wrong_weights(sums: Sums) -> str | None:
    """Why the weights cannot be right, if their mean shows it."""
    used = sums.moments.estimate(ratio("weight", "rows"))
    uncapped = sums.moments.estimate(ratio("uncapped", "rows")) if sums.rows_capped else used
    if _is_far(uncapped, 1.0, _ROUNDING):
        value = uncapped.value or 0.0
        if value < 1 and sums.rows_without_list >= (1 - value) * sums.rows / 2:
            cause = f"the lists have no item for {sums.rows_without_list / sums.rows:.1%} of the rows"
        elif value < 1:
            cause = "the propensities are wrong, or the policy shows items that the logging policy never would"
        else:
            cause = "the propensities are wrong, or the log holds only some of the items shown"
        return f"the mean weight{' before the cap' * bool(sums.rows_capped)} is {value:.3g}, far from 1: {cause}"
    if _is_far(used, 1.0, _ROUNDING):
        return f"the cap cuts the mean weight to {used.value:.3g}, far from 1: raise max_weight"
    return None


def predictions_hold(sums: Sums) -> bool:
    """Whether the log shows the policy's items, and finds no fault with their predicted rewards."""
    errors = (
        sums.moments.estimate(ratio("error", "rows")),
        sums.moments.estimate(ratio("weighted_error", "rows")),
    )
    return sums.unlogged <= _ROUNDING * sums.rows and not any(_is_far(error, 0.0, 0.0) for error in errors)


def _is_far(estimate: Estimate, target: float, tolerance: float) -> bool:
    if estimate.value is None or estimate.standard_error is None or abs(estimate.value - target) <= tolerance:
        return False
    # Values that do not vary have no p-value, and leave nothing to chance.
    return (estimate.p_against(target) or 0.0) < _CHANCE
