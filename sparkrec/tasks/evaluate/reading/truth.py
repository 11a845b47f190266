"""Truth of any shape, as rows of user, item and grade."""

from dataclasses import dataclass

from pyspark.sql import DataFrame

from sparkrec.data.input import Field
from sparkrec.data.keys import Keys
from sparkrec.data.layout import Layout, item_rows
from sparkrec.data.lists import check_has_order
from sparkrec.data.times import time_sql
from sparkrec.engine import sql
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.reading.grades import grade_sql

# `is_row` is false where a row stands for an empty array.
TRUTH_COLUMNS = ("item", "grade", "is_row", "is_excluded")


@dataclass(frozen=True)
class Truth:
    """`rows` has `user`, a `request` where the truth has one, the `TRUTH_COLUMNS`, and for a window the `time`.

    For an ordered truth, the grade only orders the items: greatest first.
    """

    rows: DataFrame
    relevance: Field | None


def read_truth(layout: Layout, settings: Settings, keys: Keys) -> Truth:
    frame, owner = layout.input.frame, layout.owner(keys)
    user = owner["user"]
    grade = grade_sql(layout, settings.gains)
    if settings.ordered_truth and layout.array:
        check_has_order(layout.array)
        several = sql.refuse(f"{layout.input.label}: the user '", user, "' has more than one ordered list.")
        frame = frame.selectExpr("*", f"count(*) OVER (PARTITION BY {', '.join(owner.values())}) AS lists")
        grade = f"if(lists > 1 AND {user} IS NOT NULL, {several}, {layout.merit_sql() or '0D - place'})"
    elif settings.ordered_truth:
        grade = str(layout.merit_sql())
    times = (
        [time_sql(layout.input.frame, field, settings.timezone) for field in layout.roles["timestamp"]]
        if settings.window
        else []
    )
    rows = item_rows(layout, frame, keys, f"{grade} AS grade", "false AS is_excluded", *(f"{t} AS time" for t in times))
    return Truth(rows, layout.column("relevance"))


def is_relevant_sql(threshold: float | None) -> str:
    return "grade > 0" if threshold is None else f"grade >= {sql.number(threshold)}"
