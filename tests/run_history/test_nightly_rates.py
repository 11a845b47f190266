"""Seeded simulations: how often a gate against earlier runs stops a good night, and how soon a bad one.

The manual states the rates that are measured here.
"""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from sparkrec.findings.rows import GATES
from tests.run_history.nights import held_to, night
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
    """Users and items are numbered in the order of their ids. `before` is when the user last bought the item."""
    log = pd.concat(pd.read_parquet(real_data / f"retail/{part}.parquet") for part in ("train", "truth"))
    numbered = {name: log[f"{name}_id"].factorize(sort=True)[0] for name in ("user", "item")}
    days = (log.timestamp.dt.normalize() - log.timestamp.min().normalize()).dt.days.to_numpy()
    log = pd.DataFrame(numbered | {"day": days}).drop_duplicates().sort_values("day")
    return log.assign(before=log.groupby(["user", "item"]).day.shift().fillna(-np.inf))


def bestseller_nights(log, days_of_sales, days_of_truth):
    """For each trading day, each buyer's NDCG@10 for the items that had the most buyers in the days before it."""
    user, item, day, before = (log[name].to_numpy() for name in ("user", "item", "day", "before"))

    def bought(first, end):
        """The users and items from the day `first` until before `end`, each pair once."""
        rows = slice(*day.searchsorted([first, end]))
        is_new = before[rows] < first
        return user[rows][is_new], item[rows][is_new]

    for today in np.unique(day[(day >= 60) & (day <= day.max() - 14)]):
        buyers = np.bincount(bought(today - days_of_sales, today)[1], minlength=item.max() + 1)
        worth = np.zeros(len(buyers))
        worth[np.argsort(-buyers, kind="stable")[:10]] = DISCOUNTS
        users, items = bought(today, today + days_of_truth)
        gains, sizes = np.bincount(users, worth[items]), np.bincount(users)
        if np.count_nonzero(sizes) >= 30:
            yield gains[sizes > 0] / DISCOUNTS.cumsum()[sizes[sizes > 0].clip(max=10) - 1]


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


def test_the_coming_and_going_of_new_customers_does_not_stop_a_model_that_cannot_serve_them(purchases):
    """The scores are the same every night, so only the share of users with a list can stop one."""
    first_day, day = purchases.groupby("user").day.min(), purchases.day
    history = []
    for today in np.unique(day[(day >= 60) & (day <= day.max() - 14)]):
        buyers = purchases.user[(day >= today) & (day < today + 14)].unique()
        counts = {"users": len(buyers), "users_served": int((first_day[buyers] < today).sum())}
        history.append(held_to(history, replace(night(np.linspace(0, 1, len(buyers))), diagnostics={"als": counts})))
    assert {each.verdict for each in history[1:]} == {"pass"}


def test_with_one_day_of_truth_most_drops_pass_and_each_says_what_it_could_not_rule_out(purchases):
    nights = list(bestseller_nights(purchases, 28, 1))
    history = replay(nights)
    rows = with_a_drop(nights, history)
    unsure = [row for row in rows if row["verdict"] == "pass" and row["ci_low"] < 0]
    assert len(unsure) > len(rows) / 2
    assert f"| Stopped on {np.mean([row['verdict'] != 'pass' for row in rows]):.0%} of the nights |" in MANUAL
    assert f"| Stopped on {np.mean([each.verdict != 'pass' for each in history[1:]]):.0%} of the nights |" in MANUAL
    for row in (row for row in unsure if row["lift_ci_low"] is not None):
        drop = re.search(r"a drop of up to ([\d.]+)% is not ruled out", row["reason"])[1]
        assert float(drop) == pytest.approx(
            -100 * row["lift_ci_low"], abs=0.5 if "." in drop or float(drop) % 10 else 5
        )


@pytest.mark.parametrize(("users", "usual"), [(100, 0.8), (1400, 0.8), (1400, 0.99), (20_000, 0.5)])
def test_a_share_with_a_list_that_has_fallen_just_by_the_margin_seldom_stops_a_run(users, usual):
    draw, good = np.random.default_rng(2), night(np.linspace(0, 1, users))

    def serving(share):
        return replace(good, diagnostics={"als": {"users": users, "users_served": draw.binomial(users, share)}})

    def stopped(share):
        return np.mean([held_to([serving(usual)], serving(share)).verdict != "pass" for _ in range(300)])

    assert stopped(usual) <= 0.01
    assert stopped(0.9 * usual) <= 0.05
    assert users < 1400 or stopped(0.8 * usual) >= 0.95


def test_a_loss_of_one_percent_a_night_is_stopped_within_25_nights():
    """With 20,000 users, of whom 30% have a hit, and after 28 good nights."""
    draw, shares, stopped = np.random.default_rng(1), [1.0] * 28 + [0.99**n for n in range(1, 26)], []
    for _ in range(10):
        nights = ((draw.random(20_000) < 0.3 * share) * draw.choice(DISCOUNTS, 20_000) for share in shares)
        verdicts = [each.verdict for each in replay(nights)]
        assert set(verdicts[1:28]) == {"pass"}
        stopped.append(verdicts.index("fail") - 27)
    assert f"| Stopped after {min(stopped)} to {max(stopped)} nights, in 10 trials |" in MANUAL
