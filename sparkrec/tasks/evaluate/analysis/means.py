"""Means of the lists' scores and their differences from the control's, from one pass over the scores.

With several lists per user, the scores are first summed by user, and a mean over requests is a ratio of those sums.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame

from sparkrec.data.segments import Segments
from sparkrec.engine import sql
from sparkrec.engine.frames import aggregate
from sparkrec.metrics.kinds import Basis, MeanMetric
from sparkrec.records import EVERYONE
from sparkrec.stats.contrasts import Contrast
from sparkrec.stats.estimates import ROUNDING, Bounds, Estimate, Moments
from sparkrec.stats.groups import GROUP, Group, Query, Totals, control_sql
from sparkrec.stats.measured import Compared, Measured, checksum_sql, signs_sql, user_hash_sql

TENTHS = 10

# On these bases every list has a score, so their metrics can share their counts.
_ALWAYS_SCORED = (Basis.HITS, Basis.SERVICE)
# The nudge keeps 0.1 + 0.2 with 0.3, and a perfect score that rounding has touched with 1.
_NUDGE = 1e-9
# Scores with more excess kurtosis than an exponential distribution's are a pile, from which a few users stand out.
_PILED = 6


@dataclass(frozen=True)
class Means:
    """Measures `metrics` on rows of scores: `query` says what Spark adds up, and the other methods read its totals.

    `unit` names the columns of one list. `by_request` weighs each request alike, and not each user. The lists
    are also counted by the tenth that their score for `spread_of` falls in.
    """

    metrics: Sequence[MeanMetric]
    unit: Sequence[str] = ("user",)
    control: str | None = None
    by_request: bool = True
    spread_of: MeanMetric | None = None

    @property
    def _has_requests(self) -> bool:
        return len(self.unit) > 1

    @property
    def _is_weighted(self) -> bool:
        return self._has_requests and self.by_request

    def query(self, scores: DataFrame, segments: Segments) -> Query:
        """`scores` has a row per `model`, unit and `k`, with `n_recommended`, its segments and the metrics' columns."""
        rows = segments.spread(self._scores(scores, segments))
        totals = self._totals_per_list()
        if self._has_requests:
            rows = aggregate(rows, [*GROUP, "user"], *(f"sum({value}) AS {name}" for name, value in totals.items()))
            totals = {name: name for name in totals}
        aggregates: dict[str, str] = {}
        for i in range(len(self.metrics)):
            aggregates |= self._own_aggregates(i, totals) | (self._paired_aggregates(i, totals) if self.control else {})
        if self.control:
            aggregates["beside_control"] = f"array(sum({totals['beside_control']}))"
        if self.spread_of:
            aggregates["tenths"] = sql.array(f"sum({totals[f'tenth{i}']})" for i in range(TENTHS + 1))
        # With many metrics the aggregate shares no work between them, and would hash each user once for each.
        return Query(rows.selectExpr("*", f"{user_hash_sql('user')} AS user_hash"), aggregates)

    def measured(self, totals: Totals) -> Iterator[Measured]:
        for group, found in totals.items():
            for i, metric in enumerate(self.metrics):
                users, mean, variance, served, lists, sample_id, checksum, *shape = found[f"own{i}"]
                moments, weight = Moments(int(users), {"total": mean}, {("total", "total"): variance}), None
                if self._is_weighted:
                    moments, weight = Moments.read(("total", "lists"), found[f"weighted{i}"]), "lists"
                estimate = moments.estimate((lambda s: s.total / s.lists) if weight else (lambda s: s.total))
                if shape and users > 1:
                    differing = users - _commonest(users, mean, variance, anchors(metric.bounds), shape)
                    estimate = estimate.guarded(metric.bounds, differing, moments.effective_users(weight))
                requests = int(lists or 0) if self._has_requests else None
                yield Measured(
                    group,
                    metric,
                    estimate if users else Estimate(),
                    int(users),
                    int(served),
                    requests,
                    sample_id=None if sample_id is None else int(sample_id),
                    checksum=checksum if group.segment == EVERYONE else None,
                )

    def compared(self, totals: Totals) -> Iterator[Compared]:
        for group, found in totals.items():
            if self.control not in (None, group.model) and found["beside_control"][0]:
                yield from (self._compared(group, i, found) for i in range(len(self.metrics)))

    def _compared(self, group: Group, i: int, found: Mapping[str, list[float]]) -> Compared:
        metric, (higher, lower, lists) = self.metrics[i], (int(count or 0) for count in found[f"signs{i}"])
        weight = "lists" if self._is_weighted else None
        moments = Moments.read(["gap", "control", *filter(None, [weight])], found[f"paired{i}"])
        contrast = Contrast.paired(
            moments,
            (lambda s: s.gap / s.lists) if weight else (lambda s: s.gap),
            (lambda s: s.control / s.lists) if weight else (lambda s: s.control),
            differing=higher + lower,
            bounds=metric.bounds,
            weight=weight,
        )
        wins, losses = (lower, higher) if metric.lower_is_better else (higher, lower)
        return Compared(group, metric, contrast, moments.users, wins, losses, lists if self._has_requests else None)

    def _scores(self, scores: DataFrame, segments: Segments) -> DataFrame:
        """With the columns `score0`, `score1`, ..., and the `control`'s as an array."""
        values = [f"double({sql.identifier(metric.column)})" for metric in self.metrics]
        named = [f"{value} AS score{i}" for i, value in enumerate(values)]
        rows = scores.selectExpr("model", *self.unit, "k", "n_recommended", *segments.columns, *named)
        if not self.control:
            return rows
        # One shuffle then serves both the pairing by request and the sums by user.
        rows = rows.repartition("user") if self._has_requests else rows
        theirs = sql.array(f"score{i}" for i in range(len(values)))
        return rows.selectExpr("*", f"{control_sql(theirs, self.control, [*self.unit, 'k'])} AS control")

    def _counted_with(self, i: int) -> int:
        """The first metric that has a score for the same lists as this one."""
        always = [j for j, metric in enumerate(self.metrics) if metric.basis in _ALWAYS_SCORED]
        return always[0] if i in always else i

    def _totals_per_list(self) -> dict[str, str]:
        """What each list adds to its user's totals. It is NULL for a list that has no score."""
        totals = {}
        for i, metric in enumerate(self.metrics):
            score, gap = f"score{i}", f"(score{i} - control[{i}])"
            totals[f"total{i}"] = score
            if self.control:
                totals[f"gap{i}"] = f"if(abs({gap}) < {ROUNDING}, 0D, {gap})"
                totals[f"control{i}"] = f"if({score} IS NULL, NULL, control[{i}])"
            if self._counted_with(i) != i:
                continue
            totals[f"lists{i}"] = f"if({score} IS NULL, NULL, 1D)"
            totals[f"served{i}"] = f"if({score} IS NOT NULL AND n_recommended > 0, 1, 0)"
            if self.control:
                totals[f"shared{i}"] = f"if({gap} IS NULL, NULL, 1D)"
            if self._has_requests or metric.basis not in _ALWAYS_SCORED:
                # A score within a user's scored items also depends on which items those are.
                sample = [*self.unit, *(["n_recommended"] if metric.basis is Basis.SCORES else [])]
                totals[f"sample{i}"] = f"if({score} IS NULL, 0, hash({', '.join(sample)}))"
        if self.control:
            totals["beside_control"] = "if(control IS NULL, 0, 1)"
        if self.spread_of:
            tenth = f"ceil(score{self.metrics.index(self.spread_of)} * {TENTHS} - {_NUDGE})"
            totals |= {f"tenth{i}": f"if({tenth} = {i}, 1, 0)" for i in range(TENTHS + 1)}
        return totals

    def _own_aggregates(self, i: int, totals: Mapping[str, str]) -> dict[str, str]:
        j = self._counted_with(i)
        total, lists = totals[f"total{i}"], totals[f"lists{j}"]
        score = f"({total} / {lists})" if self._has_requests else total
        own = [
            *(f"count({lists})", f"avg({score})", f"var_samp({score})", f"count_if({totals[f'served{j}']} > 0)"),
            f"sum({lists})" if self._has_requests else "NULL",
            f"sum({totals[f'sample{j}']})" if f"sample{j}" in totals else "NULL",
            checksum_sql(total if self._is_weighted else score, "user_hash"),
            *_shape_sql(score, self.metrics[i].bounds),
        ]
        weighted = {f"weighted{i}": Moments.sql({"total": total, "lists": lists})} if self._is_weighted else {}
        return {f"own{i}": sql.array(own)} | weighted

    def _paired_aggregates(self, i: int, totals: Mapping[str, str]) -> dict[str, str]:
        lists = totals[f"shared{self._counted_with(i)}"]
        values = {"gap": totals[f"gap{i}"], "control": totals[f"control{i}"]}
        signs = f"array({signs_sql(values['gap'])}, {f'sum({lists})' if self._has_requests else 'NULL'})"
        if self._is_weighted:
            values["lists"] = lists
        elif self._has_requests:
            values = {name: f"({total} / {lists})" for name, total in values.items()}
        return {f"paired{i}": Moments.sql(values), f"signs{i}": signs}


def anchors(bounds: Bounds) -> list[float]:
    """The scores that users pile up at: a bounded metric's ends, and 0."""
    low, high = bounds
    return [low, high, *([0.0] if low < 0 < high else [])] if math.isfinite(high - low) else []


def _shape_sql(score: str, bounds: Bounds) -> list[str]:
    """How many users are at each anchor, and then the excess kurtosis of the other users' scores."""
    is_at = [f"abs({score} - {sql.number(at)}) < {_NUDGE}" for at in anchors(bounds)]
    counts = [f"count_if({condition})" for condition in is_at]
    return [*counts, f"kurtosis(if({' OR '.join(is_at)}, NULL, {score}))"] if is_at else []


def _commonest(users: float, mean: float, variance: float, piles: Sequence[float], shape: Sequence[float]) -> float:
    """How many users share the commonest score: an anchor, or else one that all or nearly all the other users have.

    That is the 0.1 of precision@10 where nearly everyone hits their one item. An exact mode would cost a shuffle.
    """
    *counts, kurtosis = shape
    others = users - sum(counts)
    total = users * mean - sum(count * at for count, at in zip(counts, piles, strict=True))
    all_squares = (users - 1) * variance + users * mean * mean
    squares = all_squares - sum(count * at * at for count, at in zip(counts, piles, strict=True))
    if others > 0 and squares - total * total / others <= 1e-11 * all_squares:
        return max(*counts, others)
    # Where a small share of the users stand out from a pile, the kurtosis is about 1 over that share.
    in_pile = others - others / (kurtosis + 3) if (kurtosis or 0) > _PILED else 0
    return max(*counts, in_pile)
