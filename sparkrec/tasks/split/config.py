"""How an event log is to be split."""

from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import TypedDict, cast

from sparkrec.config.dates import TimeLike, as_time, parse_micros
from sparkrec.config.values import as_list, as_switch, check_name, check_number, check_whole, set_checked, time_zone
from sparkrec.errors import ConfigError

TIMES = ("cut", "end", "train_until")


class StoredPlan(TypedDict):
    """A `SplitPlan` with its times as text. An older run lacks `order_by` and `train_until`."""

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


@dataclass(frozen=True)
class SplitPlan:
    """The arguments of `sparkrec.split`, which explains them."""

    cut: TimeLike | None = None
    end: TimeLike | None = None
    last: int | None = None
    share: float | None = None
    seed: int = 0
    min_history: int = 0
    drop_cold_users: bool = False
    drop_cold_items: bool = False
    timezone: str = "UTC"
    grace_days: float = 1
    order_by: str | list[str] | None = None
    train_until: TimeLike | None = None

    def __post_init__(self) -> None:
        if [self.cut, self.last, self.share].count(None) != 2:
            raise ConfigError(
                "A split needs exactly one of `cut` (a time, which is the honest way), `last` (events per user) "
                "and `share` (of each user's events). With `last`, `train_until` ends train at a time."
            )
        check_whole("last", self.last, 1, 2**31 - 2)
        check_number("share", self.share, 0, 1)
        check_whole("seed", self.seed, 0, 2**63 - 1)
        check_whole("min_history", self.min_history)
        check_number("grace_days", self.grace_days, 0)
        time_zone(self.timezone)
        for name in as_list(self.order_by):
            check_name("A column in order_by", name)
        # NumPy's numbers cannot be stored as JSON.
        set_checked(
            self,
            last=self.last and int(self.last),
            share=self.share and float(self.share),
            seed=int(self.seed or 0),
            min_history=int(self.min_history or 0),
            drop_cold_users=as_switch("drop_cold_users", self.drop_cold_users),
            drop_cold_items=as_switch("drop_cold_items", self.drop_cold_items),
            order_by=as_list(self.order_by) or None,
            **{name: as_time(name, getattr(self, name), self.timezone) for name in TIMES},
        )
        for name in ("order_by", "train_until"):
            if getattr(self, name) and self.last is None:
                raise ConfigError(f"`{name}` only has a meaning with `last`. Leave it out.")
        start, end = self.train_end_micros, self.end_micros
        if start is not None and end is not None and end <= start:
            raise ConfigError(f"The split's end, {self.end}, must come after its cut, {self.cut or self.train_until}.")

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

    def describe(self) -> StoredPlan:
        times = {name: str(time) for name in TIMES if (time := getattr(self, name)) and not isinstance(time, str)}
        return cast(StoredPlan, asdict(self) | times)

    def _micros(self, name: str) -> int | None:
        time = getattr(self, name)
        return None if time is None else parse_micros(name, time, self.timezone)
