import json
import math
import random
from statistics import fmean
from string import ascii_letters

import pandas
import pytest

import sparkrec
from sparkrec import Columns, Source
from tests.support import code_blocks, frame, row_of

ANCHORED = "anchor string, items array<string>"
ORDERS = "user_id string, order_id int, item_id string, quantity int, shop string"

draw = random.Random(6)
ITEMS = [f"i{n}" for n in range(25)]
# Every user has orders with the same numbers, and ten more are guests' orders. A list may hold its own anchor.
BASKETS = {(user, order): draw.choices(ITEMS, k=draw.randint(1, 9)) for user in ascii_letters for order in range(3)}
BASKETS |= {(None, order): draw.sample(ITEMS, 3) for order in range(10, 20)}
LISTS = {anchor: draw.sample(ITEMS, 6) for anchor in [*ITEMS[3:], "never bought"]}


def by_hand(baskets, lists, k):
    """A row of scores for each request, with each anchor's other items written out."""
    rows = []
    for (user, order), items in baskets.items():
        for anchor in set(items) if len(set(items)) > 1 else ():
            others = set(items) - {anchor}
            places = [place for place, item in enumerate(lists.get(anchor, [])[:k], 1) if item in others]
            ideal = sum(1 / math.log2(place + 1) for place in range(1, min(k, len(others)) + 1))
            scores = {
                "recall": len(places) / len(others),
                "precision": len(places) / k,
                "ndcg": sum(1 / math.log2(place + 1) for place in places) / ideal,
            }
            rows.append({"user": user or f"guest {order}", "order": order, "anchor": anchor} | scores)
    return pandas.DataFrame(rows)


@pytest.fixture(scope="module")
def orders(spark):
    rows = [
        (*basket, item, 1 + n, f"s{basket[1] % 2}") for basket, its in BASKETS.items() for n, item in enumerate(its)
    ]
    return frame(spark, ORDERS, [*rows, ("a", 0, "returned", -1, "s0"), ("a", None, "i1", 1, "s0")])


@pytest.fixture(scope="module")
def result(spark, orders):
    ranked = [(anchor, item, rank) for anchor, items in LISTS.items() for rank, item in enumerate(items, 1)]
    return sparkrec.evaluate(
        {"together": frame(spark, "sku string, item_id string, rank int", ranked)},
        orders,
        basket="order_id",
        k=[2, 5],
        metrics=["recall", "precision", "ndcg"],
        baselines=sparkrec.Baseline("fixed", items=ITEMS[:5]),
        control="fixed",
        segment_by="shop",
        columns=Columns(anchor="sku", relevance="quantity"),
    )


@pytest.mark.portable
@pytest.mark.parametrize("k", [2, 5])
def test_each_item_of_a_basket_is_a_request_for_the_others(result, k):
    for model, lists in (("together", LISTS), ("fixed", dict.fromkeys(ITEMS, ITEMS[:5]))):
        expected = by_hand(BASKETS, lists, k)
        for metric in ("recall", "precision", "ndcg"):
            assert result.value(f"{metric}@{k}", model) == pytest.approx(expected[metric].mean())
        assert result.value(f"ndcg@{k}", model, ("shop", "s1")) == pytest.approx(
            expected.ndcg[expected.order % 2 == 1].mean()
        )


def test_the_interval_is_by_user_and_by_basket_for_a_guest(result):
    expected, row = by_hand(BASKETS, LISTS, 5), row_of(result, model="together", metric="recall", k=5)
    residuals = (expected.recall - expected.recall.mean()).groupby(expected.user).sum()
    assert (row["users"], row["requests"]) == (62, len(expected))
    assert row["standard_error"] == pytest.approx(math.sqrt(62 / 61 * (residuals**2).sum()) / len(expected))


def test_what_is_left_out_is_counted(result):
    counted, expected = result.diagnostics["together"], by_hand(BASKETS, LISTS, 5)
    assert counted["requests_without_list"] == expected.anchor.isin(ITEMS[:3]).sum() > 0
    assert counted["baskets_of_one_item"] == sum(len(set(items)) == 1 for items in BASKETS.values()) > 0
    assert counted["truth_repeats"] == sum(len(items) - len(set(items)) for items in BASKETS.values()) > 0
    assert counted["truth_rows_without_id"] == counted["truth_not_relevant"] == counted["anchors_in_no_basket"] == 1
    assert counted["rows"] == 6 * len(LISTS)


@pytest.mark.slow
def test_a_large_basket_needs_no_row_for_each_pair_and_a_jobs_split_keeps_it_whole(spark):
    # The pairs of 5,000 items would be 25 million rows.
    size = 5_000
    log = spark.range(size + 2).selectExpr(
        f"int(id >= {size}) AS invoice", "id AS item_id", f"-int(id >= {size}) + 9 AS timestamp"
    )
    lists = spark.range(size).selectExpr("id AS anchor_id", "array(id, id + 1) AS items")
    split = {"events": Source(log, columns=Columns(user="invoice")), "cut": 9, "basket": "invoice"}
    found = sparkrec.evaluate(lists, split=split, metrics="recall")
    assert found.value("recall") == pytest.approx(1 / size)


@pytest.mark.parametrize(
    ("lists", "options", "message"),
    [
        ([("x", ["i1"])], {}, "have no anchor in common"),
        ([("i1", ["i2"]), ("i1", ["i3"])], {}, "1 of the 1 anchors have several lists"),
        (
            [("i1", ["i2"])],
            {"threshold": 99, "columns": Columns(relevance="quantity")},
            "no basket has two relevant items",
        ),
        ([("i1", ["i2"])], {"basket": "invoice"}, "no column 'invoice'"),
        ([("i1", ["i2"])], {"basket": None}, "says that each list is for an item"),
        ([("i1", ["i2"])], {"keep_lists": True, "metrics": ["ndcg", "bpref"]}, "with keep_lists, bpref"),
        ([("i1", ["i2"])], {"columns": Columns(anchor=None)}, "needs a column for the anchor"),
    ],
)
def test_input_that_cannot_be_meant_is_refused(spark, orders, lists, options, message):
    with pytest.raises(sparkrec.InputError, match=message):
        sparkrec.evaluate(
            frame(spark, ANCHORED, lists), orders.where("user_id = 'a'"), **{"basket": "order_id"} | options
        )


@pytest.mark.slow
def test_the_manuals_example(spark, capsys):
    exec(code_blocks("docs/baskets.md", "python")[0], {"spark": spark})
    assert "over 5 requests" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.usefixtures("codegen")
def test_retail_figures_match_pandas(cli, real_data, tmp_path):
    log = pandas.read_csv(real_data / "retail/online_retail.csv.gz", dtype=str)
    log = log[log.InvoiceDate.between("2011-10-25", "2011-11-02")]
    baskets = {key[::-1]: list(items) for key, items in log.fillna("").groupby(["InvoiceNo", "CustomerID"]).StockCode}
    assert max(map(len, baskets.values())) > 1000
    # Each item's list holds the items that follow it on an invoice.
    pairs = pandas.DataFrame({"anchor": log.StockCode, "item_id": log.StockCode.shift(-1)}).dropna()
    lists = pairs.groupby("anchor").item_id.agg(lambda items: list(dict.fromkeys(items)))
    lists.rename("items").reset_index().to_csv(tmp_path / "lists.csv", index=False)
    log.to_parquet(tmp_path / "log.parquet")
    _, out, errors = cli(
        *("evaluate", "--recs", tmp_path / "lists.csv", "--truth", tmp_path / "log.parquet", "--json"),
        *("--basket", "InvoiceNo", "--columns", "truth.user=CustomerID,truth.item=StockCode"),
        *("--metrics", "recall,precision,ndcg"),
    )
    assert out, errors
    expected, summary = by_hand(baskets, lists.to_dict(), 10), json.loads(out)["summary"]
    assert {row["metric"]: row["value"] for row in summary} == pytest.approx(
        {metric: fmean(expected[metric]) for metric in ("recall", "precision", "ndcg")}, abs=1e-9
    )
    assert summary[0]["users"] == expected.user.nunique()
