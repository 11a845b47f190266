"""Times an off-policy estimate on a log, and on one ten times as long, with a list for each user."""

import time

import sparkrec
from sparkrec.spark.session import start_session

ROWS_PER_USER, ITEMS, SLOTS = 10, 20, 3


def seconds(spark, rows):
    log = spark.range(rows).selectExpr(
        f"id DIV {ROWS_PER_USER} AS user_id",
        f"id % {SLOTS} + 1 AS position",
        f"pmod(hash(id), {ITEMS}) AS item_id",
        "int(pmod(hash(id, 1), 10) = 0) AS reward",
        f"1D / {ITEMS} AS propensity",
    )
    lists = spark.range(rows // ROWS_PER_USER).selectExpr(
        "id AS user_id", f"transform(sequence(1, {SLOTS}), slot -> (id + slot) % {ITEMS}) AS items"
    )
    start = time.perf_counter()
    sparkrec.off_policy(log, {"new": lists})
    return time.perf_counter() - start


if __name__ == "__main__":
    spark = start_session({})
    seconds(spark, 10_000)
    for rows in (300_000, 3_000_000):
        print(f"{rows:,} rows: {seconds(spark, rows):.1f} s")
