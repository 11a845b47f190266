"""Several lists for one user are never merged, and a filler is no item."""

import math
import random

import pytest

import sparkrec
from sparkrec import Columns, Exclude, InputError
from sparkrec.data.ids import Keys
from sparkrec.data.order import with_order
from sparkrec.data.read import Reader
from sparkrec.data.shape import find_layout
from sparkrec.tasks.evaluate.checks.lists import signs_of_lists
from sparkrec.tasks.evaluate.inputs.recommendations import gather
from tests.support import EVENTS, SCORED, events, frame, value_of

# A list's items, ranks or scores, and values of a further column, a character each; and the signs that it shows.
BY_RANK = {
    "two days": ("abcdef", "123123", "xxxyyy", {"restarts"}),
    "a short second list": ("abcdefg", "1234512", "xxxxxyy", {"restarts"}),
    "two days of two shelves": ("abcdefgh", "12121212", "xxxxyyyy", {"restarts"}),
    "ranks run on": ("abcdef", "123456", "xyxyxy", set()),
    "one tie": ("abcdef", "113456", "xyxyxy", set()),
    "all tied": ("abcdef", "111111", "xxxyyy", set()),
    "ties and a value for each item": ("abcd", "1122", "wxyz", set()),
}
BY_SCORE = {
    "top three on two days": ("abcdef", "963852", "xxxyyy", {"is_even", "is_grouped"}),
    "scores start again": ("abcdefg", "9879865", "xxxyyyy", {"restarts", "is_grouped"}),
    "uneven groups": ("abcda", "98769", "xxxyy", {"is_grouped"}),
    "a value for each item": ("abcd", "9876", "wxyz", set()),
}


@pytest.mark.portable
@pytest.mark.parametrize(("order", "cases"), [("rank", BY_RANK), ("score", BY_SCORE)])
def test_the_signs_of_several_lists(spark, order, cases):
    rows = [
        (case, item, int(number), value)
        for case, (*columns, _) in cases.items()
        for item, number, value in zip(*columns, strict=True)
    ]
    given = Reader(spark, None).open("recs", frame(spark, f"{EVENTS}, {order} int, day string", rows))
    layout = with_order(find_layout(given))
    scored = given.frame.selectExpr(
        f"{layout.user.sql} AS user_id",
        f"{layout.sort_key_sql()} AS score",
        f"hash({given.named('day').sql}) AS value0",
    )
    found = signs_of_lists(layout, scored, ["user_id"]).collect()
    shown = {row.user_id: {sign for sign, holds in row.signs[0].asDict().items() if holds} for row in found}
    assert shown == {case: signs for case, (*_, signs) in cases.items()}


def test_lists_without_a_further_column_carry_no_signs(spark):
    given = Reader(spark, None).open("recs", frame(spark, f"{SCORED}, rank int, price double", []))
    assert "may_be_merged" not in gather(with_order(find_layout(given)), Keys("string", "string")).columns


@pytest.fixture(scope="module")
def two_days(spark):
    rows = [("u", item, i % 2 + 1, "mon" if i < 2 else "tue", "r", f"title {item}") for i, item in enumerate("abcd")]
    return frame(spark, f"{EVENTS}, rank int, dt string, page string, title string", rows)


@pytest.mark.slow
def test_the_check_holds_within_a_request_and_its_remedies_work(spark, two_days):
    def mrr(request):
        truth = events(spark, {"u": "a"})
        return value_of(sparkrec.evaluate(two_days, truth, columns=Columns(request=request), metrics="mrr"), "mrr")

    with pytest.raises(InputError, match=r"'dt'.* 1 of the requests.*request=page[+]dt"):
        mrr("page")
    assert mrr(["page", "dt"]) == (1 + 0) / 2
    # As one list, c ties with a and has the greater id.
    assert mrr(None) == 1 / 2


@pytest.mark.slow
@pytest.mark.serverless
def test_tied_ranks_and_columns_that_describe_items_are_one_list(spark):
    draw = random.Random(0).randrange
    rows = [
        (str(user), str(i), i // 2 + 1, f"day {draw(5)}", draw(2), draw(3), i < 5)
        for user in range(60)
        for i in range(10)
    ]
    recs = frame(spark, f"{EVENTS}, rank int, added string, on_sale int, shelf int, is_top boolean", rows)
    truth = events(spark, {str(user): "0" for user in range(60)})
    result = sparkrec.evaluate(recs, truth, metrics="mrr", baselines=[sparkrec.Baseline("fixed", items=["0"])])
    assert value_of(result, "mrr", model="model") == 1 / 2


@pytest.mark.slow
def test_a_log_of_the_retail_orders_is_refused_and_predictions_for_them_are_not(spark, real_data):
    truth = spark.read.parquet(str(real_data / "retail" / "truth.parquet"))
    orders = truth.selectExpr("user_id", "order_id AS basket").distinct()
    # Ten of the catalogue's items for each order, so that hardly any repeats.
    log = orders.selectExpr("*", "explode(sequence(1, 10)) AS place").selectExpr(
        "user_id",
        "basket",
        "string(20000 + pmod(hash(basket, place), 4000)) AS item_id",
        "hash(place, basket) AS score",
    )
    with pytest.raises(InputError, match="'basket' seems to tell several lists apart"):
        sparkrec.evaluate(log, truth, metrics="ndcg")
    predicted = truth.selectExpr("*", "hash(user_id, item_id) AS score")
    assert value_of(sparkrec.evaluate(predicted, truth, metrics="hit_rate"), "hit_rate") == 1


@pytest.mark.slow
def test_any_id_that_pads_many_lists_is_a_filler_and_can_be_excluded(spark):
    rows = [(str(user), item, -i) for user in range(100) for i, item in enumerate("ab000")]
    recs, truth = frame(spark, SCORED, rows), events(spark, {str(user): "az" for user in range(100)})
    with pytest.raises(InputError, match="'0' appears several times in 100 "):
        sparkrec.evaluate(recs, truth, metrics="mrr")
    result = sparkrec.evaluate(recs, truth, metrics=["ndcg", "precision_listed"], exclude=Exclude(items=["0"]))
    assert value_of(result, "ndcg") == pytest.approx(1 / (1 + 1 / math.log2(3)))
    assert value_of(result, "precision_listed") == 1 / 2
