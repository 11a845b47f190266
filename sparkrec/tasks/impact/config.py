"""What a measurement of business effect is asked for."""

from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise

from sparkrec.config.dates import TimeLike, as_time, from_micros, parse_micros
from sparkrec.config.values import as_list, as_plan, check_number, time_zone
from sparkrec.errors import ConfigError, suggest

EVENT_NAMES = {
    "impression": ["impression"],
    "click": ["click"],
    "view": ["view"],
    "interest": ["interest", "zoom", "review", "reviews", "wishlist", "wish_list"],
    "purchase": ["purchase"],
    "return": ["return", "refund"],
}
PERIODS = ("day", "week", "month")
TIMES = ("launch", "start", "end")


@dataclass
class Costs:
    """What the recommender cost to set up and costs each day, and the share of revenue that is profit.

    >>> sparkrec.Costs(setup=40000, margin=0.25, per_day=150)
    Costs(setup=40000, margin=0.25, per_day=150)
    """

    setup: float
    margin: float
    per_day: float = 0

    def __post_init__(self) -> None:
        check_number("setup", self.setup, 0)
        check_number("per_day", self.per_day, 0)
        check_number("margin", self.margin, 0, 1)


@dataclass
class ImpactPlan:
    """The arguments of `sparkrec.impact`, which explains them."""

    event_names: dict[str, list[str]] = field(default_factory=dict)
    recommended_values: list[str] = field(default_factory=list)
    control_arm: str | None = None
    arm_shares: dict[str, float] = field(default_factory=dict)
    launch: TimeLike | None = None
    period: str = "week"
    costs: Costs | None = None
    timezone: str = "UTC"
    start: TimeLike | None = None
    end: TimeLike | None = None

    def __post_init__(self) -> None:
        for kind in self.event_names.keys() - EVENT_NAMES.keys():
            raise ConfigError(f"There is no kind of event {kind!r}. {suggest(kind, EVENT_NAMES)}")
        self.event_names = {kind: _folded(names) for kind, names in self.event_names.items()}
        self.recommended_values = _folded(self.recommended_values)
        self.control_arm = None if self.control_arm is None else str(self.control_arm)
        self.arm_shares = {str(arm): share for arm, share in self.arm_shares.items()}
        self.costs = None if self.costs is None else as_plan(Costs, self.costs)
        if self.period not in PERIODS:
            raise ConfigError(f"There is no period {self.period!r}. {suggest(str(self.period), PERIODS)}")
        for arm, share in self.arm_shares.items():
            check_number(f"The share of the arm {arm!r}", share, 1e-9)
        time_zone(self.timezone)
        for name in TIMES:
            setattr(self, name, as_time(name, getattr(self, name), self.timezone))
        given = [(name, self.micros(name)) for name in ("start", "launch", "end") if getattr(self, name) is not None]
        for (earlier, first), (later, second) in pairwise(given):
            if (first or 0) >= (second or 0):
                raise ConfigError(
                    f"`{earlier}`, {getattr(self, earlier)}, must come before `{later}`, {getattr(self, later)}."
                )

    def micros(self, name: str) -> int | None:
        """One of the `TIMES`, in microseconds since 1970."""
        value = getattr(self, name)
        return None if value is None else parse_micros(name, value, self.timezone)

    def clock(self, name: str) -> datetime | None:
        """One of the `TIMES`, as a clock in the plan's zone shows it."""
        micros = self.micros(name)
        return None if micros is None else from_micros(micros, self.timezone).replace(tzinfo=None)

    def names_of(self, kind: str) -> list[str]:
        """The log's names for a kind of event. A name that the user has given to a kind has no other."""
        taken = {name for names in self.event_names.values() for name in names}
        return self.event_names.get(kind) or [name for name in EVENT_NAMES[kind] if name not in taken]


def _folded(names: object) -> list[str]:
    return [str(name).strip().lower() for name in as_list(names)]
