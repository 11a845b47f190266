from dataclasses import dataclass

from sparkrec.errors import ConfigError
from sparkrec.spec.dates import TimeLike, parse_micros
from sparkrec.spec.values import check_number, check_whole, time_zone


@dataclass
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

    def __post_init__(self) -> None:
        if [self.cut, self.last, self.share].count(None) != 2:
            raise ConfigError(
                "A split needs exactly one of `cut` (a time, which is the honest way), `last` (events per user) "
                "and `share` (of each user's events)."
            )
        check_whole("last", self.last, 1)
        check_number("share", self.share, 0, 1)
        check_whole("seed", self.seed, 0, 2**63 - 1)
        check_whole("min_history", self.min_history)
        check_number("grace_days", self.grace_days, 0)
        time_zone(self.timezone)
        cut, end = self.cut_micros, self.end_micros
        if cut is not None and end is not None and end <= cut:
            raise ConfigError(f"The split's end, {self.end}, must come after its cut, {self.cut}.")

    @property
    def cut_micros(self) -> int | None:
        return None if self.cut is None else parse_micros("cut", self.cut, self.timezone)

    @property
    def end_micros(self) -> int | None:
        return None if self.end is None else parse_micros("end", self.end, self.timezone)
