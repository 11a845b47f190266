"""What each count in a result's diagnostics means."""

from typing import Annotated, TypedDict

from sparkrec.findings.table import Table

Diagnostics = dict[str, dict[str, int]]


class DiagnosticRow(TypedDict):
    model: Annotated[str, "The model or baseline"]
    diagnostic: Annotated[str, "What was counted, such as users_without_list"]
    value: Annotated[float | None, "The count; for an off-policy estimate's weights, their size"]


DIAGNOSTICS = Table("diagnostics", "Who and what was counted or left out", DiagnosticRow, ("model", "diagnostic"))

# Shown beside the scores wherever they are not zero. docs/who-counts.md has the totals that a run also stores.
CASES = {
    "users_without_list": "users without a list, scored 0",
    "users_with_empty_list": "of those, users whose list is there but empty",
    "users_without_truth": "users with a list but nothing relevant, left out",
    "users_outside_population": "users outside the chosen population, left out",
    "users_with_nothing_relevant": "users with nothing relevant, scored 0",
    "requests_without_list": "requests without a list, scored 0",
    "requests_with_empty_list": "of those, requests whose list is there but empty",
    "requests_without_truth": "requests with nothing relevant, left out",
    "requests_with_nothing_relevant": "requests with nothing relevant, scored 0",
    "requests_outside_population": "requests outside the chosen population, left out",
    "unanswered_requests": "requests in the truth that no model answered",
    "requests_not_logged": "requests in the truth that no model answered, left out",
    "users_without_request": "users in the truth who made no request, left out",
    "requests_unfinished": "requests whose window ends after the last event, left out",
    "requests_without_time": "requests without a time, left out",
    "events_in_no_window": "events outside every request's window, left out",
    "events_without_time": "events without a time, left out",
    "rows_without_id": "recommendations without a user or item",
    "empty_slots": "slots in the top k without an item, each a miss",
    "rows_without_score": "recommendations without a score or rank, left out",
    "tied_hits": "relevant items whose place in a list was decided by a tie",
    "repeated_items": "repeats in the top k, each using up a slot",
    "extra_lists": "further lists of a user or request that has several, left out",
    "lists_starting_again": "lists whose ranks start again with another column's values, scored as one",
    "lists_out_of_order": "lists that an unused score column would put in a different order",
    "truth_rows_without_id": "truth rows without a user or item, left out",
    "truth_rows_without_relevance": "truth rows without a relevance, left out",
    "truth_rows_without_value": "relevant truth rows without a value, worth 0",
    "truth_negative_values": "relevant items whose values add up to less than 0, worth 0",
    "lists_of_zero_weight": "lists with a weight of 0, which add nothing to a mean",
    "truth_repeats": "repeats in the truth, counted once",
    "truth_values_added": "of those, repeats whose value was added to their item's",
    "truth_not_relevant": "truth items whose relevance is too low",
    "excluded_items": "items in the top k that are excluded or not candidates, removed",
    "short_lists": "lists with fewer distinct items than the largest k",
    "lists_left_short": "lists shorter than the largest k after that removal",
    "truth_rows_excluded": "truth rows that are excluded or not candidates, removed",
    "users_with_truth_excluded": "users with nothing relevant after that removal",
    "requests_with_truth_excluded": "requests with nothing relevant after that removal",
    "train_rows_without_id": "train rows without a user or item, left out",
    "items_outside_catalogue": "items shown that are not in the catalogue",
    "items_without_provider": "catalogue items without a provider, left out of the metrics of providers",
    "earlier_rows_unusable": "earlier recommendations without a user, an item or an order, left out",
    "earlier_extra_lists": "further earlier lists of a user who has several, left out",
    "added_hits": "relevant items that a stage holds and an earlier one lacks, not kept",
    "baskets_of_one_item": "baskets of a single item, left out",
    "truth_rows_without_basket": "truth rows without a basket, left out",
    "anchors_in_no_basket": "anchors that have a list but are in no basket, left out",
    "clicks_capped": "clicks whose weight was capped by max_weight",
    "rated_pairs": "pairs with a rating",
    "pairs_without_prediction": "of those, pairs without a prediction, left out",
    "positives": "scored pairs that are relevant (positives)",
    "negatives": "scored pairs that are not relevant (negatives)",
    "relevant_without_score": "relevant pairs without a score, left out of ROC",
    "scores_not_probabilities": "scores outside 0 to 1, so there is no log loss",
    "id_columns_converted": "id columns of another type than the truth's",
    "user_ids_nearly_matching": "user ids that match except for zeros, case or padding",
    "request_ids_nearly_matching": "request ids that match except for zeros, case or padding",
    "item_ids_nearly_matching": "item ids that match except for zeros, case or padding",
}

# These speak of scores at a cut-off, so a run with only rating error or ROC does not have them.
ONLY_FOR_LISTS = (
    "users_without_list",
    "users_with_empty_list",
    "users_without_truth",
    "requests_without_list",
    "requests_with_empty_list",
    "requests_without_truth",
    "tied_hits",
    "empty_slots",
    "lists_left_short",
    "lists_only_counted",
    "extra_lists",
    "lists_starting_again",
    "lists_out_of_order",
    "top_items",
    "top_items_seen",
)
