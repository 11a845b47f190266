"""The error of predicted ratings: pooled over pairs, with the user as the unit of its interval."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

from pyspark.sql import DataFrame

from sparkrec.analysis.comparisons import Pair, beside_control, difference_sql, outcomes_sql
from sparkrec.analysis.stats import Moments
from sparkrec.analysis.summary import GROUP, summary_row
from sparkrec.metrics.kinds import Formula, RatioMetric
from sparkrec.prepare.segments import Segments
from sparkrec.records import Record
from sparkrec.spark.frames import aggregate, to_records

_RATINGS = {"pairs": "1D", "rating": "grade", "rating_squared": "grade * grade"}
_LOSSES = ("squared", "absolute")


def _errors(prefix: str) -> dict[str, str]:
    return {f"{prefix}squared": f"pow({prefix}score - grade, 2)", f"{prefix}absolute": f"abs({prefix}score - grade)"}


def _by_group(rated: DataFrame, sums: dict[str, str], segments: Segments, *extra: str) -> list[Record]:
    """Only the pairs with a prediction are summed, so a user without any has NULL sums."""
    users = aggregate(
        rated,
        ["model", "user"],
        *(f"sum(if(score IS NULL, NULL, {value})) AS {name}" for name, value in sums.items()),
        "min(if(score IS NULL, NULL, grade)) AS lowest",
        "max(if(score IS NULL, NULL, grade)) AS highest",
    )
    grouped = segments.spread(segments.attach(users)).selectExpr("*", "int(NULL) AS k")
    moments = f"{Moments.sql({name: name for name in sums})} AS moments"
    return to_records(
        aggregate(grouped, GROUP, moments, "count(*) AS users", "min(lowest) = max(highest) AS is_constant", *extra)
    )


def _formula(metric: RatioMetric, group: Record, prefix: str = "") -> Formula:
    def pooled(means: Any) -> Any:
        # Rounding would leave constant ratings a tiny variance, and r2 a huge value.
        if metric.needs_varied_ratings and group["is_constant"]:
            raise ZeroDivisionError
        losses = {name: getattr(means, prefix + name) for name in _LOSSES}
        return metric.of_sums(SimpleNamespace(**vars(means) | losses))

    return pooled


def summarise_errors(pairs: DataFrame, metrics: Sequence[RatioMetric], segments: Segments) -> list[Record]:
    sums = _RATINGS | _errors("")
    rows = []
    for group in _by_group(pairs.where("grade IS NOT NULL"), sums, segments):
        moments = Moments.read(sums, group["moments"])
        for metric in metrics:
            estimate = moments.estimate(_formula(metric, group))
            rows.append(summary_row(group, metric, estimate, group["users"], moments.users))
    return rows


def pair_up_errors(pairs: DataFrame, metrics: Sequence[RatioMetric], segments: Segments, control: str) -> list[Pair]:
    """On the pairs that both models predict."""
    both = beside_control(pairs.where("grade IS NOT NULL AND score IS NOT NULL"), control, ["user", "item"], ["score"])
    sums = _RATINGS | _errors("") | _errors("control_")
    outcomes = (f"{outcomes_sql(difference_sql(loss, f'control_{loss}'))} AS {loss}" for loss in _LOSSES)
    return [_pair(group, metric, sums) for group in _by_group(both, sums, segments, *outcomes) for metric in metrics]


def _pair(group: Record, metric: RatioMetric, sums: dict[str, str]) -> Pair:
    ours, theirs = _formula(metric, group), _formula(metric, group, "control_")
    return Pair(
        {name: group[name] for name in GROUP},
        metric,
        Moments.read(sums, group["moments"]),
        lambda means: ours(means) - theirs(means),
        theirs,
        group[metric.loss],
    )
