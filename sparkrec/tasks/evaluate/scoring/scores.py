"""What scoring hands to the analysis."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pyspark.sql import DataFrame

from sparkrec.metrics.kinds import GlobalMetric, MeanMetric
from sparkrec.tasks.evaluate.rows import CurveRow


@dataclass(frozen=True)
class ListScores:
    """`rows` has a row per `model`, unit and `k` (NULL for no cut-off), with `n_relevant`, `n_recommended`, `hits`,
    the `segments` where there are any, and each of the `metrics`' columns. A NULL score leaves the list out."""

    rows: DataFrame
    metrics: tuple[MeanMetric, ...]


@dataclass(frozen=True)
class GlobalValue:
    """A metric's one value for a model. One that is over scored pairs says over how many `pairs`, and has
    their hash as `sample_id`."""

    model: str
    metric: GlobalMetric[Any]
    k: int | None
    value: float | None
    users: int
    pairs: int | None = None
    sample_id: int | None = None


@dataclass(frozen=True)
class Scores:
    """`overlaps` has the `jaccard` of each other model's top `k` with the control's, by unit, with its `segments`.

    `ratings` has a row per `model`, unit and rated `item`, with the true `grade` and the predicted `score`, if any.
    `counts` are further diagnostics, by model.
    """

    means: tuple[ListScores, ...] = ()
    overall: tuple[GlobalValue, ...] = ()
    overlaps: DataFrame | None = None
    ratings: DataFrame | None = None
    curves: tuple[CurveRow, ...] = ()
    counts: Mapping[str, Mapping[str, int]] = field(default_factory=dict)

    def __add__(self, other: "Scores") -> "Scores":
        return Scores(
            self.means + other.means,
            self.overall + other.overall,
            other.overlaps if self.overlaps is None else self.overlaps,
            other.ratings if self.ratings is None else self.ratings,
            self.curves + other.curves,
            {m: {**self.counts.get(m, {}), **other.counts.get(m, {})} for m in {*self.counts, *other.counts}},
        )
