"""Draws items for each list without replacement, and without a product of users and items.

The items lie side by side on a line, each as wide as its weight. A list throws darts at the line, and takes the first
distinct items that it may have. It throws so many that it runs short less than once in 10^12 times. Where that would
take more darts than there are items, it gives every item a random key instead, which draws from the same distribution.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from pyspark.sql import DataFrame

from sparkrec.engine import sql
from sparkrec.engine.frames import aggregate
from sparkrec.tasks.evaluate.sampling.plan import Sampling

# The line is laid out in this many pieces, so that no task has to sort the whole catalogue.
_PIECES = 32
# The natural logarithm of the odds against a list's running short.
_LOG_ODDS = 28


@dataclass(frozen=True)
class _Line:
    """The line is cut into `stretches` of one `width`. `rows` has each `item`, its `weight` and its `start`, once for
    each `stretch` that it touches, which is about two rows per stretch."""

    rows: DataFrame
    items_by_weight: Mapping[int, int]
    length: int
    width: int

    @property
    def stretches(self) -> int:
        return -(-self.length // self.width)

    @property
    def items(self) -> int:
        return sum(self.items_by_weight.values())

    def distinct_items_hit(self, darts: int) -> float:
        """On average."""
        return sum(n * (1 - (1 - weight / self.length) ** darts) for weight, n in self.items_by_weight.items())


def draw_negatives(units: DataFrame, weights: DataFrame, barred: DataFrame, sampling: Sampling) -> DataFrame:
    """The columns of `units`, and an `item`: as many for each as are asked for, or else all that it may have.

    `weights` has each `item` and its whole `weight`, and `barred` each `user` and `item` that must not be drawn.
    """
    unit, line = units.columns, _lay_out(weights)
    barred_by_user = aggregate(
        barred.join(weights, "item"), ["user"], "count(*) AS barred_items", "sum(weight) AS barred_weight"
    )
    # Ids are hashed as text, so that the draw is the same whatever type they come in.
    throwers = units.join(barred_by_user.hint("merge"), "user", "left").selectExpr(
        *unit,
        f"xxhash64({sampling.seed}L, {', '.join(f'string({name})' for name in unit)}) AS seed",
        f"{_darts_sql(line, sampling.negatives)} AS darts",
    )
    thrown = throwers.selectExpr("*", f"explode(sequence(0L, coalesce(darts, {line.stretches}L) - 1)) AS turn")
    landed = thrown.selectExpr("*", f"pmod(xxhash64(seed, turn), {line.length}L) AS point").selectExpr(
        "*", f"if(darts IS NULL, turn, point DIV {line.width}L) AS stretch"
    )
    hit = landed.join(line.rows, "stretch").where(
        f"if(darts IS NULL, start DIV {line.width}L = stretch, point >= start AND point < start + weight)"
    )
    uniform = f"(pmod(xxhash64(seed, string(item)), {2**52}L) + 0.5D) / {2**52}D"
    keyed = hit.selectExpr(*unit, "item", f"if(darts IS NULL, -ln({uniform}) / weight, turn) AS key")
    in_order = aggregate(
        keyed.join(barred.hint("merge"), ["user", "item"], "anti"),
        unit,
        "sort_array(collect_list(struct(key, item))).item AS items",
    )
    return in_order.selectExpr(*unit, f"explode(slice(array_distinct(items), 1, {sampling.negatives})) AS item")


def _lay_out(weights: DataFrame) -> _Line:
    pieces = weights.selectExpr("*", f"int(pmod(xxhash64(string(item)), {_PIECES})) AS piece")
    items_by_weight: Counter[int] = Counter()
    lengths = [0] * _PIECES
    for piece, weight, items in aggregate(pieces, ["piece", "weight"], "count(*)").collect():
        items_by_weight[weight] += items
        lengths[piece] += weight * items
    width = -(-sum(lengths) // items_by_weight.total())
    starts = sql.array(f"{start}L" for start in accumulate(lengths, initial=0))
    within = "sum(weight) OVER (PARTITION BY piece ORDER BY string(item) ROWS UNBOUNDED PRECEDING) - weight"
    rows = pieces.selectExpr("item", "weight", f"{starts}[piece] + {within} AS start").selectExpr(
        "*", f"explode(sequence(start DIV {width}L, (start + weight - 1) DIV {width}L)) AS stretch"
    )
    return _Line(rows, items_by_weight, sum(lengths), width)


def _darts_sql(line: _Line, negatives: int) -> str:
    """The darts that a user's list needs; NULL where there are fewer items than that."""
    # By Chernoff's bound, a count with this mean is all but never below `negatives`.
    enough = negatives + _LOG_ODDS + math.sqrt(_LOG_ODDS**2 + 2 * negatives * _LOG_ODDS)
    cases = []
    for darts in _ladder(math.ceil(enough) + 1, line.items):
        wasted = f"least(coalesce(barred_items, 0), {darts}D * coalesce(barred_weight, 0) / {line.length}D)"
        cases.append(f"WHEN {wasted} <= {sql.number(round(line.distinct_items_hit(darts) - enough, 6))} THEN {darts}L")
    return f"CASE {' '.join(cases)} END" if cases else "bigint(NULL)"


def _ladder(lowest: int, limit: int) -> Sequence[int]:
    steps = []
    while lowest < limit:
        steps.append(lowest)
        lowest = math.ceil(lowest * 1.3)
    return steps
