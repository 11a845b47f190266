"""Cuts the event log at each cut. It is read once, and every cut is checked before any model is fitted."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

from pyspark.sql import DataFrame

from sparkrec.config.dates import show_micros
from sparkrec.data.input import Input
from sparkrec.data.log_end import day_sql, end_of_log
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import aggregate
from sparkrec.errors import ConfigError, InputError
from sparkrec.tasks.backtest.fold import Fold
from sparkrec.tasks.split.counting import count_parts
from sparkrec.tasks.split.event_log import EVENTS, EventLog, read_event_log
from sparkrec.tasks.split.parts import Parts, as_parts, columns_to_keep, mark_parts
from sparkrec.tasks.split.rows import SplitCounts
from sparkrec.tasks.split.typed_columns import typed_columns, with_types

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FoldedLog:
    """`whole` has all of the log's columns, and `kept` only those that an evaluation reads."""

    whole: EventLog
    kept: EventLog
    timezone: str

    def counts(self, fold: Fold) -> SplitCounts:
        return count_parts(mark_parts(self.kept, fold.split), self.kept, fold.split)

    def parts(self, fold: Fold, cache: Cache) -> Parts:
        plan, marked = fold.split, mark_parts(self.kept, fold.split)
        # Without these, a part is only a filter on the kept log.
        if plan.min_history or plan.drop_cold_users or plan.drop_cold_items:
            marked = cache.keep(marked, is_derived=True)
        return as_parts(self.kept, marked, plan)

    def train(self, fold: Fold) -> DataFrame:
        """What a model is fitted on: the same as `split` gives."""
        before = mark_parts(
            self.whole, fold.split.replaced(min_history=0, drop_cold_users=False, drop_cold_items=False)
        )
        return self.whole.layout.input.as_given(with_types(before.where("part = 'train'"), self._types))

    @cached_property
    def _types(self) -> dict[str, str]:
        return typed_columns(self.whole, self.timezone)


def read_log(given: Input, last: Fold, segment_by: Sequence[str], cache: Cache) -> FoldedLog:
    log.info("Splitting")
    events = read_event_log(given, last.split)
    columns = columns_to_keep(events, segment_by)
    rows = cache.keep(EVENTS.select(events.rows, further=columns))
    _check_finished(rows, last, given.label)
    return FoldedLog(events, replace(events, rows=rows, columns=columns), last.split.timezone)


def _check_finished(rows: DataFrame, last: Fold, label: str) -> None:
    events = rows.where("user IS NOT NULL AND item IS NOT NULL AND time IS NOT NULL")
    days = aggregate(events.selectExpr("time", f"{day_sql('time')} AS day"), ["day"], "max(time)", "count(*)")
    plan, latest = last.split, end_of_log(row[1:] for row in days.collect())
    if latest is not None and plan.outlasts(latest):
        raise InputError(
            f"{label}: the last window, from {plan.cut} to {plan.end}, is unfinished, since the events end at "
            f"{show_micros(latest, plan.timezone)}. An incomplete test period makes a model look worse. Wait for the "
            f"data, drop that cut, shorten `horizon`, or raise grace_days ({plan.grace_days:g})."
        )


@contextmanager
def naming(fold: Fold) -> Iterator[None]:
    """Says at which cut the block's fault was found."""
    try:
        yield
    except (InputError, ConfigError) as error:
        raise type(error)(f"At the cut {fold.name}: {error}") from None
