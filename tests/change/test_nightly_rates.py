"""Seeded simulations: how often a gate against earlier runs stops a good night, and how soon a bad one.

The manual states the rates that are measured here.
"""

import numpy as np
import pandas as pd
import pytest

from sparkrec.findings.decisions import GATES
from tests.change.nights import held_to, night
from tests.support import ROOT

MANUAL = (ROOT / "docs/over-time.md").read_text("utf-8")
DISCOUNTS = 1 / np.log2(np.arange(2, 12))


def replay(nights):
    """Each night as it was judged, with all of the nights before it as `previous`."""
    history = []
    for scores in nights:
        history.append(held_to(history, night(scores)))
    return history


@pytest.fixture(scope="module")
def purchases(real_data):
    log = pd.concat(pd.read_parquet(real_data / f"retail/{part}.parquet") for part in ("train", "truth"))
    return log.assign(day=(log.timestamp.dt.normalize() - log.timestamp.min().normalize()).dt.days)


def bestseller_nights(log, days_of_sales, days_of_truth):
    """For each trading day, each buyer's NDCG@10 for the items that had the most buyers in the days before it."""
    for today in np.unique(log.day[log.day.between(60, log.day.max() - 14)]):
        sales = log[log.day.between(today - days_of_sales, today - 1)].drop_duplicates(["user_id", "item_id"])
        worth = dict(zip(sales.item_id.value_counts().sort_index().nlargest(10).index, DISCOUNTS, strict=True))
        truth = log[log.day.between(today, today + days_of_truth - 1)].drop_duplicates(["user_id", "item_id"])
        by_user = truth.item_id.map(worth).fillna(0).groupby(truth.user_id)
        if by_user.ngroups >= 30:
            yield by_user.sum().to_numpy() / DISCOUNTS.cumsum()[by_user.size().clip(upper=10) - 1]


def with_a_drop(nights, history):
    """Each night's row of `gates`, had 30% of its users lost their hits."""
    draw = np.random.default_rng(0)
    return [
        held_to(history[:i], night(scores * (draw.random(len(scores)) >= 0.3))).rows(GATES)[0]
        for i, scores in enumerate(nights)
        if i
    ]


def test_an_unchanged_model_gets_through_the_retail_year_and_a_drop_does_not(purchases):
    blocked, caught = [], []
    for days_of_sales in (28, 365):
        nights = list(bestseller_nights(purchases, days_of_sales, 14))
        history = replay(nights)
        blocked.append(np.mean([each.verdict != "pass" for each in history[1:]]))
        caught.append(np.mean([row["verdict"] != "pass" for row in with_a_drop(nights, history)]))
    assert max(blocked) <= 0.05
    assert min(caught) >= 0.8
    assert f"{len(nights)} trading days" in MANUAL
    assert "| Stopped on {:.1%} and {:.1%} of the nights |".format(*blocked) in MANUAL
    assert "| Stopped on {:.0%} and {:.0%} of the nights |".format(*caught) in MANUAL


def test_with_one_day_of_truth_most_drops_pass_and_each_says_what_it_could_not_rule_out(purchases):
    nights = list(bestseller_nights(purchases, 28, 1))
    history = replay(nights)
    rows = with_a_drop(nights, history)
    unsure = [row for row in rows if row["verdict"] == "pass" and row["ci_low"] < 0]
    assert len(unsure) > len(rows) / 2
    assert f"| Stopped on {np.mean([row['verdict'] != 'pass' for row in rows]):.0%} of the nights |" in MANUAL
    assert f"| Stopped on {np.mean([each.verdict != 'pass' for each in history[1:]]):.0%} of the nights |" in MANUAL
    for row in (row for row in unsure if row["lift_ci_low"] is not None):
        assert f"a drop of up to {-row['lift_ci_low']:.1%} is not ruled out" in row["reason"]


def test_a_loss_of_one_percent_a_night_is_stopped_within_25_nights():
    """With 20,000 users, of whom 30% have a hit, and after 28 good nights."""
    draw, shares, stopped = np.random.default_rng(1), [1.0] * 28 + [0.99**n for n in range(1, 26)], []
    for _ in range(10):
        nights = ((draw.random(20_000) < 0.3 * share) * draw.choice(DISCOUNTS, 20_000) for share in shares)
        verdicts = [each.verdict for each in replay(nights)]
        assert set(verdicts[1:28]) == {"pass"}
        stopped.append(verdicts.index("fail") - 27)
    assert f"| Stopped after {min(stopped)} to {max(stopped)} nights, in 10 trials |" in MANUAL
