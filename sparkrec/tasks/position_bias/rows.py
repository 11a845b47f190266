"""What an estimate of position bias says of its log, beside the estimates themselves."""

from typing import TypedDict, cast

from sparkrec.findings.findings import Findings

DETAILS = "position_bias"


class PositionBiasDetails(TypedDict):
    """`unit` is what the intervals take to be independent: a user, a request or a row.

    `explained_by_item` is the share of the positions' variance that the items explain beyond chance. It is near 0 in a
    shuffled log, and None where the log has no items or too few rows to tell.
    """

    unit: str
    rows_without_position: int
    rows_without_click: int
    explained_by_item: float | None


def details_of(findings: Findings) -> PositionBiasDetails | None:
    return cast(PositionBiasDetails | None, findings.details.get(DETAILS))
