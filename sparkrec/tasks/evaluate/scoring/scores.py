"""The frames and values that scoring hands to `summary.py`, which makes the result's tables of them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from pyspark.sql import DataFrame

from sparkrec.config.values import WHOLE_LIST
from sparkrec.engine.frames import Schema
from sparkrec.metrics.kinds import LIST_WEIGHT, WEIGHT_COLUMNS, GlobalMetric, MeanMetric
from sparkrec.records import EVERYONE
from sparkrec.stats.log_bias import Matches
from sparkrec.tasks.evaluate.rows import CurveRow

# The columns that say which list a row is about.
WHOSE = {"model": "The model's name", "user": "The user's id"}
REQUEST = {"request": "Where a user has several lists"}
SEGMENTS = {"segments": "Where there are any: an array of each `segment` and its `segment_value`"}
_K = {"k": "The cut-off; NULL for the whole list, and for metrics that have none"}
STORED_K = f"nullif(k, {WHOLE_LIST})"

# A row of the `LIST_SCORES` also has a column for each metric. A NULL there leaves the list out of that metric's mean.
LIST_SCORES = Schema(
    "model, scored list and k",
    {
        **WHOSE,
        **_K,
        "n_relevant": "How many items are relevant",
        "n_recommended": "How many items the list has within k",
        "hits": "How many of those are relevant",
    },
    optional=REQUEST | SEGMENTS | WEIGHT_COLUMNS,
)
OVERLAPS = Schema(
    "model other than the control, scored list and k",
    {
        **WHOSE,
        **_K,
        "jaccard": "Of the model's and the control's top k; NULL where neither has a list",
        "is_same": "Whether the two top k hold the same items in the same order",
    },
    optional=REQUEST | SEGMENTS,
)
PAIRS = Schema(
    "model, list, and item that the model scores or the truth has",
    {
        **WHOSE,
        "item": "The item's id",
        "score": "The model's score or predicted rating, if it gives one",
        "grade": "The truth's grade or rating, if it has one",
        "is_relevant": "Whether the grade is high enough",
    },
    optional=REQUEST,
)


def scores_sql(metrics: Iterable[MeanMetric]) -> list[str]:
    """Returns SQL for each metric's column, on rows that have the names which its formula reads."""
    return [f"{metric.per_user} AS {metric.column}" for metric in metrics]


@dataclass(frozen=True)
class ListScores:
    """The `LIST_SCORES` of some `metrics`, with those of the `WEIGHT_COLUMNS` that `weights` names.

    With `is_by_segment`, a list has one row for each of its segments.
    """

    rows: DataFrame
    metrics: tuple[MeanMetric, ...]
    weights: tuple[str, ...] = ()
    is_by_segment: bool = False

    @property
    def is_weighted(self) -> bool:
        return LIST_WEIGHT in self.weights

    @property
    def among_everyone(self) -> DataFrame:
        return self.rows.where(f"segments[0].segment = '{EVERYONE}'") if self.is_by_segment else self.rows


@dataclass(frozen=True)
class GlobalValue:
    """A metric that has one value for a whole model, such as coverage or AUC.

    A metric over scored pairs also has the number of those `pairs`, and their hash as `sample_id`.
    """

    model: str
    metric: GlobalMetric[Any]
    k: int | None
    value: float | None
    users: int
    pairs: int | None = None
    sample_id: int | None = None


@dataclass(frozen=True)
class Scores:
    """All the scores of an evaluation. Each kind of metric makes its own, and they are added together.

    Attributes:
        means: Each list's scores, which are still to be averaged.
        overall: The metrics that have one value for a model.
        overlaps: The `OVERLAPS` of each model with the control.
        ratings: Those `PAIRS` that have a grade, for rating error.
        curves: The points of the ROC curves.
        counts: Further diagnostics, by model.
        matches: How closely each model's lists match the truth, where that may be a log of what was shown.
    """

    means: tuple[ListScores, ...] = ()
    overall: tuple[GlobalValue, ...] = ()
    overlaps: DataFrame | None = None
    ratings: DataFrame | None = None
    curves: tuple[CurveRow, ...] = ()
    counts: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    matches: Matches = field(default_factory=dict)

    def __add__(self, other: "Scores") -> "Scores":
        return Scores(
            self.means + other.means,
            self.overall + other.overall,
            other.overlaps if self.overlaps is None else self.overlaps,
            other.ratings if self.ratings is None else self.ratings,
            self.curves + other.curves,
            {m: {**self.counts.get(m, {}), **other.counts.get(m, {})} for m in {*self.counts, *other.counts}},
            self.matches or other.matches,
        )
