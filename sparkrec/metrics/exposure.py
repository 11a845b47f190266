"""Metrics of how all lists together spread over the catalogue."""

import math
from dataclasses import dataclass

from sparkrec.metrics.kinds import NOT_NEGATIVE, Basis, Definition, Extra, GlobalMetric
from sparkrec.metrics.variety import CATALOGUE


@dataclass(frozen=True)
class ExposureTotals:
    """Sums over the items that one model shows in its top k, where an item's count is the lists that hold it.

    The same sums can be over providers. Then a provider's count is that of all its items.
    """

    catalogue_size: int
    # Users with a list, and those of them who count towards the means.
    users_with_list: int
    users_served: int
    # The lists that count towards the means, and the sum of the cosines of all ordered pairs of them.
    lists: int
    cosines: float = 0
    # Catalogue items shown, the sum of their counts, and the sum of (2i - n - 1) x count in ascending order.
    covered: float = 0
    listed_places: float = 0
    inequality: float = 0
    # Over all known items shown: the sum of the counts, that of count x log2(count), and the greatest count.
    places: float = 0
    concentration: float = 0
    most_shown: float = 0
    # The slots that are empty or hold an id that the input `items` lacks. And the sum, over all ordered pairs of lists,
    # of the greater of their two shares of such slots.
    unknown_places: float = 0
    unknown_overlap: float = 0


def _coverage(totals: ExposureTotals) -> float:
    return totals.covered / totals.catalogue_size


def _gini(totals: ExposureTotals) -> float | None:
    """An unknown slot counts for the item that is shown most."""
    size, places = totals.catalogue_size, totals.listed_places + totals.unknown_places
    return (totals.inequality + (size - 1) * totals.unknown_places) / (size * places) if places else None


def _entropy(totals: ExposureTotals) -> float | None:
    """An unknown slot counts for the item that is shown most."""
    places, most = totals.places + totals.unknown_places, totals.most_shown
    if not places:
        return None
    with_unknown = (most + totals.unknown_places) * math.log2(most + totals.unknown_places)
    return math.log2(places) - (totals.concentration - most * math.log2(most or 1) + with_unknown) / places


def _personalization(totals: ExposureTotals) -> float | None:
    """An unknown slot counts as shared with every other list."""
    lists = totals.lists
    return max(lists**2 - totals.cosines - totals.unknown_overlap, 0) / (lists * (lists - 1)) if lists > 1 else None


EXPOSURE_METRICS: tuple[GlobalMetric[ExposureTotals], ...] = (
    GlobalMetric(
        name="coverage",
        meaning="The share of the catalogue that is in anyone's top k.",
        formula="catalogue items shown / catalogue items, over every list that was served",
        basis=Basis.EXPOSURE,
        of_totals=_coverage,
        users_of=lambda totals: totals.users_with_list,
        needs=CATALOGUE,
    ),
    GlobalMetric(
        name="gini",
        meaning="How unequally the catalogue is shown: 0 if all items are shown equally often, near 1 if only a few "
        "are shown.",
        formula="sum of (2i - n - 1) x count over the n catalogue items' ascending counts, over n x their total",
        basis=Basis.EXPOSURE,
        of_totals=_gini,
        users_of=lambda totals: totals.users_with_list,
        needs=CATALOGUE,
        lower_is_better=True,
    ),
    GlobalMetric(
        name="entropy",
        meaning="How widely the lists spread over items. A rise of 1 is like showing twice as many items evenly.",
        formula="-sum of p x log2(p), where p is an item's share of all top-k places in every list that was served",
        basis=Basis.EXPOSURE,
        of_totals=_entropy,
        users_of=lambda totals: totals.users_with_list,
        bounds=NOT_NEGATIVE,
    ),
    GlobalMetric(
        name="personalization",
        meaning="How much users' lists differ: 0 if all get the same items, 1 if no two share any.",
        formula="1 - mean over pairs of users of (items in both top k) / sqrt(the product of their sizes)",
        basis=Basis.EXPOSURE,
        of_totals=_personalization,
        users_of=lambda totals: totals.users_served,
    ),
    GlobalMetric(
        name="provider_coverage",
        meaning="The share of the providers, such as sellers, that have an item in anyone's top k.",
        formula="providers with an item shown / providers in the input `items`, over every list that was served",
        basis=Basis.EXPOSURE,
        of_totals=_coverage,
        users_of=lambda totals: totals.users_with_list,
        extras=(Extra.PROVIDERS,),
        needs=("items",),
    ),
    GlobalMetric(
        name="provider_gini",
        meaning="How unequally the providers are shown: 0 if all are shown equally, near 1 if only a few are.",
        formula="gini over the providers in the input `items`, where a provider's count is that of all its items",
        basis=Basis.EXPOSURE,
        of_totals=_gini,
        users_of=lambda totals: totals.users_with_list,
        extras=(Extra.PROVIDERS,),
        needs=("items",),
        lower_is_better=True,
    ),
)

# Only a group of items has it, so it is not among the metrics that a job can ask for.
EXPOSURE_SHARE = Definition(
    name="exposure_share",
    meaning="A group of items' share of all items shown in the top k.",
    formula="the group's items in the top k / distinct items in the top k, each summed over the lists",
    basis=Basis.EXPOSURE,
)
