"""What `compare` found: how the scores moved between two runs, and why."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, TypedDict

from sparkrec.findings.findings import Difference, Figure
from sparkrec.records import having

Cause = Literal["users_left", "users_joined", "lost_list", "gained_list", "same_service"]


class FigureRow(TypedDict):
    model: Annotated[str, "The model or baseline, by its name in the later run"]
    metric: Annotated[str, "The metric's name"]
    k: Annotated[int | None, "The cut-off; NULL for a metric without one", "INT"]


class ChangeRow(FigureRow):
    earlier: Annotated[float | None, "The value in the earlier run"]
    later: Annotated[float | None, "The value in the later run"]
    change: Annotated[float | None, "The later value minus the earlier one"]
    relative_change: Annotated[float | None, "The change as a share of the earlier value, if that is above 0"]
    users_in_both: Annotated[int | None, "The users with a score in both runs; NULL without per-user rows"]
    paired_change: Annotated[float | None, "The change for those users"]
    ci_low: Annotated[float | None, "The lower end of the 95% interval of the paired change"]
    ci_high: Annotated[float | None, "The upper end of the 95% interval of the paired change"]
    p_value: Annotated[
        float | None, "The two-sided p-value: the chance of a paired change this large if nothing had changed"
    ]


class PartRow(FigureRow):
    cause: Annotated[str, "users_left, users_joined, lost_list, gained_list or same_service"]
    users: Annotated[int, "The users whom the cause is about"]
    contribution: Annotated[float, "Its part of the change. A figure's five parts add up to the change."]


class SegmentRow(FigureRow):
    segment: Annotated[str, "The column that defines the segment"]
    segment_value: Annotated[str, "The segment's value"]
    earlier: Annotated[float | None, "The value in the earlier run"]
    later: Annotated[float | None, "The value in the later run"]
    earlier_share: Annotated[float, "The share of the earlier run's users, or requests, that had this value"]
    later_share: Annotated[float, "The share of the later run's users, or requests, that had this value"]
    mix: Annotated[float | None, "The part of the change that is due to the segment's share changing"]
    within: Annotated[float | None, "The part of the change that is due to the segment's score changing"]


class SizePart(TypedDict):
    """A size that changed, as a mean per list in both runs, and the most of a figure's change that it can explain.

    The `cause` is "truth" for the number of relevant items, or "length" for the list's length up to k.
    """

    cause: str
    earlier: float
    later: float
    contribution: float


@dataclass(frozen=True)
class Explanation:
    """All that `compare` says of two runs, whose ids are `earlier` and `later` where they are stored.

    The `sentence` is about the `headline`. `shown` leaves out the cut-offs that only a sweep has. `missing` says in
    sentences what could not be worked out, and why. `sizes` are of the headline, and part of its `same_service`.
    """

    earlier: str
    later: str
    is_comparable: bool
    headline: Figure
    shown: list[Figure]
    sentence: str
    summary: dict[Figure, ChangeRow]
    parts: dict[Figure, list[PartRow]]
    segments: dict[Figure, list[SegmentRow]]
    differences: list[Difference]
    missing: list[str]
    sizes: list[SizePart]
    is_within_chance: bool


def moved(row: SegmentRow) -> float:
    """How much one segment value has to do with the change."""
    if row["mix"] is not None and row["within"] is not None:
        return abs(row["mix"]) + abs(row["within"])
    return (
        0.0
        if row["earlier"] is None or row["later"] is None
        else abs(row["later"] - row["earlier"]) * row["later_share"]
    )


def mix_of(rows: Sequence[SegmentRow], segment: str) -> float:
    return sum(row["mix"] or 0 for row in having(rows, segment=segment))


def within_of(rows: Sequence[SegmentRow], segment: str) -> float:
    return sum(row["within"] or 0 for row in having(rows, segment=segment))
