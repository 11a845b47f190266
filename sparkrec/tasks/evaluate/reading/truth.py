"""Truth of any shape, as rows of user, item and grade."""

from dataclasses import dataclass

from pyspark.sql import DataFrame

from sparkrec.data.input import Field
from sparkrec.data.keys import Keys
from sparkrec.data.layout import ITEM_ROWS, Layout, item_rows
from sparkrec.data.lists import check_has_order
from sparkrec.data.times import time_sql
from sparkrec.engine import sql
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.reading.grades import grade_sql
from sparkrec.tasks.evaluate.reading.positions import position_sql

TRUTH_ROWS = ITEM_ROWS.adding(
    {
        "grade": "1 where the truth has no grades. In an ordered truth it only orders the items: greatest first.",
        "position": "The slot in which the item was shown; NULL where the truth does not say",
        "is_excluded": "Whether the row has lost its item, since that is excluded or is no candidate",
    },
    optional={"time": "For a window: when the event happened, in microseconds"},
)


@dataclass(frozen=True)
class Truth:
    """Both frames are `TRUTH_ROWS`: `rows` are those that get scored, and `given_rows` all that the source holds.

    With `is_in_lists`, the truth is the recommendations' own labels. A truth that `is_roster` stands in where there
    is none: it has no items, and only says who should have a list.
    """

    layout: Layout
    rows: DataFrame
    given_rows: DataFrame
    is_in_lists: bool
    is_roster: bool = False

    @property
    def label(self) -> str:
        return self.layout.input.label

    @property
    def relevance(self) -> Field | None:
        return self.layout.column("relevance")


def read_truth(layout: Layout, settings: Settings, keys: Keys, *, is_in_lists: bool) -> Truth:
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
    values = {"grade": grade, "position": position_sql(layout, settings), "is_excluded": "false"}
    if settings.window and (time := layout.column("timestamp")):
        values["time"] = time_sql(layout.input.frame, time, settings.timezone)
    rows = item_rows(layout, frame, keys, TRUTH_ROWS, **values)
    return Truth(layout, rows, rows, is_in_lists)


def is_relevant_sql(threshold: float | None) -> str:
    return "grade > 0" if threshold is None else f"grade >= {sql.number(threshold)}"
