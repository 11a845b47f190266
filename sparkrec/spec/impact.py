from dataclasses import dataclass, field

from sparkrec.errors import ConfigError, suggest
from sparkrec.spec.dates import TimeLike, parse_micros
from sparkrec.spec.values import as_list, as_plan, check_number, time_zone

EVENT_NAMES = {
    "impression": ["impression"],
    "click": ["click"],
    "view": ["view"],
    "interest": ["interest", "zoom", "review", "reviews", "wishlist", "wish_list"],
    "purchase": ["purchase"],
}
PERIODS = ("day", "week", "month")


@dataclass
class Costs:
    """What the recommender cost to set up and costs each day, and the share of revenue that is profit."""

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
        _ = self.launch_micros

    @property
    def launch_micros(self) -> int | None:
        return None if self.launch is None else parse_micros("launch", self.launch, self.timezone)

    def names_of(self, kind: str) -> list[str]:
        """The log's names for a kind of event. A name that the user has given to a kind has no other."""
        taken = {name for names in self.event_names.values() for name in names}
        return self.event_names.get(kind) or [name for name in EVENT_NAMES[kind] if name not in taken]


def _folded(names: object) -> list[str]:
    return [str(name).strip().lower() for name in as_list(names)]
