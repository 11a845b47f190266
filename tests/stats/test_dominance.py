"""A ratio that one id decides earns no claim, and sound logs are seldom taken for one.

The manual states the rates that are measured here.
"""

import numpy as np
import pandas as pd
import pytest

import sparkrec
from sparkrec import Rule
from sparkrec.findings.rows import COMPARISONS, GATES, SUMMARY
from sparkrec.stats.moments import Denominator

HEAVY_TAILED = {
    "lognormal 1": lambda draw, size: np.ceil(draw.lognormal(1, 1, size)),
    "lognormal 2": lambda draw, size: np.ceil(draw.lognormal(1, 2, size)),
    "Pareto 2": lambda draw, size: np.floor(1 + draw.pareto(2, size)),
    "Pareto 1.5": lambda draw, size: np.floor(1 + draw.pareto(1.5, size)),
}


def dominant_share(counts):
    counts = np.asarray(counts, dtype=float)
    return Denominator(len(counts), counts.sum(), counts @ counts, counts.max()).dominant_share


@pytest.mark.parametrize("counts", HEAVY_TAILED.values(), ids=HEAVY_TAILED)
@pytest.mark.parametrize(("users", "logs"), [(1000, 4000), (10_000, 1000)])
def test_at_most_one_in_a_hundred_heavy_tailed_logs_is_called_dominated(counts, users, logs):
    drawn = counts(np.random.default_rng(users), (logs, users))
    assert np.mean([dominant_share(log) is not None for log in drawn]) <= 0.01


def test_the_retail_year_is_never_called_dominated(real_data):
    """By its customers' rows, invoices and items: as a whole, and in each month, week, day and country."""
    log = pd.read_csv(real_data / "retail/online_retail.csv.gz", dtype=str).dropna(subset="CustomerID")
    times = pd.to_datetime(log.InvoiceDate)
    for part in (log.Country == "", *(times.dt.to_period(length) for length in "MWD"), log.Country):
        users = log.groupby([part.rename("part"), "CustomerID"])
        for counts in (users.size(), users.InvoiceNo.nunique(), users.StockCode.nunique()):
            assert [name for name, some in counts.groupby("part") if dominant_share(some)] == []


@pytest.mark.parametrize(
    ("others", "heaviest", "share"),
    [
        ([1] * 1000, [1000], 0.5),
        ([4, 6] * 500, [1250], 0.2),
        ([4, 6] * 500, [500], None),
        ([1] * 100_000, [6000], 6 / 106),
        ([1, 2, 5, 12, 30] * 200, [30_000] * 2, 3 / 7),
        ([5] * 1000, [50_000] * 2, 50 / 105),
        ([1] * 20, [1000], None),
    ],
)
def test_a_share_is_judged_against_the_number_of_users(others, heaviest, share):
    assert dominant_share([*others, *heaviest]) == pytest.approx(share)


def test_a_bot_among_the_requests_is_logged_and_earns_no_claim_until_it_is_left_out(spark, caplog):
    """The candidate hits for 30% of 400 people and the champion for 50%. It alone hits for the bot's 2,000 requests."""
    requests = spark.sql("SELECT id request_id, if(id < 400, string(id), 'crawler') user_id FROM range(2400)")
    truth = requests.selectExpr("*", "1 AS item_id")
    hits = {"champion": "request_id < 200", "candidate": "request_id < 120 OR request_id >= 400"}
    models = {name: requests.selectExpr("*", f"array(if({hit}, 1, 2)) AS items") for name, hit in hits.items()}
    rules = [Rule("recall@1", max_drop=0.01, against=each, if_unsure="pass") for each in ("control", "previous")]
    settings = {"k": 1, "metrics": "recall", "control": "champion", "gate": rules}

    found = sparkrec.evaluate(models, truth, **settings).findings
    [summary], [compared] = found.rows(SUMMARY, model="candidate"), found.rows(COMPARISONS)
    assert (summary["value"], summary["dominant_share"]) == pytest.approx((2120 / 2400, 2000 / 2400))
    assert summary["ci_low"] is compared["p_value"] is compared["lift_ci_low"] is None
    assert [(row["verdict"], row["reason_code"]) for row in found.rows(GATES)] == [("inconclusive", "unreliable")] * 2
    assert "one id holds 83% of the requests" in found.rows(GATES)[0]["reason"]
    assert "'crawler'" in caplog.text
    assert "crawler" not in repr(found)

    people = {name: sparkrec.Source(rows, where="user_id != 'crawler'") for name, rows in {**models, "": truth}.items()}
    assert sparkrec.evaluate({name: people[name] for name in models}, people[""], **settings).verdict == "fail"
