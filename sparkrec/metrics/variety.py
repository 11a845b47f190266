"""Metrics of what each list shows, and of what a user could not have found alone."""

from sparkrec.metrics.kinds import NOT_NEGATIVE, Basis, Extra, MeanMetric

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
