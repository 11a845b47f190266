"""The measures of business effect. Each is a ratio of two sums over users."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Measure:
    """`needs` names columns and kinds of event; `comparisons` says where the measure has a meaning."""

    name: str
    meaning: str
    numerator: str
    denominator: str
    needs: tuple[str, ...]
    comparisons: tuple[str, ...]
    is_share: bool = False

    @property
    def formula(self) -> str:
        return f"{self.numerator} / {self.denominator}".replace("_", " ")


_GROUPS = ("overall", "arms", "launch")
_RATES = (*_GROUPS, "placement")
_SHARES = ("overall", "period")

MEASURES = {
    measure.name: measure
    for measure in (
        Measure(
            "click_through_rate",
            "Clicks per impression.",
            "clicks",
            "impressions",
            ("click", "impression"),
            _RATES,
            True,
        ),
        Measure(
            "interest_rate",
            "Interest actions, such as a zoom or a wish, per impression.",
            "interest_actions",
            "impressions",
            ("interest", "impression"),
            _RATES,
            True,
        ),
        Measure(
            "conversion_rate",
            "Purchases per impression.",
            "purchases",
            "impressions",
            ("purchase", "impression"),
            _RATES,
            True,
        ),
        Measure(
            "purchases_per_click", "Purchases per click.", "purchases", "clicks", ("purchase", "click"), _RATES, True
        ),
        Measure(
            "unit_share",
            "The share of the units sold that came through a recommendation.",
            "recommended_units",
            "units",
            ("purchase", "recommended"),
            _SHARES,
            True,
        ),
        Measure(
            "revenue_share",
            "The share of the revenue that came through a recommendation.",
            "recommended_revenue",
            "revenue",
            ("purchase", "recommended", "revenue"),
            _SHARES,
            True,
        ),
        Measure(
            "revenue_per_user", "Revenue per user with any event.", "revenue", "users", ("purchase", "revenue"), _GROUPS
        ),
        Measure(
            "items_per_visit",
            "Distinct items viewed or clicked in a visit.",
            "items_viewed",
            "visits",
            ("view", "visit"),
            _GROUPS,
        ),
        Measure(
            "items_per_order", "Units bought in one order.", "ordered_units", "orders", ("purchase", "order"), _GROUPS
        ),
    )
}
