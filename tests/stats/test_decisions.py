"""Comparisons, segments, the sweep and the gate, on one seeded shop."""

import random

import numpy as np
import pytest
from scipy import optimize, stats

import sparkrec
from sparkrec import Rule
from sparkrec.findings.rows import COMPARISONS, SUMMARY
from sparkrec.findings.verdict import overall_verdict
from tests import oracle
from tests.support import events, frame, lists, row_of

draw = random.Random(4)
USERS = [str(user) for user in range(120)]
TRUTH = {user: [str(item) for item in draw.sample(range(30), 4)] for user in USERS}


def model(skill):
    return {
        user: sorted(map(str, range(30)), key=lambda item: draw.random() - skill * (item in TRUTH[user]))[:12]
        for user in USERS
    }


MODELS = {"champion": model(0.3), "better": model(0.6), "worse": model(0)}
MODELS["twin"] = MODELS["champion"]
COUNTRY = {user: "big" if int(user) < 100 else "small" for user in USERS[:110]} | {"110": "alone"}
GATE = [
    Rule("ndcg@5", model="better", max_drop=0.01, segments=["all", "country"]),
    Rule("ndcg@5", model="worse", max_drop=0.01),
    Rule("ndcg@5", model="champion", at_least=0.4),
]


def scores(name, users=USERS, k=5, metric="ndcg"):
    return np.array([oracle.user_scores(MODELS[name][u], dict.fromkeys(TRUTH[u], 1), k)[metric] for u in users])


@pytest.fixture(scope="module")
def result(spark):
    segments = [*COUNTRY.items(), ("111", "big"), ("111", "small"), ("0", "big"), ("112", None)]
    GATE[-1].at_least = round(scores("champion").mean(), 2)
    return sparkrec.evaluate(
        {name: lists(spark, found) for name, found in MODELS.items()},
        events(spark, TRUTH),
        k=["1..12", 5],
        metrics="ndcg",
        control="champion",
        train=events(spark, {user: map(str, range(int(user) % 7)) for user in USERS}),
        segments=frame(spark, "user_id string, country string", segments),
        segment_by=["country", "history"],
        gate=GATE,
    )


@pytest.mark.parametrize(("segment", "users"), [("all", USERS), ("big", USERS[:100])])
@pytest.mark.portable
def test_a_comparison_is_scipys_paired_test(result, segment, users):
    ours, theirs = scores("better", users), scores("champion", users)
    test, gaps = stats.ttest_rel(ours, theirs), np.round(ours - theirs, 12)
    lift = gaps.mean() / theirs.mean()

    def rejects(tried):
        return stats.ttest_rel(ours, (1 + tried) * theirs).pvalue - 0.05

    tops = [(set(MODELS["better"][user][:5]), set(MODELS["champion"][user][:5])) for user in users]
    expected = {
        "difference": gaps.mean(),
        "ci_low": test.confidence_interval().low,
        "ci_high": test.confidence_interval().high,
        "lift": lift,
        "lift_ci_low": optimize.brentq(rejects, -1, lift),
        "lift_ci_high": optimize.brentq(rejects, lift, 10),
        "p_value": test.pvalue,
        "standard_error": stats.sem(ours - theirs),
        "wins": (gaps > 0).sum(),
        "ties": (gaps == 0).sum(),
        "losses": (gaps < 0).sum(),
        "overlap": np.mean([len(a & b) / len(a | b) for a, b in tops]),
    }
    row = row_of(result, "comparisons", model="better", metric="ndcg", k=5, segment_value=segment)
    assert {name: row[name] for name in expected} == pytest.approx(expected, rel=1e-7, abs=0)


def test_p_values_are_holm_adjusted_over_the_models(result):
    rows = sorted(
        result.findings.rows(COMPARISONS, metric="ndcg", k=5, segment_value="small"), key=lambda r: r["p_value"]
    )
    stepped = np.maximum.accumulate([min(1, n * row["p_value"]) for n, row in zip((3, 2, 1), rows, strict=True)])
    assert [row["p_adjusted"] for row in rows] == pytest.approx(list(stepped))


def test_identical_models_and_a_single_user(result):
    twin = row_of(result, "comparisons", model="twin", metric="ndcg", k=5)
    assert [twin[name] for name in ("difference", "lift", "p_value", "ties", "overlap")] == [0, 0, 1, 120, 1]
    # The next user might differ: as many may as Wilson's interval allows after 0 of 120.
    assert twin["ci_high"] == pytest.approx(stats.binomtest(0, 120).proportion_ci(method="wilson").high)
    alone = row_of(result, "comparisons", model="better", metric="ndcg", k=5, segment_value="alone")
    assert alone["difference"] == pytest.approx((scores("better", ["110"]) - scores("champion", ["110"]))[0])
    assert (alone["ci_low"], alone["p_value"]) == (None, None)


def test_each_user_is_in_one_value_of_each_segment(result):
    rows = result.findings.rows(SUMMARY, model="champion", metric="ndcg", k=5)
    assert {row["segment_value"]: row["users"] for row in rows} == {
        **{"all": 120, "big": 100, "small": 10, "alone": 1, "ambiguous": 1, "unknown": 8},
        **{"0": 18, "1-4": 68, "5-19": 34},
    }
    big = row_of(result, model="champion", metric="ndcg", k=5, segment_value="big")
    assert big["value"] == pytest.approx(scores("champion", USERS[:100]).mean())
    assert big["standard_error"] == pytest.approx(stats.sem(scores("champion", USERS[:100])))


def test_a_sweep_names_the_peak_and_what_each_slot_adds(result):
    f1, hits = ([scores("better", k=k, metric=name).mean() for k in range(1, 13)] for name in ("f1", "hits"))
    rows = result.sweep.where("model = 'better'").orderBy("k").collect()
    assert [row.k for row in rows if row.is_peak] == [np.argmax(f1) + 1]
    assert [row.added_hits for row in rows] == pytest.approx(list(np.diff(hits, prepend=0)))
    assert f"peaks at k = {np.argmax(f1) + 1}" in result.to_text()


@pytest.mark.portable
def test_the_gate_judges_intervals(result):
    verdicts = {(row.model, row.segment_value): row.verdict for row in result.gates.collect()}
    small = {("better", name): "skipped" for name in ("small", "alone", "ambiguous", "unknown")}
    assert verdicts == small | {
        ("better", "all"): "pass",
        ("better", "big"): "pass",
        ("worse", "all"): "fail",
        ("champion", "all"): "inconclusive",
    }
    judged = row_of(result, "gates", model="worse")
    expected = stats.ttest_1samp(scores("worse") - 0.99 * scores("champion"), 0).confidence_interval()
    assert (judged["ci_low"], judged["ci_high"]) == pytest.approx(tuple(expected))
    assert result.verdict == "fail"


def test_a_rule_that_judged_nobody_does_not_pass():
    skipped = {"rule": "r", "segment": "country", "verdict": "skipped", "reason_code": "too_few_users"}
    assert overall_verdict([skipped]) == "inconclusive"


def test_the_table_marks_the_best_model_and_the_noise(result):
    lines = [line.split() for line in str(result).splitlines()]
    assert f"*{scores('better').mean():.3f}" in next(line for line in lines if line[:1] == ["ndcg@5"])
    assert {line[0]: line[2] for line in lines if line[1:2] == ["ndcg@5"] and line[0] in MODELS} == {
        "better": "better",
        "worse": "worse",
        "twin": "noise",
    }


@pytest.mark.slow
def test_equally_good_models_are_called_different_one_time_in_twenty(spark):
    trials, users = 1000, spark.range(1000 * 60).selectExpr("id AS user_id")

    def guesser(seed):
        return users.selectExpr(
            "user_id",
            f"array({', '.join(f'{10 * i} + pmod(hash(user_id, {seed}, {i}), 3)' for i in range(3))}) AS items",
        )

    result = sparkrec.evaluate(
        {"a": guesser(1), "b": guesser(2)},
        users.selectExpr("user_id", "array(0, 10, 20) AS items"),
        metrics="ndcg",
        control="a",
        segments=users.selectExpr("user_id", f"user_id % {trials} AS trial"),
    )
    called = sum(row["p_adjusted"] < 0.05 for row in result.findings.rows(COMPARISONS, segment="trial"))
    assert stats.binom.ppf(0.001, trials, 0.05) <= called <= stats.binom.ppf(0.999, trials, 0.05)
