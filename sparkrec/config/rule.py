"""A rule of the gate."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from sparkrec.config.values import as_ids, as_list, check_number, check_whole
from sparkrec.errors import ConfigError, suggest
from sparkrec.metrics.registry import ALL
from sparkrec.records import EVERYONE

MIN_USERS = 30
PREVIOUS = "previous"
AGAINST = ("control", PREVIOUS)
IF_UNSURE = ("inconclusive", "pass")


class Unsaid(str):
    """An `if_unsure` that the user did not choose, and that a task may therefore change."""


@dataclass
class Rule:
    """A condition for shipping, on a `metric` such as "ndcg@10".

    It takes one of `at_least`, `at_most` and `max_drop`, the share by which the model may be worse than the control.
    Without a `model`, the rule applies to every model except the baselines and the control. It is judged for each value
    of the `segments` that has `min_users` users or more.

    A proven loss stops a release. `if_unsure` decides what happens when the confidence interval includes the limit.
    With "inconclusive", the release is stopped. With "pass", the figure passes, unless it misses the limit and a total
    loss cannot be ruled out. A figure that is missing, leaves out too much or cannot be compared never passes.

    With `against="previous"`, `max_drop` is measured from the model's own mean over the last 28 accepted runs, weighted
    by their numbers of users, and not from the control's value. `if_unsure` is by default "pass" for such a rule and in
    an A/B test that is still running, and "inconclusive" otherwise. With an `item_group` such as ("seller_size",
    "small"), the rule is on the `exposure_share` or the `recall` of the items that have this value in this column of
    `items`.

    >>> sparkrec.Rule("ndcg@10", max_drop=0.01, segments=["country"], if_unsure="pass").k
    10
    """

    metric: str
    k: int | str | None = None
    model: str | None = None
    at_least: float | None = None
    at_most: float | None = None
    max_drop: float | None = None
    segments: list[str] = field(default_factory=lambda: [EVERYONE])
    min_users: int = MIN_USERS
    if_unsure: str | None = None
    against: str = AGAINST[0]
    item_group: tuple[str, str] | None = None

    def __post_init__(self) -> None:
        name, _, k = (part.strip() for part in str(self.metric).lower().partition("@"))
        cutoffs = {str(given).lower() for given in (k, self.k) if given not in (None, "")}
        if len(cutoffs) > 1 or not all(given.isdecimal() or given == ALL for given in cutoffs):
            raise ConfigError(f"A rule's metric is written like ndcg@10, with one k, not {self.metric!r}.")
        self.metric, self.k = name, next((given if given == ALL else int(given) for given in cutoffs), None)
        self.segments = as_list(self.segments) or [EVERYONE]
        self.item_group = None if self.item_group is None else _item_group(self.item_group)
        if self.item_group and self.segments != [EVERYONE]:
            raise ConfigError(
                f"The rule on {name} has an item_group, which cannot be broken down by segment. Remove `segments`."
            )
        if [self.at_least, self.at_most, self.max_drop].count(None) != 2:
            raise ConfigError(f"The rule on {name} needs exactly one of at_least, at_most and max_drop.")
        check_number("at_least", self.at_least)
        check_number("at_most", self.at_most)
        check_number("max_drop", self.max_drop)
        check_whole("min_users", self.min_users)
        if self.if_unsure is None:
            # Nights differ by chance, so proof of no loss would be lacking on many a good one.
            self.if_unsure = Unsaid("pass" if self.against == PREVIOUS else "inconclusive")
        if self.if_unsure not in IF_UNSURE:
            raise ConfigError(f"if_unsure cannot be {self.if_unsure!r}. {suggest(str(self.if_unsure), IF_UNSURE)}")
        if self.against not in AGAINST:
            raise ConfigError(f"A rule cannot be against {self.against!r}. {suggest(str(self.against), AGAINST)}")
        if self.against == PREVIOUS and self.max_drop is None:
            raise ConfigError(f"The rule on {name} is against the previous run, so it takes a max_drop, not a limit.")
        if abs(self.max_drop or 0) >= 1:
            raise ConfigError(f"max_drop is a share, such as 0.01 for 1%, so it cannot be {self.max_drop}.")

    @property
    def needs_control(self) -> bool:
        return self.max_drop is not None and self.against != PREVIOUS

    @property
    def of_items(self) -> str:
        """What follows the figure's name where the rule is on a group of items, such as " of seller_size small"."""
        return f" of {' '.join(self.item_group)}" if self.item_group else ""


def _item_group(given: object) -> tuple[str, str]:
    """From a pair, a dict with one entry, or text such as seller_size:small. The value is spelled as a group is."""
    parts = re.split("[:=]", given, maxsplit=1) if isinstance(given, str) else as_list(given)
    if isinstance(given, Mapping):
        parts = [part for entry in given.items() for part in entry]
    words = [str(part).lower() if isinstance(part, bool) else str(part).strip() for part in parts]
    if len(words) != 2 or not all(words) or any(isinstance(part, list | tuple | dict | None) for part in parts):
        raise ConfigError(
            f"item_group is a column of `items` and one of its values, such as ('seller_size', 'small') or "
            f"seller_size:small, not {given!r}."
        )
    return words[0], as_ids("item_group", words[1:])[0]
