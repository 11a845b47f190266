from dataclasses import dataclass, field

from sparkrec.config.values import as_ids, as_plan, check_name, check_number, check_whole, set_checked
from sparkrec.errors import ConfigError, suggest

KINDS = ("popular", "recent_popular", "buy_again", "random", "fixed")


@dataclass(frozen=True)
class Baseline:
    """Recommendations built from train alone. `days` is for `recent_popular`, `seed` for `random`, and
    `items` for `fixed`.

    >>> sparkrec.Baseline("recent_popular", name="this_week", days=7).name
    'this_week'
    """

    kind: str
    name: str = ""
    days: float = 28
    seed: int = 0
    items: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise ConfigError(f"There is no baseline {self.kind!r}. {suggest(str(self.kind), KINDS)}")
        set_checked(self, name=self.name or self.kind, items=as_ids("A baseline's items", self.items))
        check_name("A baseline's name", self.name)
        check_number("days", self.days, 0)
        check_whole("seed", self.seed, 0, 2**63 - 1)
        if bool(self.items) != (self.kind == "fixed"):
            raise ConfigError("The baseline 'fixed' needs its `items`, and no other baseline takes any.")


def as_baseline(value: object) -> Baseline:
    return Baseline(value) if isinstance(value, str) else as_plan(Baseline, value)
