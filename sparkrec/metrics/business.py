"""The measures of business effect. Each is a ratio of two sums over users."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from sparkrec.metrics.kinds import NOT_NEGATIVE, Basis, Definition


@dataclass(frozen=True, kw_only=True)
class Measure(Definition):
    """A business measure: an arm's sum of the `numerator`, divided by its sum of the `denominator`.

    Its `needs` name the columns and kinds of event that the log must have.

    Attributes:
        event_count: The per-user count of the events that the numerator adds up. A bot or a shared guest id has a large
            share of those, and a big spender has not.
        nouns: What a message calls those events, and what it calls the denominator.
        comparisons: The comparisons in which the measure has a meaning.
        is_amount: Whether it is a user's total of money or of an outcome, which `cap` may cut.
    """

    numerator: str
    denominator: str
    event_count: str
    nouns: tuple[str, ...]
    comparisons: tuple[str, ...]
    is_share: bool = False
    is_amount: bool = False
    basis: Basis = Basis.EVENTS

    @property
    def denominator_noun(self) -> str:
        """The words for what one id may dominate."""
        return " or ".join(noun for noun in self.nouns if noun != USERS)

    @property
    def is_tested(self) -> bool:
        """Whether an experiment compares it."""
        return not {"arms", "interleaving"}.isdisjoint(self.comparisons)

    @property
    def reads_lists(self) -> bool:
        return False


# A user's sales are their orders, and their purchases that have no order.
USERS, SALES = "users", "sales"
REVENUE_PER_USER, PREFERENCE = "revenue_per_user", "preference"

_GROUPS = ("overall", "arms", "launch")
_RATES = (*_GROUPS, "placement")
_SHARES = ("overall", "period")


def _measure(name: str, meaning: str, ratio: str, needs: str, comparisons: tuple[str, ...], kind: str = "") -> Measure:
    numerator, denominator = ratio.split(" / ")
    event_count = SALES if "purchase" in needs else numerator
    return Measure(
        name=name,
        meaning=meaning,
        formula=ratio.replace("_", " "),
        numerator=numerator,
        denominator=denominator,
        event_count=event_count,
        nouns=(event_count.replace("_", " "), denominator.replace("_", " ")),
        needs=tuple(needs.split()),
        comparisons=comparisons,
        is_share=kind == "share",
        is_amount=kind == "amount",
        bounds=(-math.inf, math.inf) if kind == "amount" else NOT_NEGATIVE,
    )


def outcome_measure(column: str, place: int) -> Measure:
    """Makes the measure of a column that the user names. Its sums go by its `place`, so the name stays out of SQL."""
    meaning = f"The mean over users of their total in the column {column}."
    mean = _measure(column, meaning, f"outcome{place} / {USERS}", "", _GROUPS, "amount")
    return replace(mean, has_direction=False, event_count=f"outcome{place}_rows", nouns=(f"rows with {column}", USERS))


def ratio_measure(name: str, both: Sequence[str], columns: Sequence[str]) -> Measure:
    """Makes the measure of a numerator and a denominator, which are `both` among the user's `columns`.

    Each is added up over the rows that do not lack the other.
    """
    over, under = (f"outcome{columns.index(column)}" for column in both)
    mean = outcome_measure(both[0], columns.index(both[0]))
    return replace(
        mean,
        name=name,
        meaning=f"The sum of the column {both[0]}, divided by the sum of the column {both[1]}.",
        numerator=f"{over}_with_{under}",
        denominator=f"{under}_with_{over}",
        nouns=(mean.nouns[0], both[1]),
        is_amount=False,
    )


MEASURES = {
    measure.name: measure
    for measure in (
        _measure(
            "click_through_rate", "Clicks per impression.", "clicks / impressions", "click impression", _RATES, "share"
        ),
        _measure(
            "interest_rate",
            "Interest actions, such as a zoom or a wish, per impression.",
            "interest_actions / impressions",
            "interest impression",
            _RATES,
            "share",
        ),
        _measure(
            "conversion_rate",
            "Purchases per impression.",
            "purchases / impressions",
            "purchase impression",
            _RATES,
            "share",
        ),
        _measure(
            "purchases_per_click", "Purchases per click.", "purchases / clicks", "purchase click", _RATES, "share"
        ),
        _measure(
            "unit_share",
            "The share of the units sold that came through a recommendation.",
            "recommended_units / units",
            "purchase recommended",
            _SHARES,
            "share",
        ),
        _measure(
            "revenue_share",
            "The share of the revenue that came through a recommendation.",
            "recommended_revenue / revenue",
            "purchase recommended revenue",
            _SHARES,
            "share",
        ),
        _measure(
            REVENUE_PER_USER,
            "Revenue per user in the test. Without a test, it is per user with any event.",
            "revenue / users",
            "purchase revenue",
            _GROUPS,
            "amount",
        ),
        _measure(
            "buyer_share",
            "The share of the users who bought something.",
            "buyers / users",
            "purchase",
            _GROUPS,
            "share",
        ),
        _measure(
            "items_per_visit",
            "Distinct items viewed or clicked in a visit.",
            "items_viewed / visits",
            "view visit",
            _GROUPS,
        ),
        _measure("items_per_order", "Units bought in one order.", "ordered_units / orders", "purchase order", _GROUPS),
        _measure(
            PREFERENCE,
            "In interleaving, the share of users who clicked more of the new ranker's items. A tie counts half.",
            "users_won / users_with_a_click",
            "click team",
            ("interleaving",),
            "share",
        ),
    )
}
