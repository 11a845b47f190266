"""A served log and an event log, from the shipped job file to stored tables and a report."""

import csv
import gzip
from collections import defaultdict

import pandas
import pytest

import sparkrec
from tests import oracle
from tests.support import ROOT, stored

pytestmark = pytest.mark.slow


def test_the_job_file_with_a_window(spark, cli, tmp_path):
    served, clicks = ["user_id,request_id,timestamp,items,page,day"], ["user_id,item_id,timestamp,day"]
    for user in range(6):
        served += [f"{user},r{user}a,2026-09-01 10:00:00,a b,home,2026-09-01"]
        served += [f"{user},r{user}b,2026-09-01 23:50:00,a b,cart,2026-09-01"]
        times = {
            "a": "2026-09-01 10:29:59",
            "b": "2026-09-02 00:10:00",
            "c": "2026-09-02 00:20:00",
            "z": "2026-08-20 09:00",
        }
        clicks += [f"{user},{item},{time},{time[:10]}" for item, time in times.items()]
    (tmp_path / "served.csv").write_text("\n".join(served))
    (tmp_path / "clicks.csv").write_text("\n".join(clicks))
    paths = {
        "recs.live": "served.csv",
        "truth": "clicks.csv",
        "train": "clicks.csv",
        "output": "out",
        "report": "r.html",
    }
    settings = [f"--set={key}={tmp_path / name}" for key, name in paths.items()]
    status, out, _ = cli("run", ROOT / "conf/requests.yaml", "--as-of", "2026-09-02", *settings)
    assert status == 0
    assert "top_click@5" in out
    rows = [row for row in stored(tmp_path / "out", "request_metrics") if row["model"] == "live"]
    assert {(row["request_id"][-1], row["n_relevant"], row["top_click"]) for row in rows} == {("a", 1, 1), ("b", 1, 0)}
    [overall] = [
        row for row in stored(tmp_path / "out", "summary")
        if (row["model"], row["metric"], row["segment"]) == ("live", "top_click", "all")
    ]  # fmt: skip
    assert (overall["value"], overall["users"], overall["requests"]) == (0.5, 6, 12)
    assert "first item was clicked" in (tmp_path / "r.html").read_text("utf-8")


@pytest.mark.thorough
def test_each_retail_invoice_scores_its_customers_list(spark, real_data):
    log, lists = real_data / "retail/online_retail.csv.gz", real_data / "retail/knn.parquet"
    november = "InvoiceDate >= '2011-11-01' AND InvoiceDate < '2011-12-01' AND Quantity > 0"
    columns = sparkrec.Columns(user="CustomerID", item="StockCode", request="InvoiceNo")
    result = sparkrec.evaluate(lists, sparkrec.Source(log, where=november, columns=columns), spark=spark)
    bought = defaultdict(dict)
    with gzip.open(log, "rt", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            if row["InvoiceDate"].startswith("2011-11") and int(row["Quantity"]) > 0:
                user = row["CustomerID"].removesuffix(".0") or f"guest of request {row['InvoiceNo']}"
                bought[user, row["InvoiceNo"]][row["StockCode"]] = 1
    ranked = {
        str(user): oracle.by_score(zip(rows.item_id, rows.score, strict=True))
        for user, rows in pandas.read_parquet(lists).groupby("user_id")
    }
    expected = {key: oracle.user_scores(ranked.get(key[0], []), items, 10)["ndcg"] for key, items in bought.items()}
    assert {(row.user_id, row.request_id): row.ndcg for row in result.per_request.collect()} == pytest.approx(expected)
    assert result.value("ndcg@10") == pytest.approx(sum(expected.values()) / len(expected))
