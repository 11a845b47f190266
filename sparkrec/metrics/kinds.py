"""The three kinds of metric. A definition is whole: its words, its formula, and what must be built for it."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Generic, TypeVar

# A function of several per-user means, which it reads as attributes of its argument.
Formula = Callable[[Any], Any]
Totals = TypeVar("Totals")

NOT_NEGATIVE = (0.0, math.inf)


class Basis(Enum):
    """The rows that a metric is computed from. This settles which names its formula can use."""

    # `sparkrec.Metric` lists the names.
    HITS = auto()
    # `n_recommended`, the length of the list up to the greatest k.
    SERVICE = auto()
    # All of the truth's rows. A hit has `gain`, `weight`, `misses_above`, `n_misses` and `n_relevant`, and a list the
    # columns of the `JUDGED_LISTS`.
    JUDGED = auto()
    # `k`, `n_relevant`, `n_repeat` (relevant items that the user had in train), and the arrays `shown` (the top k),
    # `found` (the hits), `had` (in the user's train) and `popular` (that baseline's top k).
    HISTORY = auto()
    # `k` and the array `shown`. With their `Extra`: `is_commonest`, and `shown_earlier`, which may be NULL.
    LIST = auto()
    # An aggregate over the slots in the top k, of `had_by`, `total_users`, `most_had_by`, `in_head` and `is_unknown`
    # (an empty slot, or an id that the input `items` lacks).
    POPULARITY = auto()
    # An aggregate over the items in the top k, of `is_in_catalogue`.
    CATALOGUE = auto()
    # `described` (the items in the top k with a category or a vector), and the `squared_sum` of their unit vectors.
    # `unknown` counts the slots that are empty or hold an id that `items` lacks.
    LIKENESS = auto()
    # How often each item is shown: `ExposureTotals`.
    EXPOSURE = auto()
    # The pairs of user and item that have a rating.
    RATINGS = auto()
    # The pairs that have a score: `ScoreTotals`, or within one list `positives`, `negatives` and `right_order`.
    SCORES = auto()
    # The weighted rows of a log with propensities.
    LOG = auto()
    # Each user's sums over a log of business events.
    EVENTS = auto()


class Extra(Enum):
    """Work beyond a basis, which is done only where a metric asks for it."""

    EXPONENTIAL_GAINS = auto()
    POPULAR_LIST = auto()
    TOTAL_USERS = auto()
    PRECISION_AT_EVERY_SCORE = auto()
    COMMONEST_LIST = auto()
    EARLIER_LISTS = auto()
    # The `ExposureTotals` are over the items' providers.
    PROVIDERS = auto()


# These bases read the items of each list's top k, and nothing of the truth.
OF_TOP_ITEMS = (Basis.LIST, Basis.POPULARITY, Basis.CATALOGUE, Basis.LIKENESS, Basis.EXPOSURE)
_OF_TRUTH = re.compile(r"\b(hits|found|n_relevant|n_repeat|ideal_dcg\w*)\b", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Definition:
    """One name for one formula. Help, the manual and the stored columns all follow from these fields.

    `needs` names optional inputs, any one of which will do. The true value lies within `bounds`. A `symptom` says in
    plain words what is wrong with lists that score too badly. Without `has_direction`, nobody has said whether more is
    better, so a change is only called higher or lower.
    """

    name: str
    meaning: str
    formula: str
    basis: Basis
    extras: tuple[Extra, ...] = ()
    needs: tuple[str, ...] = ()
    same_as: str = ""
    lower_is_better: bool = False
    has_direction: bool = True
    bounds: tuple[float, float] = (0.0, 1.0)
    divides_by_k: bool = False
    symptom: str = ""

    @property
    def needs_truth(self) -> bool:
        return self.basis not in (Basis.SERVICE, *OF_TOP_ITEMS)

    @property
    def reads_lists(self) -> bool:
        return self.basis not in (Basis.RATINGS, Basis.SCORES, Basis.LOG)

    @property
    def denominator_noun(self) -> str:
        """What the figure is divided by where users do not weigh alike, as a message calls it."""
        return {Basis.RATINGS: "rated pairs", Basis.EVENTS: "denominator"}.get(self.basis, "requests")

    @property
    def has_cutoff(self) -> bool:
        return self.reads_lists and self.basis is not Basis.SERVICE

    @property
    def has_segments(self) -> bool:
        """Whether users can be told apart in the value, which segments and intervals both need."""
        return True

    @property
    def counts_hits(self) -> bool:
        """Whether the value depends on which of a list's items are relevant."""
        return False


@dataclass(frozen=True, kw_only=True)
class MeanMetric(Definition):
    """The mean of a score that each list gets. `per_user` is that score as SQL; where it is NULL, the list is left out.

    `per_hit` is summed over the list's hits, and stands in `per_user` as `{total}`.
    """

    per_user: str
    per_hit: str | None = None
    basis: Basis = Basis.HITS
    column_name: str | None = None
    is_own: bool = False

    @property
    def needs_truth(self) -> bool:
        if self.is_own or self.basis is Basis.HISTORY:
            return bool(self.per_hit or _OF_TRUTH.search(self.per_user))
        return super().needs_truth

    @property
    def column(self) -> str:
        """The column that holds each list's score."""
        return self.column_name or self.name

    @property
    def counts_hits(self) -> bool:
        return bool(self.per_hit or re.search(r"\b(hits|found)\b", self.per_user, re.IGNORECASE))

    @property
    def is_stored_per_user(self) -> bool:
        """Whether a user has a list is already told by `n_recommended`."""
        return self.basis is not Basis.SERVICE


@dataclass(frozen=True, kw_only=True)
class RatioMetric(Definition):
    """A function `of_sums` that are taken per user, such as all squared errors over all pairs.

    `loss` names the sum by which a user counts as a win or a loss. With `needs_varied_ratings`, the metric has no
    value where all ratings are equal.
    """

    of_sums: Formula
    loss: str
    basis: Basis = Basis.RATINGS
    needs_varied_ratings: bool = False


@dataclass(frozen=True, kw_only=True)
class GlobalMetric(Definition, Generic[Totals]):
    """One value for all users together, as a function `of_totals`; None where it is undefined.

    `users_of` gives the number of users that the value is over.
    """

    of_totals: Callable[[Totals], float | None]
    users_of: Callable[[Totals], int]

    @property
    def has_segments(self) -> bool:
        return False
