"""`judged`, `bpref` and `expected_clicks`."""

import random

import numpy as np
import pytest
import pytrec_eval

import sparkrec
from sparkrec import Columns, ConfigError, InputError, Source
from sparkrec.api.job_file import parse_job
from sparkrec.metrics.kinds import NOT_NEGATIVE
from tests.stats import samples
from tests.support import GRADED, frame, lists, row_of
from tests.tasks.evaluate.clicks import Site

LOG = "user_id string, item_id string, position double, relevance double"


@pytest.mark.portable
def test_bpref_is_trec_evals_and_judged_a_plain_share(spark):
    draw, items = random.Random(0), [f"i{n}" for n in range(14)]
    ranked = {str(user): draw.sample(items, draw.randint(1, 12)) for user in range(60)}
    grades = {
        user: {item: draw.choice([0, 0, 1, 2]) for item in draw.sample(items, draw.randint(1, 9))} for user in ranked
    }
    ranked |= {"repeats": ["a", "a", "b", "c"], "empty": []}
    grades |= {"repeats": {"a": 0, "c": 1, "d": 0, "e": 1}, "empty": {"a": 1}}
    truth = frame(spark, GRADED, [(user, *each) for user in grades for each in grades[user].items()])
    result = sparkrec.evaluate(lists(spark, ranked), truth, k=[4, "all"], metrics=["bpref", "judged", "mrr"])
    rows = result.per_user.collect()
    assert len(rows) == 2 * sum(any(each.values()) for each in grades.values())
    for row in rows:
        top, judged = list(dict.fromkeys(ranked[row.user_id][: row.k])), grades[row.user_id]
        run = {item: -float(place) for place, item in enumerate(top)} or {"nothing": 0.0}
        theirs = pytrec_eval.RelevanceEvaluator({"q": judged}, {"bpref"}).evaluate({"q": run})["q"]["bpref"]
        assert row.bpref == pytest.approx(theirs)
        assert row.judged == (pytest.approx(len(judged.keys() & top) / len(top)) if top else None)
        assert row.mrr is not None


@pytest.mark.portable
def test_expected_clicks_by_hand(spark):
    log = [
        *(("moved", "a", 1, 0), ("moved", "b", 2, 1), ("moved", "c", 3, 2)),
        *(("no click", "a", 1, 0), ("left join", "a", 1, None)),
        *(("twice", "a", 1, 0), ("twice", "a", 2, 1)),
        *(("past the bias", "a", 1, 1), ("past the bias", "b", 9, 0), ("no list", "a", 1, 1)),
    ]
    ranked = {"moved": "cba", "no click": "a", "left join": "a", "twice": "xaa", "past the bias": "bxya", "unseen": "a"}
    result = sparkrec.evaluate(
        {"new": lists(spark, ranked)}, frame(spark, LOG, log), k=[1, 4], position_bias=[0.8, 0.4, 0.1], max_weight=5
    )
    found = {row.user_id: row.expected_clicks for row in result.per_user.where("k = 4").collect()}
    zeros = dict.fromkeys(["no click", "left join", "past the bias", "no list"], 0)
    assert found == pytest.approx({"moved": 2 * min(0.8 / 0.1, 5) + 1, "twice": 1} | zeros)
    assert result.value("expected_clicks@1") == pytest.approx(10 / 6)
    assert row_of(result, metric="ndcg", k=4)["users"] == 4
    assert result.diagnostics["new"]["clicks_capped"] == 1
    assert result.findings.settings.rules["position_bias"] == "0.8,0.4,0.1"


def test_the_requests_without_a_click_count_in_their_segment_and_population(spark):
    served = frame(
        spark,
        "user_id int, request_id int, items array<string>, page string",
        [(n // 2, n, ["a", "b"], "home" if n % 2 else "cart") for n in range(10)],
    )
    clicks = frame(spark, "user_id int, request_id int, item_id string, position int", [(0, 1, "b", 2), (4, 9, "a", 1)])
    result = sparkrec.evaluate(
        served,
        clicks,
        metrics="expected_clicks",
        position_bias="1/position",
        segment_by="page",
        population=[0, 1, 2, 3],
    )
    found = {row["segment_value"]: (row["value"], row["requests"]) for row in result.findings.tables["summary"]}
    assert found == {"all": (1 / 8, 8), "home": (1 / 4, 4), "cart": (0, 4)}


@pytest.mark.parametrize(
    ("position", "message"),
    [(0, "If the log counts from 0"), (3, "has a click at 3, but position_bias says"), (None, "is empty for a click")],
)
def test_a_click_in_no_slot_that_is_looked_at_is_refused(spark, position, message):
    log = frame(spark, LOG, [("u", "a", 1, 1), ("u", "z", position, 1)])
    with pytest.raises(InputError, match=message):
        sparkrec.evaluate(lists(spark, {"u": "ab"}), log, metrics="expected_clicks", position_bias=[1, 0.5])


def test_expected_clicks_needs_a_position(spark):
    log = Source(frame(spark, LOG, [("u", "a", 1, 1)]), columns=Columns(position=None))
    with pytest.raises(InputError, match="needs the slot in which each item was shown"):
        sparkrec.evaluate(lists(spark, {"u": "ab"}), log, position_bias="1/position")


@pytest.mark.parametrize("bias", [None, [], [0, 1], [1, -1], [1, float("nan")], "1/rank", {"log": "x"}])
def test_expected_clicks_needs_a_bias_that_makes_sense(bias):
    with pytest.raises(ConfigError, match="position_bias"):
        sparkrec.evaluate("lists.csv", "log.csv", metrics="expected_clicks", position_bias=bias)


@pytest.mark.parametrize(
    ("written", "read"), [("1/position", "1/position"), ("1,.5", "1.0,0.5"), (["1", "0"], "1.0,0.0")]
)
def test_a_job_file_has_the_bias_as_a_setting(written, read):
    [task] = parse_job(
        {"recs": "a.csv", "truth": "b.csv", "position_bias": written, "max_weight": "5"}, "The job"
    ).tasks
    assert (str(task.position_bias), task.max_weight, task.metrics[-1].name) == (read, 5, "expected_clicks")


@pytest.mark.parametrize("model", ["live", "reranker", "reversed"])
def test_expected_clicks_is_unbiased_and_its_interval_holds_the_truth(model):
    """test_click_logs.py holds `estimated_clicks` and this interval to those of an evaluation."""
    truth = Site(0, 400_000).true_clicks(model).mean()
    found = [samples.mean_of(Site(seed, 500).estimated_clicks(model), NOT_NEGATIVE) for seed in range(1, 2001)]
    values = np.array([each.value for each in found])
    held = np.mean([low <= truth <= high for low, high in (each.interval() for each in found)])
    assert abs(values.mean() - truth) < 3 * values.std() / len(values) ** 0.5
    assert held >= 0.93
