"""every_kind holds a run of every kind, stored before the tables had standard errors and reason codes. Never write it
again: later versions must open it as it is.

Forty users each have the relevant item a (rated 1; b is rated 0). The first 32 are in KR, and the others in IS.

- nightly, two nights: `good` scores a 0.9 and b 0.2 for three users in four, and the other way round for the rest.
  The control `poor` does so for one user in four. The items a and c are tea, and b is soap.
- requests: each user has two requests. The list is a, b, but for the second request of every other user it is b, a.
- backtest and split: user u takes a on day 1. On day d, up to 4, they take b if d divides u, and else a. The backtest
  has a fold for each of the days 2 to 4, and the split is at day 4. `popular` always shows a, b.
- impact: each arm has 80 users with one impression each. In `control` 20 of them click and spend 10, and in `new` 40.
  The test lasts four days. The set-up costs 1,000, and half of the revenue is profit.
- off_policy: 400 users see a or b in turn, each with a propensity of 0.5. Half of those who see a are rewarded, and a
  quarter of the others. The new policy always shows a.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import sparkrec
from sparkrec import Rule
from sparkrec.config.identity import Run
from sparkrec.findings.rows import GATES, LARGE, RESULTS, SUMMARY
from sparkrec.store.location import Location
from sparkrec.store.past_runs import past_runs
from tests.report.terms import unexplained
from tests.store.released import assert_opens_whole, read_tables, results_of
from tests.support import frame, row_of, stored, value_of

TABLES = Path(__file__).with_name("every_kind")
FIRST, SECOND, REQUESTS = "nightly-2026-09-01", "nightly-2026-09-02", "requests-2026-09-01"
SPLIT, BACKTEST, IMPACT, OFF_POLICY = (f"{name}-2026-09-05" for name in ("split", "backtest", "impact", "off_policy"))
RUNS = (FIRST, SECOND, REQUESTS, SPLIT, BACKTEST, IMPACT, OFF_POLICY)
USERS = np.arange(40)
GUARD = Rule("mrr@2", max_drop=0.1, against="previous", model="good")


@pytest.fixture(scope="module")
def tables():
    return read_tables(TABLES)


@pytest.fixture(scope="module")
def runs(spark, tables):
    return results_of(spark, tables)


def test_it_has_its_twelve_tables_and_no_column_that_has_since_gone(tables):
    assert (len(tables), {run["run_id"] for run in tables["runs"]}) == (12, set(RUNS))
    for name in tables.keys() - {*LARGE, "runs"}:
        assert tables[name][0].keys() <= RESULTS[name].columns.keys()


@pytest.mark.slow
@pytest.mark.parametrize("run_id", [pytest.param(FIRST, marks=pytest.mark.portable), *RUNS[2:]])
def test_each_run_opens_whole(spark, runs, tables, run_id):
    assert_opens_whole(spark, TABLES, tables, runs[run_id])


@pytest.mark.parametrize(
    ("run_id", "shown"),
    [
        (FIRST, "0.875"),
        (SECOND, "0.875"),
        (REQUESTS, "0.875"),
        (SPLIT, "0.875"),
        (BACKTEST, "2026-09-03"),
        (IMPACT, "click_through_rate"),
        (OFF_POLICY, "better than the logged policy"),
    ],
)
def test_its_report_renders(runs, run_id, shown):
    assert shown in " ".join(runs[run_id].to_text().split())
    assert shown in runs[run_id].to_html()
    assert unexplained(runs[run_id].to_html(), runs[run_id].findings) == []


def test_the_values_are_the_formulas(runs):
    def of_good(run_id, metric, **wanted):
        return value_of(runs[run_id], metric, model="good", **wanted)

    assert [of_good(FIRST, "mrr", k=1), of_good(SECOND, "mrr"), of_good(FIRST, "auc")] == [3 / 4, 7 / 8, 3 / 4]
    assert of_good(FIRST, "rmse") == pytest.approx(np.sqrt((3 * (0.1**2 + 0.2**2) + 0.8**2 + 0.9**2) / 8))
    assert row_of(runs[FIRST], "comparisons", metric="mrr", k=2)["difference"] == 7 / 8 - 5 / 8
    assert value_of(runs[REQUESTS], "mrr") == (3 + 1 / 2) / 4
    assert (of_good(SPLIT, "mrr"), value_of(runs[SPLIT], "mrr", model="popular")) == (1, 7 / 8)
    by_day = [np.where((USERS % day == 0) == (USERS % 4 == 0), 1, 1 / 2) for day in (2, 3, 4)]
    assert of_good(BACKTEST, "mrr") == pytest.approx(np.mean(by_day))
    assert row_of(runs[IMPACT], "impact", comparison="arms", measure="revenue_per_user")["lift"] == pytest.approx(1)
    extra_per_day = (5 - 2.5) * 160 / 4
    assert row_of(runs[IMPACT], "impact", measure="break_even_days")["value"] == pytest.approx(
        1000 / (extra_per_day / 2)
    )
    assert [value_of(runs[OFF_POLICY], "snips", model=model) for model in ("logged", "new")] == [3 / 8, 1 / 2]


def wilsons_error(hits, users):
    """The standard error with which t would reach as far as Wilson's interval does."""
    low, high = stats.binomtest(hits, users).proportion_ci(method="wilson")
    return max(hits / users - low, high - hits / users) / stats.t.ppf(0.975, users - 1)


def test_older_rows_get_standard_errors(runs):
    weighted, rewards = (np.repeat(values, [100, 50, 250]) for values in ([2, 0, 0], [1, 1, 0]))
    spent = [np.repeat([10, 0], [buyers, 80 - buyers]) for buyers in (40, 20)]
    arms = row_of(runs[IMPACT], "impact", comparison="arms", measure="revenue_per_user")
    soap = row_of(runs[FIRST], "item_groups", model="good", item_group="soap", metric="exposure_share")
    found = [
        (row_of(runs[OFF_POLICY], model="new", metric="ips"), stats.sem(weighted)),
        (row_of(runs[OFF_POLICY], "comparisons", metric="ips"), stats.sem(weighted - rewards)),
        (row_of(runs[FIRST], model="good", metric="mrr", k=1), wilsons_error(30, 40)),
        (row_of(runs[FIRST], model="good", metric="auc"), None),
        # Everyone's list is half soap, so the interval leaves room for users whose lists are all soap.
        (soap, wilsons_error(0, 40) / 2),
        (arms, stats.sem(spent[0])),
        (row_of(runs[IMPACT], "impact", measure="break_even_days"), None),
    ]
    assert [row["standard_error"] for row, _ in found] == pytest.approx([error for _, error in found])
    assert arms["difference_standard_error"] == pytest.approx(np.hypot(*map(stats.sem, spent)))


def test_older_rows_get_reason_codes(runs):
    codes = {run_id: sorted(row["reason_code"] for row in run.findings.rows(GATES)) for run_id, run in runs.items()}
    assert {run_id: found for run_id, found in codes.items() if found} == {
        FIRST: ["met", "no_previous_run", "too_few_users"],
        SECOND: ["met", "passed_unsure", "passed_unsure", "too_few_users"],
        BACKTEST: ["unsure"],
        OFF_POLICY: ["met"],
    }


def new_night(spark, **settings):
    """On this night `good` puts a first for half of the users."""
    lists = [(f"u{user}", ["a", "b"] if user % 2 else ["b", "a"]) for user in USERS]
    truth = [(f"u{user}", item, rating) for user in USERS for item, rating in (("a", 1), ("b", 0))]
    return sparkrec.evaluate(
        {"good": frame(spark, "user_id string, items array<string>", lists)},
        frame(spark, "user_id string, item_id string, rating int", truth),
        **{"k": 2, "metrics": "mrr", "threshold": 1, "gate": GUARD} | settings,
    )


def test_a_new_night_is_judged_against_the_nightly_runs(spark, runs):
    with new_night(spark, previous=[runs[FIRST], runs[SECOND]]) as tonight:
        row, own = row_of(tonight, "gates"), row_of(tonight)
    earlier = row_of(runs[SECOND], model="good")
    of_one_night = (earlier["value"] - earlier["ci_low"]) / stats.t.ppf(0.975, 39)
    error = np.hypot(own["standard_error"], 0.9 * of_one_night / np.sqrt(2))
    assert (row["control_value"], row["value"]) == pytest.approx((7 / 8, 3 / 4 - 0.9 * 7 / 8))
    assert row["ci_high"] - row["value"] == pytest.approx(stats.t.ppf(0.975, 39) * error)
    assert (row["reason_code"], tonight.findings.details["previous"]["run_ids"]) == ("passed_unsure", [SECOND, FIRST])


@pytest.mark.slow
def test_older_rows_are_filled_in_after_their_tables_have_gained_the_columns(spark, runs, tmp_path):
    location = shutil.copytree(TABLES, tmp_path / "tables")
    with new_night(spark) as tonight:
        tonight.save(location, name="nightly", as_of="2026-09-03", labels={"model_version": "v8"}, per_user_k=[])
    again = sparkrec.load_run(spark, location, run_id=SECOND).findings
    for table, column in (("summary", "standard_error"), ("gates", "reason_code"), ("labels", "value")):
        assert {row["run_id"] for row in stored(location, table) if row[column] is not None} == {"nightly-2026-09-03"}
        assert again.rows(RESULTS[table]) == runs[SECOND].findings.rows(RESULTS[table])
    earlier = past_runs(Location.open(spark, location), Run.new_attempt("nightly", "2026-09-04", None), None, [GUARD])
    errors = [run.rows(SUMMARY, model="good")[0]["standard_error"] for run in earlier.accepted]
    assert errors[1:] == [
        row_of(runs[run_id], model="good", metric="mrr", k=2)["standard_error"] for run_id in (SECOND, FIRST)
    ]
