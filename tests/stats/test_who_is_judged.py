"""Verdicts that turn on who has which list, and not on the scores."""

import pytest

import sparkrec
from sparkrec import Rule
from sparkrec.findings.rows import GATES


def codes_of(result, *keys):
    return {tuple(row[key] for key in keys): row["reason_code"] for row in result.findings.rows(GATES)}


def test_the_same_lists_pass_and_the_same_scores_do_not(spark):
    """Items from 100 on are nobody's. `swapped` moves two of them for one user, and `longer` differs only below 4."""
    truth = spark.range(200).selectExpr("id AS user_id", "id % 20 AS item_id")
    given = {
        "old": "array(1, 2, 100, 101)",
        "copy": "array(1, 2, 100, 101)",
        "longer": "array(1, 2, 100, 101, 3)",
        "swapped": "if(user_id = 7, array(1, 2, 101, 100), array(1, 2, 100, 101))",
    }
    models = {name: truth.selectExpr("user_id", f"{items} AS items") for name, items in given.items()}
    rules = [
        Rule("ndcg@4", max_drop=0.01),
        Rule("served_share", max_rise=0, model="copy"),
        Rule("recall@4", max_drop=-0.01, model="copy"),
        Rule("hit_rate@4", max_drop=0.01, model="copy", min_users=500),
    ]
    result = sparkrec.evaluate(models, truth, k=4, metrics=[rule.metric for rule in rules], control="old", gate=rules)
    assert codes_of(result, "model", "metric") == {
        ("copy", "ndcg"): "same_lists",
        ("longer", "ndcg"): "same_lists",
        ("swapped", "ndcg"): "unsure",
        ("copy", "served_share"): "same_lists",
        ("copy", "recall"): "unsure",
        ("copy", "hit_rate"): "too_few_users",
    }


@pytest.mark.parametrize("request_id", [[], ["user_id AS request_id"]])
def test_a_country_without_any_list_stops_a_rule_for_each_country(spark, request_id):
    """KR has 40 users without a list, and MT 5. Without requests they score 0 with both models, or have no score."""
    country = "CASE WHEN id < 40 THEN 'KR' WHEN id < 45 THEN 'MT' ELSE 'US' END AS country"
    users = spark.range(1000).selectExpr("id AS user_id", country)
    truth = users.selectExpr("user_id", "user_id % 2 AS item_id")
    lists = truth.where("user_id >= 45").selectExpr("user_id", *request_id, "array(1) AS items")
    rules = [
        Rule("recall@1", max_drop=0.5, segments="country", if_unsure="pass"),
        Rule("commonest_list_share@1", at_most=1, segments="country"),
    ]
    settings = {"k": 1, "metrics": [rule.metric for rule in rules], "control": "old", "gate": rules}
    result = sparkrec.evaluate({"old": lists, "new": lists}, truth, segments=users, **settings)
    assert codes_of(result, "metric", "segment_value") == {
        (rule.metric, value): code
        for rule in rules
        for value, code in {"KR": "no_lists", "MT": "too_few_users", "US": "met"}.items()
    }
