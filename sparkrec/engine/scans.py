"""Asks Spark what reading a frame costs, without reading it."""

import re
import uuid

from pyspark.sql import DataFrame

_STEP = re.compile(r"^[ :+-]*(Project|Filter|Union|Relation .* (?:parquet|orc),)", re.IGNORECASE)
_SIZE = re.compile(r"Relation .*sizeInBytes=([\d.]+) ([KMGTP]?)i?B")


def columnar_bytes(frame: DataFrame) -> float | None:
    """The size of the Parquet, Delta or ORC files behind a frame that only picks rows and columns from them.

    Such a frame is cheap to read again. For any other, such as a join, a model's predictions or a CSV file, it is None.
    """
    plan = _explained(frame).partition("== Optimized Logical Plan ==")[2].partition("== Physical Plan ==")[0].strip()
    if not plan or not all(_STEP.match(step) for step in plan.splitlines()):
        return None
    return sum(float(size) * 1024.0 ** " KMGTP".index(unit or " ") for size, unit in _SIZE.findall(plan))


def _explained(frame: DataFrame) -> str:
    """Through a view, since Spark Connect 3.5 takes no frame as an argument of `sql`."""
    spark, view = frame.sparkSession, f"sparkrec_scan_{uuid.uuid4().hex}"
    # Dropping a view uncaches its frame, so it gets one of its own.
    frame.where("1 = 1").createTempView(view)
    try:
        return str(spark.sql(f"EXPLAIN COST SELECT * FROM {view}").collect()[0][0])
    finally:
        spark.catalog.dropTempView(view)
