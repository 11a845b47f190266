"""The roles value and weight, and a cut-off for each metric. Expected figures are worked out in pandas."""

import json
import random
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import sparkrec
from sparkrec import Columns, Metric, Rule
from sparkrec.errors import ConfigError, InputError
from sparkrec.metrics.registry import METRICS
from sparkrec.stats.gate import Evidence, Judge
from sparkrec.stats.moments import Moments
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.scoring.means import Means
from tests.stats.samples import GROUP, moments_of
from tests.support import code_blocks, frame, lists, row_of, stored, value_of

MONEY = Columns(value="revenue", weight="spend")
TRUTH = "user_id string, item_id string, revenue string, spend double"
DISCOUNTED = Metric("discounted", per_hit="value / position")


def by_list(truth, ranked, unit, k):
    """Each list's figures, from relevant rows with a `revenue` and a `spend`, and ranked rows with a `position`."""
    pairs = truth.groupby([*unit, "item_id"], as_index=False).agg(value=("revenue", "sum"), weight=("spend", "max"))
    pairs = pairs.assign(value=pairs.value.clip(lower=0)).merge(ranked[ranked.position <= k], how="left")
    is_hit = pairs.position.notna()
    pairs = pairs.assign(recall=is_hit, hit_value=pairs.value * is_hit, discounted=pairs.value / pairs.position)
    sums = dict.fromkeys(["hit_value", "discounted", "value"], "sum")
    return pairs.groupby(unit).agg({"recall": "mean", "weight": "max", **sums}).reset_index()


def means_of(scores, *, by_user=False):
    weight = scores.weight / (scores.groupby("user_id").weight.transform("size") if by_user else 1)
    means = {name: np.average(scores[name], weights=weight) for name in ("recall", "hit_value", "discounted", "value")}
    return means | {"value_recall": means["hit_value"] / means["value"]}


@pytest.fixture(scope="module")
def shop():
    """Requests with repeated, returned, unpriced and irrelevant rows, and some without a list or with a weight of 0."""
    draw, truth, ranked = random.Random(5), [], []
    for user, request in ((f"u{u}", f"r{u}-{r}") for u in range(60) for r in range(1 + u % 3)):
        weight = draw.choice([0.0, 1.0, 2.5, 40.0])
        for _ in range(draw.randint(1, 6)):
            revenue = draw.choice([None, -3.0, 0.1, 2.0, 7.5, 300.0])
            truth.append((user, request, str(draw.randrange(8)), draw.choice([0, 1, 1, 3]), revenue, weight))
        for model in ("new", "old")[: 1 + (draw.random() < 0.95)]:
            ranked += [(model, user, request, str(item), i) for i, item in enumerate(draw.sample(range(8), 5), 1)]
    return (
        pd.DataFrame(truth, columns=["user_id", "request_id", "item_id", "relevance", "revenue", "spend"]),
        pd.DataFrame(ranked, columns=["model", "user_id", "request_id", "item_id", "position"]),
    )


@pytest.fixture(scope="module", params=["request", "user"])
def evaluated(spark, shop, request):
    truth, ranked = shop
    ids = "user_id string, request_id string, item_id string"
    rows = truth.astype(object).where(truth.notna(), None).to_numpy().tolist()
    with sparkrec.evaluate(
        frame(spark, f"model string, {ids}, rank int", ranked.to_numpy().tolist()),
        frame(spark, f"{ids}, relevance int, revenue double, spend double", rows),
        columns=MONEY,
        k=3,
        metrics=["recall@5", "hit_value", "value_recall", "value_recall@1", DISCOUNTED, "served_share"],
        average=request.param,
        control="old",
        segments=frame(spark, "user_id string, half string", [(f"u{u}", "ab"[u < 30]) for u in range(60)]),
        gate=[Rule("recall", at_least=0.1), Rule("hit_value", max_drop=0.5)],
    ) as result:
        yield result, request.param == "user"


FIGURES = [("recall", 5), ("hit_value", 3), ("value_recall", 1), ("value_recall", 3), ("discounted", 3)]


def counted_rows(truth):
    """The relevant rows, and the refunds of relevant items."""
    is_relevant_item = truth.groupby(["request_id", "item_id"]).relevance.transform("max") > 0
    return truth[(truth.relevance > 0) | (is_relevant_item & (truth.revenue < 0))]


def expected_lists(shop, model, k):
    truth, ranked = shop
    return by_list(counted_rows(truth), ranked[ranked.model == model], ["user_id", "request_id"], k)


@pytest.mark.portable
def test_weighted_means_and_differences_at_each_metrics_own_k(evaluated, shop):
    result, by_user = evaluated
    assert result.findings.figures == [*FIGURES, ("served_share", None)]
    assert {(row["metric"], row["k"]) for row in result.findings.tables["comparisons"]} == set(result.findings.figures)
    for metric, k in FIGURES:
        new, old = (expected_lists(shop, model, k) for model in ("new", "old"))
        of_new, of_old = (means_of(each, by_user=by_user)[metric] for each in (new, old))
        assert value_of(result, metric, k=k, model="old") == pytest.approx(of_old, abs=1e-9)
        compared = row_of(result, "comparisons", metric=metric, k=k)
        assert compared["difference"] == pytest.approx(of_new - of_old, abs=1e-9)
        assert compared["ci_low"] < compared["difference"] < compared["ci_high"]
        in_half = means_of(new[new.user_id.str[1:].astype(int) < 30], by_user=by_user)[metric]
        assert value_of(result, metric, k=k, model="new", segment_value="b") == pytest.approx(in_half, abs=1e-9)
    assert {(row["metric"], row["k"]) for row in result.findings.tables["gates"]} == {("recall", 5), ("hit_value", 3)}


def test_the_interval_is_made_of_each_users_two_sums(evaluated, shop):
    result, by_user = evaluated
    scores = expected_lists(shop, "new", 3)
    users = scores.assign(total=scores.hit_value * scores.weight).groupby("user_id")[["total", "weight"]]
    users = users.mean() if by_user else users.sum()
    row = row_of(result, model="new", metric="hit_value")
    assert (row["ci_low"], row["ci_high"]) == pytest.approx(estimate_of(users.total, users.weight).interval(0))


def test_what_counts_as_0_is_counted_and_the_weight_is_shown(evaluated, shop):
    result, _ = evaluated
    relevant = shop[0][shop[0].relevance > 0]
    expected = {
        "truth_rows_without_value": relevant.revenue.isna().sum(),
        "truth_negative_values": (counted_rows(shop[0]).groupby(["request_id", "item_id"]).revenue.sum() < 0).sum(),
        "truth_values_added": relevant.dropna().duplicated(["request_id", "item_id"]).sum(),
        "lists_of_zero_weight": relevant[relevant.spend == 0].request_id.nunique(),
    }
    assert {name: result.diagnostics["new"][name] for name in expected} == expected
    assert "weighted by spend" in result.to_text()
    assert (
        f"{expected['truth_rows_without_value']} of the truth's {len(shop[0])} rows have no value" in result.to_text()
    )
    assert "value_recall@1" in result.to_html()
    assert result.findings.settings.rules["weight"] == "spend"


def test_the_users_rows_agree_with_the_summary(evaluated, shop):
    result, _ = evaluated
    rows = pd.DataFrame(row.asDict() for row in result.per_user.where("model = 'new'").collect())
    assert rows.groupby("k")[["recall", "hit_value"]].count().gt(0).to_numpy().tolist() == [[0, 0], [0, 1], [1, 0]]
    scores = expected_lists(shop, "new", 3).groupby("user_id")
    assert dict(rows[rows.k == 3].set_index("user_id").list_weight) == pytest.approx(dict(scores.weight.mean()))


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([("u", "a", "1", -1)], {}, "holds '-1.0', but a weight is 0 or more"),
        ([("u", "a", "1", 1), ("u", "b", "1", 2)], {}, "has the weights 1.0 and 2.0 for the user u"),
        ([("u", "a", "1", None)], {}, "is empty for the user 'u'"),
        ([("u", "a", "1", 0)], {}, "have a weight of 0"),
        ([("u", "a", "free", 1)], {}, "holds 'free', which is not a number"),
        ([("u", "a", "1", 1)], {"columns": Columns()}, "hit_value needs to know what each row is worth"),
        ([("u", "a", "1", 1)], {"columns": Columns(value="revenu")}, "revenu"),
        ([("u", "a", "1", 1)], {"score_threshold": 1}, "score_threshold counts pairs, and cannot be weighted"),
    ],
)
def test_bad_amounts_are_refused(spark, rows, options, message):
    recs = frame(spark, "user_id string, item_id string, score double", [("u", "a", 1), ("u", "b", 0)])
    with pytest.raises(InputError, match=message):
        sparkrec.evaluate(recs, frame(spark, TRUTH, rows), **{"columns": MONEY, "metrics": "hit_value"} | options)


def test_each_metric_has_its_own_cutoffs_or_else_k():
    def cutoffs(metrics, **options):
        settings = Settings(metrics=metrics, **options)
        return settings.k.all, {metric.name: settings.k.of(metric) for metric in settings.metrics}

    assert cutoffs("recall@500, NDCG@5") == ((5, 500), {"recall": (500,), "ndcg": (5,)})
    assert cutoffs("ndcg,ndcg@50,map", k=[1, 3]) == ((1, 3, 50), {"ndcg": (1, 3, 50), "map": (1, 3)})
    assert cutoffs("recall@all,precision")[1]["precision"] == (10,)
    assert cutoffs("recall@9", k="1..2")[1] == {"recall": (9,), "precision": (1, 2), "f1": (1, 2)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": "rmse@10"}, "has no cut-off"),
        ({"metrics": "ndcg@0"}, "k must be a whole number"),
        ({"metrics": "ndcg@1..5"}, "own cut-off is one value"),
        ({"metrics": "precision@all"}, "no value at k='all'"),
        ({"metrics": "recall@500,ndcg", "gate": Rule("recall@10", at_least=0.1)}, "recall@10 to `metrics`"),
    ],
)
def test_a_cutoff_that_cannot_be_meant_is_refused(options, message):
    with pytest.raises(ConfigError, match=message):
        Settings(**options)


# Intervals, by simulation. NumPy adds up what Spark would, and `Means` does the rest.


def sums_of(name, totals, weights, others=None, **counts):
    sums = {name: totals, **(others or {}), **({} if weights is None else {"lists": weights})}
    extremes = {"least": min(totals), "most": max(totals), **({} if weights is None else {"heaviest": max(weights)})}
    return moments_of(sums, **extremes, **counts)


def means_for(weights):
    return Means([METRICS["hit_value"]], control="control", is_weighted=weights is not None)


def estimate_of(totals, weights=None):
    moments = sums_of("score", totals, weights)
    [one] = means_for(weights).measured({GROUP: {"unpaired0": moments, "weighted0": moments, "users": Moments()}})
    return one.estimate


def contrast_of(treatment, control, weights=None):
    gaps = treatment - control
    totals = {"higher": np.count_nonzero(gaps), "most_of_control": max(control)}
    paired = sums_of("gap", gaps, weights, {"control": control}, **totals)
    [one] = means_for(weights).compared({GROUP: {"lists": Moments(totals={"beside_control": 1}), "paired0": paired}})
    return one.contrast


def p_value_of(treatment, control, weights=None):
    return contrast_of(treatment, control, weights).margin().p_value


def verdict_of(treatment, control, weights=None, **rule):
    judge = Judge(Rule("hit_value", **rule), METRICS["hit_value"], "new", "control")
    return judge.rows([Evidence("all", "all", len(control), contrast_of(treatment, control, weights))])[0]["verdict"]


def coverage(totals, weights, users, trials=400):
    truth, held = totals.mean() / (1 if weights is None else weights.mean()), 0
    for picked in np.random.default_rng(1).integers(len(totals), size=(trials, users)):
        low, high = estimate_of(totals[picked], None if weights is None else weights[picked]).interval()
        held += low <= truth <= high
    return held / trials


def alarms(treatment, control, weights, users, trials=400):
    picks = np.random.default_rng(2).integers(len(control), size=(trials, users))
    return np.mean(
        [p_value_of(treatment[i], control[i], None if weights is None else weights[i]) < 0.05 for i in picks]
    )


@pytest.mark.parametrize("is_ratio", [False, True])
def test_intervals_allow_for_skewed_money(is_ratio):
    """The two models are equal on average, but one earns its money from the big spenders."""
    draw = np.random.default_rng(0)
    spend = draw.lognormal(5, 1.3, 50_000)
    treatment, control = spend * draw.beta(0.5, 4, len(spend)), np.sqrt(spend) * draw.beta(0.5, 4, len(spend))
    control *= treatment.mean() / control.mean()
    weights = spend if is_ratio else None
    assert coverage(treatment, weights, 1000) >= 0.935
    assert alarms(treatment, control, weights, 1000) <= 0.065
    assert alarms(2 * treatment, control, weights, 1000, trials=100) >= 0.8


@pytest.mark.parametrize("size", [1, 30, 70, 200, 300, 500, 600, 3000, 100_000])
def test_one_big_customer_does_not_let_a_halved_model_pass_if_unsure(size):
    draw = np.random.default_rng(0)
    hits = draw.integers(0, 14, 600)
    control, halved, weights = 10.0 * hits, 10.0 * draw.binomial(hits, 0.5), np.array([size, *[1.0] * 599])
    rule = {"max_drop": 0.05, "if_unsure": "pass"}
    assert verdict_of(halved * weights, control * weights, weights, **rule) != "pass"
    assert verdict_of(halved, control + 100 * (weights - 1), **rule) != "pass"


@pytest.mark.parametrize("is_weighted", [False, True])
def test_an_equal_model_passes_if_unsure_on_skewed_money(is_weighted):
    draw, stopped = np.random.default_rng(3), 0
    for spend in draw.lognormal(5, 1.3, (400, 1000)):
        treatment, control = spend * draw.beta(0.5, 4, (2, 1000))
        stopped += (
            verdict_of(treatment, control, spend if is_weighted else None, max_drop=0, if_unsure="pass") != "pass"
        )
    assert stopped / 400 <= 0.05


def test_equal_money_among_few_users_does_not_prove_a_small_margin():
    """A model that loses all hits of one user in 50 is 2% worse, and often ties in a sample of 50."""
    draw, passed = np.random.default_rng(4), 0
    for control in draw.lognormal(3, 0.5, (400, 50)):
        passed += verdict_of(control * (draw.random(50) > 0.02), control, max_drop=0.01) == "pass"
    assert passed / 400 <= 0.025
    many = draw.lognormal(3, 0.5, 10_000)
    assert verdict_of(many, many, max_drop=0.01) == "pass"


@pytest.fixture(scope="module")
def retail(real_data):
    """November's purchases with their revenue, each customer's spend in all, and the two models' ranked rows."""
    truth, knn, als = (pd.read_parquet(real_data / f"retail/{name}.parquet") for name in ("truth", "knn", "als"))
    truth["revenue"] = truth.quantity * truth.price
    truth["spend"] = truth.groupby("user_id").revenue.transform("sum")
    als = als.explode("recommendations")
    ranked = {
        "knn": knn.sort_values(["score", "item_id"], ascending=False),
        "als": als.assign(item_id=als.recommendations.str["item_id"]),
    }
    return truth, {
        name: rows[["user_id", "item_id"]].assign(position=rows.groupby("user_id").cumcount().to_numpy() + 1)
        for name, rows in ranked.items()
    }


@pytest.mark.slow
def test_the_error_rates_that_the_manual_states(retail):
    truth, ranked = retail
    knn, als = (by_list(truth, ranked[name], ["user_id"], 10) for name in ("knn", "als"))
    hits, spend, users = knn.hit_value.to_numpy(), knn.value.to_numpy(), len(knn)
    equal = als.hit_value.to_numpy() * hits.mean() / als.hit_value.mean()
    cases = [(hits, None), (hits, spend), (knn.recall.to_numpy() * spend, spend), (spend, None)]
    held = [coverage(totals, weights, users, 1000) for totals, weights in cases]
    differing = [alarms(hits, equal, weights, users, 1000) for weights in (None, spend)]
    assert held == pytest.approx([0.97, 0.98, 0.97, 0.92], abs=0.01)
    assert max(differing) <= 0.005
    assert min(coverage(totals, weights, 100, 1000) for totals, weights in cases) == pytest.approx(0.83, abs=0.01)


@pytest.mark.slow
@pytest.mark.usefixtures("codegen")
def test_retail_money_from_the_shell_to_the_stored_tables(spark, cli, retail, real_data, tmp_path):
    truth, ranked = retail
    truth[["user_id", "item_id", "revenue", "spend"]].to_parquet(tmp_path / "truth.parquet")
    figures = {"hit_value": 10, "value_recall": 10, "recall": 50}
    for run, weight in (("plain", ""), ("weighted", ",weight=spend")):
        status, out, errors = cli(
            *("evaluate", *(f"--recs={name}={real_data}/retail/{name}.parquet" for name in ranked), "--json"),
            *("--truth", tmp_path / "truth.parquet", "--columns", f"value=revenue{weight}", "--control", "als"),
            *("--metrics", "hit_value,value_recall,recall@50", *("--output", tmp_path / "runs") * bool(weight)),
        )
        assert status == 0, errors
        summary = stored(tmp_path / "runs", "summary") if weight else json.loads(out)["summary"]
        assert len(summary) == 2 * len(figures)
        for row in summary:
            scores = by_list(truth, ranked[row["model"]], ["user_id"], figures[row["metric"]])
            expected = means_of(scores if weight else scores.assign(weight=1))[row["metric"]]
            assert row["value"] == pytest.approx(expected, abs=1e-9), (run, row)
            assert row["ci_low"] < row["value"] < row["ci_high"], "A big spender was taken for a bot."
    users = pd.DataFrame(stored(tmp_path / "runs", "user_metrics")).query("model == 'knn' and k == 50")
    expected = means_of(by_list(truth, ranked["knn"], ["user_id"], 50))["recall"]
    assert np.average(users.recall, weights=users.list_weight) == pytest.approx(expected, abs=1e-9)


@pytest.mark.slow
def test_a_weighted_backtest_and_its_rule_against_past_runs(spark):
    days = {"2026-01-05": "a", "2026-02-02": "b", "2026-02-09": "c", "2026-02-15": "a"}
    rows = [(f"u{u}", item, str(u), u % 5, day) for u in range(40) for day, item in days.items()]
    events = frame(spark, f"{TRUTH}, timestamp date", rows).selectExpr("*", "1 AS units")

    def backtest(columns, **options):
        return sparkrec.backtest(
            events,
            {"model": lambda train: lists(spark, {f"u{u}": "ab"[u % 2] for u in range(40)})},
            cuts=["2026-02-02", "2026-02-09"],
            horizon="7d",
            columns=columns,
            metrics=["hit_value@1", "value_recall"],
            gate=Rule("hit_value", max_drop=0.9, against="previous"),
            **options,
        )

    result = backtest(MONEY)
    # Each user has one hit in the two weeks, among three purchases that are each worth the user's number.
    hit_value = np.average(range(40), weights=[u % 5 for u in range(40)]) / 2
    assert (result.value("hit_value@1"), result.value("value_recall")) == pytest.approx((hit_value, 1 / 3))
    assert result.per_request.count() == 2 * 2 * 40
    [rule] = backtest(replace(MONEY, value="units"), previous=result).findings.tables["gates"]
    assert "another formula for hit_value" in rule["reason"]


@pytest.mark.slow
def test_the_manuals_example_prints_what_it_says(spark, capsys):
    exec(code_blocks("docs/money.md", "python")[0], {})
    assert capsys.readouterr().out == code_blocks("docs/money.md", "text")[0]
