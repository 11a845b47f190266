"""The values that an evaluation's settings can hold: baselines, exclusions, sources, position bias and sampling."""

import math
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Protocol

from sparkrec.config import limits
from sparkrec.config.kinds import is_collection, optional
from sparkrec.config.options import Kind
from sparkrec.config.source import Source, as_source
from sparkrec.config.values import (
    WHOLE_LIST,
    as_ids,
    as_list,
    as_plan,
    as_switch,
    check_name,
    check_number,
    check_whole,
    set_checked,
)
from sparkrec.errors import ConfigError, suggest
from sparkrec.findings.findings import Findings
from sparkrec.findings.rows import POSITION_BIAS

KINDS = ("popular", "recent_popular", "buy_again", "random", "fixed")

# The optional inputs that are one source each.
ROLES = ("truth", "train", "items", "segments", "candidates", "earlier")

RECIPROCAL = "1/position"

WAYS = ("uniform", "popularity")
MAX_NEGATIVES = 100_000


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


@dataclass(frozen=True)
class Exclude:
    """Items to remove from both the lists and the truth, before the lists are cut at k.

    `popular` removes that many of the most popular items in train, `items` removes the given items, and `seen` removes
    each user's own training items.

    >>> sparkrec.Exclude(items=["POSTAGE"], seen=True)
    Exclude(popular=0, items=['POSTAGE'], seen=True)
    """

    popular: int = 0
    items: list[str] = field(default_factory=list)
    seen: bool = False

    def __post_init__(self) -> None:
        items = sorted(set(as_ids("The items to exclude", self.items)))
        set_checked(self, items=items, seen=as_switch("seen", self.seen))
        check_whole("The number of popular items to exclude", self.popular, 0, limits.MAX_EXCLUDED_ITEMS)
        check_whole("The number of items to exclude", len(self.items), 0, limits.MAX_EXCLUDED_ITEMS)

    def __bool__(self) -> bool:
        return bool(self.popular or self.items or self.seen)


class Population(str, Enum):
    """The users who count towards the means, where a word says so. By default, those with something relevant do."""

    # Those of them whom every model gives a list.
    SERVED = "served"
    # Everyone in the truth. Those with nothing relevant score 0, as in trec_eval and ranx.
    IN_TRUTH = "in_truth"


@dataclass(frozen=True)
class Sources:
    """A source of `recs` without a name is named by its `model` column. `population` may be a tuple of user ids."""

    recs: tuple[tuple[str | None, Source], ...] = ()
    truth: Source | None = None
    train: Source | None = None
    items: Source | None = None
    segments: Source | None = None
    candidates: Source | None = None
    earlier: Source | None = None
    population: Population | tuple[str, ...] | Source | None = None


def parse_population(value: Any) -> Population | tuple[str, ...] | Source | None:
    if value is None:
        return None
    word = value.location if isinstance(value, Source) and value.format is None else value
    if isinstance(word, str) and word in [population.value for population in Population]:
        return Population(word)
    if not is_collection(value):
        return as_source(value)
    if not (ids := as_ids("population", value)):
        raise ConfigError("The population is empty. Give some user ids, or leave `population` out.")
    return tuple(ids)


@dataclass(frozen=True)
class PositionBias:
    """`chances` go from the first slot on, and a slot past them has 0. Without them, the bias is 1 / position."""

    chances: tuple[float, ...] | None = None

    @property
    def slots(self) -> int:
        """How far down a list anyone looks."""
        return WHOLE_LIST if self.chances is None else max(n for n, chance in enumerate(self.chances, 1) if chance)

    def __str__(self) -> str:
        """As a flag or a job file would have it."""
        return RECIPROCAL if self.chances is None else ",".join(map(repr, self.chances))


class EstimatedBias(Protocol):
    """The result that `sparkrec.position_bias` returns."""

    @property
    def findings(self) -> Findings: ...


def _parse(option: str, given: Any) -> PositionBias:
    is_result = isinstance(getattr(given, "findings", None), Findings)
    values = _estimated(option, given.findings) if is_result else as_list(given)
    if ["".join(str(value).split()) for value in values] == [RECIPROCAL]:
        return PositionBias()
    try:
        chances = tuple(map(float, values))
    except (TypeError, ValueError):
        chances = ()
    if not chances or not chances[0] or not all(0 <= chance < math.inf for chance in chances):
        raise ConfigError(
            f"{option} must be {RECIPROCAL!r}, or the chance that each slot is looked at, such as [1, 0.6, 0.4]: "
            f"numbers from 0 up, of which the first is above 0. It cannot be {given!r}."
        )
    return PositionBias(chances)


def _estimated(option: str, findings: Findings) -> list[float]:
    found = {row["position"]: row["value"] for row in findings.rows(POSITION_BIAS)}
    if not found:
        raise ConfigError(f"{option} is a result without that table. Give the one that sparkrec.position_bias returns.")
    return [found.get(position, 0.0) for position in range(1, max(found) + 1)]


BIAS = Kind(optional(_parse), list[str], f"1,0.6,...|{RECIPROCAL}", store=lambda bias: bias and str(bias))


@dataclass(frozen=True)
class Sampling:
    """The settings of `sparkrec.sample_candidates`, which explains them."""

    negatives: int = 100
    by: str = WAYS[0]
    seed: int = 0

    def __post_init__(self) -> None:
        check_whole("negatives", self.negatives or 0, 1, MAX_NEGATIVES)
        check_whole("seed", self.seed, 0, 2**63 - 1)
        if self.by not in WAYS:
            raise ConfigError(f"Negatives cannot be drawn by {self.by!r}. {suggest(str(self.by), WAYS)}")
        set_checked(self, negatives=int(self.negatives), seed=int(self.seed or 0))
