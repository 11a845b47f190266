"""Metrics of whether lists are fit to be served: full, in stock, each user's own, and steady."""

from sparkrec.metrics.kinds import Basis, Extra, MeanMetric

SOUNDNESS_METRICS = (
    MeanMetric(
        name="fill_rate",
        meaning="The share of the k slots that hold an item.",
        formula="distinct items in the top k / k; 0 without a list",
        basis=Basis.LIST,
        per_user="size(shown) / k",
        divides_by_k=True,
        symptom="lists are short or missing",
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
        extras=(Extra.EARLIER_LISTS,),
        needs=("earlier",),
        lower_is_better=True,
        symptom="much of each list has changed",
    ),
)
