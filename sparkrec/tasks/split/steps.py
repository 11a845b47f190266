"""Splits, from Python."""

from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame, SparkSession

from sparkrec.config.columns import Columns, each_name
from sparkrec.config.dates import TimeLike, parse_date
from sparkrec.config.moving_dates import filled
from sparkrec.config.source import SourceLike
from sparkrec.config.values import as_list
from sparkrec.data.input import Input
from sparkrec.data.origin import filter_rule, with_origin
from sparkrec.data.read import Reader
from sparkrec.engine.errors import reading
from sparkrec.engine.session import session_for
from sparkrec.findings.reading import READING, ReadColumn
from sparkrec.report.render import Shown
from sparkrec.report.section import Section
from sparkrec.report.sections.data import reading_section
from sparkrec.tasks.split.config import SplitPlan
from sparkrec.tasks.split.counting import count_parts
from sparkrec.tasks.split.event_log import read_event_log
from sparkrec.tasks.split.parts import mark_parts
from sparkrec.tasks.split.rows import SplitCounts
from sparkrec.tasks.split.rule import split_rule
from sparkrec.tasks.split.sections import split_section
from sparkrec.tasks.split.typed_columns import typed_columns, with_types


@dataclass(frozen=True, repr=False)
class Split(Shown):
    """The parts of an event log. Together they are the input, with its columns; `left_out` adds the reason.

    >>> log = spark.sql("SELECT * FROM VALUES (1, 7, 100), (1, 8, 200) AS t(user_id, item_id, timestamp)")
    >>> sparkrec.split(log, last=1).counts["test"]
    {'rows': 1, 'users': 1, 'items': 1}
    """

    train: DataFrame
    test: DataFrame
    left_out: DataFrame
    counts: SplitCounts
    reading: list[ReadColumn]

    @property
    def context(self) -> DataFrame:
        """The events between `train_until` and test: a model predicts from them, but is not trained on them."""
        return self.left_out.where("left_out_because = 'context'").drop("left_out_because")

    def sections(self) -> list[Section]:
        return [split_section(self.counts), reading_section([self.reading])]


def split(
    events: SourceLike,
    *,
    cut: TimeLike | None = None,
    end: TimeLike | None = None,
    last: int | None = None,
    share: float | None = None,
    order_by: str | Sequence[str] | None = None,
    train_until: TimeLike | None = None,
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

    >>> log = spark.sql("VALUES (1, 7, '2026-08-30'), (1, 8, '2026-09-02') t(user_id, item_id, timestamp)")
    >>> sparkrec.split(log, cut="2026-09-01").test.first().item_id
    8

    Args:
        events: One row per event, with a user, a time, and an item or an array of them.
        cut: Events before this time are train, the others test. It may be like "{as_of-7d}".
        end: Events from this time on are left out.
        last: Each user's last so many events are test; each request's, where `columns` names a request.
        share: This share of each user's events, drawn by `seed`, is test.
        order_by: With `last`, columns that say which of two events at the same time came later.
        train_until: With `last`, train ends at this time, and test is taken from the events after it.
        min_history: Users with fewer train events are left out of test.
        drop_cold_users: Leave users without train events out of test.
        drop_cold_items: Leave items without train events out of test.
        timezone: The zone of times without an offset, in the events and in `cut` and `end`.
        grace_days: How long before `end` the data may stop.
        as_of: The date that `cut` and `end` can refer to; by default today.
    """
    day = parse_date("as_of", as_of)
    cut, end, train_until = (filled(time, day) if isinstance(time, str) else time for time in (cut, end, train_until))
    plan = SplitPlan(
        cut=cut,
        end=end,
        last=last,
        share=share,
        seed=seed,
        min_history=min_history,
        drop_cold_users=drop_cold_users,
        drop_cold_items=drop_cold_items,
        timezone=timezone,
        grace_days=grace_days,
        order_by=as_list(order_by),
        train_until=train_until,
    )
    reader = Reader(session_for(spark, events), columns)
    with reading():
        return _split(reader, reader.open("events", events), plan)


def _split(reader: Reader, given: Input, plan: SplitPlan) -> Split:
    events = read_event_log(given, plan)
    reader.remember(given, events.layout.roles, as_list(plan.order_by))
    # A mistyped request would split users in place of their sessions.
    if plan.last and (names := each_name(given.names.get("request"))) and not events.layout.is_request_named:
        raise given.missing("request", names[0])
    marked = mark_parts(events, plan)
    counts = count_parts(marked, events, plan)
    rows = with_types(marked, typed_columns(events, plan.timezone)).withColumnRenamed("part", "left_out_because")
    train, test = (given.as_given(rows.where(f"left_out_because = '{part}'")) for part in ("train", "test"))
    return Split(
        train,
        with_origin(test, {"split": split_rule(plan.describe()), "truth_filter": filter_rule(given)}),
        given.as_given(rows.where("left_out_because NOT IN ('train', 'test')"), "left_out_because"),
        counts,
        reader.records[0][READING],
    )
