"""How much of a change comes from the truth's size and the lists' length, so that the ranking is blamed for the rest.

A score moves at most about in proportion to the number of relevant items, or to the length of the list. The sizes are
given the change as far as that goes, except where the hits per relevant item moved in a way that they cannot explain.
Where the users whose sizes stayed also kept their scores, the ranking has not changed, and the sizes are given it all.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, cast

from pyspark.sql import DataFrame

from sparkrec.engine import sql
from sparkrec.engine.frames import aggregate
from sparkrec.findings.findings import Figure, Findings
from sparkrec.findings.rows import REQUEST_METRICS, USER_METRICS
from sparkrec.metrics.kinds import Basis, MeanMetric
from sparkrec.stats.estimates import ROUNDING
from sparkrec.stats.moments import Moments, ratio
from sparkrec.stats.query import Needs, Query, fetch
from sparkrec.stats.results import Everyone
from sparkrec.store.load import RunData
from sparkrec.tasks.compare.pair import RunPair
from sparkrec.tasks.compare.rows import SizePart

# Every user's truth differs a little from night to night. A size has changed where it moved by this share, and by so
# many standard errors. Totals have no standard error, and so need a larger move.
_LEAST_MOVE, _ERRORS, _LEAST_MOVE_OF_TOTALS = 0.02, 3, 0.1
# So many users with a hit and unchanged sizes can show that the ranking is the same, if this share kept their score.
_WITNESSES, _AGREEING = 5, 0.95
# Below this share of a change, a cause explains nothing.
NEGLIGIBLE = 0.005
_NOT_RELEVANT = (
    "truth_rows_without_id",
    "truth_rows_without_relevance",
    "truth_repeats",
    "truth_not_relevant",
    "truth_rows_excluded",
)
_NOT_LISTED = ("rows_without_id", "rows_without_score")


class Size(NamedTuple):
    """A mean per list in both runs. `ratio` is the later size over the earlier one, and 1 where it has not changed."""

    earlier: float
    later: float
    ratio: float


@dataclass(frozen=True)
class Sizes:
    """`scores` are the two means of the lists that the sizes are of, and `hits` their total hits, if known."""

    relevant: Size
    length: Size
    scores: tuple[float, float]
    hits: tuple[float, float] | None = None
    is_same_ranking: bool = False

    def parts(self, metric: MeanMetric, amount: float) -> list[SizePart]:
        """For each size that changed, its part of the `amount` by which these lists moved the figure."""
        was, now = self.scores
        if min(was, now) < 0 or was == now:
            return []
        # Truth that is added or lost may be hits or misses, so it can move a score either way. So can the length
        # where the formula reads it. Otherwise a shorter list can only lose hits, and a longer one only gain them.
        sign = 1 if now > was else -1
        is_two_way = metric.is_own or any(name in metric.per_user for name in ("n_recommended", "n_distinct"))
        of_truth, of_length = math.log(self.relevant.ratio), math.log(self.length.ratio)
        if sign < 0 and (kept := self._hits_kept) < 1:
            of_truth = min(of_truth, math.log(max(kept * was / now, 1.0))) if now else 0.0
        reaches = abs(of_truth), abs(of_length) if is_two_way else max(sign * of_length, 0.0)
        share = self._share(sign, sum(reaches)) / sum(reaches) if any(reaches) else 0.0
        return [
            SizePart(cause=cause, earlier=size.earlier, later=size.later, contribution=amount * share * reach)
            for cause, size, reach in zip(("truth", "length"), (self.relevant, self.length), reaches, strict=True)
            if size.ratio != 1
        ]

    def _share(self, sign: int, reach: float) -> float:
        """The share of the change that the sizes can explain, where they can move a score by a factor of e^reach."""
        was, now = self.scores
        if not was or (self.is_same_ranking and (self._hits_kept >= 1 or self.length.ratio < 1)):
            return 1.0
        own = self._ranking_factor
        wanted = now / was / own if own else 0.0
        limit = math.exp(sign * reach)
        factor = min(wanted, limit) if sign > 0 else max(wanted, limit)
        return min(max((factor - 1) / (now / was - 1), 0.0), 1.0)

    @property
    def _hits_kept(self) -> float:
        """The factor by which the hits moved, if the truth grew. That removes no hit, so a fall is not its doing."""
        return self.hits[1] / self.hits[0] if self.hits and self.hits[0] and self.relevant.ratio > 1 else 1.0

    @property
    def _ranking_factor(self) -> float:
        """By what factor the hits moved beyond what the sizes and chance allow. That is the ranking's doing."""
        if not self.hits or not all(self.hits):
            return 1.0
        ratios, found = (self.relevant.ratio, self.length.ratio), self.hits[1] / self.hits[0]
        lowest, highest = math.prod(min(each, 1) for each in ratios), math.prod(max(each, 1) for each in ratios)
        beyond = found / min(max(found, lowest), highest)
        return beyond if abs(math.log(beyond)) > 2 * math.sqrt(sum(1 / count for count in self.hits)) else 1.0


def size_parts(pair: RunPair, figure: Figure, amount: float, *, has_user_rows: bool) -> list[SizePart]:
    """Returns the sizes' parts of `amount`: the change among the users who kept their list, or else the whole one."""
    metric = pair.later.findings.metric(figure.metric)
    if not isinstance(metric, MeanMetric) or metric.basis is not Basis.HITS or abs(amount) < ROUNDING:
        return []
    if not all(run.findings.settings.has_truth for run in (pair.earlier, pair.later)):
        return []
    sizes = (_of_users(pair, figure) if has_user_rows else None) or _of_totals(pair, figure)
    parts = sizes.parts(metric, amount) if sizes else []
    return [part for part in parts if part["contribution"] / amount >= NEGLIGIBLE]


def _of_users(pair: RunPair, figure: Figure) -> Sizes | None:
    """Measures the sizes over the users who have a list in both runs."""
    was = _by_user(pair.earlier, figure._replace(model=pair.models[figure.model]), "was")
    now = _by_user(pair.later, figure, "now")
    if was is None or now is None:
        return None
    is_witness = "was.relevant = now.relevant AND was.length = now.length AND was.hits + now.hits > 0"
    counts = {
        "witnesses": f"count_if({is_witness})",
        "agreeing": f"count_if({is_witness} AND was.hits = now.hits AND abs(now.score - was.score) < {ROUNDING})",
    }
    needs = {"counts": Needs(totals=counts)}
    for name in ("relevant", "length", "hits", "score"):
        # From -1 to 1, so that one user with a huge truth weighs no more than any other.
        move = f"coalesce(try_divide(now.{name} - was.{name}, now.{name} + was.{name}), 0D)"
        needs[name] = Needs({"was": f"was.{name}", "now": f"now.{name}", "move": move})
    [fetched] = fetch(Everyone, [Query(was.join(now, "user_id"), needs)])
    found = fetched[Everyone()]
    counted, scores, hits = found["counts"], found["score"].means, found["hits"]
    if not counted.users:
        return None
    return Sizes(
        _size_of_users(found["relevant"]),
        _size_of_users(found["length"]),
        (scores["was"], scores["now"]),
        (hits.sum("was"), hits.sum("now")),
        is_same_ranking=counted.count("agreeing") >= max(_WITNESSES, _AGREEING * counted.count("witnesses")),
    )


def _by_user(run: RunData, figure: Figure, side: str) -> DataFrame | None:
    """Averages each user's sizes. Their own row adds them up, so more requests would look like more truth."""
    rows = run.large_tables.get((REQUEST_METRICS if run.findings.settings.has_requests else USER_METRICS).name)
    if rows is None:
        return None
    score = sql.identifier(cast(MeanMetric, run.findings.metric(figure.metric)).column)
    columns = {"relevant": "n_relevant", "length": "n_recommended", "hits": "hits", "score": score}
    means = ", ".join(f"avg({column}) AS {name}" for name, column in columns.items())
    own = rows.where(f"model = {sql.text(figure.model)} AND k <=> {figure.k or 'NULL'} AND {score} IS NOT NULL")
    return aggregate(own, ["user_id"], f"struct({means}) AS {side}").where(f"{side}.length > 0")


def _size_of_users(size: Moments) -> Size:
    """Tests whether a size has changed. A user's `move` is their (now - was) / (now + was)."""
    earlier, later, move = (size.means[name] for name in ("was", "now", "move"))
    error = size.estimate(ratio("move")).standard_error or 0.0
    if not earlier or not later or abs(move) <= max(_LEAST_MOVE / 2, _ERRORS * error):
        return Size(earlier, later, 1.0)
    # A change may fall mostly on the users with much truth, or on those with little. The larger measure covers both.
    ratios = (1 + move) / (1 - move), later / earlier
    return Size(earlier, later, max(ratios) if move > 0 else min(ratios))


def _of_totals(pair: RunPair, figure: Figure) -> Sizes | None:
    """Takes the sizes from the diagnostics, which a run keeps when its per-user rows are gone."""
    was = _per_list(pair.earlier.findings, pair.models[figure.model], figure.k)
    now = _per_list(pair.later.findings, figure.model, figure.k)
    if not all(size > 0 for size in (*was, *now)):
        return None
    relevant, length = (
        Size(old, new, new / old if abs(new / old - 1) >= _LEAST_MOVE_OF_TOTALS else 1.0)
        for old, new in zip(was, now, strict=True)
    )
    earlier, later = (row["value"] or 0.0 for row in pair.figures[figure].overall)
    return Sizes(relevant, length, (earlier, later))


def _per_list(findings: Findings, model: str, k: int | None) -> tuple[float, float]:
    """Returns the relevant items per list, and the lists' length up to k."""
    counts = findings.diagnostics.get(model, {})
    noun = "requests" if "requests_with_list" in counts else "users"
    relevant = counts.get("truth_rows", 0) - sum(counts.get(name, 0) for name in _NOT_RELEVANT)
    listed = counts.get("rows", 0) - sum(counts.get(name, 0) for name in _NOT_LISTED)
    with_truth = counts.get("requests", counts.get("users", 0)) + counts.get(f"{noun}_outside_population", 0)
    lists = counts.get(f"{noun}_with_list") or 1
    # Excluded items are counted only in the lists that were scored.
    excluded = counts.get("excluded_items", 0) / (lists - counts.get("lists_only_counted", 0) or 1)
    return relevant / (with_truth or 1), min(listed / lists - excluded, k or math.inf)
