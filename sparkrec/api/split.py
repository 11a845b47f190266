"""Splits, from Python."""

from dataclasses import dataclass
from datetime import date

from pyspark.sql import DataFrame, SparkSession

from sparkrec.inputs.input import Input
from sparkrec.inputs.read import Reader
from sparkrec.prepare.splits import count_parts, mark_parts
from sparkrec.records import Record
from sparkrec.report.render import Shown
from sparkrec.report.section import Section
from sparkrec.report.sections.split import split_section
from sparkrec.spark.errors import reading
from sparkrec.spark.session import session_for
from sparkrec.spec.columns import Columns
from sparkrec.spec.dates import TimeLike, expand, parse_date
from sparkrec.spec.source import SourceLike
from sparkrec.spec.split import SplitPlan


@dataclass(frozen=True, repr=False)
class Split(Shown):
    """`train`, `test` and `left_out` together are the input, with its columns. `left_out` adds the reason."""

    train: DataFrame
    test: DataFrame
    left_out: DataFrame
    counts: Record

    def sections(self) -> list[Section]:
        return [split_section(self.counts)]


def split(
    events: SourceLike,
    *,
    cut: TimeLike | None = None,
    end: TimeLike | None = None,
    last: int | None = None,
    share: float | None = None,
    seed: int = 0,
    min_history: int = 0,
    drop_cold_users: bool = False,
    drop_cold_items: bool = False,
    timezone: str = "UTC",
    grace_days: float = 1,
    as_of: TimeLike | None = None,
    columns: Columns | None = None,
    spark: SparkSession | None = None,
) -> Split:
    """Split events by exactly one of `cut`, `last` and `share`.

    Args:
        events: One row per event, with a user, an item and a time.
        cut: Events before this time are train, the others test. It may be like "{as_of-7d}".
        end: Events from this time on are left out.
        last: Each user's last so many events are test.
        share: This share of each user's events, drawn by `seed`, is test.
        min_history: Users with fewer train events are left out of test.
        drop_cold_users: Leave users without train events out of test.
        drop_cold_items: Leave items without train events out of test.
        timezone: The zone of times without an offset, in the events and in `cut` and `end`.
        grace_days: How long before `end` the data may stop.
        as_of: The date that `cut` and `end` can refer to; by default today.
    """
    day: date = parse_date("as_of", as_of)
    cut, end = (expand(time, day) if isinstance(time, str) else time for time in (cut, end))
    plan = SplitPlan(cut, end, last, share, seed, min_history, drop_cold_users, drop_cold_items, timezone, grace_days)
    reader = Reader(session_for(spark, events), columns)
    with reading():
        given = reader.open("events", events)
        return parts_of(given, mark_parts(given, plan), plan)


def parts_of(given: Input, marked: DataFrame, plan: SplitPlan) -> Split:
    left_out = marked.where("part NOT IN ('train', 'test')").withColumnRenamed("part", "left_out_because")
    return Split(
        given.as_given(marked.where("part = 'train'")),
        given.as_given(marked.where("part = 'test'")),
        given.as_given(left_out, "left_out_because"),
        count_parts(marked, plan, given.label),
    )
