"""Counts who and what went into the scores, and refuses input whose scores would mislead."""

from pyspark.sql import DataFrame

from sparkrec.errors import InputError
from sparkrec.findings.diagnostics import Diagnostics
from sparkrec.scoring.hits import user_rows
from sparkrec.scoring.ordering import LIST_COUNTS
from sparkrec.scoring.relevant import TRUTH_COUNTS
from sparkrec.spark.frames import aggregate, to_records

# With fewer users, many repeats may be a small example and not a request log.
_REQUEST_LOG_USERS = 100
_REQUEST_LOG_REPEATS = 0.25

_USER_COUNTS = {
    "users": "counts",
    "users_served": "counts AND length > 0",
    "users_without_list": "counts AND length = 0",
    "users_with_empty_list": "counts AND length = 0 AND rows IS NOT NULL",
    "users_without_truth": "length > 0 AND n_relevant = 0",
    "users_outside_population": "n_relevant > 0 AND NOT counts",
    "users_with_list": "length > 0",
    "users_in_both": "rows IS NOT NULL AND truth_rows IS NOT NULL",
    "users_with_truth_excluded": "truth_rows_excluded > 0 AND n_relevant = 0",
}
_SEEN_COUNTS = (
    "sum(if(counts, size(array_distinct(top)), 0)) AS top_items",
    "sum(if(counts, size(had), 0)) AS top_items_seen",
)


def count_cases(hits: DataFrame, max_k: int) -> Diagnostics:
    counted = aggregate(
        user_rows(hits),
        ["model"],
        f"count_if(excluded_items > 0 AND length < {max_k}) AS lists_left_short",
        *(_SEEN_COUNTS if "had" in hits.columns else ()),
        *(f"count_if({condition}) AS {name}" for name, condition in _USER_COUNTS.items()),
        *(f"coalesce(sum({name}), 0) AS {name}" for name in (*LIST_COUNTS, *TRUTH_COUNTS)),
    )
    return {row.pop("model"): row for row in to_records(counted)}


def usable_rows(counts: dict[str, int]) -> int:
    return counts["rows"] - counts["rows_without_id"] - counts["rows_without_score"]


def check_not_empty(counts: dict[str, int] | None, label: str, truth_label: str) -> None:
    if not counts or not counts["truth_rows"]:
        raise InputError(f"{truth_label}: there are no rows. Check the source and its row filter.")
    if not counts["rows"]:
        raise InputError(f"{label}: there are no recommendations. Check the source and its row filter.")
    if not usable_rows(counts):
        raise InputError(
            f"{label}: none of the {counts['rows']:,} rows can be used: {counts['rows_without_id']:,} lack a "
            f"user or an item, and {counts['rows_without_score']:,} a score or a rank. Check the column names."
        )
    if not counts["users"] + counts["users_outside_population"]:
        raise InputError(
            f"{truth_label}: none of the {counts['truth_rows']:,} rows is relevant: "
            f"{counts['truth_rows_without_id']:,} lack a user or an item, {counts['truth_rows_excluded']:,} "
            "are excluded, and the others lack a high enough relevance. Check the column names and the threshold."
        )


def check_one_list_each(counts: dict[str, int], label: str) -> None:
    repeats, rows = counts["repeated_items"], usable_rows(counts) - counts["excluded_items"]
    if counts["users_with_list"] >= _REQUEST_LOG_USERS and repeats > _REQUEST_LOG_REPEATS * rows:
        raise InputError(
            f"{label}: {repeats:,} of {rows:,} rows repeat an item for their user, so users seem to have "
            "several lists each, as in a request log. Merging them gives a false low score. Keep one list "
            "per user, for example the latest, or name the column that tells models apart as `model`."
        )


def check_population(counts: dict[str, int]) -> None:
    if not counts["users"]:
        raise InputError(
            f"The population is empty: none of the {counts['users_outside_population']:,} users with a "
            "relevant item is in it. Check `population` and its user ids."
        )
