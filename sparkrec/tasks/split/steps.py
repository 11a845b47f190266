"""A split for use outside an evaluation."""

from dataclasses import dataclass

from pyspark.sql import DataFrame

from sparkrec.config.columns import each_name
from sparkrec.config.filter_masking import sealed
from sparkrec.config.values import as_list
from sparkrec.data.origin import filter_rule, with_origin
from sparkrec.data.read import Reader
from sparkrec.engine.cache import Cache
from sparkrec.findings.reading import READING, ReadColumn
from sparkrec.report.render import Shown
from sparkrec.report.section import Section
from sparkrec.report.sections.data import reading_section
from sparkrec.tasks.split.config import SplitConfig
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


def run(plan: SplitConfig, reader: Reader, cache: Cache) -> Split:
    given = reader.open("events", plan.events)
    events = read_event_log(given, plan)
    reader.remember(given, events.layout.roles, as_list(plan.order_by))
    # A mistyped request would split users in place of their sessions.
    if plan.last and (names := each_name(given.names.get("request"))) and not events.layout.is_request_named:
        raise given.missing("request", names[0])
    marked = mark_parts(events, plan)
    counts = count_parts(marked, events, plan)
    rows = with_types(marked, typed_columns(events, plan.timezone)).withColumnRenamed("part", "left_out_because")
    train, test = (given.as_given(rows.where(f"left_out_because = '{part}'")) for part in ("train", "test"))
    # The note is written to files with the rows, so it must hold no secret and no user's id.
    row_filter = (rule := filter_rule(given)) and sealed(rule, [field.name for field in events.layout.roles["user"]])
    return Split(
        train,
        with_origin(test, {"split": split_rule(plan.describe()), "truth_filter": row_filter}),
        given.as_given(rows.where("left_out_because NOT IN ('train', 'test')"), "left_out_because"),
        counts,
        reader.records[0][READING],
    )
