"""The estimate of position bias from a shuffled log."""

import numpy as np
import pytest

import sparkrec
from sparkrec import InputError
from sparkrec.api.job_file import parse_job
from sparkrec.tasks.position_bias.steps import slot_row
from tests.report.terms import unexplained
from tests.stats.samples import moments_of
from tests.support import frame, lists, stored

BIAS = np.array([1, 0.6, 0.3])
LOG = "user_id int, item_id int, position int, click int"


def simulated(seed, users, click_rate):
    """Each user's rows and clicks in each slot. Users differ in both, and a third of them are shown two slots only."""
    draw = np.random.default_rng(seed)
    shown = np.repeat(draw.integers(1, 6, (users, 1)), len(BIAS), 1)
    shown[::3, -1] = 0
    return shown, draw.binomial(shown, draw.uniform(0, 2 * click_rate, (users, 1)) * BIAS)


def row_at(position, shown, clicks):
    first = {"first_clicks": clicks[:, 0], "first_shown": shown[:, 0]}
    sums = {"clicks": clicks[:, position - 1], "shown": shown[:, position - 1]} | first
    sums |= {"paired_clicks": clicks[:, 0], "paired_shown": shown[:, 0]}
    in_slot = {name: values[sums["shown"] > 0] for name, values in sums.items()}
    return slot_row(position, moments_of(in_slot), moments_of(first))


@pytest.mark.parametrize(("users", "click_rate"), [(300, 0.3), (1000, 0.01)])
def test_the_interval_holds_the_true_bias(users, click_rate):
    rows = [row_at(3, *simulated(seed, users, click_rate)) for seed in range(2000)]
    held = np.mean([row["ci_low"] is not None and row["ci_low"] <= BIAS[2] <= row["ci_high"] for row in rows])
    assert held >= 0.93


@pytest.mark.portable
def test_the_estimate_is_stored_and_can_be_given_to_evaluate(spark, tmp_path):
    shown, clicks = simulated(0, 120, 0.3)
    draw = np.random.default_rng(1)
    rows = [
        (user, int(draw.integers(9)), slot + 1, int(n < clicks[user, slot]))
        for (user, slot), times in np.ndenumerate(shown)
        for n in range(times)
    ]
    result = sparkrec.position_bias(frame(spark, LOG, [*rows, (0, 1, None, 1)]))
    found, rates = result.findings.tables["position_bias"], clicks.sum(0) / shown.sum(0)
    long = clicks[shown[:, 2] > 0].sum(0)
    assert [row["value"] for row in found] == pytest.approx([1, rates[1] / rates[0], long[2] / long[0]])
    assert found[1:] == [pytest.approx(row_at(position, shown, clicks)) for position in (2, 3)]
    assert "If the order in this log was shuffled" in result.to_text()
    assert "have no position" in result.to_html()
    assert unexplained(result.to_html(), result.findings) == []

    truth = frame(spark, "user_id string, item_id string, position int", [("u", "b", 2)])
    evaluated = sparkrec.evaluate(lists(spark, {"u": "ba"}), truth, metrics="expected_clicks", position_bias=result)
    assert evaluated.value("expected_clicks") == pytest.approx(rates[0] / rates[1])


def test_short_lists_that_get_more_clicks_do_not_slant_the_lower_slots(spark):
    clicks = [(1,)] * 4 + [(1, 1), (1, 0), (0, 0), (0, 0)]
    rows = [(n % 2, n, slot, click) for n, each in enumerate(clicks) for slot, click in enumerate(each, 1)]
    result = sparkrec.position_bias(frame(spark, "user_id int, request_id int, position int, click int", rows))
    assert [row["value"] for row in result.findings.tables["position_bias"]] == pytest.approx([1, 0.5])


@pytest.mark.slow
def test_a_job_stores_the_table(spark, cli, tmp_path):
    (tmp_path / "log.csv").write_text("slot,tapped\n1,1\n1,1\n2,1\n2,0\n")
    columns = ("--columns", "position=slot,relevance=tapped")
    status, _, err = cli("position-bias", tmp_path / "log.csv", *columns, "--output", tmp_path / "out", "--run-id", "a")
    assert status == 0, err
    assert sorted(row["value"] for row in stored(tmp_path / "out", "position_bias")) == [0.5, 1]
    assert "0.5" in sparkrec.load_run(spark, tmp_path / "out", run_id="a").to_text().split()


def test_a_log_in_which_items_keep_their_slots_is_said_not_to_be_shuffled(spark):
    rows = [(user, item, item, user % 2) for user in range(100) for item in (1, 2, 3)]
    assert "does not look shuffled" in sparkrec.position_bias(frame(spark, LOG, rows)).to_text()


@pytest.mark.parametrize(
    ("rows", "message"),
    [([(1, 1, 1, 0), (1, 2, 2, 1)], "no row has a click at position 1"), ([(1, 1, 1, 1)], "is a click in every row")],
)
def test_a_log_without_click_rates_to_compare_is_refused(spark, rows, message):
    with pytest.raises(InputError, match=message):
        sparkrec.position_bias(frame(spark, LOG, rows))


def test_a_block_of_a_job_file_is_the_estimate_and_no_setting():
    assert [task.task_name() for task in parse_job({"position_bias": {"log": "a.csv"}}, "Job").tasks] == [
        "position_bias"
    ]
