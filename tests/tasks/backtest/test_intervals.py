"""A backtest's intervals allow for how its folds differ. `-s` prints the rates that docs/backtests.md states."""

from collections import Counter, defaultdict

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests import oracle
from tests.tasks.backtest.simulated import Fold, analysed

RATE = 0.3


def weeks(draw, users, shares, swing=0.02, span=1):
    """Two equally good models. Users differ for good, and each week suits one model or the other.

    In each fold that share of the users has truth. A fold's window is `span` weeks long, and starts a week later.
    """
    taste = draw.uniform(-0.2, 0.2, users)
    luck = draw.normal(0, swing, (2, len(shares) + span - 1))
    folds = []
    for i, share in enumerate(shares):
        active = np.flatnonzero(draw.random(users) < share)
        rates = (RATE + taste[active] + each[i : i + span].sum() / span**0.5 for each in luck)
        folds.append(Fold(active, *((draw.random(len(active)) < rate).astype(float) for rate in rates)))
    return folds


def ends(row, name="ci"):
    return row[f"{name}_low"], row[f"{name}_high"]


def misses(interval, truth):
    return interval[0] is not None and not interval[0] <= truth <= interval[1]


def test_where_weeks_differ_most_the_interval_is_students_t_over_the_folds():
    folds = weeks(np.random.default_rng(1), 5000, [1] * 4, swing=0.05)
    new, old = ([scores.mean() for scores in side] for side in list(zip(*folds, strict=True))[1:])
    rows, paired = analysed(folds), stats.ttest_rel(new, old)
    assert ends(rows.summary) == pytest.approx(tuple(stats.ttest_1samp(new, 0).confidence_interval()))
    assert ends(rows.comparison) == ends(rows.gate) == pytest.approx(tuple(paired.confidence_interval()))
    assert rows.comparison["p_value"] == pytest.approx(paired.pvalue)
    for lift in ends(rows.comparison, "lift_ci"):
        assert stats.ttest_rel(new, np.multiply(old, 1 + lift)).pvalue == pytest.approx(0.05)
    assert (rows.limited, rows.gate["users_needed"]) == (["value", "difference"], None)
    assert "more cuts would help" in rows.gate["reason"]


@pytest.mark.parametrize("cuts", [1, 3])
def test_with_one_fold_or_folds_that_agree_the_interval_is_by_user(cuts):
    [fold] = weeks(np.random.default_rng(2), 300, [1])
    rows, paired = analysed([fold] * cuts), stats.ttest_rel(fold.new, fold.old)
    assert ends(rows.comparison) == pytest.approx(tuple(paired.confidence_interval()))
    assert (rows.comparison["p_value"], rows.limited) == (pytest.approx(paired.pvalue), [])
    assert rows.comparison["lift_ci_low"] < rows.comparison["lift"] < rows.comparison["lift_ci_high"]


def fold_with(hits, users):
    return Fold(np.arange(users), *(1.0 * (np.arange(users) < count) for count in (hits, users // 2)))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("hits", [[200], [160, 200, 240]])
def test_a_fold_of_one_user_does_not_widen_the_interval(hits):
    folds = [fold_with(count, 400) for count in hits]
    without, with_it = (np.ptp(ends(analysed(each).summary)) for each in (folds, [*folds, fold_with(1, 1)]))
    assert with_it == pytest.approx(without, rel=0.01)


def test_folds_weigh_by_their_size():
    hits, users = np.array([1600, 2000, 900, 45]), np.array([4000, 4000, 2000, 50])
    row = analysed([fold_with(*each) for each in zip(hits, users, strict=True)]).summary
    weights = users / users.sum()
    form = np.diag(weights) - np.outer(weights, weights)
    error = np.sqrt(np.cov(hits / users, aweights=users) * (weights @ weights))
    degrees = np.trace(form) ** 2 / np.trace(form @ form)
    assert row["ci_high"] - row["value"] == pytest.approx(stats.t.ppf(0.975, degrees) * error)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("users", "shares", "swing", "span"),
    [
        (1000, [0.5] * 4, 0.02, 1),
        slow(1000, [0.5] * 4, 0, 1),
        pytest.param(50_000, [0.5] * 4, 0.02, 1, marks=[pytest.mark.slow, pytest.mark.thorough]),
        slow(5000, [0.5] * 2, 0.02, 1),
        slow(5000, [1, 0.2, 0.2, 0.2], 0.05, 1),
        slow(5000, [0.5] * 8, 0.05, 4),
    ],
    ids=["small", "weeks alike", "large", "two folds", "one large fold", "overlapping"],
)
def test_equal_models_are_seldom_told_apart(users, shares, swing, span):
    draw, wrong, trials = np.random.default_rng(3), Counter(), 1000
    for _ in range(trials):
        rows = analysed(weeks(draw, users, shares, swing, span), step=1 / span)
        is_significant = rows.comparison["p_value"] < 0.05
        assert misses(ends(rows.comparison), 0) == is_significant == (rows.gate["verdict"] != "inconclusive")
        if rows.comparison["lift_ci_low"] is not None:
            assert misses(ends(rows.comparison, "lift_ci"), 0) == is_significant
        wrong.update(difference=is_significant, mean=misses(ends(rows.summary), RATE))
    print(users, shares, {name: count / trials for name, count in wrong.items()})
    assert max(wrong.values()) <= 0.07 * trials


def retail_weeks(path):
    """Each week's NDCG@10 of buying again and of the most popular items, from the fifth week on."""
    log = pd.read_csv(path, dtype={"StockCode": str}, parse_dates=["InvoiceDate"]).query("Quantity > 0")
    log = log.dropna(subset="CustomerID").assign(user=lambda rows: rows.CustomerID.factorize()[0])
    had, buyers, folds = defaultdict(Counter), Counter(), []
    for week, rows in log.groupby((log.InvoiceDate - log.InvoiceDate.min().normalize()).dt.days // 7):
        bought = rows.groupby("user").StockCode.agg(list).to_dict()
        popular = oracle.by_score(buyers.items())[:10]
        scores = [
            [
                oracle.user_scores(ranked[:10], dict.fromkeys(items, 1), 10)["ndcg"]
                for ranked in (list(dict.fromkeys([*oracle.by_score(had[user].items()), *popular])), popular)
            ]
            for user, items in bought.items()
        ]
        if week >= 4:
            folds.append(Fold(np.array(list(bought)), *np.transpose(scores)))
        for user, items in bought.items():
            buyers.update(set(items) - had[user].keys())
            had[user].update(items)
    return folds


@pytest.mark.slow
def test_four_weeks_of_the_retail_log_seldom_miss_the_years_difference(real_data):
    folds = retail_weeks(real_data / "retail/online_retail.csv.gz")
    year = np.concatenate([fold.new - fold.old for fold in folds]).mean()
    draw, trials = np.random.default_rng(4), 2000
    samples = ([folds[i] for i in draw.integers(len(folds), size=4)] for _ in range(trials))
    wrong = sum(misses(ends(analysed(sample).comparison), year) for sample in samples)
    runs = [misses(ends(analysed(folds[i : i + 4]).comparison), year) for i in range(len(folds) - 3)]
    print(len(folds), wrong / trials, sum(runs), len(runs))
    assert wrong <= 0.07 * trials
    # The difference drifts through the year, which weeks in a row cannot show. The manual warns of it.
    assert sum(runs) > len(runs) / 3
