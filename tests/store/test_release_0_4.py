"""release_0_4 holds a run of every kind, as version 0.4.0 stored it. Never write it again: later versions must open it
as it is.

Forty users each have the relevant items a and c, which are worth 10 and 30.

- scores: `good` shows a, b to the first 30 users and b, a to the rest. The control `poor` shows a, b to the first 10.
  Its second night was refused.
- money: the same lists at k = 2, and each of the first 20 users weighs three times as much as the others.
- auc: a is relevant and b is not. For 30 users, a has the score 0.9 and b 0.1, and for 10 it is the other way round.
- monitor: 28 users have two items, 8 have one, and 4 have no list.
- funnel: retrieval holds c for 30 users, and a for all. The ranker's one slot holds a.
- baskets: 30 baskets hold a and b, and 10 hold a and c. The list for a is b, that for b is a, and c has none.
- backtest: user u takes a on day 1. On day d, up to 4, they take b if d divides u, and else a. `popular` shows a.
- ab_test: each arm has 80 users. In `control` 20 of them spend 10 in one order, and in `new` 40 spend 10 in two.
- off_policy: 400 users see a or b, each with a propensity of 0.5. Half of those who see a are rewarded, and a quarter
  of the others. The new policy always shows a.
- position_bias: of 200 users, 100 click in the first slot and 50 in the second.
"""

from pathlib import Path

import pytest

import sparkrec
from sparkrec.findings.rows import LARGE, RESULTS
from tests.store.released import assert_opens_whole, read_tables, results_of
from tests.support import row_of

TABLES = Path(__file__).with_name("release_0_4")
# Each job, with a figure that it stored: the table, the row and its value.
FIGURES = {
    "scores": ("summary", {"model": "good", "metric": "mrr", "k": 2}, (30 + 10 / 2) / 40),
    "auc": ("summary", {"metric": "auc"}, (30 * 30 + 2 * 30 * 10 / 2) / (40 * 40)),
    "money": ("summary", {"model": "good", "metric": "value_recall"}, 10 / (10 + 30)),
    "monitor": ("summary", {"metric": "fill_rate"}, (28 + 8 / 2) / 40),
    "funnel": ("summary", {"model": "ranker", "metric": "lost_to_slots"}, 30 / 2 / 40),
    "baskets": ("summary", {"metric": "hit_rate"}, 2 * 30 / 80),
    "backtest": ("summary", {"metric": "hit_rate"}, 1 - (20 + 14 + 10) / 120),
    "ab_test": ("impact", {"comparison": "arms", "measure": "order_value"}, 10 / 2),
    "off_policy": ("summary", {"model": "new", "metric": "snips"}, 1 / 2),
    "position_bias": ("position_bias", {"position": 2}, 50 / 100),
}


@pytest.fixture(scope="module")
def tables():
    return read_tables(TABLES)


@pytest.fixture(scope="module")
def runs(spark, tables):
    return {result.run.name: result for result in results_of(spark, tables).values()}


def test_it_has_every_run_and_no_column_that_has_since_gone(tables, runs):
    assert (len(tables), runs.keys()) == (16, FIGURES.keys())
    for name in tables.keys() - {*LARGE, "runs", "failures"}:
        assert tables[name][0].keys() <= RESULTS[name].columns.keys()


@pytest.mark.parametrize("name", FIGURES)
def test_each_run_has_its_figure_and_a_report(runs, name):
    table, wanted, value = FIGURES[name]
    assert row_of(runs[name], table, **wanted)["value"] == pytest.approx(value)
    assert f"{name}-2026-09-01" in runs[name].to_html()


@pytest.mark.slow
@pytest.mark.parametrize("name", FIGURES)
def test_each_run_opens_whole(spark, tables, runs, name):
    assert_opens_whole(spark, TABLES, tables, runs[name])


@pytest.mark.slow
def test_its_history_has_the_labels_and_the_refused_night(spark):
    refused, stored = sparkrec.history(spark, TABLES, name="scores").runs
    assert (stored["labels"], refused["failure"]["fault"]) == ({"model_version": "v8"}, "input")
