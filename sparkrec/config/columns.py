"""Column names, and how they are matched."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from sparkrec.errors import ConfigError, suggest

# A column's name, several of them, or None for no such column.
Name = str | Sequence[str] | None


class DefaultName(str):
    """A name that the user did not choose, and that an input may therefore lack."""


@dataclass(frozen=True)
class Columns:
    """The names of the columns in your inputs. Letter case, spaces and underscores do not matter.

    `None` says that there is no such column: `Columns(relevance=None)` makes every truth row relevant, and
    `Columns(rank=None)` orders by score although a rank is there. `request` tells a user's lists apart, and may be
    several columns; `Columns(request=None)` says that each user's rows are one list. In a truth, `position` is
    the slot in which the item was shown, and `Columns(position=None)` says that the order did not matter.
    In `impact` with `outcomes` or `ratios`, `Columns(user=None)` makes each row a user of its own.

    >>> sparkrec.Columns(user="customer", item="sku").chosen()
    {'user': 'customer', 'item': 'sku'}
    """

    user: str | None = DefaultName("user_id")
    item: str | None = DefaultName("item_id")
    rank: str | None = DefaultName("rank")
    score: str | None = DefaultName("score")
    items: str | None = DefaultName("items")
    relevance: str | None = DefaultName("relevance")
    timestamp: str | None = DefaultName("timestamp")
    model: str | None = DefaultName("model")
    # An items table
    category: str | None = DefaultName("category")
    vector: str | None = DefaultName("vector")
    popularity: str | None = DefaultName("popularity")
    # A log of business events
    event: str | None = DefaultName("event")
    recommended: str | None = DefaultName("recommended")
    quantity: str | None = DefaultName("quantity")
    price: str | None = DefaultName("price")
    revenue: str | None = DefaultName("revenue")
    order: str | None = DefaultName("order_id")
    visit: str | None = DefaultName("visit_id")
    arm: str | None = DefaultName("arm")
    request: str | Sequence[str] | None = DefaultName("request_id")
    # A log with propensities, a policy, and a reward model's predictions
    reward: str | None = DefaultName("reward")
    propensity: str | None = DefaultName("propensity")
    position: str | None = DefaultName("position")
    probability: str | None = DefaultName("probability")
    predicted_reward: str | None = DefaultName("predicted_reward")
    cost: str | None = DefaultName("cost")
    # An items table: who sells or made each item
    provider: str | None = DefaultName("provider_id")
    # More of a log of business events
    currency: str | None = DefaultName("currency")
    team: str | None = DefaultName("team")

    def __post_init__(self) -> None:
        for role in ROLES:
            name = getattr(self, role)
            is_several = role == "request" and isinstance(name, list | tuple) and len(name) > 0
            if name is not None and not all(isinstance(each, str) for each in (name if is_several else [name])):
                raise ConfigError(f"The {role} column's name must be text, not {name!r}.")

    def chosen(self) -> dict[str, Name]:
        """The names that the user gave, by role."""
        names = {role: getattr(self, role) for role in ROLES}
        return {role: name for role, name in names.items() if not isinstance(name, DefaultName)}


ROLES = tuple(field.name for field in fields(Columns))

_FURTHER_NAMES = {
    "score": ["prediction"],
    "category": ["categories"],
    "vector": ["features"],
    "provider": ["seller_id"],
    "event": ["event_type"],
    "visit": ["session_id"],
    "arm": ["variant"],
    "currency": ["currency_code"],
    "propensity": ["propensity_score"],
    "request": ["query_id", "qid"],
}


_OF_EVERY_LOG = {"user", "item", "timestamp"}
_OF_BUSINESS = {"event", "recommended", "quantity", "price", "revenue", "order", "visit", "arm", "currency", "team"}


def can_share_a_column(named: str, other: str) -> bool:
    """Whether a column that the user named for one role may still be the default of the `other`.

    A request can be made of the user and the time. And a quantity that is named as the relevance is still the quantity
    of the business effect that the same job measures.
    """
    if other in _OF_EVERY_LOG:
        return named == "request" and other != "item"
    return named not in _OF_EVERY_LOG and (named in _OF_BUSINESS) != (other in _OF_BUSINESS)


def default_names(role: str) -> list[str]:
    """The names that a column goes by when the user gives none."""
    return [getattr(Columns(), role), *map(DefaultName, _FURTHER_NAMES.get(role, []))]


def each_name(name: Name) -> list[str]:
    return [name] if isinstance(name, str) else list(name or [])


def parse_columns(names: Mapping[str, Any]) -> Columns:
    """Columns from a job file or the command line, where an empty name says that there is none."""
    for role in names:
        if role not in ROLES:
            raise ConfigError(f"There is no column role {role!r}. {suggest(role, ROLES)}")
    return Columns(**{role: name or None for role, name in names.items()})


def fold_name(name: str) -> str:
    """A name without letter case, spaces, underscores, or the type that RecBole adds, as in `rating:float`."""
    return re.sub(r"[\s_\ufeff]|:(token|float)(_seq)?$", "", name).casefold()


def matching(wanted: str, names: Sequence[str]) -> list[int]:
    """Where the columns that could be `wanted` stand. A chosen name, spelled exactly, settles a doubt."""
    exact = [i for i, name in enumerate(names) if name == wanted and not isinstance(wanted, DefaultName)]
    return exact or [i for i, name in enumerate(names) if fold_name(name) == fold_name(wanted)]


def is_row_index(name: str) -> bool:
    """Whether this is what pandas or Spark calls the row numbers that pandas saves."""
    return re.fullmatch(r"_c\d+|Unnamed: \d+|__index_level_0__|index", name) is not None
