"""Nights in Python, held to the stored runs as a job's are."""

import pytest

import sparkrec
from sparkrec import Rule


@pytest.mark.slow
def test_an_outage_stops_every_night_until_it_is_accepted(spark, tmp_path):
    truth = spark.range(1000).selectExpr("id AS user_id", "id % 2 AS item_id")
    rule = Rule("recall@1", max_drop=0.1, against="previous")

    def stored(day):
        return sparkrec.accepted_runs(spark, tmp_path / "runs", name="home", as_of=f"2026-03-0{day}")

    def night(day, working, **previous):
        lists = truth.selectExpr("user_id", f"array(if(user_id < {working}, 1, 2)) AS items")
        result = sparkrec.evaluate(lists, truth, k=1, metrics="recall", gate=rule, **previous)
        result.save(tmp_path / "runs", name="home", as_of=f"2026-03-0{day}", per_user_k=[])
        return result.verdict, result.findings.tables["gates"][0]["control_value"]

    nights = [night(day, working, previous=stored(day)) for day, working in enumerate((1000, 200, 200), 1)]
    assert nights == [(None, None), ("fail", 0.5), ("fail", 0.5)]
    stopped = sparkrec.load_run(spark, tmp_path / "runs", name="home")
    assert night(4, 240, previous=stopped, accept_previous=True) == ("pass", pytest.approx(0.1))
    assert [run.findings.run.run_id for run in stored(5)] == ["home-2026-03-03", "home-2026-03-04"]
    assert night(5, 240, previous=stored(5)) == ("pass", pytest.approx(0.11))
    assert [run.value("recall@1") for run in stored(2)] == [0.5]


def test_accept_previous_needs_just_one_result():
    with pytest.raises(sparkrec.ConfigError, match="`previous` has none"):
        sparkrec.evaluate("recs.csv", "truth.csv", accept_previous=True)
