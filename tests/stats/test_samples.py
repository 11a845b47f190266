"""Figures over requests, and over the different pairs that models predict, against statsmodels and SciPy."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import sparkrec
from sparkrec import Rule
from sparkrec.data.segments import Segments
from sparkrec.findings.findings import Findings
from sparkrec.metrics.registry import METRICS
from sparkrec.stats.evidence import judge
from sparkrec.stats.query import fetch
from sparkrec.stats.results import Group, comparison_rows, summary_row
from sparkrec.tasks.evaluate.scoring.means import Means
from sparkrec.tasks.evaluate.scoring.predictions import RatingErrors
from tests.run_history.nights import USUAL
from tests.support import frame, row_of

UNIT = ["user", "request"]


def clustered(values, users):
    """The mean and its cluster-robust standard error."""
    fit = sm.OLS(np.asarray(values), np.ones(len(values))).fit(cov_type="cluster", cov_kwds={"groups": users})
    return fit.params[0], fit.bse[0]


def figures(estimate):
    return estimate.value, estimate.standard_error


def test_requests_are_clustered_by_user_or_averaged_within_each(spark):
    draw = np.random.default_rng(7)
    users = np.repeat(np.arange(60), draw.geometric(0.3, 60))
    log = pd.DataFrame({"user": users, "request": range(len(users))})
    log["old"], log["new"] = ((draw.random(60)[users] + draw.random(len(users))) / 2 for _ in range(2))
    rows = [
        (model, user, request, 10, 10, score, None if model == "new" and request % 3 == 0 else score, 1, score, 0)
        for model in ("old", "new")
        for user, request, score in log[[*UNIT, model]].itertuples(index=False)
    ]
    columns = "k int, n_recommended int, ndcg double, seen_share double, item int, score double, grade double"
    scores = frame(spark, f"model string, user int, request int, {columns}", rows)
    metrics = [METRICS["ndcg"], METRICS["seen_share"]]
    steps = [Means(metrics, UNIT, "old", by_request) for by_request in (True, False)]
    steps += [RatingErrors([METRICS["mae"]], UNIT, "old", by_request) for by_request in (True, False)]
    gaps, shared = log.new - log.old, log[log.request % 3 != 0]
    for step, totals in zip(steps, fetch(Group, [step.query(scores, Segments()) for step in steps]), strict=True):

        def expected(values, users, step=step):
            means = values.groupby(users).mean()
            return pytest.approx(clustered(values, users) if step.by_request else (means.mean(), stats.sem(means)))

        ours, compared = [each for each in step.measured(totals) if each.group.model == "new"], [*step.compared(totals)]
        # Each request's error is its score, since the ratings are 0.
        assert figures(ours[0].estimate) == expected(log.new, log.user)
        assert figures(compared[0].contrast.margin()) == expected(gaps, log.user)
        assert (ours[0].users, ours[0].requests, compared[0].requests) == (60, len(log), len(log))
        higher = (gaps.groupby(log.user).sum() > 0).sum()
        assert compared[0].wins == (higher if isinstance(step, Means) else 60 - higher)
        if isinstance(step, Means):
            assert figures(ours[1].estimate) == expected(shared.new, shared.user)
            assert figures(compared[1].contrast.margin()) == expected(shared.new - shared.old, shared.user)


def test_a_commonest_score_between_the_bounds_gives_no_certainty(spark):
    """One user of 500 misses. t would put the true share of such users below 0.6%, and Wilson at up to 1.1%."""
    scores = spark.range(500).selectExpr(
        "'m' AS model", "id AS user", "10 AS k", "10 AS n_recommended", "if(id = 0, 0D, 0.1D) AS precision"
    )
    step = Means([METRICS["precision"]])
    [measured] = step.measured(*fetch(Group, [step.query(scores, Segments())]))
    assert measured.estimate.interval()[0] == pytest.approx(0.1 * (1 - 0.011), abs=0.0002)


class Gate:
    """All that the gate needs of a config."""

    control = "champion"
    is_paired, judges_its_input = True, False
    gate = (
        Rule("rmse", max_drop=0.01),
        Rule("rmse", at_most=0.6),
        Rule("predicted_share", model="excused", at_least=0.5),
    )

    def metric(self, name):
        return METRICS[name]

    def models_of(self, rule, models):
        return [rule.model] if rule.model else [model for model in models if model != self.control]


@pytest.fixture(scope="module")
def ratings(spark):
    """60 users rate 10 items. Each other model errs less than the champion, on the users that it predicts for."""
    models = {
        "champion": (0.5, range(60)),
        "two": (0.1, range(2)),
        "most": (0.4, range(40)),
        "excused": (0.4, range(20, 60)),
    }
    rows = [
        (model, user, item, 1 + item % 5, 1 + item % 5 + error + user % 7 / 100 if user in predicted else None)
        for model, (error, predicted) in models.items()
        for user, item in product(range(60), range(10))
    ]
    pairs, metrics = (
        frame(spark, "model string, user int, item int, grade double, score double", rows),
        ["rmse", "predicted_share"],
    )
    errors = RatingErrors([METRICS[name] for name in metrics], control=Gate.control)
    [fetched] = fetch(Group, [errors.query(pairs, Segments())])
    measured, compared = list(errors.measured(fetched)), list(errors.compared(fetched))
    tables = {
        "summary": [summary_row(each, "") for each in measured],
        "comparisons": comparison_rows(compared, Gate.control, {}),
        "gates": judge(Gate(), list(models), measured, compared),
    }
    config = USUAL.describe() | {
        "population": None,
        "models": list(models),
        "metrics": metrics,
        "control": Gate.control,
    }
    return sparkrec.Result(
        spark, Findings(tables, {model: {"users": 60} for model in models}, config=config).in_order()
    )


def test_a_model_that_predicts_for_some_users_passes_only_if_a_rule_allows_it(ratings):
    assert {(row["model"], row["verdict"]) for row in ratings.findings.tables["gates"]} == {
        ("two", "inconclusive"),
        ("most", "inconclusive"),
        ("excused", "pass"),
    }
    reason = row_of(ratings, "gates", rule="most: rmse <= 0.6")["reason"]
    assert "covers only 400 pairs of champion's 600" in reason


def test_figures_over_different_pairs_are_not_starred_and_show_their_counts(ratings):
    scores = next(section for section in ratings.sections() if section.title.startswith("Scores"))
    rmse, over = (" ".join(row) for row in scores.rows[:2])
    assert "*" not in rmse
    assert "600 pairs of 60 users 20 pairs of 2 users 400 pairs of 40 users" in over
    most, excused = (row_of(ratings, metric="rmse", model=model) for model in ("most", "excused"))
    assert most["sample_id"] != excused["sample_id"]


def test_predicted_share_is_over_all_rated_pairs(ratings):
    share = row_of(ratings, metric="predicted_share", model="most")
    wilson = stats.binomtest(40, 60).proportion_ci(method="wilson")
    assert (share["value"], share["ci_low"], share["ci_high"]) == pytest.approx((2 / 3, *wilson))
    assert (share["users"], share["users_served"], share["pairs"], share["requests"]) == (60, 40, 600, None)
    assert row_of(ratings, "comparisons", metric="predicted_share", model="most")["losses"] == 20
