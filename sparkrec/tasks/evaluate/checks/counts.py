"""Counts the users, requests and rows behind the scores, and refuses input that leaves nothing to score."""

from collections.abc import Mapping, Sequence

from sparkrec.config.values import WHOLE_LIST
from sparkrec.data.ids import Keys
from sparkrec.data.questions import is_nearly_all, is_widespread
from sparkrec.engine.frames import aggregate
from sparkrec.errors import InputError
from sparkrec.findings.diagnostics import Diagnostics
from sparkrec.metrics.kinds import LIST_WEIGHT
from sparkrec.tasks.evaluate.inputs.align import Aligned, GivenModel, Model, ScoredUsers
from sparkrec.tasks.evaluate.scoring.hits import LIST_COUNTS, TRUTH_COUNTS, VALUE_COUNTS, Hits, distinct_items_sql

# Without truth, these counts have no meaning.
_OF_TRUTH = ("_without_truth", "_with_nothing_relevant", "_in_both", "_with_truth_excluded")

# A model may have lost some requests, which score 0. Below this share, the logs are of different traffic.
_LEAST_SHARED = 0.9

# Counts that only the checks read.
FOR_CHECKS = (
    "lists_examined",
    "lists_of_several_items",
    "lists_with_repeats",
    "lists_with_extra",
    "lists_maybe_merged",
    "lists_cut_short",
    "items_found",
    "items_beside_truth",
)

# Where users have several lists, these count requests, and are named so.
_UNIT_COUNTS = {
    "": "is_scored",
    "_served": "is_scored AND length > 0",
    "_without_list": "is_scored AND length = 0",
    "_with_empty_list": "is_scored AND length = 0 AND rows IS NOT NULL",
    "_without_truth": "length > 0 AND n_relevant = 0 AND NOT is_scored",
    "_with_nothing_relevant": "is_scored AND n_relevant = 0",
    "_outside_population": "n_relevant > 0 AND NOT is_scored AND {unit} IS NOT NULL",
    "_with_list": "length > 0",
    "_in_both": "rows IS NOT NULL AND truth_rows IS NOT NULL",
    "_with_truth_excluded": "truth_rows_excluded > 0 AND n_relevant = 0",
}
ONLY_WITH_TRUTH = (
    *(noun + case for noun in ("users", "requests") for case in _OF_TRUTH),
    *(*TRUTH_COUNTS, "tied_hits", "unanswered_requests", "id_columns_converted"),
)
_SEEN_COUNTS = {
    "top_items": f"if(is_scored, size({distinct_items_sql('top')}), 0)",
    "top_items_seen": "if(is_scored, size(had), 0)",
}


def case_conditions(hits: Hits, aligned: Aligned) -> dict[str, str]:
    """Returns, for each count of lists, the SQL condition on a row of `hits.lists`."""
    k = aligned.scope.k
    noun = unit_noun(hits.keys)
    conditions = {noun + case: condition.format(unit=hits.keys.unit[-1]) for case, condition in _UNIT_COUNTS.items()}

    def hint(name: str) -> str:
        return name if name in hits.kept else "false"

    # Below the top k, only as many items can be hits as the truth has left.
    misses_below = "greatest(n_usable - length - (n_relevant - n_found), 0)"
    conditions |= {
        "lists_only_counted": "length > 0 AND is_only_counted",
        "lists_examined": "length > 0 AND NOT is_only_counted",
        "lists_of_several_items": "n_usable > 1 AND NOT is_only_counted",
        "lists_with_repeats": f"repeated_items > 0 OR {hint('may_repeat')}",
        "lists_with_extra": "extra_lists > 0",
        "lists_maybe_merged": hint("may_be_merged"),
        "lists_out_of_order": hint("is_out_of_order"),
        "lists_cut_short": "is_short",
        "items_found": "n_found",
        "items_beside_truth": f"if(n_relevant > 0, length - repeated_items + {misses_below}, 0)",
    }
    if aligned.truth.is_roster:
        conditions[f"{noun}_outside_population"] = "length > 0 AND NOT is_scored"
        if k != WHOLE_LIST:
            conditions["short_lists"] = f"is_scored AND length > 0 AND length - repeated_items - empty_slots < {k}"
    if k != WHOLE_LIST:
        conditions["lists_left_short"] = f"excluded_items > 0 AND length < {k}"
    if LIST_WEIGHT in hits.kept:
        conditions["lists_of_zero_weight"] = f"is_scored AND {LIST_WEIGHT} = 0"
    if logs := sum(model.is_logged for model in aligned.models):
        conditions |= {
            "requests_logged": "rows IS NOT NULL AND user IS NOT NULL",
            "requests_in_every_log": f"logged_by = {logs} AND user IS NOT NULL",
            "unanswered_requests": "NOT is_answered AND n_relevant > 0 AND request IS NOT NULL",
            "users_without_request": f"{aligned.truth.is_due_sql} AND request IS NULL",
        }
    return conditions


def count_cases(hits: Hits, aligned: Aligned, further: Mapping[str, str]) -> Diagnostics:
    """Counts every case for each model, in one query. `further` has the SQL of more sums over the lists."""
    conditions = case_conditions(hits, aligned)
    of_list = {name: f"int({condition})" for name, condition in conditions.items()}
    of_list |= {name: name for name in (*LIST_COUNTS, *TRUTH_COUNTS)} | (_SEEN_COUNTS if "had" in hits.kept else {})
    of_list |= {name: name for name in VALUE_COUNTS if name in hits.kept}
    sums, lists = {**of_list, **further, "tied_hits": "if(is_scored, tied_hits, 0)"}, hits.lists
    if hits.keys.request:
        lists = aggregate(lists, ["model", "user"], *(f"sum({value}) AS {name}" for name, value in sums.items()))
        of_users = {f"users{case}": f"int(requests{case} > 0)" for case in ("", "_served", "_with_list")}
        sums = of_users | {name: name for name in sums}
    counted = aggregate(lists, ["model"], *(f"coalesce(sum({value}), 0) AS {name}" for name, value in sums.items()))
    return {row[0]: dict(zip(sums, row[1:], strict=True)) for row in counted.collect()}


def unit_noun(keys: Keys) -> str:
    """What gets a score, as the diagnostics call it."""
    return "requests" if keys.request else "users"


def usable_rows(counts: dict[str, int]) -> int:
    return counts["rows"] - counts["rows_without_id"] - counts["rows_without_score"]


def check_has_lists(counts: dict[str, int] | None, label: str) -> None:
    if not counts or not counts["rows"]:
        raise InputError(f"{label}: there are no recommendations. Check the source and its row filter.")
    if not usable_rows(counts):
        raise InputError(
            f"{label}: none of the {counts['rows']:,} rows can be used: {counts['rows_without_id']:,} lack a "
            f"user or an item, and {counts['rows_without_score']:,} a score or a rank. Check the column names."
        )


def check_anyone_is_due(counts: dict[str, int]) -> None:
    if not counts["users"]:
        raise InputError("The population has no user whose lists could be scored. Check `population` and its user ids.")


def check_not_empty(counts: dict[str, int] | None, label: str, truth_label: str) -> None:
    if not counts or not counts["truth_rows"]:
        raise InputError(f"{truth_label}: there are no rows. Check the source and its row filter.")
    check_has_lists(counts, label)
    left_out = ("users_outside_population", "requests_outside_population", "users_without_request")
    if not counts["users"] + sum(counts.get(case, 0) for case in left_out):
        raise InputError(
            f"{truth_label}: none of the {counts['truth_rows']:,} rows is relevant: "
            f"{counts['truth_rows_without_id']:,} lack a user or an item, {counts['truth_rows_excluded']:,} "
            "are excluded, and the others lack a high enough relevance. Check the column names and the threshold."
        )


def check_population(counts: dict[str, int], noun: str) -> None:
    with_truth = counts[noun] + counts[f"{noun}_outside_population"]
    if counts.get("unanswered_requests", 0) >= with_truth:
        raise InputError("No model has logged any request that has a relevant item. Check the ids in both inputs.")
    if not counts["users"]:
        raise InputError(
            f"The population is empty: none of the {counts[f'{noun}_outside_population']:,} {noun} with a "
            "relevant item is in it. Check `population` and its user ids."
        )
    if counts.get("lists_of_zero_weight") == counts[noun]:
        raise InputError(f"All {counts[noun]:,} scored {noun} have a weight of 0, so none counts. Check that column.")


def check_logs_overlap(models: Sequence[Model], diagnostics: Diagnostics, population: ScoredUsers) -> None:
    logged = sorted(
        (model for model in models if model.is_logged), key=lambda m: diagnostics[m.name]["requests_logged"]
    )
    if len(logged) < 2:
        return
    counts = diagnostics[logged[0].name]
    shared, fewest = counts["requests_in_every_log"], counts["requests_logged"]
    if shared >= _LEAST_SHARED * fewest or (shared and population.is_served_only):
        return
    raise InputError(
        f"The models were logged on different requests, as in an A/B test: {shared:,} of the {fewest:,} requests of "
        f"{logged[0].name} are in every model's log. They cannot be compared request by request, and scoring the "
        "others as 0 would be wrong. Evaluate each model in a run of its own, and compare the arms with "
        "`sparkrec impact`; or let every model answer the same requests"
        + ("; or count only the shared ones (population='served')." if shared else ".")
        + " If the ids only label each user's one list, give Columns(request=None) or --columns request=."
    )


def check_events_overlap(counts: dict[str, int], events: int, truth_label: str) -> None:
    """Without a single event in a window there is no truth, and the usual message would blame the wrong thing."""
    if not counts.get("truth_rows"):
        raise InputError(
            f"{truth_label}: none of the {events:,} events falls in a finished window "
            "of its user. Check that both logs have the same user ids and time zone, or give a longer window."
        )


def check_users_have_requests(
    model: GivenModel, counts: dict[str, int], population: ScoredUsers, truth_label: str
) -> None:
    """An id that only labels each user's one list would drop the users without a list, who should score 0."""
    layout, missing = model.layout, counts.get("users_without_request", 0)
    if not layout.request or layout.is_request_named or population.is_served_only:
        return
    has_one_each = is_nearly_all(counts["users_with_list"], counts["requests_with_list"])
    if has_one_each and is_widespread(missing, missing + counts["users"]):
        given, name = layout.input, layout.request.name
        raise InputError(
            f"{model.label}: nearly every user has one {name!r}, and {missing:,} users in {truth_label} have "
            f"none. If each of them should have had a list and scores 0, give {given.answer('request', None)}. If they "
            f"made no request and are left out, give {given.answer('request', name)}."
        )
