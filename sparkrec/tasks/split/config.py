"""The arguments of `split`, and what `rules_id` takes from them."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import timedelta
from typing import TypedDict

from sparkrec.config import kinds
from sparkrec.config.columns import fold_name
from sparkrec.config.common import Dated, TaskConfig, Zoned
from sparkrec.config.dates import Filled, TimeLike, parse_micros, with_offsets
from sparkrec.config.options import Config, Option
from sparkrec.config.source import Source, SourceLike
from sparkrec.errors import noting
from sparkrec.records import Record

TIMES = ("cut", "end", "train_until")

_OFFSET = r"[+-]\d\d:\d\d$"
_MICROS_PER_HOUR = 3_600_000_000


class StoredPlan(TypedDict):
    """A `SplitPlan` with its times as text. An older run lacks `order_by`, `train_until` and `basket`."""

    cut: str | None
    end: str | None
    last: int | None
    share: float | None
    seed: int
    min_history: int
    drop_cold_users: bool
    drop_cold_items: bool
    timezone: str
    grace_days: float
    order_by: list[str] | None
    train_until: str | None
    basket: str | None


class WhoIsTested(Config):
    """The options that a backtest has too."""

    min_history: Option[int, int] = Option(
        kinds.whole(), "Leave users with fewer training events than this out of the test set.", default=0
    )
    drop_cold_users: Option[bool, bool] = Option(
        kinds.SWITCH, "Leave users who have no training events out of the test set.", default=False
    )
    drop_cold_items: Option[bool, bool] = Option(
        kinds.SWITCH, "Leave items that have no training events out of the test set.", default=False
    )


class SplitPlan(WhoIsTested, Zoned):
    """A split of any log."""

    cut: Option[TimeLike | None, TimeLike | None] = Option(
        kinds.TIME,
        "Events before this time go into the training set, and the others into the test set. A relative date such "
        'as "{as_of-7d}" works too.',
        default=None,
    )
    end: Option[TimeLike | None, TimeLike | None] = Option(
        kinds.TIME, "Events from this time on are left out.", default=None
    )
    last: Option[int | None, int | None] = Option(
        kinds.whole(1, 2**31 - 2),
        "How many of each user's last events go into the test set. If `columns` names a request, they are counted per "
        "request.",
        default=None,
    )
    share: Option[float | None, float | None] = Option(
        kinds.number("SHARE", 0, 1),
        "The share of each user's events that goes into the test set, chosen at random.",
        default=None,
    )
    basket: Option[str | None, str | None] = Option(
        kinds.name("COLUMN"),
        "A column such as order_id. A user's rows with one value of it stay together, at the time of the first, and "
        "`last` and `share` count these baskets.",
        default=None,
        is_shared=True,
        may_be_own=True,
    )
    order_by: Option[str | Iterable[str] | None, tuple[str, ...]] = Option(
        replace(kinds.NAMES, store=lambda names: list(names) or None),
        "With `last`, columns that say which of two events at the same time came later.",
        default=None,
    )
    train_until: Option[TimeLike | None, TimeLike | None] = Option(
        kinds.TIME, "With `last`, train ends at this time, and test is taken from the events after it.", default=None
    )
    seed: Option[int, int] = Option(
        kinds.SEED, "The random seed, which picks the events for `share` and breaks ties for `last`.", default=0
    )
    grace_days: Option[float, float] = Option(
        kinds.number("DAYS", 0), "How many days before `end` the data may stop.", default=1
    )

    def settle(self) -> Iterator[str]:
        if sum(map(self.has, ("cut", "last", "share"))) != 1:
            yield (
                "A split needs exactly one of `cut` (a time, which keeps future events out of train), `last` (events "
                "per user) and `share` (of each user's events). With `last`, `train_until` ends train at a time."
            )
        for name in ("order_by", "train_until"):
            if getattr(self, name) and not self.has("last"):
                yield f"`{name}` can only be used with `last`. Leave it out."
        faults: list[str] = []
        with noting(faults):
            self.settle_times(TIMES)
            start, end = self.train_end_micros, self.end_micros
            if start is not None and end is not None and end <= start:
                faults.append(f"The split's end, {self.end}, must come after its cut, {self.cut or self.train_until}.")
        yield from faults

    @property
    def named_columns(self) -> list[str]:
        """The columns that these settings name."""
        return [*self.order_by, *filter(None, [self.basket])]

    @property
    def train_end_micros(self) -> int | None:
        """The time that all of train is before, where there is one."""
        return self._micros("train_until" if self.cut is None else "cut")

    @property
    def end_micros(self) -> int | None:
        return self._micros("end")

    def outlasts(self, last_event: int) -> bool:
        """Whether the test window ends more than `grace_days` after this time, in microseconds."""
        end = self.end_micros
        return end is not None and timedelta(microseconds=end - last_event) / timedelta(days=1) > self.grace_days

    def _micros(self, name: str) -> int | None:
        time = getattr(self, name)
        return None if time is None else parse_micros(name, time, self.timezone)


class SplitConfig(SplitPlan, Dated, TaskConfig):
    """Split an event log into train and test, by exactly one of `cut`, `last` and `share`.

    >>> log = spark.sql("VALUES (1, 7, '2026-08-30'), (1, 8, '2026-09-02') t(user_id, item_id, timestamp)")
    >>> sparkrec.split(log, cut="2026-09-01").test.first().item_id
    8
    """

    events: Option["SourceLike", Source] = Option(
        kinds.SOURCE, "One row per event, with a user, a time, and an item or an array of them.", kw_only=False
    )

    def with_context(self, given: Record) -> Record:
        return self.with_dates(given, *TIMES)


def split_rule(plan: Mapping[str, object] | None) -> dict[str, object] | None:
    """A split's method and settings, with the length of its test window in place of its dates."""
    if plan is None:
        return None
    rule = {key: value for key, value in plan.items() if value and key not in (*TIMES, "grace_days")}
    if "basket" in rule:
        rule["basket"] = fold_name(str(rule["basket"]))
    start = plan["cut"] or plan.get("train_until")
    if start and plan["end"]:
        # In UTC a day has 24 hours, also in the week in which the clocks change.
        first, end = (parse_micros("cut", re.sub(_OFFSET, "", str(time)), "UTC") for time in (start, plan["end"]))
        rule["window_hours"] = (end - first) / _MICROS_PER_HOUR
    elif isinstance(start, Filled):
        # Without an end, the window reaches to where the log stops, which moves with the run's date.
        rule["starts"] = with_offsets(start.template)
    return rule | {"by_time": bool(start)}
