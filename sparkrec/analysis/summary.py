"""Means over users, with their intervals, for everyone and for each segment."""

from collections.abc import Sequence

from pyspark.sql import DataFrame

from sparkrec.analysis.stats import Estimate, Moments
from sparkrec.metrics.kinds import Definition, MeanMetric
from sparkrec.prepare.segments import Segments
from sparkrec.records import EVERYONE, Record, having
from sparkrec.spark.frames import aggregate, to_records

GROUP = ["model", "segment", "segment_value", "k"]

_TENTHS = 10


def summarise(
    scores: DataFrame, metrics: Sequence[MeanMetric], segments: Segments, spread_of: MeanMetric | None = None
) -> tuple[list[Record], list[Record]]:
    """The rows of `summary`, and those of `distributions` for one metric that lies between 0 and 1."""
    columns = []
    for metric in metrics:
        columns.append(f"{Moments.sql({'score': metric.column})} AS {metric.name}")
        columns.append(f"count_if(n_recommended > 0 AND {metric.column} IS NOT NULL) AS {metric.name}_served")
    if spread_of:
        # The nudge keeps 0.1 + 0.2 in the same tenth as 0.3.
        tenth = f"ceil({spread_of.column} * {_TENTHS} - 1e-9)"
        columns.append(f"array({', '.join(f'count_if({tenth} = {i})' for i in range(_TENTHS + 1))}) AS tenths")
    groups = to_records(aggregate(segments.spread(scores), GROUP, *columns))
    summary = []
    for group in groups:
        for metric in metrics:
            moments = Moments.read(["score"], group[metric.name])
            mean = moments.estimate(lambda means: means.score)
            summary.append(summary_row(group, metric, mean, moments.users, group[f"{metric.name}_served"]))
    return summary, _distribution(having(groups, segment=EVERYONE), spread_of) if spread_of else []


def summary_row(group: Record, metric: Definition, estimate: Estimate, users: int, served: int) -> Record:
    low, high = estimate.interval(*metric.bounds)
    return {name: group[name] for name in GROUP} | {
        "metric": metric.name,
        "value": estimate.value,
        "ci_low": low,
        "ci_high": high,
        "users": users,
        "users_served": served,
    }


def overall_row(model: str, metric: Definition, k: int | None, value: float | None, users: int) -> Record:
    """For a value that is no mean over users, and so has neither interval nor segments."""
    group = {"model": model, "segment": EVERYONE, "segment_value": EVERYONE, "k": k}
    return summary_row(group, metric, Estimate(value), users, users)


def _distribution(groups: Sequence[Record], metric: Definition) -> list[Record]:
    return [
        {
            "model": group["model"],
            "metric": metric.name,
            "k": group["k"],
            "score_above": None if i == 0 else (i - 1) / _TENTHS,
            "score_up_to": i / _TENTHS,
            "users": users,
        }
        for group in groups
        for i, users in enumerate(group["tenths"])
    ]
