"""What each count in a result's diagnostics means."""

Diagnostics = dict[str, dict[str, int]]

# Shown beside the scores wherever they are not zero. docs/inputs.md has the totals that a run also stores.
CASES = {
    "users_without_list": "users without a list, scored 0",
    "users_with_empty_list": "of those, users whose list is there but empty",
    "users_without_truth": "users with a list but nothing relevant, left out",
    "users_outside_population": "users outside the chosen population, left out",
    "rows_without_id": "recommendations without a user or item, left out",
    "rows_without_score": "recommendations without a score or rank, left out",
    "tied_items": "items tied with an earlier one, ordered by id",
    "repeated_items": "repeats in a list, each using up a slot",
    "truth_rows_without_id": "truth rows without a user or item, left out",
    "truth_rows_without_relevance": "truth rows without a relevance, left out",
    "truth_repeats": "repeats in the truth, counted once",
    "truth_not_relevant": "truth items whose relevance is too low",
    "excluded_items": "recommendations of excluded items, taken out",
    "lists_left_short": "lists that this left shorter than the greatest k",
    "truth_rows_excluded": "truth rows of excluded items, taken out",
    "users_with_truth_excluded": "users whom this left with nothing relevant",
    "train_rows_without_id": "train rows without a user or item, left out",
    "items_outside_catalogue": "items shown that the catalogue lacks",
    "rated_pairs": "pairs with a rating",
    "pairs_without_prediction": "of those, pairs without a prediction, left out",
    "positives": "scored pairs that are relevant (positives)",
    "negatives": "scored pairs that are not (negatives)",
    "relevant_without_score": "relevant pairs without a score, left out of ROC",
    "id_columns_converted": "id columns of another type than the truth's",
    "user_ids_nearly_matching": "user ids that match but for zeros, case or padding",
    "item_ids_nearly_matching": "item ids that match but for zeros, case or padding",
}

# These speak of scores at a cut-off, so a run with only rating error or ROC does not have them.
ONLY_FOR_LISTS = (
    "users_without_list",
    "users_with_empty_list",
    "users_without_truth",
    "tied_items",
    "lists_left_short",
    "top_items",
    "top_items_seen",
)
