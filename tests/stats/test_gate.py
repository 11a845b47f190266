"""The gate's verdicts and reasons, from estimates that are made on the driver."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy import stats

from sparkrec import Rule, SparkrecError
from sparkrec.api.job_file import parse_job
from sparkrec.config.document import parse_document
from sparkrec.findings.verdict import is_passed_despite_miss, overall_verdict
from sparkrec.metrics.registry import METRICS
from sparkrec.stats.contrasts import Contrast
from sparkrec.stats.estimates import UNBOUNDED, Estimate
from sparkrec.stats.evidence import judge as judge_all
from sparkrec.stats.gate import Evidence, Judge, without_repeats
from sparkrec.stats.results import Group, Measured, Service
from sparkrec.store.load import filled_in
from sparkrec.tasks.evaluate.config.settings import Settings
from tests.stats.samples import contrast_of, hits, mean_of


def judged(rule, evidence):
    return Judge(rule, METRICS[rule.metric], "new", "old").rows(evidence)


def for_everyone(rule, found, users=100):
    [row] = judged(rule, [Evidence("all", "all", users, found)])
    return row


def test_a_reason_counts_what_the_log_has():
    judge = Judge(Rule("hit_rate@10", at_least=0.5), METRICS["hit_rate"], "new", unit="row")
    unsure, few = judge.rows([Evidence("all", "all", n, mean_of(hits(n // 2 + 2, n))) for n in (100, 10)])
    assert unsure["reason"].endswith(f"about {unsure['users_needed']:,} rows would settle it")
    assert few["reason"].startswith("only 10 rows;")


def by_store(samples):
    return [Evidence("store", str(i), len(scores), mean_of(scores)) for i, scores in enumerate(samples)]


ERRORS = np.linspace(0.5, 1.5, 100)


@pytest.mark.parametrize(
    ("rule", "found", "verdict"),
    [
        (Rule("hit_rate@10", at_least=0.99, min_users=2), mean_of([1, 1]), "inconclusive"),
        (Rule("hit_rate@10", at_least=0.1, min_users=500), mean_of(hits(90, 100)), "inconclusive"),
        (Rule("seen_share@10", at_most=0.05), mean_of(hits(0, 100)), "pass"),
        (Rule("seen_share@10", at_most=0.01), mean_of(hits(0, 100)), "inconclusive"),
        (Rule("seen_share@10", at_most=0.05), mean_of(hits(20, 100)), "fail"),
        (Rule("mae", max_drop=0.05), contrast_of(ERRORS + 0.02, ERRORS, UNBOUNDED), "pass"),
        (Rule("mae", max_drop=0.05), contrast_of(ERRORS + 0.08, ERRORS, UNBOUNDED), "fail"),
        (Rule("r2", max_drop=0.05), contrast_of(-ERRORS - 0.02, -ERRORS, UNBOUNDED), "pass"),
        (Rule("novelty@10", at_least=1), mean_of([5] * 100, UNBOUNDED), "inconclusive"),
        (Rule("novelty@10", at_least=9, if_unsure="pass"), mean_of([5] * 100, UNBOUNDED), "inconclusive"),
        (Rule("ndcg@10", at_least=0.1, if_unsure="pass"), Estimate(), "inconclusive"),
        (Rule("coverage@10", at_least=0.3), Estimate(0.3), "pass"),
        (Rule("coverage@10", max_drop=0.1), Contrast(-0.05, 0.4), "fail"),
        (Rule("gini@10", max_drop=0.1), Contrast(0.03, 0.4), "pass"),
        (Rule("gini@10", at_most=0.5), Estimate(0.6), "fail"),
    ],
)
def test_verdicts(rule, found, verdict):
    assert for_everyone(rule, found)["verdict"] == verdict


LIKELY = mean_of(hits(40, 100))


@pytest.mark.parametrize(
    ("limit", "evidence", "code"),
    [
        ({"at_least": 0.1}, Evidence("all", "all", 100, LIKELY), "met"),
        ({"at_least": 0.9}, Evidence("all", "all", 100, LIKELY), "missed"),
        ({"at_least": 0.4}, Evidence("all", "all", 100, LIKELY), "unsure"),
        ({"at_least": 0.4, "if_unsure": "pass"}, Evidence("all", "all", 100, LIKELY), "passed_unsure"),
        ({"at_least": 0.1, "min_users": 500}, Evidence("all", "all", 100, LIKELY), "too_few_users"),
        ({"at_least": 0.1, "min_users": 500}, Evidence("store", "a", 100, LIKELY), "too_few_users"),
        ({"at_least": 0.1}, Evidence("all", "all", 100, LIKELY, too_partial="if that is enough"), "too_partial"),
        (
            {"at_least": 0.1},
            Evidence("all", "all", 100, Estimate(0.4), why_unreliable="few effective rows"),
            "unreliable",
        ),
        ({"at_least": 0.1}, Evidence("all", "all", 0, Estimate()), "no_value"),
        ({"at_least": 0.1}, Evidence("all", "all", 100, Estimate(0.4, 0, 99)), "no_interval"),
    ],
)
def test_each_reason_has_a_code_which_a_row_stored_without_one_gets_too(limit, evidence, code):
    [row] = judged(Rule("hit_rate@10", **limit), [evidence])
    assert row["reason_code"] == filled_in("gates", row | {"reason_code": None})["reason_code"] == code


def two_folds(value, error, control=None):
    """The interval is 12.7 errors to either side."""
    return Estimate(value, error, 1) if control is None else Contrast(value - control, control, error**2, degrees=1)


@pytest.mark.parametrize(
    ("metric", "limit", "found", "verdict"),
    [
        ("ndcg@10", {"max_drop": 0.05}, two_folds(0.1, 0.075, 0.5), "inconclusive"),
        ("ndcg@10", {"max_drop": 0.05}, two_folds(0.4, 0.03, 0.5), "pass"),
        ("ndcg@10", {"max_drop": 0.05}, two_folds(0.5, 0.075, 0.5), "pass"),
        ("ndcg@10", {"at_least": 0.45}, two_folds(0.4, 0.04), "inconclusive"),
        ("ndcg@10", {"at_least": 0.45}, two_folds(0.4, 0.03), "pass"),
        ("seen_share@10", {"at_most": 0.3}, two_folds(0.4, 0.05), "inconclusive"),
        ("mae", {"max_drop": 0.05}, two_folds(1.5, 0.05, 1.0), "inconclusive"),
        ("mae", {"max_drop": 0.05}, two_folds(1.2, 0.05, 1.0), "pass"),
    ],
)
def test_a_figure_that_misses_and_may_be_a_total_loss_does_not_pass_unsure(metric, limit, found, verdict):
    row = for_everyone(Rule(metric, **limit, if_unsure="pass"), found)
    assert (row["verdict"], "total loss" in row["reason"]) == (verdict, verdict == "inconclusive")
    assert row["reason_code"] == ("passed_unsure" if verdict == "pass" else "unsure")


@pytest.mark.parametrize(
    ("metric", "limit", "difference", "is_warned"),
    [
        ("ndcg@10", "max_drop", -0.04, False),
        ("ndcg@10", "max_drop", -0.06, True),
        ("ndcg@10", "max_rise", 0.04, False),
        ("ndcg@10", "max_rise", 0.06, True),
        ("gini@10", "max_drop", 0.04, False),
    ],
)
def test_a_pass_without_proof_is_warned_of_only_where_the_figure_misses(metric, limit, difference, is_warned):
    """The control has 0.5, so the margin of 10% is 0.05. A row that an older version stored is read alike."""
    row = for_everyone(Rule(metric, **{limit: 0.1}, if_unsure="pass"), Contrast(difference, 0.5, 0.03**2, degrees=99))
    assert is_passed_despite_miss(row) == is_warned
    assert row["verdict"] == "pass"
    assert filled_in("gates", row | {"meets_limit": None}) == row


def test_a_value_below_zero_is_not_called_over_100_percent_worse():
    assert for_everyone(Rule("r2", max_drop=0.1), Contrast(-0.3, 0.2))["reason"].startswith("0.3 worse than old")


def test_a_figure_next_to_the_limit_takes_no_realistic_number_of_users():
    row = for_everyone(Rule("hit_rate@10", at_least=0.3999), mean_of(hits(40, 100)))
    assert (row["users_needed"], "no realistic number of users would settle it" in row["reason"]) == (None, True)


def test_reasons_are_in_plain_words():
    # With a control that does not vary, the lift's interval is the difference's over the control.
    contrast = Contrast(0.0225, 1.0, (0.0395 / stats.t.ppf(0.975, 99)) ** 2, degrees=99)
    reason = for_everyone(Rule("ndcg@10", max_drop=0.05), contrast)["reason"]
    assert reason == "between 1.7% worse and 6.2% better than old; the rule allows 5% worse"
    reason = for_everyone(Rule("gini@10", max_drop=0.1), Contrast(0.03, 0.4))["reason"]
    assert reason == "7.5% worse than old; the rule allows 10% worse"


def test_an_inconclusive_verdict_says_how_many_users_would_settle_it():
    rule = Rule("hit_rate@10", at_least=0.37)
    row = for_everyone(rule, mean_of(hits(40, 100)))
    assert row["users_needed"] == pytest.approx(2.8**2 * 0.4 * 0.6 / 0.03**2, rel=0.1)
    assert f"about {row['users_needed']:,} users would settle it" in row["reason"]
    users, draw = row["users_needed"], np.random.default_rng(7)
    verdicts = [for_everyone(rule, mean_of(hits(n, users)), users)["verdict"] for n in draw.binomial(users, 0.4, 1000)]
    assert verdicts.count("pass") / 1000 == pytest.approx(0.8, abs=0.04)


def equally_good(draw, users=2000):
    """Two models' scores. Users differ in how easy they are to serve, so the two go together."""
    ease = draw.beta(1, 4, users)
    return 1.0 * (draw.random(users) < ease), 1.0 * (draw.random(users) < ease)


def test_a_row_has_both_values_the_lift_and_the_margin_that_the_data_can_settle():
    ours, theirs = equally_good(np.random.default_rng(8))
    row = for_everyone(Rule("hit_rate@10", max_drop=0.01), contrast_of(ours, theirs), len(ours))
    assert (row["model_value"], row["control_value"]) == pytest.approx((ours.mean(), theirs.mean()))
    assert row["value"] == pytest.approx(ours.mean() - 0.99 * theirs.mean())
    assert row["lift_ci_low"] < row["lift"] == pytest.approx(ours.mean() / theirs.mean() - 1)
    settled = 2.8 * stats.sem(ours - theirs) / theirs.mean()
    assert row["smallest_max_drop"] == pytest.approx(settled, rel=0.001)
    assert row["reason"].endswith(f"an equally good model would usually pass a max_drop of {settled:.0%} or more")
    floor = for_everyone(Rule("hit_rate@10", at_least=0.1), mean_of(ours), len(ours))
    assert (floor["model_value"], floor["control_value"], floor["lift"]) == (pytest.approx(ours.mean()), None, None)


def test_an_equally_good_model_passes_the_smallest_max_drop_four_times_in_five():
    draw = np.random.default_rng(9)

    def trial(max_drop):
        return for_everyone(Rule("hit_rate@10", max_drop=max_drop), contrast_of(*equally_good(draw, 20_000)), 20_000)

    smallest = trial(0.01)["smallest_max_drop"]
    assert np.mean([trial(smallest)["verdict"] == "pass" for _ in range(400)]) == pytest.approx(0.8, abs=0.05)


def test_a_model_past_the_allowed_drop_passes_one_time_in_twenty_at_most():
    draw, rule = np.random.default_rng(5), Rule("hit_rate@10", max_drop=0.05)
    for users, rate, shared in product((30, 300, 3000), (0.003, 0.03, 0.6), (0, 0.9)):
        passes = 0
        for _ in range(300):
            luck = draw.random(users)
            ours = np.where(draw.random(users) < shared, luck, draw.random(users)) < 0.9499 * rate
            passes += for_everyone(rule, contrast_of(1.0 * ours, 1.0 * (luck < rate)), users)["verdict"] == "pass"
        assert passes <= 0.05 * 300


def test_a_guardrail_over_many_segments_is_stopped_by_a_proven_loss_and_seldom_by_chance():
    draw, rule = np.random.default_rng(6), Rule("hit_rate@10", at_least=0.3, segments="store", if_unsure="pass")
    means = {count: mean_of(hits(count, 60)) for count in range(61)}

    def verdict(counts):
        return overall_verdict(judged(rule, [Evidence("store", str(i), 60, means[n]) for i, n in enumerate(counts)]))

    assert sum(verdict(draw.binomial(60, 0.3, 50)) != "pass" for _ in range(200)) <= 0.05 * 200
    assert verdict([*[18] * 49, 2]) == "fail"
    assert overall_verdict(judged(rule, by_store([hits(0, 5)]))) == "pass"


def test_a_further_rule_never_hides_a_fail():
    stores = by_store([hits(0, 40), hits(160, 160)])
    strict, lax = (Rule("hit_rate@10", at_least=0.5, segments="store", min_users=users) for users in (30, 100))
    rows = without_repeats([*judged(strict, stores), *judged(lax, stores), *judged(strict, stores)])
    assert [row["verdict"] for row in rows] == ["fail", "pass", "skipped", "pass"]


@pytest.mark.parametrize(
    ("metric", "max_rise", "factor", "verdict"),
    [
        ("novelty@10", 0.05, 1.02, "pass"),
        ("novelty@10", 0.05, 0.5, "pass"),
        ("novelty@10", 0.05, 1.08, "fail"),
        ("novelty@10", -0.1, 0.95, "fail"),
        ("mae", 0.05, 1.02, "pass"),
        ("mae", 0.05, 1.08, "fail"),
    ],
)
def test_a_max_rise_caps_the_figure_whichever_way_the_metric_points(metric, max_rise, factor, verdict):
    row = for_everyone(Rule(metric, max_rise=max_rise), contrast_of(ERRORS * factor, ERRORS, UNBOUNDED))
    assert (row["verdict"], row["value"]) == (verdict, pytest.approx(factor - 1 - max_rise))
    assert row["rule"].endswith(f"<= {1 + max_rise:g} x old")


def test_a_figure_past_the_allowed_rise_passes_one_time_in_twenty_at_most():
    draw, rule = np.random.default_rng(10), Rule("hit_rate@10", max_rise=0.05)
    for users, rate in product((30, 300, 3000), (0.03, 0.6)):
        pairs = (1.0 * (draw.random((2, users)) < [[1.0501 * rate], [rate]]) for _ in range(300))
        assert sum(for_everyone(rule, contrast_of(*pair), users)["verdict"] == "pass" for pair in pairs) <= 0.05 * 300


def test_a_rise_and_a_figure_without_a_direction_are_called_higher_or_lower():
    contrast = Contrast(0.0225, 1.0, (0.0395 / stats.t.ppf(0.975, 99)) ** 2, degrees=99)
    reason = for_everyone(Rule("novelty@10", max_rise=0.05, if_unsure="pass"), contrast)["reason"]
    assert reason.startswith("between 6.2% higher and 1.7% lower than old; the rule allows 5% higher")
    assert reason.endswith("a rise of up to 6.2% is not ruled out")
    judge = Judge(Rule("novelty@10", max_drop=0.05), replace(METRICS["novelty"], has_direction=False), "new", "old")
    [row] = judge.rows([Evidence("all", "all", 100, contrast)])
    assert row["reason"] == "between 1.7% lower and 6.2% higher than old; the rule allows 5% lower"


@pytest.mark.parametrize("margin", [{"max_drop": 0.01}, {"max_rise": 0.01}])
def test_a_rule_with_no_value_to_judge_never_passes(margin):
    rule, zeros = Rule("novelty@10", **margin, segments="store", if_unsure="pass"), np.zeros(100)
    nothing = Evidence("store", "a", 100, contrast_of(zeros, zeros, UNBOUNDED))
    for evidence in (nothing, Evidence("store", "a", 0, Contrast())):
        assert [(row["verdict"], row["reason_code"]) for row in judged(rule, [evidence])] == [
            ("inconclusive", "no_value")
        ]
    # One store where nobody buys does not stop a test that has values elsewhere.
    others = Evidence("store", "b", 100, contrast_of(ERRORS, ERRORS, UNBOUNDED))
    assert overall_verdict(judged(rule, [nothing, others])) == "pass"


@pytest.mark.parametrize("given", [("store", "0"), ["store", 0], {"store": 0.0}])
def test_one_value_of_a_segment_is_named_as_a_pair_or_a_mapping_and_text_is_a_whole_name(given):
    rule = Rule("ndcg@10", at_least=0.1, segments=["all", given, "geo:city", "a=b"])
    assert replace(rule).segments == ["all", ("store", "0"), "geo:city", "a=b"]


@pytest.mark.parametrize("segments", ["[all, [country, NO]]", "[all, {country: NO}]"])
def test_a_job_file_has_a_max_rise_and_one_value_of_a_segment(segments):
    rule = f"{{metric: ndcg, max_rise: 5%, against: previous, segments: {segments}}}"
    job = f"recs: r.csv\ntruth: t.csv\nsegments: s.csv\noutput: o\ngate: [{rule}]"
    [found] = parse_job(parse_document(job.encode(), "job"), "job").tasks[0].gate
    assert (found.max_rise, found.segments) == (0.05, ["all", ("country", "NO")])


def test_a_value_that_the_rule_names_is_not_skipped_for_being_small():
    rule = Rule("hit_rate@10", at_least=0.1, segments=["store", ("store", "1")], if_unsure="pass")
    rows = judged(rule, by_store([hits(5, 5), hits(5, 5), hits(50, 50)]))
    assert [row["verdict"] for row in rows] == ["skipped", "inconclusive", "pass"]


def test_rounding_does_not_fail_a_value_for_everyone_that_equals_the_controls():
    settings = Settings(metrics="entropy", control="old", gate=Rule("entropy", max_drop=0))
    figures = [
        Measured(Group(model, "all", "all", 10), METRICS["entropy"], Estimate(value), 100, 100)
        for model, value in {"old": 0.1 + 0.2, "new": 0.3}.items()
    ]
    assert overall_verdict(judge_all(settings, ["old", "new"], figures, [])) == "pass"


@pytest.mark.parametrize(
    ("due", "served", "code"),
    [
        (40, 0, "no_lists"),
        (40, 1, "no_lists"),
        (9000, 29, "no_lists"),
        (40, 25, "too_few_users"),
        (29, 0, "too_few_users"),
    ],
)
def test_a_few_stray_lists_do_not_make_an_outage_a_small_segment(due, served, code):
    store = Evidence("store", "a", served, mean_of(hits(served, served)) if served else Estimate())
    evidence = [replace(store, service=Service(due, served)), *by_store([hits(50, 50)])]
    assert judged(Rule("hit_rate@10", at_least=0.1, segments="store"), evidence)[0]["reason_code"] == code


def test_if_unsure_is_checked():
    with pytest.raises(SparkrecError, match="if_unsure"):
        Rule("ndcg@10", at_least=0.1, if_unsure="yes")
