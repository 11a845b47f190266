"""Arms that were filled at different times."""

import pytest
from pyspark.sql import SparkSession

import sparkrec
from sparkrec.errors import InputError


def test_an_arm_that_opened_late_is_not_taken_for_a_loss(spark: SparkSession) -> None:
    assignments = spark.range(80).selectExpr(
        "id AS user_id",
        "if(id < 40, 'control', 'new') AS arm",
        "date_add(date'2026-06-01', if(id < 40, 0, 7)) AS timestamp",
    )
    # Everyone spends 10 on each of 21 days.
    orders = spark.range(80 * 21).selectExpr(
        "id % 80 AS user_id",
        "'purchase' AS event",
        "10 AS revenue",
        "date_add(date'2026-06-01', int(id / 80)) AS timestamp",
    )

    with pytest.raises(InputError, match=r"'new' entered 7\.00 days later"):
        sparkrec.impact(orders, assignments=assignments)

    result = sparkrec.impact(orders, assignments=assignments, window="7d", metrics=["revenue_per_user"])
    [row] = result.impact.where("evidence = 'effect' AND measure = 'revenue_per_user'").collect()
    assert (row.value, row.difference) == pytest.approx((70, 0))
