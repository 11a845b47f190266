"""The gate on the clicks that one of the models collected."""

from collections import Counter

import pytest

import sparkrec
from sparkrec import Columns, InputError, Rule, Source
from sparkrec.metrics.click_logs import EXPECTED_CLICKS
from sparkrec.metrics.kinds import NOT_NEGATIVE
from sparkrec.metrics.registry import METRICS
from sparkrec.report.headline import headline
from sparkrec.stats.gate import Evidence, Judge
from sparkrec.stats.log_bias import unsupported
from tests.report.terms import unexplained
from tests.stats import samples
from tests.support import events, frame, row_of
from tests.tasks.evaluate.clicks import BIAS, SLOTS, Site

SITE = Site(0, 600)
RULES = [Rule(name, max_drop=0.01) for name in ("ndcg", "bpref", "expected_clicks")]


def evaluated(models, log, rules, control="live", **settings):
    metrics = [rule.metric for rule in rules]
    return sparkrec.evaluate(models, log, k=SLOTS, metrics=metrics, control=control, gate=rules, **settings)


def verdicts(result, metric):
    rows = (row for row in result.findings.tables["gates"] if row["metric"] == metric)
    return {row["model"]: "biased" if row["reason_code"] == "biased_log" else row["verdict"] for row in rows}


@pytest.fixture(scope="module")
def log(spark):
    return SITE.log(spark)


@pytest.fixture(scope="module")
def with_positions(spark, log):
    return evaluated(SITE.models(spark), log, RULES, position_bias="1/position")


def test_expected_clicks_of_the_logged_order_are_the_logs_own(with_positions):
    assert with_positions.value("expected_clicks", model="live") == pytest.approx(SITE.clicked.sum(1).mean())


@pytest.mark.parametrize("model", SITE.lists)
def test_the_simulations_estimate_is_that_of_an_evaluation(with_positions, model):
    row = row_of(with_positions, metric="expected_clicks", model=model)
    estimate = samples.mean_of(SITE.estimated_clicks(model), NOT_NEGATIVE)
    assert (row["value"], row["ci_low"], row["ci_high"]) == pytest.approx((estimate.value, *estimate.interval()))


def test_positions_leave_only_expected_clicks_to_fail_a_model(with_positions):
    every = dict.fromkeys(["reranker", "reversed", "retriever"], "biased")
    assert verdicts(with_positions, "ndcg") == verdicts(with_positions, "bpref") == every
    assert verdicts(with_positions, "expected_clicks") == {
        "reranker": "pass",
        "reversed": "fail",
        "retriever": "biased",
    }
    assert "retriever's expected_clicks is only a lower bound" in with_positions.to_text()
    assert unexplained(with_positions.to_html(), with_positions.findings) == []
    opening = headline(with_positions.findings).sentences
    assert opening.index("The items were shown in live's order") < opening.index("On this log, ")
    assert opening.index("On this log, ") < opening.index("than live on ndcg")
    assert "For a fair comparison, use expected_clicks." in opening


def test_the_logger_earns_no_pass_and_a_verdict_against_it_stands(spark, log):
    rules = [Rule("ndcg", max_drop=0.01, if_unsure="pass"), Rule("mrr", max_drop=-0.9), Rule("map", at_least=0.1)]
    from_0 = log.selectExpr("request_id", "item_id", "2 * position - 2 AS position", "relevance")
    result = evaluated(SITE.models(spark, "live", "reranker"), from_0, rules, control="reranker")
    assert [verdicts(result, rule.metric)["live"] for rule in rules] == ["biased", "fail", "pass"]


def test_without_positions_a_model_that_retrieves_other_items_fails_on_neither(spark, log):
    result = evaluated(
        SITE.models(spark, "live", "reversed", "retriever"), log, RULES[:2], columns=Columns(position=None)
    )
    assert verdicts(result, "ndcg") == verdicts(result, "bpref") == {"reversed": "fail", "retriever": "biased"}
    assert (
        "For a fair comparison, use bpref@all on lists that rank every judged item"
        in headline(result.findings).sentences
    )


def test_clicks_alone_give_the_logger_away_by_what_its_lists_hold(spark, log):
    models = SITE.models(spark, "live", "retriever", "reranker")
    models["half"] = models["live"].where("request_id % 2 = 0")
    result = evaluated(models, log.where("relevance = 1").select("request_id", "item_id"), RULES[:1])
    assert verdicts(result, "ndcg") == {"retriever": "biased", "reranker": "biased", "half": "fail"}
    assert "use an off-policy estimate or interleaving." in headline(result.findings).sentences


def test_clicks_alone_fail_another_order_once_the_order_is_said_not_to_matter(spark, log):
    clicks = Source(log.where("relevance = 1").drop("position", "relevance"), columns=Columns(position=None))
    assert verdicts(evaluated(SITE.models(spark, "live", "reversed"), clicks, RULES[:1]), "ndcg") == {
        "reversed": "fail"
    }


def test_clicks_alone_with_their_positions_can_prove_a_gain(spark, log):
    models = SITE.models(spark, "live", "reranker", "retriever")
    result = evaluated(models, log.where("relevance = 1"), RULES[2:], position_bias="1/position")
    assert verdicts(result, "expected_clicks") == {"reranker": "pass", "retriever": "biased"}


def test_unseen_items_in_slots_that_nobody_looks_at_withhold_no_verdict(spark, log):
    longer = {
        name: each.selectExpr("request_id", "concat(items, array(97, 98, 99)) AS items")
        for name, each in SITE.models(spark, "live", "reranker", "reversed").items()
    }
    result = sparkrec.evaluate(
        longer, log, metrics="expected_clicks", position_bias=BIAS.tolist(), control="live", gate=RULES[2]
    )
    assert verdicts(result, "expected_clicks") == {"reranker": "pass", "reversed": "fail"}


def test_models_in_the_logs_own_table_go_by_their_score_and_without_one_by_position(spark, log):
    scored = log.selectExpr("*", "position AS score")
    result = evaluated({"live": log, "upside_down": scored}, log, RULES[:1])
    assert verdicts(result, "ndcg") == {"upside_down": "biased"}
    assert {(row["input"], row["role"]) for row in result.reading if row["column"] == "position"} == {
        ("live", "rank"),
        ("upside_down", None),
        ("truth", "position"),
    }


def test_lists_of_their_own_go_by_position_and_are_asked_about_a_score_against_it(spark):
    schema = "user_id string, item_id string, position int, score double"
    ranked = frame(spark, schema, [(str(user), item, n, n) for user in range(20) for n, item in enumerate("ab", 1)])
    truth = events(spark, {str(user): "b" for user in range(20)})
    with pytest.raises(InputError, match="'score' and 'position' order 20 of the lists differently"):
        sparkrec.evaluate(ranked, truth, metrics="mrr")
    models = {"by_position": ranked.drop("score"), "by_score": Source(ranked, columns=Columns(score="score"))}
    assert sparkrec.evaluate(models, truth, metrics="mrr").to_dict() == {
        "by_position/mrr_at_10": 0.5,
        "by_score/mrr_at_10": 1,
    }


@pytest.mark.slow
def test_a_backtest_gives_no_such_verdict_either(spark, log):
    rows = log.selectExpr(
        "request_id AS user_id", "item_id", "position", "relevance", "explode(array(1, 8, 14, 16)) AS day"
    )
    rows = rows.selectExpr("*", "make_date(2026, 9, day) AS timestamp").drop("day")
    models = {name: each.withColumnRenamed("request_id", "user_id") for name, each in SITE.models(spark).items()}
    result = sparkrec.backtest(
        rows,
        {name: models[name] for name in ("live", "reranker")},
        cuts=["2026-09-03", "2026-09-09"],
        horizon="6d",
        metrics=["ndcg", "expected_clicks"],
        position_bias="1/position",
        control="live",
        gate=RULES[0],
    )
    assert verdicts(result, "ndcg") == {"reranker": "biased"}
    assert "The items were shown in live's order" in headline(result.findings).sentences


def test_how_often_the_gate_on_expected_clicks_errs():
    judge = Judge(Rule("expected_clicks@6", max_drop=0.01), EXPECTED_CLICKS, "new", "live")
    found = {"reranker": Counter(), "reversed": Counter()}
    for site in (Site(seed, 1000) for seed in range(500)):
        for model, counts in found.items():
            contrast = samples.contrast_of(site.estimated_clicks(model), site.estimated_clicks("live"), NOT_NEGATIVE)
            counts.update(row["verdict"] for row in judge.rows([Evidence("all", "all", 1000, contrast)]))
    assert found["reranker"]["fail"] == found["reversed"]["pass"] == 0
    assert min(found["reranker"]["pass"], found["reversed"]["fail"]) >= 475


def by_user(frame):
    return frame.withColumnRenamed("request_id", "user_id")


def test_slots_under_another_name_give_away_a_logger_that_was_scored_again(spark, log):
    site = Site(0, 600).with_rescored()
    slots = log.withColumnRenamed("position", "slot")
    result = evaluated(site.models(spark, "rescored", "reranker"), slots, RULES[:1], control="rescored")
    assert verdicts(result, "ndcg") == {"reranker": "biased"}
    assert "closer to rescored's than to reranker's" in headline(result.findings).sentences
    assert "Columns(position=None)" in headline(result.findings).sentences


def test_clicks_below_k_on_each_users_list_give_the_logger_away_without_a_control(spark, log):
    models = {name: by_user(each) for name, each in SITE.models(spark, "retriever", "live").items()}
    result = sparkrec.evaluate(models, by_user(log).where("relevance = 1").drop("position"), k=2, metrics="ndcg")
    assert "The lists of live hold 100% of the relevant items" in headline(result.findings).sentences


@pytest.mark.slow
@pytest.mark.parametrize("design", ["ranks the catalogue", "leaves one out", "has ratings"])
def test_held_out_truth_keeps_its_verdict_although_the_lists_hold_all_of_it(spark, design):
    items = "sequence(0, 9)" if design == "ranks the catalogue" else "sequence(id, id + 9)"
    users = spark.sql(f"SELECT id AS user_id, {items} AS items FROM range(300)")
    truth = users.selectExpr("user_id", f"explode(slice(items, 1, {1 if design == 'leaves one out' else 2})) item_id")
    if design == "has ratings":
        truth = Source(
            truth.selectExpr("*", "5 AS rating", "item_id - user_id + 1 AS rank"), columns=Columns(relevance="rating")
        )
    models = {"live": users, "worse": users.selectExpr("user_id", "reverse(items) AS items")}
    assert verdicts(evaluated(models, truth, RULES[:1]), "ndcg") == {"worse": "fail"}


@pytest.mark.slow
@pytest.mark.parametrize("has_misses", [True, False], ids=["every item shown", "clicks alone"])
def test_the_simulations_closeness_is_that_of_an_evaluation(spark, log, monkeypatch, has_misses):
    site, seen = Site(0, 600).with_rescored(), []
    monkeypatch.setattr("sparkrec.stats.log_bias.find_favours", lambda matches, *_: seen.append(matches[SLOTS]) or [])
    from_0 = log.withColumn("position", log.position - 1).where(f"relevance = 1 OR {has_misses}")
    evaluated(site.models(spark, "rescored", "reranker"), from_0, RULES[:1], control="rescored")
    for model in ("rescored", "reranker"):
        found, expected = seen[0][model], site.match(model, has_misses)
        assert (found.closeness, found.placed) == pytest.approx((expected.closeness, expected.placed))


def simulated_verdicts(model, control, *, noise, has_misses, logs=300):
    """Of logs with 1,000 requests. With a great `noise`, the items were shown in a random order."""
    rule, ndcg, found = Rule("ndcg@6", max_drop=0.01), METRICS["ndcg"], Counter()
    for site in (Site(seed, 1000, noise).with_rescored(seed) for seed in range(logs)):
        matches = {SLOTS: {name: site.match(name, has_misses) for name in (model, control)}}
        judge = Judge(rule, ndcg, model, control, unsupported=unsupported(matches, rule, ndcg, model, control))
        contrast = samples.contrast_of(site.ndcg(model), site.ndcg(control), NOT_NEGATIVE)
        [row] = judge.rows([Evidence("all", "all", len(site.ndcg(model)), contrast)])
        found["biased" if row["reason_code"] == "biased_log" else row["verdict"]] += 1
    return found


@pytest.mark.slow
@pytest.mark.parametrize("has_misses", [True, False], ids=["every item shown", "clicks alone"])
def test_how_often_the_gate_on_ndcg_errs_on_a_click_log(has_misses):
    assert simulated_verdicts("reranker", "rescored", noise=0.5, has_misses=has_misses)["fail"] == 0
    assert simulated_verdicts("rescored", "reranker", noise=0.5, has_misses=has_misses)["pass"] == 0
    # A shuffled log favours neither, so its verdicts should stand.
    assert simulated_verdicts("reranker", "reversed", noise=1000, has_misses=has_misses)["pass"] >= 0.95 * 300
