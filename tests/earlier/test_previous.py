"""The gate against earlier runs, on nights that are made on the driver."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import sparkrec
from sparkrec import Metric, Rule
from sparkrec.config.identity import Run
from sparkrec.findings.decisions import GATES
from sparkrec.report.headline import headline
from tests.earlier.nights import GUARD, held_to, night, settings_of

SCORES = np.linspace(0.1, 0.9, 200)
GOOD = night(SCORES)


def only_row(findings):
    [row] = findings.rows(GATES)
    return row


def stored(findings, day):
    return replace(findings, run=Run.new_attempt("home", f"2026-09-{day:02}", None))


def test_on_a_first_run_the_rule_says_so_and_leaves_the_verdict_alone():
    assert (GOOD.verdict, only_row(GOOD)["verdict"]) == (None, "skipped")
    assert "there is no previous run" in only_row(GOOD)["reason"]
    assert only_row(GOOD)["reason_code"] == "no_previous_run"


def test_the_bar_is_the_mean_of_the_last_28_accepted_runs_taken_as_unpaired():
    earlier = [SCORES * (1 - 0.002 * i) for i in range(30)]
    stopped = held_to([GOOD], night(SCORES / 2))
    row = only_row(held_to([*map(night, earlier), stopped], night(SCORES * 0.95)))
    bar, variance = np.mean(earlier[2:]), sum(stats.sem(each) ** 2 for each in earlier[2:]) / 28**2
    error = np.sqrt(stats.sem(SCORES * 0.95) ** 2 + 0.9**2 * variance)
    assert (stopped.verdict, row["verdict"]) == ("fail", "pass")
    assert (row["model_value"], row["control_value"], row["value"]) == pytest.approx((0.475, bar, 0.475 - 0.9 * bar))
    assert row["ci_high"] - row["value"] == pytest.approx(stats.t.ppf(0.975, 199) * error)
    assert "the mean of 28 earlier runs" in row["reason"]


def test_stored_runs_count_by_their_dates_and_are_named():
    earlier = [stored(GOOD, day) for day in range(30, 0, -1)]
    used = held_to(earlier, GOOD).details["previous"]
    assert (used["run_id"], used["run_ids"][-1], len(used["run_ids"])) == ("home-2026-09-30", "home-2026-09-03", 28)


def test_a_stopped_run_counts_only_where_it_is_given_alone():
    dropped = held_to([GOOD], night(SCORES / 2))
    verdicts = [held_to(earlier, night(SCORES / 2)).verdict for earlier in ([GOOD, dropped], [dropped], [dropped] * 2)]
    assert verdicts == ["fail", "pass", "inconclusive"]


def test_only_a_proven_loss_stops_a_run_unless_the_rule_says_otherwise():
    doubtful = SCORES * 0.88
    passed = held_to([GOOD], night(doubtful))
    warning = f"a drop of up to {-only_row(passed)['lift_ci_low']:.1%} is not ruled out"
    assert (passed.verdict, warning in headline(passed).concerns[0]) == ("pass", True)
    strict = settings_of(replace(GUARD, if_unsure="inconclusive"))
    assert held_to([GOOD], night(doubtful, strict), strict).verdict == "inconclusive"


def test_a_night_with_too_few_users_does_not_pass():
    assert held_to([GOOD], night(SCORES[::20])).verdict == "inconclusive"


def own_metric(name, per_hit):
    return settings_of(replace(GUARD, metric=name), metrics=[Metric(name, "A metric.", per_hit=per_hit)])


@pytest.mark.parametrize(
    ("tonight", "settings", "said"),
    [
        ({"rules": {"threshold": 4}}, own_metric("mine", "1"), "threshold was not set, and is now 4"),
        ({"model": "als_v2"}, own_metric("mine", "1"), "has no model called als_v2, only als"),
        ({}, own_metric("ours", "1"), "has no metric called ours, only mine"),
        ({}, own_metric("mine", "2"), "has another formula for mine"),
    ],
)
def test_a_change_is_inconclusive_until_it_is_accepted(tonight, settings, said):
    before = stored(night(SCORES, own_metric("mine", "1")), 1)
    changed = held_to([before], stored(night(SCORES, settings, **tonight), 2), settings)
    assert changed.verdict == "inconclusive"
    assert said in only_row(changed)["reason"]
    assert only_row(changed)["reason_code"] == "no_comparable_run"
    assert only_row(changed)["reason"].endswith("give the next run --previous home-2026-09-02")
    assert held_to([changed], night(SCORES, settings, **tonight), settings).verdict == "pass"


def test_a_run_with_other_rules_is_no_part_of_the_bar():
    other = night(SCORES / 2, rules={"threshold": 4})
    assert only_row(held_to([GOOD, other], GOOD))["control_value"] == pytest.approx(0.5)


def test_a_model_with_a_date_in_its_name_or_called_after_its_file_is_followed():
    def from_file(name, scores):
        return night(scores, model=name, inputs=[{"role": "recommendations", "data": f"/{name}.csv", "template": {}}])

    assert held_to([night(SCORES, model="als-20260901")], night(SCORES / 2, model="als-20260902")).verdict == "fail"
    assert held_to([from_file("v1", SCORES)], from_file("v2", SCORES / 2)).verdict == "fail"


def test_each_segment_value_has_a_bar_of_its_own():
    settings = settings_of(replace(GUARD, segments=["country"]))
    before = night(SCORES, settings, countries={"UK": SCORES, "KR": SCORES, "MT": SCORES[:5]})
    tonight = night(SCORES, settings, countries={"UK": SCORES, "KR": SCORES / 2, "MT": SCORES[:5], "DE": SCORES})
    verdicts = {row["segment_value"]: row["verdict"] for row in held_to([before], tonight, settings).rows(GATES)}
    assert verdicts == {"UK": "pass", "KR": "fail", "MT": "skipped", "DE": "skipped"}
    unsliced = held_to([GOOD], tonight, settings)
    assert (unsliced.verdict, "has no segment country" in only_row(unsliced)["reason"]) == ("inconclusive", True)


@pytest.mark.parametrize("keys", [{"at_least": 0.1, "against": "previous"}, {"max_drop": 0.1, "against": "yesterday"}])
def test_a_rule_is_against_the_control_or_earlier_runs(keys):
    with pytest.raises(sparkrec.ConfigError, match="against"):
        Rule("ndcg@10", **keys)
