"""What a split counted."""

from typing import TypedDict, cast

from sparkrec.findings.findings import Findings
from sparkrec.tasks.split.config import StoredPlan

LEFT_OUT_OF_SPLIT = {
    "without_id": "no user or item",
    "without_request": "no request",
    "without_basket": "no basket",
    "without_time": "no time",
    "after_end": "at or after the end",
    "context": "between train and test",
    "short_history": "too short a history",
    "cold_user": "user not in train",
    "cold_item": "item not in train",
}


class PartSize(TypedDict):
    """A part's rows, and its distinct users and items."""

    rows: int
    users: int
    items: int


class SplitCounts(TypedDict):
    """The size of train, of test and of what is left out for each reason. An older run lacks some keys.

    Attributes:
        cold_users: Users in test but not in train; `cold_items` likewise.
        ties: Users, or requests, whose last train event and first test event have the same time and `order_by`.
        requests: The requests in test, where `last` split each request; otherwise 0.
        requests_without_context: Those of them with no event before their test events.
        users_with_later_train: Where `last` split each request, users with a train event after a test event.
    """

    train: PartSize
    test: PartSize
    without_id: PartSize
    without_request: PartSize
    without_basket: PartSize
    without_time: PartSize
    after_end: PartSize
    context: PartSize
    short_history: PartSize
    cold_user: PartSize
    cold_item: PartSize
    cold_users: int
    cold_items: int
    ties: int
    requests: int
    requests_without_context: int
    users_with_later_train: int
    plan: StoredPlan


def split_of(findings: Findings) -> SplitCounts | None:
    """None for a run that was given its truth."""
    return cast(SplitCounts | None, findings.details.get("split"))
