import csv
import gzip
import json
import random
from collections import Counter, defaultdict
from datetime import date, datetime, timedelta
from statistics import mean

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

import sparkrec
from sparkrec.api.job_file import parse_job
from sparkrec.findings.rows import SUMMARY
from sparkrec.report.render import as_text
from sparkrec.tasks.backtest.config import BacktestConfig
from sparkrec.tasks.backtest.sections import backtest_sections
from tests import oracle
from tests.support import EVENTS, LISTS, frame, row_of, stored
from tests.tasks.backtest.simulated import Fold, analysed

draw = random.Random(5)
# Each user keeps to a few items, so a user's scores are alike from fold to fold.
ROWS = [
    (f"u{user}", str(draw.randrange(2 + user % 30)), f"2026-01-{draw.randint(1, 20):02}")
    for user in range(150)
    for _ in range(8)
]
CUTS = ["2026-01-11", "2026-01-16"]


def expected_scores(rows, cuts, days, k):
    """NDCG by baseline, user and cut, in plain Python."""
    scores = {"popular": {}, "buy_again": {}}
    for cut in cuts:
        end = str(date.fromisoformat(cut) + timedelta(days=days))
        had, truth = defaultdict(Counter), defaultdict(dict)
        for user, item, time in rows:
            if time < cut:
                had[user][item] += 1
            elif time < end:
                truth[user][item] = 1
        popular = oracle.by_score(Counter(item for items in had.values() for item in items).items())[:k]
        for user, grades in truth.items():
            again = list(dict.fromkeys([*oracle.by_score(had[user].items()), *popular]))
            for model, ranked in (("popular", popular), ("buy_again", again)):
                scores[model][user, cut] = oracle.user_scores(ranked, grades, k)["ndcg"]
    return scores


def reach_over_folds(by_pair, cuts):
    """Half of the t interval over the folds' means, of which each weighs by its size."""
    folds = [[score for (_, at), score in by_pair.items() if at == cut] for cut in cuts]
    weights = np.array([len(fold) for fold in folds]) / len(by_pair)
    return stats.t.ppf(0.975, len(cuts) - 1) * np.std([*map(mean, folds)], ddof=1) * np.sqrt(weights @ weights)


def assert_matches(result, scores, cuts):
    """Each fold's mean, the pooled mean, and the pooled difference's interval: the wider of statsmodels', clustered
    by user, and t over the folds."""
    for model, by_pair in scores.items():
        assert row_of(result, model=model, metric="ndcg")["value"] == pytest.approx(mean(by_pair.values()))
        for cut in cuts:
            found = row_of(result, model=model, metric="ndcg", segment_value=cut)["value"]
            assert found == pytest.approx(mean(score for (_, at), score in by_pair.items() if at == cut))
    gaps = {pair: scores["buy_again"][pair] - score for pair, score in scores["popular"].items()}
    users = {user: i for i, (user, _) in enumerate(gaps)}
    clusters = {"groups": [users[user] for user, _ in gaps]}
    fit = sm.OLS(list(gaps.values()), [1.0] * len(gaps)).fit(cov_type="cluster", cov_kwds=clusters, use_t=True)
    row = row_of(result, "comparisons", model="buy_again", metric="ndcg")
    reach = max(fit.conf_int()[0][1] - fit.params[0], reach_over_folds(gaps, cuts))
    assert [row["ci_low"], row["ci_high"]] == pytest.approx([fit.params[0] - reach, fit.params[0] + reach])
    # The simulations of these intervals add up in NumPy what Spark does here.
    numbers = {user: i for i, user in enumerate(users)}
    by_cut = (
        [
            (numbers[user], scores["buy_again"][user, at], old)
            for (user, at), old in scores["popular"].items()
            if at == cut
        ]
        for cut in cuts
    )
    simulated = analysed([Fold(*map(np.array, zip(*rows, strict=True))) for rows in by_cut])
    for name in ("ci_low", "ci_high", "p_value", "lift_ci_low", "lift_ci_high"):
        assert row[name] == pytest.approx(simulated.comparison[name])
    assert row_of(result, model="buy_again", metric="ndcg")["ci_high"] == pytest.approx(simulated.summary["ci_high"])
    assert (row["users"], row["requests"]) == (len(users), len(gaps))
    [wins] = (
        w for w in result.findings.details["backtest"]["wins"] if (w["model"], w["metric"]) == ("buy_again", "ndcg")
    )
    assert wins["won"] == sum(sum(gap for (_, at), gap in gaps.items() if at == cut) > 0 for cut in cuts)


@pytest.fixture(scope="module")
def log(spark):
    return frame(spark, f"{EVENTS}, timestamp string", ROWS)


@pytest.fixture(scope="module")
def backtested(spark, log):
    """The result, and the last day of each train that the model was fitted on."""
    last_days = []

    def fit(train):
        last_days.append(train.selectExpr("max(timestamp)").first()[0])
        return frame(spark, LISTS, [("u1", ["0"]), ("u2", ["0", "1"])])

    rule = sparkrec.Rule("ndcg", model="buy_again", at_least=0.01, segments=["cut"])
    settings = {"baselines": "popular,buy_again", "control": "popular", "metrics": "ndcg,coverage", "gate": rule}
    with sparkrec.backtest(log, {"own": fit}, cuts="2026-01-11..2026-01-19", horizon="5d", k=3, **settings) as result:
        yield result, last_days


@pytest.mark.slow
def test_folds_and_their_pool_match_the_oracle(backtested):
    result, last_days = backtested
    scores = expected_scores(ROWS, CUTS, 5, 3)
    assert_matches(result, scores, CUTS)
    assert last_days == ["2026-01-10", "2026-01-15"]
    rows = result.per_request.where("model = 'popular'").collect()
    assert {(row.user_id, row.request_id): row.ndcg for row in rows} == pytest.approx(scores["popular"])
    assert result.diagnostics["own"]["users"] == len({user for user, _ in scores["popular"]})


@pytest.mark.slow
def test_a_value_for_everyone_is_the_weighted_mean_of_the_folds(backtested):
    result, _ = backtested
    folds = result.findings.rows(SUMMARY, model="own", metric="coverage", segment="cut")
    expected = [2 / len({item for _, item, time in ROWS if time < cut}) for cut in CUTS]
    assert [row["value"] for row in folds] == pytest.approx(expected)
    assert result.value("coverage@3", "own") == pytest.approx(mean(expected))


@pytest.mark.slow
def test_the_gate_judges_each_cut_and_the_folds_are_shown(backtested):
    result, _ = backtested
    assert {row.segment_value: row.verdict for row in result.gates.collect()} == dict.fromkeys(CUTS, "pass")
    text = as_text(backtest_sections(result.findings))
    assert all(words in text for words in ("Cuts won against popular", "in the 5d from each cut", CUTS[1]))
    assert "With only 2 cuts, such an interval is very wide" in " ".join(text.split())


@pytest.mark.slow
@pytest.mark.portable
def test_each_user_counts_once_and_a_segments_interval_allows_for_the_folds(spark):
    """Users 0 to 99 have a list, which holds their own item. Users 0 to 39 and 100 to 109 buy on each of three days."""
    days, buyers = ["2026-01-02", "2026-01-03", "2026-01-04"], [*range(40), *range(100, 110)]
    hit_below = dict(zip(days, (4, 20, 36), strict=True))
    rows = [(user, user, "2026-01-01") for user in range(110)]
    rows += [(user, user + (user >= hit_below[day]), day) for day in days for user in buyers]
    scored = [(user, user + wrong, 1 - wrong / 2) for user in range(100) for wrong in (0, 200)]
    with sparkrec.backtest(
        frame(spark, "user_id int, item_id int, timestamp string", rows),
        {"m": frame(spark, "user_id int, item_id int, score double", scored)},
        cuts=days,
        horizon="1d",
        k=1,
        metrics="hit_rate,coverage,personalization,auc",
        segments=frame(spark, "user_id int, has_list string", [(user, str(user < 100)) for user in range(110)]),
    ) as result:
        users = {row["metric"]: row["users"] for row in result.findings.rows(SUMMARY, segment="all")}
        assert users == {"hit_rate": 50, "coverage": 100, "personalization": 40, "auc": 100}
        expected = {"users_with_list": 100, "users_without_truth": 60, "users_without_list": 10, "scored_users": 100}
        expected |= {"requests": 150, "requests_without_list": 30}
        assert {name: result.diagnostics["m"][name] for name in expected} == expected
        assert {row["segment"] for row in result.findings.rows(SUMMARY)} == {"all", "cut", "has_list"}
        row = row_of(result, metric="hit_rate", segment_value="True")
        # The folds' rates are 0.1, 0.5 and 0.9, whose t interval is wider than all that a rate can be.
        assert (row["value"], row["ci_low"], row["ci_high"]) == (pytest.approx(0.5), 0, 1)


def test_an_unfinished_last_window_is_refused_before_any_model_is_fitted(log):
    with pytest.raises(sparkrec.InputError, match=r"from 2026-01-18 to 2026-01-25, is unfinished.*2026-01-20"):
        sparkrec.backtest(log, {"own": pytest.fail}, cuts=["2026-01-18", "2026-01-05"], horizon="1w")


def test_cuts_follow_the_clock_of_their_zone_and_fill_in_sources():
    cuts = ["2026-03-22..2026-04-06", "2026-01-01T11:00:00Z"]
    plan = BacktestConfig("log", baselines="popular", cuts=cuts, horizon="14d", step="1w", timezone="Europe/Berlin")
    folds = plan.folds()
    assert [fold.name for fold in folds] == ["2026-01-01 12:00:00", "2026-03-22", "2026-03-29", "2026-04-05"]
    assert (folds[1].split.end, folds[1].cut) == ("2026-04-05", datetime(2026, 3, 22))
    filled = folds[1].fill(sparkrec.Source("lists/{cut-1d:%Y/%m/%d}", where="dt = '{cut}'"))
    assert (filled.data, filled.where) == ("lists/2026/03/21", "dt = '2026-03-22'")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cuts": []}, "needs `cuts`"),
        ({"cuts": ["2026-01-01", date(2026, 1, 1)]}, "appears twice"),
        ({"cuts": "2026-02-01..2026-01-01"}, "ends before it begins"),
        ({"cuts": "2000-01-01..2026-01-01"}, "more than 100 cuts"),
        ({"step": "1d"}, "can only be used with a range"),
        ({"horizon": 14}, "length of time"),
        ({"drop_cold_users": "no"}, "True or False"),
        ({"models": None}, "nothing to evaluate"),
        ({"models": {"als": {"2026-01-02": "lists"}}}, "no source for the cut 2026-01-01"),
        (
            {"metrics": "coverage", "gate": {"metric": "coverage", "at_least": 0, "segments": "cut"}},
            "cannot be broken down by segment",
        ),
        ({"keep_lists": True}, "evaluate one cut"),
        ({"train": "events"}, "no setting 'train'"),
    ],
)
def test_what_cannot_be_meant_is_refused_before_anything_is_read(arguments, message):
    usual = {"models": {"als": "lists/{cut}"}, "cuts": ["2026-01-01"], "horizon": "1d"}
    with pytest.raises(sparkrec.ConfigError, match=message):
        sparkrec.backtest("never read", **usual | arguments)


def test_a_rule_on_the_cut_leaves_the_other_segments_alone():
    rule = {"metric": "ndcg", "at_least": 0.1, "segments": "cut,country"}
    settings = BacktestConfig("log", {"als": "{cut}"}, cuts="2026-01-01", horizon="1d", segments="users", gate=rule)
    assert (settings.segment_by, settings.gate[0].segments, settings.gate[0].k) == ((), ["cut", "country"], 10)


def test_a_job_has_a_backtest_or_a_truth():
    backtest = {"events": "log", "cuts": "{as_of-2w}..{as_of-1w}", "horizon": "1w"}
    job = {"as_of": "2026-01-15", "backtest": backtest, "baselines": "popular"}
    assert [fold.name for fold in parse_job(job, "job").tasks[0].folds()] == ["2026-01-01", "2026-01-08"]
    with pytest.raises(sparkrec.ConfigError, match="`backtest` cannot have `truth` too"):
        parse_job(job | {"truth": "orders"}, "job")


@pytest.mark.slow
def test_the_verb_scores_a_source_per_cut_and_stores_the_folds(spark, log, cli, tmp_path):
    log.write.parquet(str(tmp_path / "log"))
    rated = [(user, item, 1.0, cut) for cut, item in zip(CUTS, "01", strict=True) for user in {row[0] for row in ROWS}]
    frame(spark, f"{EVENTS}, score double, dt string", rated).write.partitionBy("dt").parquet(str(tmp_path / "lists"))
    command = (
        *("backtest", tmp_path / "log", "--cuts", ",".join(CUTS), "--horizon", "5d", "--metrics", "hit_rate"),
        *("--recs", f"live={tmp_path}/lists/dt={{cut}}", "--segment-by", "history"),
        *("--output", tmp_path / "runs", "--run-id", "january", "--json"),
    )
    status, out, _ = cli(*command)
    assert status == 0
    found = {row["segment_value"]: row["value"] for row in stored(tmp_path / "runs", "summary")}
    for cut, end, item in zip(CUTS, [CUTS[1], "2026-01-21"], "01", strict=True):
        truth = [row for row in ROWS if cut <= row[2] < end]
        hit = {user for user, chosen, _ in truth if chosen == item}
        assert found[cut] == pytest.approx(len(hit) / len({user for user, _, _ in truth}))
    assert ("1-4" in found, {row["request_id"] for row in stored(tmp_path / "runs", "request_metrics")}) == (
        True,
        {*CUTS},
    )
    assert json.loads(cli(*command, "--reuse")[1])["details"] == json.loads(out)["details"]


@pytest.mark.slow
@pytest.mark.thorough
def test_popular_against_buy_again_over_four_cuts_of_the_retail_log(spark, real_data):
    path, cuts = real_data / "retail/online_retail.csv.gz", ["2011-10-01", "2011-10-15", "2011-10-29", "2011-11-12"]
    with gzip.open(path, "rt", encoding="utf-8") as file:
        bought = (row for row in csv.DictReader(file) if row["CustomerID"] and float(row["Quantity"]) > 0)
        rows = [(row["CustomerID"], row["StockCode"], row["InvoiceDate"]) for row in bought]
    columns = sparkrec.Columns(user="CustomerID", item="StockCode", timestamp="InvoiceDate")
    with sparkrec.backtest(
        sparkrec.Source(path, where="Quantity > 0", columns=columns),
        cuts=f"{cuts[0]}..{cuts[-1]}",
        horizon="14d",
        baselines="popular,buy_again",
        control="popular",
        metrics="ndcg",
    ) as result:
        assert_matches(result, expected_scores(rows, cuts, 14, 10), cuts)
