"""A user's own metric, and a result's figures as plain numbers."""

import math

import pytest
from scipy import stats

import sparkrec
from sparkrec import ConfigError, Metric, Rule
from sparkrec.findings.plain import plain_names
from tests.support import frame, row_of

PATIENT = Metric(
    "patient", meaning="For <patient> readers.", per_hit="pow(0.95, position - 1)", per_user="0.05 * {total}"
)
USERS, HIT = range(60), 99
# The one relevant item is at the position 1 + user % 40 for the new model, and one further down for the old.
SCORES = [0.05 * 0.95 ** (user % 40) for user in USERS]


@pytest.fixture(scope="module")
def result(spark):
    def ranked(shift):
        return frame(spark, "user_id int, items array<int>", [(u, [*range(u % 40 + shift), HIT]) for u in USERS])

    return sparkrec.evaluate(
        {"new": ranked(0), "old/1": ranked(1).where("user_id != 0")},
        frame(spark, "user_id int, item_id int", [(user, HIT) for user in USERS]),
        k=50,
        metrics=["ndcg", PATIENT, "served_share"],
        control="old/1",
        segments=frame(spark, "user_id int, is_even boolean", [(user, user % 2 == 0) for user in USERS]),
        gate=[Rule("patient@50", at_least=0.01), Rule("served_share", at_least=0.9)],
    )


@pytest.mark.portable
def test_it_gets_intervals_segments_comparisons_the_gate_and_a_glossary_entry(result):
    row, mean = row_of(result, model="new", metric="patient"), sum(SCORES) / 60
    assert (row["ci_low"], row["ci_high"]) == pytest.approx(stats.t.interval(0.95, 59, mean, stats.sem(SCORES)))
    assert result.value("patient@50", "new", segment=("is_even", True)) == pytest.approx(sum(SCORES[::2]) / 30)
    assert row_of(result, "comparisons", metric="patient")["difference"] == pytest.approx(0.05 * mean + 0.0475 / 60)
    assert result.verdict == "pass"
    assert "For &lt;patient&gt; readers." in result.to_html()
    assert result.table("user_metrics").where("model = 'new' AND user_id = '1'").first().patient == pytest.approx(
        0.0475
    )
    assert row["rules_id"] != row_of(result, model="new", metric="ndcg")["rules_id"]


def test_plain_numbers(result):
    figures = result.to_dict()
    assert figures["new/patient_at_50"] == pytest.approx(sum(SCORES) / 60)
    assert figures["new/ndcg_at_50"] == pytest.approx(sum(1 / math.log2(user % 40 + 2) for user in USERS) / 60)
    assert figures[f"{plain_names(['old/1'])['old/1']}/served_share"] == pytest.approx(59 / 60)
    assert len(figures) == 6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ndcg@50"], "several models"),
        (["ndcg@5", "new"], "Did you mean 'ndcg@50'"),
        (["ndcg", "nwe"], "Did you mean 'new'"),
        (["ndcg", "new", ("is_even", "maybe")], "has no value 'maybe'"),
    ],
)
def test_a_figure_that_is_not_there_is_named(result, arguments, message):
    with pytest.raises(ConfigError, match=message):
        result.value(*arguments)


@pytest.mark.portable
@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"per_hit": "1 / postion"}, "only position, hit_number"),
        ({"per_user": "avg(hits) OVER ()"}, "one Spark SQL expression"),
        ({"per_user": "rand()"}, "one Spark SQL expression"),
        ({"per_user": "hits) + (1"}, "one Spark SQL expression"),
        ({"per_hit": "1", "per_user": "{total} / hits"}, "try_divide"),
        ({"per_user": "hits", "bounds": (0, 1)}, "gives 3.0 for hits 3.* from 0 to 1"),
        ({"per_user": "{total}"}, "Give both, or neither"),
        ({"name": "ap", "per_user": "hits"}, "another name"),
    ],
)
def test_a_faulty_formula_is_refused_before_any_input_is_read(spark, keys, message):
    with pytest.raises(ConfigError, match=message):
        sparkrec.evaluate("no-such-file.csv", "nor-this.csv", metrics=[Metric(**{"name": "mine"} | keys)], spark=spark)
