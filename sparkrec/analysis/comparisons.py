"""Each model against the control, on the same users."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame

from sparkrec.analysis.distribution import holm
from sparkrec.analysis.stats import Estimate, Moments
from sparkrec.analysis.summary import GROUP
from sparkrec.metrics.kinds import Definition, Formula, MeanMetric, RatioMetric
from sparkrec.prepare.segments import Segments
from sparkrec.records import Record
from sparkrec.spark import sql
from sparkrec.spark.frames import aggregate, to_records

# Two ways of adding up the same score differ by less, and that is no win.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Pair:
    """One model and the control in one `group`. `outcomes` counts the users with a higher and a lower value."""

    group: Record
    metric: Definition
    moments: Moments
    difference: Formula
    control: Formula
    outcomes: Sequence[int]

    def margin(self, share: float) -> Estimate:
        """The model's value less the control's, plus that share of the control's size."""
        return self.moments.estimate(lambda means: self.difference(means) + share * self._control_size(means))

    def lift(self) -> Estimate:
        return self.moments.estimate(lambda means: self.difference(means) / self._control_size(means))

    def _control_size(self, means: object) -> complex:
        value: complex = self.control(means)
        return -value if value.real < 0 else value


def difference_sql(value: str, control: str) -> str:
    return f"if(abs({value} - {control}) < {_ROUNDING}, 0D, {value} - {control})"


def outcomes_sql(difference: str) -> str:
    return f"array(count_if({difference} > 0), count_if({difference} < 0))"


def beside_control(frame: DataFrame, control: str, keys: Sequence[str], columns: Sequence[str]) -> DataFrame:
    """The other models' rows, with the control's `columns` as `control_<name>`."""
    is_control = f"model = {sql.text(control)}"
    theirs = frame.where(is_control).selectExpr(
        *(f"{name} AS control_{name}" for name in dict.fromkeys([*keys, *columns]))
    )
    ours = frame.where(f"NOT {is_control}")
    return ours.join(theirs.hint("merge"), [ours[key].eqNullSafe(theirs[f"control_{key}"]) for key in keys])


def pair_up(
    scores: DataFrame, metrics: Sequence[MeanMetric], unit: list[str], segments: Segments, control: str
) -> list[Pair]:
    joined = beside_control(scores, control, [*unit, "k"], [metric.column for metric in metrics])
    differences = joined.selectExpr(
        "*", *(f"{difference_sql(m.column, f'control_{m.column}')} AS {m.name}_gap" for m in metrics)
    )
    columns = []
    for m in metrics:
        values = {"gap": f"{m.name}_gap", "control": f"if({m.column} IS NULL, NULL, control_{m.column})"}
        columns += [f"{Moments.sql(values)} AS {m.name}", f"{outcomes_sql(values['gap'])} AS {m.name}_outcomes"]
    return [
        Pair(
            {name: group[name] for name in GROUP},
            metric,
            Moments.read(["gap", "control"], group[metric.name]),
            lambda means: means.gap,
            lambda means: means.control,
            group[f"{metric.name}_outcomes"],
        )
        for group in to_records(aggregate(segments.spread(differences), GROUP, *columns))
        for metric in metrics
    ]


def mean_overlaps(overlaps: DataFrame, segments: Segments) -> dict[tuple[object, ...], float]:
    """The mean Jaccard of the two top k, over the users who have either list."""
    means = aggregate(segments.spread(overlaps), GROUP, "avg(jaccard)")
    return {tuple(row[:-1]): row[-1] for row in means.collect()}


def comparison_rows(pairs: Sequence[Pair], control: str, overlaps: dict[tuple[object, ...], float]) -> list[Record]:
    rows = [_row(pair, control) | {"overlap": overlaps.get(tuple(pair.group.values()))} for pair in pairs]
    families: dict[tuple[object, ...], list[Record]] = defaultdict(list)
    for row in rows:
        if row["p_value"] is not None:
            families[row["metric"], row["k"], row["segment"], row["segment_value"]].append(row)
    for family in families.values():
        for row, adjusted in zip(family, holm([row["p_value"] for row in family]), strict=True):
            row["p_adjusted"] = adjusted
    return rows


def _row(pair: Pair, control: str) -> Record:
    difference, lift = pair.margin(0), pair.lift()
    # A rating metric's outcomes are those of the error, whichever way the metric itself points.
    is_lower_better = pair.metric.lower_is_better or isinstance(pair.metric, RatioMetric)
    wins, losses = reversed(pair.outcomes) if is_lower_better else pair.outcomes
    return pair.group | {
        "control": control,
        "metric": pair.metric.name,
        "difference": difference.value,
        **dict(zip(("ci_low", "ci_high"), difference.interval(), strict=True)),
        "lift": lift.value,
        **dict(zip(("lift_ci_low", "lift_ci_high"), lift.interval(), strict=True)),
        "p_value": difference.p_value,
        "p_adjusted": None,
        "wins": wins,
        "ties": pair.moments.users - wins - losses,
        "losses": losses,
        "users": pair.moments.users,
    }
