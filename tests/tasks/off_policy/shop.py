"""A simulated shop whose true rates are known, and the formulas in plain NumPy."""

from dataclasses import dataclass

import numpy as np

from sparkrec.metrics.click_logs import OFF_POLICY_METRICS
from sparkrec.stats.results import Group
from sparkrec.tasks.off_policy.estimates import Sums, estimate_all
from tests.stats.samples import moments_of

ITEMS = 10
RATES = np.linspace(0.02, 0.2, ITEMS)
LOGGING = np.linspace(3, 1, ITEMS) / np.linspace(3, 1, ITEMS).sum()
NEW = np.arange(1, ITEMS + 1) / np.arange(1, ITEMS + 1).sum()


@dataclass
class Visits:
    user: np.ndarray
    item: np.ndarray
    reward: np.ndarray


def simulate(seed, users, rates=RATES, logging=LOGGING):
    """Users differ in how often they come and in how keen they are, so one user's rows are far from independent."""
    draw = np.random.default_rng(seed)
    user = np.repeat(np.arange(users), draw.geometric(0.1, users))
    keenness = draw.choice([0.2, 1.8], users)[user]
    item = draw.choice(len(rates), len(user), p=logging)
    return Visits(user, item, (draw.random(len(user)) < rates[item] * keenness).astype(float))


def sums_of(visits, policy, propensities, predicted, max_weight=np.inf):
    """What Spark adds up, for a simulation too long to run on it."""
    uncapped, reward, guess = (policy / propensities)[visits.item], visits.reward, predicted[visits.item]
    w = np.minimum(uncapped, max_weight)
    of_rows = {
        "rows": np.ones_like(w),
        "reward": reward,
        "weight": w,
        "weighted": w * reward,
        "uncapped": uncapped,
        "robust": policy @ predicted + w * (reward - guess),
        "error": reward - guess,
        "weighted_error": w * (reward - guess),
    }
    of_users = {name: np.bincount(visits.user, values) for name, values in of_rows.items()}
    moments, earned = moments_of(of_users), of_users["weighted"]
    return Sums(
        moments,
        squared_weight=w @ w,
        largest_weight=w.max(),
        rewarded_rows=reward.sum(),
        rewarded_weight=w @ reward,
        weight_above_lowest=w @ (reward > reward.min()),
        weight_below_highest=w @ (reward < reward.max()),
        earned=earned.sum(),
        squared_earned=earned @ earned,
        rows_capped=(w < uncapped).sum(),
        rows_without_list=0,
        unlogged=len(w) * np.delete(policy, np.unique(visits.item)).sum(),
        served=len(earned),
    )


def estimate(visits, policy=NEW, propensities=LOGGING, predicted=RATES, max_weight=np.inf):
    """The new policy's estimates, by metric."""
    sums = {
        Group("logged", "all", "all", None): sums_of(visits, propensities, propensities, 0 * predicted),
        Group("new", "all", "all", None): sums_of(visits, policy, propensities, predicted, max_weight),
    }
    found = estimate_all(sums, OFF_POLICY_METRICS, "user")
    return {each.measured.metric.name: each for each in found if each.measured.group.model == "new"}
