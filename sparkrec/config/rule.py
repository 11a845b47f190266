"""A rule of the gate."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from sparkrec.config.columns import fold_name
from sparkrec.config.values import as_ids, as_list, check_number, check_whole
from sparkrec.errors import ConfigError, suggest
from sparkrec.metrics.kinds import Definition
from sparkrec.metrics.registry import ALL
from sparkrec.records import EVERYONE

MIN_USERS = 30
PREVIOUS = "previous"
AGAINST = ("control", PREVIOUS)
IF_UNSURE = ("inconclusive", "pass")

_LIMITS = ("at_least", "at_most", "max_drop", "max_rise")
_AN_ITEM_GROUP = "a column of `items` and one of its values, such as ('seller_size', 'small') or seller_size:small"
_A_SEGMENT = "a segment's name, or that name and one of its values, such as ('history', '0') or {history: 0}"


class Unsaid(str):
    """An `if_unsure` that the user did not choose, and that a task may therefore change."""


@dataclass
class Rule:
    """A condition for shipping, on a `metric` such as "ndcg@10".

    It takes one of `at_least`, `at_most`, `max_drop` and `max_rise`. `max_drop` is the share by which the model may be
    worse than the control, and `max_rise` the share by which its figure may be higher, as for a bounce rate. Without a
    `model`, the rule applies to every model except the baselines and the control.

    It is judged for each value of the `segments` that has `min_users` users or more. A pair among them, such as
    ("history", "0"), names one value of a segment. The rule is inconclusive if that value is absent or too small.

    A proven loss stops a release. `if_unsure` decides what happens when the confidence interval includes the limit.
    With "inconclusive", the release is stopped. With "pass", the figure passes, unless it misses the limit and a total
    loss cannot be ruled out. A figure that is missing, leaves out too much or cannot be compared never passes.

    With `against="previous"`, the share is measured from the model's own mean over the last 28 accepted runs, weighted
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
    segments: list[str | tuple[str, str]] = field(default_factory=lambda: [EVERYONE])
    min_users: int = MIN_USERS
    if_unsure: str | None = None
    against: str = AGAINST[0]
    item_group: tuple[str, str] | None = None
    max_rise: float | None = None

    def __post_init__(self) -> None:
        name, _, k = (part.strip() for part in str(self.metric).lower().partition("@"))
        cutoffs = {str(given).lower() for given in (k, self.k) if given not in (None, "")}
        if len(cutoffs) > 1 or not all(given.isdecimal() or given == ALL for given in cutoffs):
            raise ConfigError(f"A rule's metric is written like ndcg@10, with one k, not {self.metric!r}.")
        self.metric, self.k = name, next((given if given == ALL else int(given) for given in cutoffs), None)
        self.segments = [_segment(each) for each in as_list(self.segments)] or [EVERYONE]
        self.item_group = None if self.item_group is None else _pair("item_group", self.item_group, _AN_ITEM_GROUP)
        if self.item_group and self.segments != [EVERYONE]:
            raise ConfigError(
                f"The rule on {name} has an item_group, which cannot be broken down by segment. Remove `segments`."
            )
        if sum(getattr(self, limit) is not None for limit in _LIMITS) != 1:
            raise ConfigError(f"The rule on {name} needs exactly one of at_least, at_most, max_drop and max_rise.")
        check_number(self.kind, getattr(self, self.kind))
        check_whole("min_users", self.min_users)
        if self.if_unsure is None:
            # Nights differ by chance, so proof of no loss would be lacking on many a good one.
            self.if_unsure = Unsaid("pass" if self.against == PREVIOUS else "inconclusive")
        if self.if_unsure not in IF_UNSURE:
            raise ConfigError(f"if_unsure cannot be {self.if_unsure!r}. {suggest(str(self.if_unsure), IF_UNSURE)}")
        if self.against not in AGAINST:
            raise ConfigError(f"A rule cannot be against {self.against!r}. {suggest(str(self.against), AGAINST)}")
        if self.against == PREVIOUS and self.margin is None:
            raise ConfigError(
                f"The rule on {name} is against the previous run, so it takes a max_drop or a max_rise, not a limit."
            )
        if abs(self.margin or 0) >= 1:
            raise ConfigError(f"{self.kind} is a share, such as 0.01 for 1%, so it cannot be {self.margin}.")

    @property
    def kind(self) -> str:
        """Which of at_least, at_most, max_drop and max_rise the rule has."""
        return next(limit for limit in _LIMITS if getattr(self, limit) is not None)

    @property
    def margin(self) -> float | None:
        """The `max_drop` or the `max_rise`. None for a rule with a fixed limit."""
        return self.max_rise if self.max_drop is None else self.max_drop

    @property
    def needs_control(self) -> bool:
        return self.margin is not None and self.against != PREVIOUS

    def is_floor(self, metric: Definition) -> bool:
        """True if the rule stops a figure that is too low, and not one that is too high."""
        return self.at_least is not None or (self.max_drop is not None and not metric.lower_is_better)

    @property
    def segment_names(self) -> list[str]:
        """Each segment that the rule names, as a whole or by one of its values."""
        names = (each if isinstance(each, str) else each[0] for each in self.segments)
        return list({fold_name(name): name for name in names}.values())

    def without_segment(self, segment: str) -> "Rule":
        """The rule for its other segments, or for everyone if it has no other."""
        kept = [each for each in self.segments if fold_name(each if isinstance(each, str) else each[0]) != segment]
        return replace(self, segments=kept)

    def named_values(self, segment: str) -> list[str]:
        """The values of this segment that the rule names one by one."""
        pairs = (each for each in self.segments if not isinstance(each, str))
        return list(dict.fromkeys(value for name, value in pairs if fold_name(name) == fold_name(segment)))

    def covers(self, segment: str, value: str) -> bool:
        """True if the rule must hold for this value of this segment."""
        whole = (fold_name(each) for each in self.segments if isinstance(each, str))
        return fold_name(segment) in whole or value in self.named_values(segment)

    @property
    def of_items(self) -> str:
        """What follows the figure's name where the rule is on a group of items, such as " of seller_size small"."""
        return f" of {' '.join(self.item_group)}" if self.item_group else ""


def _segment(given: object) -> str | tuple[str, str]:
    """Text is always a segment's whole name, which may hold a colon, as ga:country does."""
    return given if isinstance(given, str) else _pair("Each of a rule's segments", given, _A_SEGMENT)


def _pair(what: str, given: object, expected: str) -> tuple[str, str]:
    """A column and one of its values, from a pair, a dict with one entry, or text such as seller_size:small."""
    parts = re.split("[:=]", given, maxsplit=1) if isinstance(given, str) else as_list(given)
    if isinstance(given, Mapping):
        parts = [part for entry in given.items() for part in entry]
    words = [str(part).lower() if isinstance(part, bool) else str(part).strip() for part in parts]
    if len(words) != 2 or not all(words) or any(isinstance(part, list | tuple | dict | None) for part in parts):
        raise ConfigError(f"{what} is {expected}, not {given!r}.")
    return words[0], as_ids(what, words[1:])[0]
