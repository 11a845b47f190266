"""The gate against earlier runs, on nights that are made on the driver."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import sparkrec
from sparkrec import Metric, Rule
from sparkrec.config.identity import Run
from sparkrec.findings.rows import GATES
from sparkrec.metrics.registry import METRICS
from sparkrec.report.headline import headline
from sparkrec.store.load import filled_in
from tests.run_history.nights import GUARD, USUAL, held_to, night, settings_of

SCORES = np.linspace(0.1, 0.9, 200)
GOOD = night(SCORES)


def only_row(findings):
    [row] = findings.rows(GATES)
    return row


def code_of(row):
    """A row that an older version stored, in its words and without a code, gets the same one."""
    reason = row["reason"].replace("make this run the new reference", "start the bar anew at this run")
    older = {"reason": reason.replace("nothing to compare it with", "nothing to hold it to"), "reason_code": None}
    assert filled_in("gates", row | older)["reason_code"] == row["reason_code"]
    return row["reason_code"]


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


def test_a_stopped_run_counts_only_where_it_is_accepted():
    dropped = held_to([GOOD], night(SCORES / 2))
    verdicts = [held_to(earlier, night(SCORES / 2)).verdict for earlier in ([GOOD, dropped], [dropped], [dropped] * 2)]
    assert verdicts == ["fail", "inconclusive", "inconclusive"]
    assert only_row(held_to([dropped], night(SCORES / 2)))["reason"].endswith("with accept_previous=True")
    assert held_to([dropped], night(SCORES / 2), accept=True).verdict == "pass"


@pytest.mark.parametrize(("accepted", "bar"), [({"previous": "home-2026-09-02"}, 0.225), ({"accept_previous": 1}, 0.2)])
def test_nothing_from_before_an_accepted_drop_counts_in_a_list_of_results(accepted, bar):
    dropped, after = held_to([GOOD], night(SCORES / 2)), night(SCORES * 0.4)
    earlier = [stored(GOOD, 1), stored(dropped, 2), stored(replace(after, config=after.config | accepted), 3)]
    assert only_row(held_to(earlier, GOOD))["control_value"] == pytest.approx(bar)


def test_a_max_rise_stops_a_figure_that_has_risen():
    settings = settings_of(Rule("ndcg@10", max_rise=0.1, against="previous"))
    verdicts = [held_to([GOOD], night(SCORES * each, settings), settings).verdict for each in (0.5, 1, 1.3)]
    assert verdicts == ["pass", "pass", "fail"]


def test_only_a_proven_loss_stops_a_run_unless_the_rule_says_otherwise():
    unsure = SCORES * 0.88
    passed = held_to([GOOD], night(unsure))
    warning = f"a drop of up to {-only_row(passed)['lift_ci_low']:.1%} is not ruled out"
    assert (passed.verdict, warning in headline(passed).concerns[0]) == ("pass", True)
    strict = settings_of(replace(GUARD, if_unsure="inconclusive"))
    assert held_to([GOOD], night(unsure, strict), strict).verdict == "inconclusive"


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
    assert held_to([changed], night(SCORES, settings, **tonight), settings, accept=True).verdict == "pass"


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


def counting(findings=GOOD, **counts):
    """The same scores, with other diagnostics."""
    return replace(findings, diagnostics={"als": findings.diagnostics["als"] | counts})


def answering(answered, noun="requests"):
    return counting(**{noun: 800, f"{noun}_served": answered})


@pytest.mark.parametrize("noun", ["users", "requests"])
@pytest.mark.parametrize(
    ("was", "now", "verdict"),
    [
        (800, 400, "inconclusive"),
        (800, 640, "inconclusive"),
        (800, 712, "pass"),
        (400, 400, "pass"),
        (400, 800, "pass"),
    ],
)
def test_a_model_that_clearly_serves_fewer_users_or_requests_does_not_pass(noun, was, now, verdict):
    assert held_to([answering(was, noun)], answering(now, noun)).verdict == verdict


def test_a_fall_in_service_is_named_until_it_is_accepted():
    stopped = held_to([stored(answering(800), 1)], stored(answering(400), 2))
    assert "only 50.0% of the requests have a list, from 100.0%" in only_row(stopped)["reason"]
    assert only_row(stopped)["reason"].endswith("--previous home-2026-09-02")
    assert only_row(stopped)["reason_code"] == "too_partial"
    assert held_to([stopped], answering(400), accept=True).verdict == "pass"


def test_users_who_lose_their_list_are_missed_also_where_only_the_served_are_scored():
    served = night(SCORES, rules={"population": "served"})
    assert held_to([served], counting(served, users_outside_population=200)).verdict == "inconclusive"
    given = night(SCORES, rules={"population": "given"})
    assert held_to([given], counting(given, users_outside_population=200)).verdict == "pass"


def test_a_fall_in_service_in_one_country_stops_its_rule():
    settings = settings_of(replace(GUARD, segments=["all", "country"]))
    before, tonight = (night(SCORES, settings, countries={"UK": SCORES, "KR": SCORES}) for _ in range(2))
    tonight.tables["summary"][2]["users_served"] = 140
    everyone, korea, britain = held_to([before], counting(tonight, users_served=160), settings).rows(GATES)
    assert [row["verdict"] for row in (everyone, korea, britain)] == ["inconclusive", "inconclusive", "pass"]
    assert ("only 80.0%" in everyone["reason"], "only 70.0%" in korea["reason"]) == (True, True)


@pytest.mark.parametrize(
    ("tonight", "verdict"),
    [
        ({"users": 200, "requests": 400, "users_without_request": 800}, "inconclusive"),
        ({"users": 1000, "requests": 800}, "inconclusive"),
        ({"users": 700, "requests": 1400, "users_without_request": 300}, "inconclusive"),
        ({"users": 950, "requests": 1400, "users_without_request": 50}, "pass"),
        ({"users": 200, "requests": 400}, "pass"),
    ],
)
def test_the_loss_of_most_requests_stops_a_run_and_a_quiet_night_does_not(tonight, verdict):
    def logged(users, requests, **others):
        return counting(users=users, users_served=users, requests=requests, requests_served=requests, **others)

    assert held_to([logged(1000, 2000)], logged(**tonight)).verdict == verdict


@pytest.mark.parametrize(
    ("metric", "was", "now", "is_kept"),
    [
        ("ndcg", {}, {}, True),
        ("ndcg", {"requests_not_logged": 3}, {"unanswered_requests": 3}, False),
        ("ndcg", {"requests_not_logged": 0}, {"unanswered_requests": 3}, True),
        ("novelty", {"requests_not_logged": 3}, {"unanswered_requests": 3}, True),
        ("ndcg", {"rows_without_id": 9}, {"empty_slots": 9}, False),
        ("ndcg", {"rows_without_id": 9}, {"rows_without_id": 9}, True),
        ("ndcg", {"empty_slots": 9, "rows_without_id": 9}, {"empty_slots": 9}, True),
        ("novelty", {}, {"unknown_items_shown": 5}, False),
        ("novelty", {"items_outside_catalogue": 0}, {"unknown_items_shown": 5}, True),
        ("ndcg", {}, {"unknown_items_shown": 5}, True),
    ],
)
def test_a_run_from_before_a_correction_stays_in_the_bar_unless_its_figure_changes(metric, was, now, is_kept):
    settings = USUAL.replaced(metrics=(METRICS[metric],), gate=(replace(GUARD, metric=metric),))
    earlier, tonight = (counting(night(SCORES, settings), **each) for each in (was, {"empty_slots": 0} | now))
    judged = held_to([earlier], tonight, settings)
    assert judged.verdict == ("pass" if is_kept else "inconclusive")
    assert ("before a correction" in only_row(judged)["reason"]) != is_kept
    assert held_to([judged], tonight, settings, accept=True).verdict == "pass"


def test_only_the_segments_lose_their_bar_of_the_commonest_list():
    rule = Rule("commonest_list_share@10", max_drop=0.1, against="previous", segments=["all", "country"])
    settings = settings_of(rule, metrics=["commonest_list_share"])
    earlier = night(SCORES, settings, countries={"UK": SCORES})
    everyone, country = held_to([earlier], counting(earlier, empty_slots=0), settings).rows(GATES)
    assert (everyone["verdict"], country["verdict"]) == ("pass", "inconclusive")
    assert "its own commonest list" in country["reason"]


@pytest.mark.parametrize(("value", "verdict"), [("UK", "pass"), ("KR", "fail"), *((each, None) for each in "MNX")])
def test_a_rule_on_one_value_is_judged_there_alone_and_is_never_skipped(value, verdict):
    """M is too small, N is new, and X is absent."""
    settings = settings_of(replace(GUARD, segments=[("Country", value)]))
    before = night(SCORES, settings, countries={"UK": SCORES, "KR": SCORES, "M": SCORES[:5]})
    tonight = night(SCORES, settings, countries={"UK": SCORES, "KR": SCORES / 2, "M": SCORES[:5], "N": SCORES})
    row = only_row(held_to([before], tonight, settings))
    assert (row["segment_value"], row["verdict"]) == (value, verdict or "inconclusive")


def test_runs_weigh_in_the_bar_by_their_users():
    small = SCORES[::4] / 2
    row = only_row(held_to([night(small), GOOD], GOOD))
    variance = (50**2 * stats.sem(small) ** 2 + 200**2 * stats.sem(SCORES) ** 2) / 250**2
    error = np.sqrt(stats.sem(SCORES) ** 2 + 0.9**2 * variance)
    assert row["control_value"] == pytest.approx(np.mean([*small, *SCORES]))
    assert row["ci_high"] - row["value"] == pytest.approx(stats.t.ppf(0.975, 199) * error)
    assert held_to([night(np.zeros(2)), GOOD], night(SCORES / 2)).verdict == "fail"


def two_folds(first, second):
    """A backtest whose interval is Student's t over its folds, within the metric's bounds."""
    found, (low, high) = night(SCORES * (first + second)), stats.ttest_1samp([first, second], 0).confidence_interval()
    low, high, value = max(low, 0), min(high, 1), (first + second) / 2
    error = max(value - low, high - value) / stats.t.ppf(0.975, 199)
    summary = [row | {"ci_low": low, "ci_high": high, "standard_error": error} for row in found.tables["summary"]]
    details = {"backtest": {"more_cuts_help": [{"model": "als", "metric": "ndcg", "k": 10, "of": "value"}]}}
    return replace(found, tables=found.tables | {"summary": summary}, details=details)


@pytest.mark.parametrize("earlier", [two_folds(0.45, 0.6), two_folds(0.5, 0.501)])
def test_a_backtest_that_may_have_lost_all_does_not_pass_and_needs_more_cuts(earlier):
    row = only_row(held_to([earlier], two_folds(0.05, 0.15)))
    assert (row["verdict"], row["users_needed"]) == ("inconclusive", None)
    assert "more cuts would help" in row["reason"]


def test_a_lift_stops_at_a_total_loss():
    row = only_row(held_to([GOOD], night(np.zeros(200))))
    assert (row["lift_ci_low"], row["reason"].startswith("between 100.0% worse")) == (-1, True)


def test_a_renamed_segment_value_is_inconclusive_and_a_new_one_is_skipped():
    settings = settings_of(replace(GUARD, segments=["country"]))
    before = night(SCORES, settings, countries={"uk": SCORES, "KR": SCORES, "MT": SCORES[:5]})

    def judged(**countries):
        found = held_to([before], night(SCORES, settings, countries={"KR": SCORES} | countries), settings)
        [row] = found.rows(GATES, segment_value="UK")
        return found, row

    added, row = judged(uk=SCORES, UK=SCORES)
    assert (added.verdict, row["verdict"], row["users"]) == ("pass", "skipped", 200)
    assert row["reason"] == "earlier runs lack the value UK"
    assert code_of(row) == "new_segment_value"
    renamed, row = judged(UK=SCORES / 9)
    assert (renamed.verdict, code_of(row)) == ("inconclusive", "no_comparable_run")
    assert "earlier runs lack the value UK, and this run lacks uk, as after a rename" in row["reason"]
    again = night(SCORES, settings, countries={"KR": SCORES, "UK": SCORES / 9})
    assert held_to([renamed], again, settings, accept=True).verdict == "pass"


def test_a_bar_of_zero_passes_only_a_model_that_scores():
    nothing = night(np.zeros(200))
    row = only_row(held_to([nothing], nothing))
    assert (row["verdict"], "nothing to compare it with" in row["reason"]) == ("inconclusive", True)
    assert code_of(row) == "zero_bar"
    assert held_to([nothing], GOOD).verdict == "pass"


@pytest.mark.parametrize(("scores", "verdict"), [(SCORES, "skipped"), (np.zeros(200), "inconclusive")])
def test_a_segment_value_that_never_scores_does_not_stop_a_working_model(scores, verdict):
    settings = settings_of(replace(GUARD, segments=["country"]))
    each = night(scores, settings, countries={"MT": np.zeros(50)})
    assert only_row(held_to([each], each, settings))["verdict"] == verdict


@pytest.mark.parametrize("keys", [{"at_least": 0.1, "against": "previous"}, {"max_drop": 0.1, "against": "yesterday"}])
def test_a_rule_is_against_the_control_or_earlier_runs(keys):
    with pytest.raises(sparkrec.ConfigError, match="against"):
        Rule("ndcg@10", **keys)
