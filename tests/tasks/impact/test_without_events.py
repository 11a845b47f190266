"""Tables without an event column: orders, and outcomes."""

import pandas as pd
import pytest
import tea_tasting

import sparkrec
from sparkrec import Columns, Costs, InputError, Rule
from tests.support import row_of
from tests.tasks.impact.arms import arm_row, printed


@pytest.fixture(scope="module")
def everyone(spark):
    return spark.range(400).selectExpr(
        "id AS user_id", "if(id % 2 = 0, 'control', 'new') AS arm", "date'2026-06-01' AS timestamp"
    )


@pytest.fixture(scope="module")
def orders(everyone):
    """Half of the users buy on each of the test's ten days and the five before: for 10, or 12 in the new arm."""
    days = everyone.where("user_id % 4 < 2").selectExpr("user_id", "arm", "explode(sequence(-5, 9)) AS day")
    return days.selectExpr(
        "user_id",
        "date_add(date'2026-06-01', day) AS timestamp",
        "day AS order_id",
        "if(arm = 'new' AND day >= 0, 12, 10) AS revenue",
    )


@pytest.fixture(scope="module")
def windowed(orders, everyone):
    return sparkrec.impact(orders, assignments=everyone, start="2026-05-30", window="4d", costs=Costs(1000, 0.5))


@pytest.mark.portable
def test_the_overall_measures_are_those_of_the_tests_users_and_events(windowed):
    assert (arm_row(windowed)["value"], arm_row(windowed)["control_value"]) == (24, 20)
    rows = [row_of(windowed, "impact", comparison="overall", measure=m) for m in ("revenue_per_user", "buyer_share")]
    assert [(row["value"], row["users"]) for row in rows] == [(pytest.approx(22), 400), (pytest.approx(0.5), 400)]
    assert rows[0]["standard_error"] == pytest.approx((((48**2 + 40**2) / 4 - 22**2) / 399) ** 0.5)


def test_a_window_does_not_lower_the_projection(windowed):
    """With the new arm for all, 200 buyers would spend 2 more each day."""
    assert row_of(windowed, "impact", measure="extra_revenue_per_day")["value"] == pytest.approx(400)
    assert "The projection does not use `window`" in printed(windowed)


def test_a_row_is_left_out_for_one_reason(windowed):
    counts = windowed.findings.details["impact"]
    found = [counts[f"events_{why}"] for why in ("outside_period", "before_entering", "after_test")]
    assert found == [3 * 200, 2 * 200, 6 * 200]


def test_currencies_matter_only_to_money(orders, everyone):
    mixed = orders.selectExpr("*", "if(user_id < 100, 'EUR', 'JPY') AS currency")
    result = sparkrec.impact(mixed, assignments=everyone, metrics="buyer_share")
    assert arm_row(result, "buyer_share")["value"] == 0.5
    with pytest.raises(InputError, match="several currencies"):
        sparkrec.impact(mixed.selectExpr("user_id", "currency", "revenue AS spend"), outcomes="spend")


def test_a_column_that_may_name_the_events_is_asked_about(orders):
    with pytest.raises(InputError, match=r"'action' may say what kind of event.*event=None"):
        sparkrec.impact(orders.selectExpr("*", "'view' AS action"))


def test_a_user_who_was_joined_to_no_order_is_no_buyer(everyone, orders):
    joined = everyone.drop("timestamp").join(orders.where("order_id = 0").drop("timestamp"), "user_id", "left")
    result = sparkrec.impact(joined.selectExpr("*", "'web' AS type"), columns=Columns(event=None))
    assert (arm_row(result)["value"], arm_row(result, "buyer_share")["value"]) == (6, 0.5)


@pytest.fixture(scope="module")
def converted(everyone):
    return everyone.selectExpr("*", "user_id % 10 < 6 AS converted")


@pytest.mark.portable
def test_a_users_second_row_is_asked_about_and_can_be_dropped(converted):
    doubled = converted.union(converted.where("user_id < 120"))
    with pytest.raises(InputError, match=r'120 of the 400 users have the same row more than once.*repeats="drop"'):
        sparkrec.impact(doubled, outcomes="converted")
    result = sparkrec.impact(doubled, outcomes="converted", repeats="drop")
    assert arm_row(result, "converted")["value"] == pytest.approx(0.6)
    assert "120 copies of another row" in printed(result)


def test_rows_that_disagree_are_added_up_only_on_request(converted):
    rows = converted.union(converted.where("user_id < 40").selectExpr("user_id", "arm", "timestamp", "NOT converted"))
    with pytest.raises(InputError, match="40 of the 400 users have rows whose outcomes disagree"):
        sparkrec.impact(rows, outcomes="converted", repeats="drop")
    result = sparkrec.impact(rows, outcomes="converted", repeats="keep")
    assert arm_row(result, "converted")["value"] == pytest.approx(0.6 + 0.1 * 0.4)


def test_a_log_of_outcomes_is_added_up_even_without_times(everyone):
    log = everyone.selectExpr("user_id", "arm", "explode(array(1, 1, 5)) AS minutes")
    assert arm_row(sparkrec.impact(log, outcomes="minutes"), "minutes")["value"] == 7


@pytest.mark.portable
def test_a_ratio_and_a_rise_in_rows_without_ids(spark):
    """The spend is missing for all who have no orders, and for one in fifty of the others."""
    spend = "if(id DIV 2 % 50 = 1, NULL, nullif(id DIV 2 % 4, 0) * (20 + id % 7 + 5 * (id % 2))) AS spend"
    columns = ["id % 2 AS arm", "id DIV 2 % 4 AS orders", spend]
    people = spark.range(2000).selectExpr(*columns, "int(id DIV 2 % if(id % 2 = 0, 10, 5) = 0) AS bounced")
    rules = [Rule("bounced", max_rise=0.05), Rule("order_value", max_drop=0.01)]
    settings = {"outcomes": "bounced", "ratios": {"order_value": ["spend", "orders"]}, "gate": rules}
    result = sparkrec.impact(people, columns=Columns(user=None), **settings)
    table = pd.DataFrame(people.collect(), columns=people.columns)
    table = table.assign(orders=table.orders * table.spend.notna()).fillna(0)
    expected, row = (
        tea_tasting.RatioOfMeans("spend", "orders").analyze(table, 0, 1, "arm"),
        arm_row(result, "order_value", "1"),
    )
    assert (row["value"], row["difference_ci_low"]) == pytest.approx(
        (expected.treatment, expected.effect_size_ci_lower)
    )
    assert {row.metric: row.verdict for row in result.gates.collect()} == {"bounced": "fail", "order_value": "pass"}
    assert not {"better", "worse", "worst"} & set(printed(result).split())


@pytest.mark.slow
def test_ratios_and_rows_without_ids_as_flags(spark, cli, tmp_path):
    rows = (f"{'AB'[n % 2]},{(10 + n // 6) * (1 + n % 2) * (n % 3) or ''},{n % 3}" for n in range(120))
    (tmp_path / "people.csv").write_text("\n".join(["arm,spend,orders", *rows]))
    flags = "--columns user= --ratios basket=spend/orders --missing-as-zero spend"
    status, out, _ = cli("impact", tmp_path / "people.csv", *flags.split())
    assert (status, "B is higher than A on basket: +100" in " ".join(out.split())) == (0, True)


@pytest.mark.parametrize("user", [{}, {"user": None}, {"user": "arm", "arm": "arm"}])
def test_counts_per_arm_are_called_that(spark, user):
    counts = spark.sql("VALUES ('control', 4000, 40), ('new', 4000, 80)").toDF("arm", "impressions", "clicks")
    with pytest.raises(InputError, match="a table of counts"):
        sparkrec.impact(counts, columns=Columns(**user), outcomes=["clicks", "impressions"])
