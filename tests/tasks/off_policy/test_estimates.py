"""Off-policy estimates on Spark, against pandas and statsmodels."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pyspark.sql.types import DoubleType
from scipy import stats

import sparkrec
from sparkrec import Columns, ConfigError, InputError, Rule, Source
from sparkrec.config.source import Spelling
from sparkrec.data.input import Field
from sparkrec.tasks.off_policy.log import Reward, unclear_start
from tests.support import frame, row_of, stored
from tests.tasks.off_policy.shop import ITEMS, LOGGING, NEW, RATES, estimate, simulate

LOG = "user_id int, position int, item_id string, reward double, propensity double"
SHOWN = [(1, 0, "a", 1, 0.5), (1, 1, "b", 1, 0.25), (2, 0, "b", 1, 0.2), (2, 1, "a", 0, 0.5), (3, 0, "a", 1, 0.5)]
CHANCES = "position int, item_id string, probability double"
PREDICTED = "item_id string, predicted_reward double"
EVEN = [(position, item, 0.5) for position in (0, 1) for item in "ab"]


def clustered(terms, users):
    """A mean over rows and its interval, with errors clustered by user."""
    fit = sm.OLS(terms, np.ones(len(terms))).fit(cov_type="cluster", cov_kwds={"groups": users}, use_t=True)
    return pytest.approx([fit.params[0], *fit.conf_int()[0]], rel=1e-9)


def with_interval(row, value="value"):
    return [row[value], row["ci_low"], row["ci_high"]]


@pytest.mark.portable
@pytest.mark.serverless
def test_a_shop_with_segments_a_gate_and_a_report(spark):
    visits, guess = simulate(1, users=400), RATES[::-1]
    user, item, reward = visits.user, visits.item, visits.reward
    device = np.where(np.arange(len(user)) % 50, "phone", "<tv>")
    rows = zip(user.tolist(), item.tolist(), reward.tolist(), LOGGING[item].tolist(), device.tolist(), strict=True)
    result = sparkrec.off_policy(
        frame(spark, "user_id int, item_id int, reward double, propensity double, device string", rows),
        {"new": frame(spark, "item_id int, probability double", enumerate(NEW.tolist()))},
        predicted_reward=frame(spark, "item_id int, prediction double", enumerate(guess.tolist())),
        segments=frame(spark, "user_id int, tier int", [(each, each % 2) for each in range(400)]),
        segment_by=["tier", "device"],
        gate=[Rule("snips", max_drop=0), Rule("ips", at_least=0.01, segments=["device"])],
    )
    w = (NEW / LOGGING)[item]
    terms = {"ips": w * reward, "doubly_robust": NEW @ guess + w * (reward - guess[item])}
    for metric, each in terms.items():
        assert with_interval(row_of(result, model="new", metric=metric, k=None)) == clustered(each, user)
        assert with_interval(row_of(result, model="logged", metric=metric)) == clustered(reward, user)
        difference = row_of(result, "comparisons", control="logged", metric=metric)
        assert with_interval(difference, "difference") == clustered(each - reward, user)
    snips = w @ reward / w.sum()
    linearised = snips + w * (reward - snips) / w.mean()
    assert with_interval(row_of(result, model="new", metric="snips")) == clustered(linearised, user)
    assert estimate(visits, predicted=guess)["snips"].measured.estimate.interval() == pytest.approx(
        with_interval(row_of(result, model="new", metric="snips"))[1:]
    )
    odd = row_of(result, model="new", metric="ips", segment="tier", segment_value="1")
    assert with_interval(odd) == clustered(terms["ips"][user % 2 == 1], user[user % 2 == 1])
    weights = {"mean_weight": w.mean(), "largest_weight": w.max(), "effective_rows": w.sum() ** 2 / (w @ w)}
    assert {name: result.diagnostics["new"][name] for name in weights} == pytest.approx(weights)

    gates = {row["segment_value"]: row["verdict"] for row in result.findings.tables["gates"]}
    assert gates == {"all": "pass", "phone": "pass", "<tv>": "inconclusive"}
    assert "new in device: <tv> (ips, snips, doubly_robust): few effective rows" in " ".join(str(result).split())
    assert "new is estimated to be better than the logged policy on snips" in result.to_markdown()
    assert "new in device: &lt;tv&gt;" in result.to_html()


@pytest.mark.slow
@pytest.mark.portable
def test_each_form_of_a_policy_and_a_cap(spark):
    scored = [(1, "a", 0.9), (1, "b", 0.1), (2, "a", 0.5), (2, "b", 0.5)]
    policies = {
        "arrays": frame(spark, "user_id int, items array<string>", [(1, ["a", "b"]), (2, ["b"])]),
        "scores": frame(spark, "user_id int, item_id string, score double", scored),
        "one_list": frame(spark, "item_id string, rank int", [("b", 2), ("a", 1)]),
        "even": frame(spark, CHANCES, EVEN),
    }
    result = sparkrec.off_policy(frame(spark, LOG, SHOWN), policies, max_weight=4, metrics="ips")
    # Positions count from 0 here. The rows' weights at a probability of 1 are 2, 4, 5 (capped at 4), 2 and 2.
    assert result.to_dict() == pytest.approx(
        {
            "logged/ips": 4 / 5,
            "arrays/ips": (2 + 4 + 4) / 5,
            "scores/ips": (2 + 4 + 4) / 5,
            "one_list/ips": (2 + 4 + 2) / 5,
            "even/ips": (1 + 2 + 2.5 + 1) / 5,
        }
    )
    counts = {name: (found["rows_capped"], found["rows_without_list"]) for name, found in result.diagnostics.items()}
    assert counts == {"logged": (0, 0), "arrays": (1, 2), "scores": (1, 1), "one_list": (0, 0), "even": (0, 0)}
    assert all(row["ci_low"] is None for row in result.findings.tables["summary"])
    assert "first item stands at position 0" in str(result)


@pytest.mark.slow
def test_lists_longer_than_the_slots_of_the_log(spark):
    shown = [(1, "a", 1, 1.0), (1, "c", 3, 1.0), (2, "a", 1, 1.0), (2, "a", 3, 1.0), (3, "c", 3, 1.0)]
    log = frame(spark, "user_id int, item_id string, position int, reward double", shown)
    lists = frame(spark, "user_id int, items array<string>", [(1, list("abcde")), (2, list("bcade")), (3, ["c"])])
    result = sparkrec.off_policy(log.selectExpr("*", "0.5D AS propensity"), {"new": lists}, metrics="ips")
    # Three of the five rows have the list's item at their position, and the last is past the end of its list.
    assert result.to_dict()["new/ips"] == pytest.approx(3 * 2 / 5)
    assert result.diagnostics["new"]["rows_without_list"] == 1


@pytest.mark.parametrize("at_0", [0, 1, 19, 20, 1499, 1500, 3000])
def test_any_rare_position_0_leaves_the_start_unclear(at_0):
    sizes = {1: 3000, 2: 3000} | ({0: at_0} if at_0 else {})
    assert bool(unclear_start("log", sizes)) == (0 < at_0 < 1500)


@pytest.mark.slow
def test_a_rare_top_slot_is_asked_about_and_the_answers_work(spark):
    shown = [(slot, "abc"[slot], 1.0, 0.5) for slot in [0] * 19 + [1, 2] * 100]
    log = frame(spark, "position int, item_id string, reward double, propensity double", shown)
    ranks = frame(spark, "item_id string, rank int", [("a", 1), ("b", 2), ("c", 3)])
    for policy, align in ((ranks, None), (ranks.toDF("item_id", "position"), True)):
        with pytest.raises(sparkrec.InputError, match="19 rows at position 0 and 100 at 1"):
            sparkrec.off_policy(log, {"new": policy}, align_positions=align)
    placed = {"new": ranks.selectExpr("item_id", "rank - 1 AS position")}
    assert sparkrec.off_policy(log, placed, metrics="ips", align_positions=False).value("ips", "new") == 1 / 0.5


def changed(column, value):
    names = [name.split()[0] for name in LOG.split(", ")]
    return [tuple(value if name == column else cell for name, cell in zip(names, SHOWN[0], strict=True)), *SHOWN[1:]]


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("log", "policy", "message"),
    [
        (changed("propensity", 0), (CHANCES, EVEN), "holds '0.0', but a propensity"),
        (changed("propensity", 1.01), (CHANCES, EVEN), "above 0, and at most 1"),
        (changed("propensity", None), (CHANCES, EVEN), "holds 'NULL', but a propensity"),
        (changed("reward", None), (CHANCES, EVEN), "'reward' lacks a value in some row. Write 0"),
        (SHOWN, (CHANCES, [*EVEN, (1, "c", 2e-6)]), "for position 1 add up to 1.000002"),
        slow(SHOWN, (CHANCES, [(0, "a", -0.5), (0, "b", 0.5), (0, "c", 1)]), "holds '-0.5', but a probability"),
        slow(SHOWN, (CHANCES, EVEN[:2]), "no probabilities for position 1"),
        slow(SHOWN, (CHANCES, [(p, item.upper(), c) for p, item, c in EVEN]), "'A' here and 'a' there"),
        slow(SHOWN, ("request_id int, item_id string", [(1, "a")]), "is keyed by request"),
        slow(SHOWN, ("item_id string, chance double", [("a", 0.5), ("b", 0.5)]), "probability=NAME"),
        slow(SHOWN, ("user_id int, items array<string>", [(1, ["a"]), (1, ["b"])]), "2 items for user 1, position 0"),
        slow(SHOWN, ("item_id string, score double", [("a", 1), ("a", 2)]), "several scores for item a"),
        slow(SHOWN, ("item_id string, rank int", [("a", 1), ("b", 3)]), "skips a rank before item b"),
        slow([SHOWN[0]] * 20 + [SHOWN[1]] * 400, ("item_id string, rank int", [("a", 0)]), "20 rows at position 0"),
        slow([SHOWN[0], *[SHOWN[1]] * 3], ("item_id string, rank int", [("a", 1)]), "1 rows at position 0 and 3 at 1"),
        slow(changed("position", -1), ("item_id string, rank int", [("a", 1)]), "has the position '-1'"),
    ],
)
def test_a_log_or_a_policy_that_cannot_be_right_is_refused(spark, log, policy, message):
    with pytest.raises(InputError, match=message):
        sparkrec.off_policy(frame(spark, LOG, log), {"new": frame(spark, *policy)})


def test_a_cost_and_a_policy_that_counts_from_0_are_asked_about_together(spark):
    # A click is -1. The last row is odd in both ways, and must hide neither doubt.
    shown = [(user, position, "ab"[user % 2], -(user % 2), 0.5) for user in range(12) for position in (1, 2)]
    log = frame(spark, LOG, [*shown, (12, 0, "a", 1, 0.5)])
    policy = {"new": frame(spark, CHANCES, [(0, "b", 1), (1, "a", 1), (2, "a", 1)])}
    with pytest.raises(InputError) as asked:
        sparkrec.off_policy(log, policy)
    answers = ("Columns(cost='reward')", "--columns reward=reward", "align_positions=True", "--align-positions no")
    assert all(
        words in str(asked.value) for words in ("new: the positions start at 0, but the log's start at 1", *answers)
    )
    result = sparkrec.off_policy(
        log.where("position > 0"), policy, columns=Columns(cost="reward"), align_positions=True, metrics="ips"
    )
    # The policy shows b in the first slot, where 6 of the 24 rows have it, each with a click and a weight of 2.
    assert result.to_dict() == pytest.approx({"logged/ips": 12 / 24, "new/ips": 6 * 2 / 24})
    assert "cost with the other sign" in " ".join(str(result).split())


@pytest.mark.slow
def test_the_other_answers_and_predictions_that_count_from_0(spark, cli, tmp_path):
    shown = pd.DataFrame({"position": [1, 2], "item_id": "a", "reward": [-1, 0], "propensity": 0.5})
    shown.to_csv(tmp_path / "log.csv", index=False)
    pd.DataFrame({"position": [0, 1, 2], "item_id": list("baa")}).to_csv(tmp_path / "new.csv", index=False)
    answers = ("--columns", "reward=reward", "--align-positions", "no", "--metrics", "ips", "--json")
    found = json.loads(cli("off-policy", tmp_path / "log.csv", "--policy", tmp_path / "new.csv", *answers)[1])
    assert {row["model"]: row["value"] for row in found["summary"]} == {"logged": -1 / 2, "new": -2 / 2}
    costs, always_a = shown.rename(columns={"reward": "cost"}), frame(spark, "item_id string", [("a",)])
    predicted = frame(spark, f"position int, {PREDICTED}", [(0, "a", 0.6), (1, "a", 0.2)])
    with pytest.raises(InputError, match="predicted_reward: the positions start at 0"):
        sparkrec.off_policy(costs, always_a, predicted_reward=predicted)
    result = sparkrec.off_policy(costs, {"new": always_a}, predicted_reward=predicted, align_positions=True)
    assert result.value("doubly_robust", "new") == pytest.approx((0.6 + 2 * (1 - 0.6) + 0.2 + 2 * (0 - 0.2)) / 2)
    with pytest.raises(InputError, match="has both a reward, 'reward', and a cost, 'cost'"):
        sparkrec.off_policy(shown.assign(cost=3), always_a)


@pytest.mark.parametrize(
    ("above", "below", "is_asked"),
    [(0, 2, True), (1, 500, True), (50, 10**5, True), (0, 0, False), (500, 1, False), (1, 2, False), (50, 5000, False)],
)
def test_a_few_odd_rows_do_not_decide_whether_a_reward_is_asked_about(above, below, is_asked):
    field = Field("c0", "reward", DoubleType(), "log", Spelling())
    assert bool(Reward(field, "reward", is_named=False).question(above, below)) == is_asked


@pytest.mark.slow
def test_predictions_by_user_and_a_log_without_positions(spark):
    shown = [(1, "r1", "a", 1, 0.5), (1, "r2", "b", 0, 0.5), (2, "r3", "b", 1, 0.25)]
    log = frame(spark, "user_id int, request_id string, item_id string, reward double, propensity double", shown)
    lists = {"new": frame(spark, "user_id int, items array<string>", [(1, ["a", "b"]), (2, ["c", "b"])])}
    guesses = [(1, "a", 0.6), (1, "b", 0.1), (2, "b", 0.2), (2, "c", 0.3)]
    predicted = frame(spark, f"user_id int, {PREDICTED}", guesses)
    result = sparkrec.off_policy(log, lists, predicted_reward=predicted)
    assert result.value("doubly_robust", "new") == pytest.approx((0.6 + 2 * (1 - 0.6) + 0.6 + 0.3) / 3)
    with pytest.raises(InputError, match="no prediction for user 2, item c, which new shows"):
        sparkrec.off_policy(log, lists, predicted_reward=predicted.where("item_id != 'c'"))
    with pytest.raises(InputError, match="does not say at which position"):
        sparkrec.off_policy(log, lists, columns=Columns(request=None))


@pytest.mark.parametrize(
    ("policies", "settings", "message"),
    [
        ({}, {}, "no policy"),
        ({"logged": "p"}, {}, "Two models are called 'logged'"),
        ({"new": "p"}, {"k": 10}, "no setting 'k'"),
        ({"new": "p"}, {"max_weight": 0.5}, "max_weight must be at least 1"),
        ({"new": "p"}, {"metrics": "ndcg"}, "cannot be estimated from a log"),
        ({"new": "p"}, {"metrics": "doubly_robust"}, "needs the input `predicted_reward`"),
    ],
)
def test_settings_are_checked_before_anything_is_read(policies, settings, message):
    with pytest.raises(ConfigError, match=message):
        sparkrec.off_policy("log", policies, **settings)


@pytest.mark.parametrize(
    ("log", "policy"), [("random", "bts_average"), pytest.param("bts", "uniform", marks=pytest.mark.slow)]
)
def test_the_open_bandit_data_from_the_command_line(spark, cli, real_data, log, policy):
    data = real_data / "bandit"
    arguments = (data / f"{log}.csv.gz", "--policy", data / f"{policy}.csv", "--columns", "reward=click", "--json")
    found, figures = json.loads(cli("off-policy", *arguments)[1]), json.loads((data / "expected.json").read_text())
    expected = figures[f"{policy} on {log}"]
    rows = {(row["model"], row["metric"]): row for row in found["summary"]}
    assert rows["logged", "ips"]["value"] == pytest.approx(figures[f"click rate in {log}"], abs=1e-12)
    for metric in ("ips", "snips"):
        assert rows[policy, metric]["value"] == pytest.approx(expected[metric], rel=1e-9)
    for name in ("mean_weight", "largest_weight", "effective_rows"):
        assert found["diagnostics"][policy][name] == pytest.approx(expected[name], rel=1e-9)
    if log == "random":
        margin = stats.t.ppf(0.975, 9999) * expected["ips_standard_error"]
        assert rows[policy, "ips"]["ci_high"] == pytest.approx(expected["ips"] + margin, rel=1e-9)
    else:
        assert "few rewarded rows" in found["details"]["off_policy"]["doubts"][0]["reason"]


@pytest.mark.slow
def test_a_job_is_stored_and_loads_as_it_ran(spark, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    visits = simulate(2, users=400)
    columns = {"user_id": visits.user, "item_id": visits.item, "click": visits.reward}
    pd.DataFrame(columns | {"propensity": LOGGING[visits.item]}).to_csv("log.csv", index=False)
    pd.DataFrame({"item_id": range(ITEMS), "probability": NEW}).to_csv("new.csv", index=False)
    Path("job.yaml").write_text(
        "off_policy: {log: log.csv, policies: {new: new.csv}, max_weight: 20}\ncolumns: {reward: click}\n"
        "gate: [{metric: snips, at_least: 0.5}]\noutput: ./out\nrun_id: r1\nreport: report.html"
    )
    status, printed, _ = cli("run", "job.yaml")
    assert status == 3
    [row] = [row for row in stored("out", "summary") if (row["model"], row["metric"]) == ("new", "ips")]
    assert (row["k"], row["value"]) == (None, pytest.approx(np.mean((NEW / LOGGING)[visits.item] * visits.reward)))
    assert cli("run", "job.yaml", "--reuse")[:2] == (3, printed)
    assert cli("run", "job.yaml", "--run-id", "r2")[0] == 3
    uncapped = sparkrec.off_policy(Source("log.csv", columns=Columns(reward="click")), "new.csv")
    assert row_of(uncapped, model="new", metric="ips")["rules_id"] != row["rules_id"]


def test_a_job_cannot_both_evaluate_and_estimate(cli, tmp_path):
    (tmp_path / "job.yaml").write_text("off_policy: {log: a, policies: {new: b}}\ntruth: c\nk: 5")
    status, _, message = cli("run", tmp_path / "job.yaml", "--check")
    assert status == 2
    assert "cannot have `truth` too" in message
    assert "cannot have `k` too" in message


@pytest.mark.parametrize(
    ("further", "message"), [("cost int, click int", "reward=click"), ("reward int, slot int", "position=slot")]
)
def test_an_unread_click_or_slot_is_asked_about(spark, further, message):
    log = frame(spark, f"user_id int, item_id string, propensity double, {further}", [(1, "a", 0.5, 1, 2)])
    with pytest.raises(InputError, match=message):
        sparkrec.off_policy(log, {"new": frame(spark, "item_id string, rank int", [("a", 1), ("b", 2)])})
