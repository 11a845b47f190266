"""Columns and values that may define a test: each question, and that its remedy gives the right effect."""

import re

import pytest

import sparkrec
from sparkrec import Columns, InputError, Source
from tests.tasks.impact.arms import arm_row, printed


@pytest.fixture(scope="module")
def users(spark):
    return spark.range(400).selectExpr("id AS user_id", "if(id % 2 = 0, 'control', 'new') AS arm", "id DIV 2 AS n")


def lift(result):
    return arm_row(result)["lift"]


def two_experiments(users):
    entered = users.selectExpr("*", "if(n < 100, 'carousel', 'checkout') AS experiment_id")
    spent = "(20 + n % 10) * CASE WHEN arm = 'control' THEN 1 WHEN n < 100 THEN 0.8 ELSE 1.6 END AS revenue"
    answer = {"assignments": Source(entered, where="experiment_id IS NULL OR experiment_id = 'carousel'")}
    return {"events": users.selectExpr("user_id", spent), "assignments": entered}, "'experiment_id'", answer, -0.2


def a_filter_that_leaves_two_experiments(users):
    """The answer says that they are one test, whose halves spend 20% less and 60% more."""
    given, question, _, _ = two_experiments(users)
    entered = given["assignments"]
    answer = {"assignments": Source(entered, where="experiment_id IN ('carousel', 'checkout')")}
    return given | {"assignments": Source(entered, where="experiment_id != 'old'")}, question, answer, 0.2


def visitors_who_sign_in_to_buy(users):
    buys = "n % if(arm = 'new', 4, 8) = 0"
    visits = users.selectExpr("*", f"explode(if({buys}, array('view', 'purchase'), array('view'))) AS event")
    log = visits.selectExpr(
        "user_id AS anonymous_id", f"if({buys}, user_id, NULL) AS user_id", "arm", "event", "20 AS revenue"
    )
    return {"events": log}, "user='anonymous_id'", {"columns": Columns(user="anonymous_id")}, 1


def arms_drawn_by_store(users):
    log = users.selectExpr("*", "user_id % 10 AS store_id", "explode(array('view', 'purchase')) AS event")
    log = log.selectExpr("*", "10 + store_id DIV 2 AS revenue")
    return {"events": Source(log, where="store_id != 99")}, "user='store_id'", {"columns": Columns(user="store_id")}, 0


def cancelled_orders(users):
    states = "explode(if(arm = 'new', array('paid', 'voided'), array('paid'))) AS `Financial Status`"
    orders = users.selectExpr("user_id", "20 + n % 7 AS revenue", states)
    where = "`Financial Status` IS NULL OR string(`Financial Status`) NOT IN ('voided')"
    return {"events": orders, "assignments": users}, re.escape(where), {"events": Source(orders, where=where)}, 0


def half_refunded(users, sale, refund, amount="revenue"):
    """Each user of the new arm gets every second order refunded, on a row of its own."""
    sales = users.selectExpr("user_id", "arm", "20 + n % 7 AS revenue", "explode(array(0, 1)) AS order_id")
    refunds = sales.where("arm = 'new' AND order_id = 1").selectExpr(
        "user_id", "order_id", f"{amount} AS revenue", refund
    )
    return sales.selectExpr("user_id", "order_id", "revenue", sale).unionByName(refunds)


def a_refund_after_its_sale(users):
    """No filter is offered, since leaving the refunds out would keep their sales."""
    orders = half_refunded(users, "'sale' AS transaction_type", "'refund' AS transaction_type")
    answer = {"columns": Columns(event="transaction_type"), "event_names": {"purchase": "sale"}}
    return {"events": orders, "assignments": users}, "it is a return: .* and which a return.$", answer, -0.5


def refunds_in_a_column(users):
    orders = users.selectExpr(
        "user_id", "20 + n % 7 AS revenue", "(20 + n % 7) * int(arm = 'new') / 4 AS total_refunded"
    )
    answer = {"columns": Columns(refund="total_refunded")}
    return {"events": orders, "assignments": users}, "refund='total_refunded'", answer, -0.25


def a_state_that_says_canceled(users):
    given, _, _, _ = cancelled_orders(users)
    orders = given["events"].selectExpr(
        "user_id", "revenue", "if(`Financial Status` = 'paid', 'done', 'canceled') state"
    )
    where = "state IS NULL OR string(state) NOT IN ('canceled')"
    return given | {"events": orders}, re.escape(where), {"events": Source(orders, where=where)}, 0


def repeats_without_an_order(users):
    orders = users.selectExpr("user_id", "20 + n % 7 AS revenue")
    return {"events": orders, "assignments": users, "repeats": "drop"}, "needs each order's id", {"repeats": None}, 0


def quantity_called_qty(users):
    orders = users.selectExpr("user_id", "n AS order_id", "if(arm = 'new', 1, 2) AS qty", "20 + n % 7 AS price")
    return {"events": orders, "assignments": users}, "quantity='qty'", {"columns": Columns(quantity="qty")}, -0.5


def lines(users, item, seconds):
    """An order has one line in the control, and two in the new arm."""
    rows = users.selectExpr("*", f"explode(if(arm = 'new', array(1, 2), array(1))) AS {item}")
    time = f"timestamp_seconds(1780000000 + {seconds} * {item}) AS timestamp"
    orders = rows.selectExpr("user_id", "n AS order_id", item, time, "20 + n % 7 AS revenue")
    return {"events": orders, "assignments": users}


def item_called_product(users):
    return lines(users, "product_id", 0.1), "item='product_id'", {"columns": Columns(item="product_id")}, 1


def total_on_each_line(users):
    """The answer must also do where no column tells the lines apart."""
    given = lines(users, "item_id", 0)
    return given, 'revenue_per="order"', {"revenue_per": "order", "events": given["events"].drop("item_id")}, 0


def order_called_transaction(users):
    given = lines(users, "line", 5)
    given["events"] = given["events"].withColumnRenamed("order_id", "transaction_id")
    return given, "order='transaction_id'", {"columns": Columns(order="transaction_id")}, 0


def false_before_the_flag_loads(users):
    rows = "stack(3, 'false', 'view', arm, 'view', NULL, 'purchase') AS (arm, event)"
    log = users.selectExpr("user_id", rows, "(20 + n % 7) * if(arm = 'new', 1.2, 1) AS revenue")
    where = "arm IS NULL OR arm != 'false'"
    return {"events": log}, f'`where`: "{where}"', {"events": Source(log, where=where)}, 0.2


def before_after_a_skipped_week(users):
    days = users.selectExpr("*", "explode(sequence(0, 20)) AS day").selectExpr(
        "user_id",
        "if(day >= 7, arm, NULL) AS arm",
        "date_add(date'2026-06-01', day) AS timestamp",
        "explode(array('view', 'purchase')) AS event",
        "(10 + n % 20) * if(day >= 7 AND arm = 'new', 1.2, 1) AS revenue",
    )
    given = {"events": days, "start": "2026-06-15", "before": "7d"}
    return given, "from 2026-06-08 on.*would overlap the test", {"before": None}, 0.2


def country_of_the_orders(users):
    orders = users.where("n % 10 < if(arm = 'new', 4, 2)").selectExpr(
        "user_id", "n DIV 10 % 2 AS country", "9 AS revenue"
    )
    answer = {"assignments": users.selectExpr("*", "n DIV 10 % 2 AS country")}
    return {"events": orders, "assignments": users, "segment_by": "country"}, "only users who bought", answer, 1


def payment_not_set_without_a_purchase(users):
    events = "explode(if(n % if(arm = 'new', 2, 4) = 0, array('view', 'purchase'), array('view'))) AS event"
    log = users.selectExpr("*", events).selectExpr(
        "*", "9 AS revenue", "if(event = 'view', '(not set)', 'card') AS pay"
    )
    return {"events": log, "segment_by": "pay"}, "only users who bought", {"segment_by": None}, 1


QUICK = [two_experiments, total_on_each_line]
SLOW = [
    *(visitors_who_sign_in_to_buy, arms_drawn_by_store, cancelled_orders, quantity_called_qty, item_called_product),
    *(order_called_transaction, false_before_the_flag_loads, before_after_a_skipped_week, country_of_the_orders),
    *(payment_not_set_without_a_purchase, a_filter_that_leaves_two_experiments, a_refund_after_its_sale),
    *(refunds_in_a_column, a_state_that_says_canceled, repeats_without_an_order),
]


@pytest.mark.parametrize(
    "case",
    [
        *(pytest.param(case, marks=pytest.mark.portable) for case in QUICK),
        *(pytest.param(case, marks=pytest.mark.slow) for case in SLOW),
    ],
)
def test_the_question_is_asked_and_its_remedy_works(users, case):
    given, question, answer, expected = case(users)
    with pytest.raises(InputError, match=question):
        sparkrec.impact(**given)
    result = sparkrec.impact(**given | answer)
    assert lift(result) == pytest.approx(expected, abs=1e-9)
    assert 'before="14d"' not in printed(result)


@pytest.mark.slow
@pytest.mark.parametrize(
    "marks",
    [
        ("'partially_refunded' AS status", "'refunded' AS status", "-revenue"),
        ("'purchase' AS event", "'Order Cancelled' AS event"),
    ],
)
def test_a_refund_that_is_plainly_one_lowers_revenue_and_asks_nothing(users, marks):
    assert lift(sparkrec.impact(half_refunded(users, *marks), assignments=users)) == pytest.approx(-0.5)


@pytest.mark.portable
def test_a_wide_export_with_harmless_columns_and_one_misspelt_arm_runs(users):
    log = users.selectExpr("*", "stack(3, 'view', NULL, 'purchase', 1, 'purchase', 2) AS (event, product_id)")
    log = log.selectExpr(
        "user_id",
        "if(user_id = 0 AND event = 'view', 'contrl', arm) AS arm",
        "event",
        "product_id",
        "n AS order_id",
        "(10 + n % 7 + product_id) * if(arm = 'new', 1.5, 1) AS revenue",
        "'carousel' AS experiment_id",
        "concat('a', user_id) AS anonymous_id",
        "named_struct('city', n % 9, 'country', 'DE') AS geo",
        "arm AS user_group",
        "if(n % 2 = 0, 'paid', 'shipped') AS status",
        "1 AS qty",
        "if(n % 3 = 0, 'CA', 'NY') AS state",
        "0.0 AS refunded_amount",
    )
    result = sparkrec.impact(log)
    assert lift(result) == pytest.approx(0.5)
    assert "1 events with an arm that hardly any other row has" in printed(result)
