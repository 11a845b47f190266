"""Averages the lists' scores, and their differences from the control's, in one query.

The user is the unit of every interval. Where users have several lists, the scores are first summed for each user, and
the mean over requests is the ratio of those sums. A weighted mean is such a ratio too: sum(weight x score) over
sum(weight).
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame

from sparkrec.config.values import Cutoffs, as_stored
from sparkrec.data.segments import Segments
from sparkrec.engine import sql
from sparkrec.engine.frames import aggregate
from sparkrec.metrics.kinds import Basis, Extra, MeanMetric
from sparkrec.records import EVERYONE
from sparkrec.stats.contrasts import Contrast
from sparkrec.stats.estimates import ROUNDING
from sparkrec.stats.moments import (
    NUDGE,
    Moments,
    allowing_for_skew,
    common_scores,
    differing_users,
    extreme_totals,
    mode_totals,
    ratio,
)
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
# The sum that a mean is divided by, where users do not count alike: a user's lists, each times its weight.
_LISTS = "lists"


@dataclass(frozen=True)
class Means:
    """Averages `metrics`. `query` says what Spark must add up, and the other methods make estimates of its answer.

    Attributes:
        unit: The columns that identify a list.
        by_request: Whether every request counts in full. Otherwise a user counts as much as one of their lists.
        histogram_of: The metric whose scores are counted in tenths, for the report's histogram.
        is_weighted: Whether the truth gives each list a weight.
    """

    metrics: Sequence[MeanMetric]
    unit: Sequence[str] = ("user",)
    control: str | None = None
    by_request: bool = True
    histogram_of: MeanMetric | None = None
    is_weighted: bool = False

    @property
    def _has_requests(self) -> bool:
        return len(self.unit) > 1

    @property
    def _counts_requests(self) -> bool:
        return self._has_requests and self.by_request

    def _weight(self, metric: MeanMetric) -> str:
        """Returns SQL for a list's weight in the metric's mean. It is empty where all lists weigh alike."""
        return " * ".join(metric.weights(self.is_weighted))

    def _denominator(self, metric: MeanMetric) -> str | None:
        return _LISTS if self._counts_requests or self._weight(metric) else None

    # What Spark adds up.

    def query(self, scores: DataFrame, segments: Segments) -> Query:
        """Returns the query on `scores`, which are `LIST_SCORES` with a column for each metric."""
        rows = segments.spread(self._scores(scores, segments))
        sums = self._sums_per_list()
        if self._has_requests:
            rows = aggregate(rows, [*GROUP, "user"], *(f"sum({value}) AS {name}" for name, value in sums.items()))
            sums = {name: name for name in sums}
        needs: dict[str, Needs] = {}
        for i in range(len(self.metrics)):
            needs |= self._unpaired_needs(i, sums) | (self._paired_needs(i, sums) if self.control else {})
        needs["users"] = Needs(totals={"served": f"count_if({sums['listed']} > 0)"})
        # These count lists, and belong to no one metric.
        counts = {name: f"sum({value})" for name, value in sums.items() if name.startswith(("beside", "tenth"))}
        if counts:
            needs["lists"] = Needs(totals=counts, counted=sums["lists0"])
        # With many metrics the aggregate shares no work between them, and would hash each user once for each.
        return Query(rows.selectExpr("*", f"{user_hash_sql('user')} AS user_hash"), needs)

    def _scores(self, scores: DataFrame, segments: Segments) -> DataFrame:
        """Renames the metrics' columns to `score0`, `score1`, ..., and adds the `control`'s scores as an array."""
        named = [f"double({sql.identifier(metric.column)}) AS score{i}" for i, metric in enumerate(self.metrics)]
        weights = dict.fromkeys(name for metric in self.metrics for name in metric.weights(self.is_weighted))
        rows = scores.selectExpr("model", *self.unit, "k", "n_recommended", *segments.columns, *weights, *named)
        if not self.control:
            return rows
        # One shuffle then serves both the pairing by request and the sums by user.
        rows = rows.repartition("user") if self._has_requests else rows
        every_score = sql.array(f"score{i}" for i in range(len(named)))
        # Each segment has its own commonest list, so such a metric has a row for each of a list's segments.
        is_by_segment = any(Extra.COMMONEST_LIST in metric.extras for metric in self.metrics)
        same_list = [*self.unit, "k", *(segments.columns if is_by_segment else ())]
        return rows.selectExpr("*", f"{control_sql(every_score, self.control, same_list)} AS control")

    def _counted_with(self, i: int) -> int:
        """Returns the first metric that has a score for the same lists as this one."""
        always = [j for j, metric in enumerate(self.metrics) if metric.basis in _ALWAYS_SCORED]
        return always[0] if i in always else i

    def _weighed_with(self, i: int) -> int:
        """Returns the first metric that also gives those lists the same weights."""
        alike = [(self._counted_with(j), metric.weighted_by) for j, metric in enumerate(self.metrics)]
        return alike.index(alike[i])

    def _sums_per_list(self) -> dict[str, str]:
        """Returns SQL for what each list adds to its user's sums. It is NULL for a list that has no score."""
        sums = {"listed": "if(n_recommended > 0, 1, 0)"}
        for i, metric in enumerate(self.metrics):
            score, gap, weight = f"score{i}", f"(score{i} - control[{i}])", self._weight(metric)
            times_weight = weight and f" * {weight}"
            sums[f"total{i}"] = score
            if weight:
                sums[f"weighted_total{i}"] = score + times_weight
            if self.control:
                rounding = f"{ROUNDING} * greatest(abs({score}), 1D)" if metric.reads_value else ROUNDING
                sums[f"gap{i}"] = f"if(abs({gap}) < {rounding}, 0D, {gap}){times_weight}"
                sums[f"control{i}"] = f"if({score} IS NULL, NULL, control[{i}]){times_weight}"
            if weight and self._weighed_with(i) == i:
                sums[f"weight{i}"] = f"if({score} IS NULL, NULL, {weight})"
                sums |= {f"shared_weight{i}": f"if({gap} IS NULL, NULL, {weight})"} if self.control else {}
                sums |= {f"all_weight{i}": weight, "all_lists": "1D"}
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
        if self.histogram_of:
            tenth = f"ceil(score{self.metrics.index(self.histogram_of)} * {_TENTHS} - {NUDGE})"
            sums |= {f"tenth{i}": f"if({tenth} = {i}, 1, 0)" for i in range(_TENTHS + 1)}
        return sums

    def _unpaired_needs(self, i: int, sums: Mapping[str, str]) -> dict[str, Needs]:
        """Returns what a model's figure needs: each user's score, and for a ratio also each user's two sums."""
        metric, j = self.metrics[i], self._counted_with(i)
        total, lists = sums[f"total{i}"], sums[f"lists{j}"]
        score = f"({total} / {lists})" if self._has_requests else total
        parts = {"score": total, _LISTS: lists}
        if self._weight(metric):
            parts = {"score": sums[f"weighted_total{i}"], _LISTS: sums[f"weight{self._weighed_with(i)}"]}
            if self._has_requests:
                score = f"coalesce(try_divide({parts['score']}, {parts[_LISTS]}), {score})"
            parts = self._as_one_list(i, {"score": score}, lists, sums) or parts
        totals = mode_totals(score, metric.bounds) | {
            "served": f"count_if({sums[f'served{j}']} > 0)",
            "checksum": checksum_sql(total if self._counts_requests else score, "user_hash"),
        }
        if self._has_requests:
            totals["requests"] = f"sum({lists})"
        if f"sample{j}" in sums:
            totals["sample_id"] = f"sum({sums[f'sample{j}']})"
        if not self._denominator(metric):
            return {f"unpaired{i}": self._needs(metric, {"score": score}, totals, lists)}
        unpaired = Needs({"score": score}, totals, counted=lists)
        return {f"unpaired{i}": unpaired, f"weighted{i}": self._needs(metric, parts, {}, lists)}

    def _paired_needs(self, i: int, sums: Mapping[str, str]) -> dict[str, Needs]:
        """Returns what a comparison needs: each user's difference and the control's score, over the shared lists."""
        metric, lists = self.metrics[i], sums[f"shared{self._counted_with(i)}"]
        paired = {"gap": sums[f"gap{i}"], "control": sums[f"control{i}"]}
        totals = sign_totals(paired["gap"]) | ({"requests": f"sum({lists})"} if self._has_requests else {})
        if self._weight(metric):
            weight = sums[f"shared_weight{self._weighed_with(i)}"]
            means = {name: f"coalesce(try_divide({total}, {weight}), 0D * {lists})" for name, total in paired.items()}
            paired = self._as_one_list(i, means, lists, sums) or paired | {_LISTS: weight}
        elif self._counts_requests:
            paired[_LISTS] = lists
        elif self._has_requests:
            paired = {name: f"({total} / {lists})" for name, total in paired.items()}
        return {f"paired{i}": self._needs(metric, paired, totals, lists)}

    def _as_one_list(self, i: int, means: Mapping[str, str], lists: str, sums: Mapping[str, str]) -> dict[str, str]:
        """Returns a user's weighted sums where their requests count as one list, which has their mean weight."""
        if self._counts_requests or not self._has_requests:
            return {}
        weight = f"if({lists} IS NULL, NULL, {sums[f'all_weight{self._weighed_with(i)}']} / {sums['all_lists']})"
        return {name: f"({mean} * {weight})" for name, mean in means.items()} | {_LISTS: weight}

    def _needs(self, metric: MeanMetric, parts: Mapping[str, str], totals: dict[str, str], lists: str) -> Needs:
        """Adds what the checks of an interval need. The first of the `parts` is the figure's numerator."""
        if metric.is_skewed(self.is_weighted):
            totals = totals | extreme_totals(next(iter(parts.values())), parts.get(_LISTS))
            totals |= {"most_of_control": f"max({parts['control']})"} if "control" in parts else {}
        # A bot shows in its number of requests. A large weight is a big spender's, and is sound.
        return Needs(parts, totals, counted=lists, denominators={_LISTS: lists} if self._counts_requests else {})

    # The estimates.

    def measured(self, fetched: Fetched[Group]) -> Iterator[Measured]:
        for group, found in fetched.items():
            yield from (self._measured(group, i, found) for i in range(len(self.metrics)))

    def _measured(self, group: Group, i: int, found: Mapping[str, Moments]) -> Measured:
        metric, unpaired = self.metrics[i], found[f"unpaired{i}"]
        denominator = self._denominator(metric)
        moments = found[f"weighted{i}"] if denominator else unpaired
        estimate = moments.estimate(ratio("score", denominator))
        if common_scores(metric.bounds) and unpaired.users > 1:
            differing = differing_users(unpaired, "score", metric.bounds)
            estimate = estimate.guarded(metric.bounds, differing, moments.effective_users(denominator))
        return Measured(
            group,
            metric,
            allowing_for_skew(estimate, moments, denominator) if metric.is_skewed(self.is_weighted) else estimate,
            unpaired.users,
            unpaired.count("served"),
            unpaired.count("requests") if self._has_requests else None,
            sample_id=unpaired.count("sample_id") if "sample_id" in unpaired.totals else None,
            checksum=unpaired.totals.get("checksum") if group.segment == EVERYONE else None,
            service=Service.of(found["users"]),
        )

    def compared(self, fetched: Fetched[Group]) -> Iterator[Compared]:
        for group, found in fetched.items():
            if self.control not in (None, group.model) and found["lists"].count("beside_control"):
                yield from (self._compared(group, each, found[f"paired{i}"]) for i, each in enumerate(self.metrics))

    def _compared(self, group: Group, metric: MeanMetric, moments: Moments) -> Compared:
        higher, lower, denominator = moments.count("higher"), moments.count("lower"), self._denominator(metric)
        contrast = Contrast.paired(
            moments,
            ratio("gap", denominator),
            ratio("control", denominator),
            differing=higher + lower,
            bounds=metric.bounds,
            weight=denominator,
        )
        if metric.is_skewed(self.is_weighted):
            contrast = contrast.allowing_for_skew(moments, denominator)
        wins, losses = (lower, higher) if metric.lower_is_better else (higher, lower)
        requests = moments.count("requests") if self._has_requests else None
        return Compared(group, metric, contrast, moments.users, wins, losses, requests)

    def distributions(self, fetched: Fetched[Group], cutoffs: Cutoffs) -> list[DistributionRow]:
        """Counts everyone's lists by the tenth that their score for `histogram_of` falls in."""
        if self.histogram_of is None:
            return []
        shown = [as_stored(k) for k in cutoffs.named_of(self.histogram_of)]
        return [
            {
                "model": group.model,
                "metric": self.histogram_of.name,
                "k": group.k,
                "score_above": None if i == 0 else (i - 1) / _TENTHS,
                "score_up_to": i / _TENTHS,
                "users": found["lists"].count(f"tenth{i}"),
            }
            for group, found in fetched.items()
            if group.segment == EVERYONE and group.k in shown
            for i in range(_TENTHS + 1)
        ]
