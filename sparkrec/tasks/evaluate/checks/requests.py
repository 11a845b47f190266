"""Refuses requests whose scores would mislead."""

from collections.abc import Sequence

from sparkrec.data.evidence import is_nearly_all, is_widespread
from sparkrec.errors import InputError
from sparkrec.findings.diagnostics import Diagnostics
from sparkrec.tasks.evaluate.prepare.models import GivenModel, Model
from sparkrec.tasks.evaluate.prepare.population import WhoCounts

# A model may have lost some requests, which score 0. Below this share, the logs are of different traffic.
_LEAST_SHARED = 0.9


def check_logs_meet(models: Sequence[Model], diagnostics: Diagnostics, population: WhoCounts) -> None:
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


def check_events_meet(counts: dict[str, int], events: int, truth_label: str) -> None:
    """Without a single event in a window there is no truth, and the usual message would blame the wrong thing."""
    if not counts.get("truth_rows"):
        raise InputError(
            f"{truth_label}: none of the {events:,} events falls in a finished window "
            "of its user. Check that both logs have the same user ids and time zone, or give a longer window."
        )


def check_users_have_requests(
    model: GivenModel, counts: dict[str, int], population: WhoCounts, truth_label: str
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
