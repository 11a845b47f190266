"""The three kinds of metric. A definition is whole: its words, its formula, and what must be built for it."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from numbers import Real
from typing import Any, Generic, TypeVar

from sparkrec.errors import ConfigError

# A function of several per-user means, which it reads as attributes of its argument.
Formula = Callable[[Any], Any]
Totals = TypeVar("Totals")

NOT_NEGATIVE = (0.0, math.inf)
_OF_TRUTH = re.compile(r"\b(hits|found|n_relevant|n_repeat|ideal_dcg\w*)\b", re.IGNORECASE)

PER_HIT_NAMES = ("position", "hit_number", "gain", "gain_exp", "value", "n_relevant")
PER_USER_NAMES = ("k", "hits", "n_relevant", "n_recommended", "n_distinct", "ideal_dcg", "ideal_dcg_exp")
TOTAL = "{total}"

# These columns stand beside a list's scores, and say how much it counts in a mean.
LIST_WEIGHT, RELEVANT_VALUE = "list_weight", "relevant_value"
WEIGHT_COLUMNS = {
    LIST_WEIGHT: "With the role weight: how much the list counts; the mean over a user's requests",
    RELEVANT_VALUE: "For value_recall: the value of all relevant items; the mean over a user's requests",
}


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
    PREVIOUS_LISTS = auto()
    # The `ExposureTotals` are over the items' providers.
    PROVIDERS = auto()


# These bases read the items of each list's top k, and nothing of the truth.
OF_TOP_ITEMS = (Basis.LIST, Basis.POPULARITY, Basis.CATALOGUE, Basis.LIKENESS, Basis.EXPOSURE)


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

    @property
    def reads_value(self) -> bool:
        """Whether the metric needs the truth's role `value`."""
        return False


@dataclass(frozen=True, kw_only=True)
class MeanMetric(Definition):
    """The mean of a score that each list gets. `per_user` is that score as SQL; where it is NULL, the list is left out.

    `per_hit` is summed over the list's hits, and stands in `per_user` as `{total}`. A ratio of two sums is the mean of
    each list's own ratio, `weighted_by` the column that holds its denominator.
    """

    per_user: str
    per_hit: str | None = None
    basis: Basis = Basis.HITS
    column_name: str | None = None
    is_own: bool = False
    weighted_by: str | None = None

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
    def reads_value(self) -> bool:
        return re.search(r"\bvalue\b", self.per_hit or "", re.IGNORECASE) is not None

    def weights(self, is_weighted: bool) -> list[str]:
        """Returns the columns whose product is a list's weight in the mean, in a run that `is_weighted` or not."""
        return [*[LIST_WEIGHT] * is_weighted, *filter(None, [self.weighted_by])]

    def is_skewed(self, is_weighted: bool) -> bool:
        """Whether a few users may hold much of the figure, as with money, so that Student's t would be too sure."""
        return is_weighted or self.reads_value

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


@dataclass(frozen=True)
class Metric:
    """A ranking metric of your own, as Spark SQL expressions. It is treated like a built-in one.

    Args:
        name: Small letters, digits and underscores. It also names the metric's column in `user_metrics`.
        meaning: One sentence for the report's glossary.
        formula: The formula in words; by default the SQL.
        per_hit: What one hit in the top k is worth. It can use `position` (from 1), `hit_number` (from 1),
            `n_relevant`, and the item's `gain` and `gain_exp`, each as a share of the user's greatest. For revenue,
            use `value`: what the item is worth by the truth's column of that role.
        per_user: The user's score. It can use `{total}` (the sum of `per_hit`), `k`, `hits`, `n_relevant`,
            `n_recommended`, `n_distinct`, `ideal_dcg` and `ideal_dcg_exp`. It must give a number for every user,
            also for one without a list or a hit.
        lower_is_better: Whether a lower value is the better one.
        bounds: The lowest and the highest score that is possible, with None for no limit. With bounds, a segment
            in which all users score alike still gets an interval.

    >>> patient = sparkrec.Metric(
    ...     "patient", "Precision for a patient reader.", per_hit="pow(0.95, position - 1)", per_user="0.05 * {total}"
    ... )
    >>> lists = spark.sql("SELECT 1 AS user_id, array(7, 8) AS items")
    >>> truth = spark.sql("SELECT 1 AS user_id, 8 AS item_id")
    >>> round(sparkrec.evaluate(lists, truth, metrics=["ndcg", patient]).value("patient@10"), 4)
    0.0475
    """

    name: str
    meaning: str = ""
    formula: str = ""
    per_hit: str | None = None
    per_user: str = TOTAL
    lower_is_better: bool = False
    bounds: tuple[float | None, float | None] = (None, None)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not re.fullmatch("[a-z][a-z0-9_]{0,59}", self.name):
            raise ConfigError(
                "A metric's name must start with a letter and have up to 60 lower-case letters, digits and "
                f"underscores, not {self.name!r}."
            )
        about = f"The metric {self.name}"
        texts = (self.meaning, self.formula, self.per_user, "" if self.per_hit is None else self.per_hit)
        if not all(isinstance(text, str) for text in texts):
            raise ConfigError(f"{about}: meaning, formula, per_hit and per_user are text, the last two Spark SQL.")
        if bool(self.per_hit) != (TOTAL in self.per_user):
            raise ConfigError(f"{about}: {TOTAL} in per_user is the sum of per_hit. Give both, or neither.")
        # Spark would put an environment variable, perhaps a secret, in its place.
        if "${" in f"{self.per_hit} {self.per_user}":
            raise ConfigError(f"{about}: a formula cannot hold '${{', which Spark would expand.")
        if not isinstance(self.lower_is_better, bool):
            raise ConfigError(f"{about}: lower_is_better must be True or False, not {self.lower_is_better!r}.")
        ends = tuple(self.bounds) if isinstance(self.bounds, tuple | list) else ()
        if len(ends) != 2 or not all(end is None or isinstance(end, Real) for end in ends):
            raise ConfigError(f"{about}: bounds are two numbers, such as (0, 1), not {self.bounds!r}.")
        object.__setattr__(self, "bounds", tuple(None if end is None or math.isinf(end) else end for end in ends))
        low, high = self.definition().bounds
        if not low < high:
            raise ConfigError(f"{about}: the lower bound comes first, as in (0, 1), not {self.bounds!r}.")

    def definition(self) -> MeanMetric:
        """The metric as the engine takes it."""
        low, high = self.bounds
        as_sql = self.per_user.replace(TOTAL, f"(the sum of {self.per_hit} over the hits)")
        return MeanMetric(
            name=self.name,
            meaning=self.meaning or f"A metric of the job's own: {as_sql}.",
            formula=self.formula or as_sql,
            per_hit=self.per_hit or None,
            per_user=self.per_user,
            extras=(Extra.EXPONENTIAL_GAINS,),
            lower_is_better=self.lower_is_better,
            bounds=(-math.inf if low is None else float(low), math.inf if high is None else float(high)),
            divides_by_k=re.search(r"\bk\b", self.per_user, re.IGNORECASE) is not None,
            is_own=True,
        )
