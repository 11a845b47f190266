"""The error of predicted ratings: pooled over pairs, with the user as the unit of its interval."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from pyspark.sql import DataFrame

from sparkrec.data.segments import Segments
from sparkrec.engine.frames import aggregate
from sparkrec.metrics.kinds import Formula, RatioMetric
from sparkrec.stats.contrasts import Contrast
from sparkrec.stats.estimates import Moments
from sparkrec.stats.groups import GROUP, Group, Query, Totals, control_sql
from sparkrec.stats.measured import Compared, Measured, signs_sql


@dataclass(frozen=True)
class _Scope:
    """The rated pairs that some sums are over: those for which `holds` is true of each model's `{score}`.

    `facts` are the same for every model, and `losses` are not.
    """

    name: str
    holds: str
    facts: Mapping[str, str]
    losses: Mapping[str, str]

    def sums(self, *, paired: bool) -> dict[str, str]:
        """What each pair adds to each sum."""
        scores = {"": "score", **({"control_": "control.score"} if paired else {})}
        holds = [self.holds.format(score=score) for score in scores.values()] + ["control IS NOT NULL"] * paired
        values = dict(self.facts) | {
            prefix + name: loss.format(score=score)
            for prefix, score in scores.items()
            for name, loss in self.losses.items()
        }
        return {name: f"if({' AND '.join(holds)}, {value}, NULL)" for name, value in values.items()}


_PREDICTED = _Scope(
    "predicted",
    "{score} IS NOT NULL",
    {"pairs": "1D", "rating": "grade", "rating_squared": "grade * grade"},
    {"squared": "pow({score} - grade, 2)", "absolute": "abs({score} - grade)"},
)
_RATED = _Scope("rated", "true", {"pairs": "1D"}, {"missing": "if({score} IS NULL, 1D, 0D)"})


def _scope_of(metric: RatioMetric) -> _Scope:
    return _RATED if metric.loss in _RATED.losses else _PREDICTED


@dataclass(frozen=True)
class RatingErrors:
    """Measures `metrics` on rated pairs: `query` says what Spark adds up, and the other methods read its totals.

    `unit` names the columns of one list. With several lists per user and without `by_request`, each user's pairs
    together weigh as much as any other's. A comparison of errors is over the pairs that both models predict.
    """

    metrics: Sequence[RatioMetric]
    unit: Sequence[str] = ("user",)
    control: str | None = None
    by_request: bool = True

    @property
    def _has_requests(self) -> bool:
        return len(self.unit) > 1

    def query(self, ratings: DataFrame, segments: Segments) -> Query:
        """`ratings` has a row per `model`, unit and rated `item`, with the `grade` and the `score`, if any."""
        pair = [*self.unit, "item"]
        if self.control:
            theirs = control_sql("struct(score)", self.control, pair)
            ratings = ratings.repartition("user").selectExpr("*", f"{theirs} AS control")
        scopes = {scope.name: scope for scope in map(_scope_of, self.metrics)}.values()
        parts = [(scope, paired) for scope in scopes for paired in (False, True)[: 1 + bool(self.control)]]
        sums = {"rated": "1D", "predicted": "if(score IS NULL, 0D, 1D)"}
        grades = {}
        for scope, paired in parts:
            part, each = _part(scope, paired), scope.sums(paired=paired)
            sums |= {f"{part}_{name}": value for name, value in each.items()}
            sums[f"{part}_sample"] = f"if({each['pairs']} IS NULL, 0, hash({', '.join(pair)}))"
            grades[part] = f"{each['pairs']} * grade"
        lists = aggregate(
            ratings,
            ["model", *self.unit],
            *(f"sum({value}) AS {name}" for name, value in sums.items()),
            *(f"{end}({grade}) AS {part}_{end}" for part, grade in grades.items() for end in ("min", "max")),
        )
        counted = (f"if({part}_pairs IS NULL, 0, 1) AS {part}_lists" for part in grades)
        users = segments.spread(segments.attach(lists)).selectExpr("*", "int(NULL) AS k", *counted)
        if self._has_requests:
            users = aggregate(
                users,
                [*GROUP, "user"],
                *(f"sum({name}) AS {name}" for name in (*sums, *(f"{part}_lists" for part in grades))),
                *(f"{end}({part}_{end}) AS {part}_{end}" for part in grades for end in ("min", "max")),
            )
        aggregates = {"everything": "array(sum(rated), count_if(predicted > 0))"}
        for scope, paired in parts:
            aggregates |= self._aggregates(scope, paired)
        return Query(users, aggregates)

    def _aggregates(self, scope: _Scope, paired: bool) -> dict[str, str]:
        part = _part(scope, paired)
        weight = f" / {part}_pairs" if self._has_requests and not self.by_request else ""
        counts = f"sum({part}_pairs), sum({part}_lists), sum({part}_sample), int(min({part}_min) = max({part}_max))"
        aggregates = {
            part: Moments.sql({name: f"{part}_{name}{weight}" for name in scope.sums(paired=paired)}),
            f"{part}_counts": f"array({counts})",
        }
        for loss in scope.losses:
            ours = f"{part}_{loss}"
            at_ends = f"count_if({ours} = 0), count_if({ours} = {part}_pairs)"
            aggregates[ours] = f"array({signs_sql(f'{ours} - {part}_control_{loss}') if paired else at_ends})"
        return aggregates

    def measured(self, totals: Totals) -> Iterator[Measured]:
        for group, found in totals.items():
            rated, served = map(int, found["everything"])
            for metric in self.metrics:
                part, moments, (pairs, lists, sample_id, is_constant) = _read(found, metric, paired=False)
                differing = moments.users - max(found[f"{part}_{metric.loss}"])
                estimate = moments.estimate(_formula(metric, is_constant))
                estimate = estimate.guarded(metric.bounds, differing, moments.effective_users("pairs"))
                requests = lists if self._has_requests else None
                yield Measured(group, metric, estimate, moments.users, served, requests, pairs, sample_id, rated)

    def compared(self, totals: Totals) -> Iterator[Compared]:
        for group, found in totals.items():
            if self.control not in (None, group.model):
                pairs = (self._compared(group, metric, found) for metric in self.metrics)
                yield from (pair for pair in pairs if pair.users)

    def _compared(self, group: Group, metric: RatioMetric, found: Mapping[str, list[float]]) -> Compared:
        part, moments, (pairs, lists, _, is_constant) = _read(found, metric, paired=True)
        ours, theirs = _formula(metric, is_constant), _formula(metric, is_constant, "control_")
        # A user wins by a lower loss, whichever way the metric itself points.
        losses, wins = map(int, found[f"{part}_{metric.loss}"])
        contrast = Contrast.paired(
            moments,
            lambda s: ours(s) - theirs(s),
            theirs,
            differing=wins + losses,
            bounds=metric.bounds,
            weight="pairs",
        )
        return Compared(
            group, metric, contrast, moments.users, wins, losses, lists if self._has_requests else None, pairs
        )


def _part(scope: _Scope, paired: bool) -> str:
    return f"{scope.name}_by_{'both' if paired else 'one'}"


def _read(found: Mapping[str, list[float]], metric: RatioMetric, *, paired: bool) -> tuple[str, Moments, list[int]]:
    """The name, the moments and the counts of the sums that a metric reads."""
    scope = _scope_of(metric)
    part = _part(scope, paired)
    return part, Moments.read(scope.sums(paired=paired), found[part]), [int(n or 0) for n in found[f"{part}_counts"]]


def _formula(metric: RatioMetric, has_constant_ratings: int, prefix: str = "") -> Formula:
    """The metric of the model whose losses have this prefix."""
    names = _scope_of(metric).losses

    def pooled(means: Any) -> Any:
        # Rounding would leave constant ratings a tiny variance, and r2 a huge value.
        if metric.needs_varied_ratings and has_constant_ratings:
            raise ZeroDivisionError
        return metric.of_sums(SimpleNamespace(**vars(means) | {name: getattr(means, prefix + name) for name in names}))

    return pooled
