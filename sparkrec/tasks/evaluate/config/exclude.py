from dataclasses import dataclass, field

from sparkrec.config import limits
from sparkrec.config.values import as_ids, as_switch, check_whole, set_checked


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
