"""Metrics of what the lists hold, beside their hits: variety, soundness, and spread over the catalogue."""

import math
from dataclasses import dataclass

from sparkrec.metrics.kinds import NOT_NEGATIVE, Basis, Definition, Extra, GlobalMetric, MeanMetric

# The share of the catalogue, most popular first, that is not the long tail.
HEAD_SHARE = 0.2

CATALOGUE = ("train", "items")

VARIETY_METRICS = (
    MeanMetric(
        name="novelty",
        meaning="How little known the recommended items are. A rise of 1 means that half as many users had them.",
        formula="mean over the top k of -log2(share of train users who had the item); a new item as if had by one",
        basis=Basis.POPULARITY,
        per_user="avg(if(is_unknown, 0D, log2(total_users / greatest(had_by, 1))))",
        extras=(Extra.TOTAL_USERS,),
        needs=CATALOGUE,
        bounds=NOT_NEGATIVE,
    ),
    MeanMetric(
        name="average_popularity",
        meaning="How many train users had a recommended item, on average.",
        formula="mean over the top k of the number of train users who had the item",
        basis=Basis.POPULARITY,
        per_user="avg(if(is_unknown, most_had_by, had_by))",
        needs=CATALOGUE,
        lower_is_better=True,
        bounds=NOT_NEGATIVE,
    ),
    MeanMetric(
        name="long_tail_share",
        meaning=f"The share of the top k from outside the most popular {HEAD_SHARE:.0%} of the catalogue.",
        formula=f"share of the top k that nobody had, or that at least {HEAD_SHARE:.0%} of the catalogue beats in "
        "popularity",
        basis=Basis.POPULARITY,
        per_user="avg(if(in_head OR is_unknown, 0D, 1D))",
        needs=CATALOGUE,
    ),
    MeanMetric(
        name="diversity",
        meaning="How unlike each other the items within one list are, by their categories or vectors.",
        formula="1 - mean cosine over pairs of items in the top k; with one category each, the share of pairs that "
        "differ",
        basis=Basis.LIKENESS,
        per_user="try_divide(described * described - squared_sum, (described + unknown) * (described + unknown - 1))",
        needs=("items",),
        bounds=(0.0, 2.0),
    ),
    MeanMetric(
        name="serendipity",
        meaning="The share of the k slots with a hit that is new to the user and that the `popular` baseline would not "
        "have shown.",
        formula="hits outside the user's train items and outside popular's top k / k",
        basis=Basis.HISTORY,
        per_user="size(array_except(array_except(array_intersect(shown, found), had), popular)) / k",
        extras=(Extra.POPULAR_LIST,),
        divides_by_k=True,
        needs=("train",),
    ),
    MeanMetric(
        name="recall_repeat",
        meaning="Recall of the items that the user had before. Users without such an item are left out.",
        formula="hits that the user had in train / relevant items that the user had in train",
        basis=Basis.HISTORY,
        per_user="try_divide(size(array_intersect(array_intersect(shown, found), had)), n_repeat)",
        needs=("train",),
    ),
    MeanMetric(
        name="recall_new",
        meaning="Recall of the items that are new to the user. Users without such an item are left out.",
        formula="hits that the user did not have in train / relevant items that the user did not have in train",
        basis=Basis.HISTORY,
        per_user="try_divide(size(array_except(array_intersect(shown, found), had)), n_relevant - n_repeat)",
        needs=("train",),
    ),
    MeanMetric(
        name="seen_share",
        meaning="The share of the top k that the user already had.",
        formula="items in the top k that the user had in train / distinct items in the top k",
        basis=Basis.HISTORY,
        per_user="try_divide(size(array_intersect(shown, had)), size(shown))",
        needs=("train",),
        lower_is_better=True,
    ),
)

SOUNDNESS_METRICS = (
    MeanMetric(
        name="fill_rate",
        meaning="The share of the k slots that hold an item.",
        formula="distinct items in the top k / k; 0 without a list",
        basis=Basis.LIST,
        per_user="size(shown) / k",
        divides_by_k=True,
        symptom="too few slots hold an item",
    ),
    MeanMetric(
        name="commonest_list_share",
        meaning="The share of the lists that hold the most common set of items, such as the bestsellers.",
        formula="lists whose top k, in any order, is the commonest in their segment / lists that are not empty",
        basis=Basis.LIST,
        per_user="double(is_commonest)",
        extras=(Extra.COMMONEST_LIST,),
        lower_is_better=True,
        symptom="many users get the same list, as in a fall-back to popular items",
    ),
    MeanMetric(
        name="unknown_item_share",
        meaning="The share of the top k that is not in the catalogue, such as items that are out of stock.",
        formula="slots in the top k that are empty or whose item the input `items` lacks / slots that are no repeat",
        basis=Basis.CATALOGUE,
        per_user="avg(if(is_in_catalogue, 0D, 1D))",
        needs=("items",),
        lower_is_better=True,
        symptom="lists hold items that are not in the catalogue",
    ),
    MeanMetric(
        name="churn",
        meaning="How much of a user's top k has changed since the earlier lists. Only users with both lists count.",
        formula="1 - items in both top k / distinct items in the longer of the two",
        basis=Basis.LIST,
        per_user="if(size(shown) > 0 AND size(shown_earlier) > 0, "
        "1 - size(array_intersect(shown, shown_earlier)) / greatest(size(shown), size(shown_earlier)), NULL)",
        extras=(Extra.PREVIOUS_LISTS,),
        needs=("earlier",),
        lower_is_better=True,
        symptom="much of each list has changed",
    ),
)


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
