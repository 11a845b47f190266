"""Averages the lists' scores, and their differences from the control's, in one query.

The user is the unit of every interval. Where users have several lists, the scores are first summed for each user,
and the mean over requests is the ratio of those sums.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame

from sparkrec.data.segments import Segments
from sparkrec.engine import sql
from sparkrec.engine.frames import aggregate
from sparkrec.metrics.kinds import Basis, Extra, MeanMetric
from sparkrec.records import EVERYONE
from sparkrec.stats.contrasts import Contrast
from sparkrec.stats.estimates import ROUNDING
from sparkrec.stats.moments import NUDGE, Moments, anchors, differing_users, pile_totals, ratio
from sparkrec.stats.query import Fetched, Needs, Query
from sparkrec.stats.results import (
    GROUP,
    Compared,
    Group,
    Measured,
    Service,
    checksum_sql,
    control_sql,
    sign_totals,
    user_hash_sql,
)
from sparkrec.tasks.evaluate.rows import DistributionRow

_TENTHS = 10

# On these bases every list has a score, so their metrics can share their counts.
_ALWAYS_SCORED = (Basis.HITS, Basis.SERVICE)


@dataclass(frozen=True)
class Means:
    """Averages `metrics`. `query` says what Spark must add up, and the other methods make estimates of its answer.

    `unit` names the columns that identify a list. With `by_request`, each request has the same weight; without it,
    each user has. For the report's histogram, the lists are also counted by the tenth that their score for
    `spread_of` falls in.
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
    def _weight(self) -> str | None:
        """The sum that a mean is divided by, where users do not weigh alike."""
        return "lists" if self._has_requests and self.by_request else None

    def query(self, scores: DataFrame, segments: Segments) -> Query:
        """`scores` has a row per `model`, unit and `k`, with `n_recommended`, its segments and the metrics' columns."""
        rows = segments.spread(self._scores(scores, segments))
        sums = self._sums_per_list()
        if self._has_requests:
            rows = aggregate(rows, [*GROUP, "user"], *(f"sum({value}) AS {name}" for name, value in sums.items()))
            sums = {name: name for name in sums}
        needs: dict[str, Needs] = {}
        for i in range(len(self.metrics)):
            needs |= self._own_needs(i, sums) | (self._paired_needs(i, sums) if self.control else {})
        needs["users"] = Needs(totals={"served": f"count_if({sums['listed']} > 0)"})
        # These count lists, and belong to no one metric.
        counts = {name: f"sum({value})" for name, value in sums.items() if name.startswith(("beside", "tenth"))}
        if counts:
            needs["lists"] = Needs(totals=counts, counted=sums["lists0"])
        # With many metrics the aggregate shares no work between them, and would hash each user once for each.
        return Query(rows.selectExpr("*", f"{user_hash_sql('user')} AS user_hash"), needs)

    def measured(self, fetched: Fetched[Group]) -> Iterator[Measured]:
        for group, found in fetched.items():
            yield from (self._measured(group, i, found) for i in range(len(self.metrics)))

    def compared(self, fetched: Fetched[Group]) -> Iterator[Compared]:
        for group, found in fetched.items():
            if self.control not in (None, group.model) and found["lists"].count("beside_control"):
                yield from (self._compared(group, each, found[f"paired{i}"]) for i, each in enumerate(self.metrics))

    def distributions(self, fetched: Fetched[Group], cutoffs: Collection[int | None]) -> list[DistributionRow]:
        """Everyone's lists, by the tenth that their score for `spread_of` falls in."""
        if self.spread_of is None:
            return []
        return [
            {
                "model": group.model,
                "metric": self.spread_of.name,
                "k": group.k,
                "score_above": None if i == 0 else (i - 1) / _TENTHS,
                "score_up_to": i / _TENTHS,
                "users": found["lists"].count(f"tenth{i}"),
            }
            for group, found in fetched.items()
            if group.segment == EVERYONE and group.k in cutoffs
            for i in range(_TENTHS + 1)
        ]

    def _measured(self, group: Group, i: int, found: Mapping[str, Moments]) -> Measured:
        metric, own = self.metrics[i], found[f"own{i}"]
        moments = found[f"weighted{i}"] if self._weight else own
        estimate = moments.estimate(ratio("score", self._weight))
        if anchors(metric.bounds) and own.users > 1:
            differing = differing_users(own, "score", metric.bounds)
            estimate = estimate.guarded(metric.bounds, differing, moments.effective_users(self._weight))
        return Measured(
            group,
            metric,
            estimate,
            own.users,
            own.count("served"),
            own.count("requests") if self._has_requests else None,
            sample_id=own.count("sample_id") if "sample_id" in own.totals else None,
            checksum=own.totals.get("checksum") if group.segment == EVERYONE else None,
            service=Service.of(found["users"]),
        )

    def _compared(self, group: Group, metric: MeanMetric, moments: Moments) -> Compared:
        higher, lower = moments.count("higher"), moments.count("lower")
        contrast = Contrast.paired(
            moments,
            ratio("gap", self._weight),
            ratio("control", self._weight),
            differing=higher + lower,
            bounds=metric.bounds,
            weight=self._weight,
        )
        wins, losses = (lower, higher) if metric.lower_is_better else (higher, lower)
        requests = moments.count("requests") if self._has_requests else None
        return Compared(group, metric, contrast, moments.users, wins, losses, requests)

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
        # Each segment has its own commonest list, so such a metric has a row for each of a list's segments.
        is_by_segment = any(Extra.COMMONEST_LIST in metric.extras for metric in self.metrics)
        same_list = [*self.unit, "k", *(segments.columns if is_by_segment else ())]
        return rows.selectExpr("*", f"{control_sql(theirs, self.control, same_list)} AS control")

    def _counted_with(self, i: int) -> int:
        """The first metric that has a score for the same lists as this one."""
        always = [j for j, metric in enumerate(self.metrics) if metric.basis in _ALWAYS_SCORED]
        return always[0] if i in always else i

    def _sums_per_list(self) -> dict[str, str]:
        """What each list adds to its user's sums. It is NULL for a list that has no score."""
        sums = {"listed": "if(n_recommended > 0, 1, 0)"}
        for i, metric in enumerate(self.metrics):
            score, gap = f"score{i}", f"(score{i} - control[{i}])"
            sums[f"total{i}"] = score
            if self.control:
                sums[f"gap{i}"] = f"if(abs({gap}) < {ROUNDING}, 0D, {gap})"
                sums[f"control{i}"] = f"if({score} IS NULL, NULL, control[{i}])"
            if self._counted_with(i) != i:
                continue
            sums[f"lists{i}"] = f"if({score} IS NULL, NULL, 1D)"
            sums[f"served{i}"] = f"if({score} IS NOT NULL AND n_recommended > 0, 1, 0)"
            if self.control:
                sums[f"shared{i}"] = f"if({gap} IS NULL, NULL, 1D)"
            if self._has_requests or metric.basis not in _ALWAYS_SCORED:
                # A score within a user's scored items also depends on which items those are.
                sample = [*self.unit, *(["n_recommended"] if metric.basis is Basis.SCORES else [])]
                sums[f"sample{i}"] = f"if({score} IS NULL, 0, hash({', '.join(sample)}))"
        if self.control:
            sums["beside_control"] = "if(control IS NULL, 0, 1)"
        if self.spread_of:
            tenth = f"ceil(score{self.metrics.index(self.spread_of)} * {_TENTHS} - {NUDGE})"
            sums |= {f"tenth{i}": f"if({tenth} = {i}, 1, 0)" for i in range(_TENTHS + 1)}
        return sums

    def _own_needs(self, i: int, sums: Mapping[str, str]) -> dict[str, Needs]:
        j = self._counted_with(i)
        total, lists = sums[f"total{i}"], sums[f"lists{j}"]
        score = f"({total} / {lists})" if self._has_requests else total
        totals = pile_totals(score, self.metrics[i].bounds) | {
            "served": f"count_if({sums[f'served{j}']} > 0)",
            "checksum": checksum_sql(total if self._weight else score, "user_hash"),
        }
        if self._has_requests:
            totals["requests"] = f"sum({lists})"
        if f"sample{j}" in sums:
            totals["sample_id"] = f"sum({sums[f'sample{j}']})"
        needs = {f"own{i}": Needs({"score": score}, totals, counted=lists)}
        if self._weight:
            needs[f"weighted{i}"] = Needs({"score": total, self._weight: lists}, denominators={self._weight: lists})
        return needs

    def _paired_needs(self, i: int, sums: Mapping[str, str]) -> dict[str, Needs]:
        lists = sums[f"shared{self._counted_with(i)}"]
        paired = {"gap": sums[f"gap{i}"], "control": sums[f"control{i}"]}
        totals = sign_totals(paired["gap"]) | ({"requests": f"sum({lists})"} if self._has_requests else {})
        if self._weight:
            paired[self._weight] = lists
        elif self._has_requests:
            paired = {name: f"({total} / {lists})" for name, total in paired.items()}
        return {f"paired{i}": Needs(paired, totals, denominators={self._weight: lists} if self._weight else {})}
