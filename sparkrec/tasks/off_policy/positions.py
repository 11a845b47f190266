"""Where an input's positions start. A policy that counts from 0 beside a log that counts from 1 is one slot off."""

from collections.abc import Collection
from dataclasses import dataclass

from pyspark.sql import DataFrame

from sparkrec.data.evidence import HANDFUL
from sparkrec.engine.frames import aggregate

_NUMBER = "try_cast(position AS INT)"
_LOWEST_READ = 100
# A handful of rows at a position that is so many times rarer than the commonest are strays, and no start.
_STRAY = 10


def lowest_positions(rows: DataFrame, size: str = "count(*)") -> dict[int, float]:
    """The lowest positions that are whole numbers, each with the aggregate `size` of its rows."""
    numbered = rows.selectExpr("*", f"{_NUMBER} AS number").where("number IS NOT NULL")
    sizes = aggregate(numbered, ["number"], f"{size} AS size").orderBy("number").limit(_LOWEST_READ)
    return {row.number: row["size"] for row in sizes.collect()}


def at_positions(rows: DataFrame, positions: Collection[int]) -> DataFrame:
    return rows.where(f"{_NUMBER} IN ({', '.join(map(str, positions))})")


def start_of(sizes: dict[int, float]) -> int | None:
    """None where the positions are no numbers."""
    most_strays = min(HANDFUL, max(sizes.values(), default=0) / _STRAY)
    return min((position for position, size in sizes.items() if size > most_strays), default=None)


@dataclass(frozen=True)
class Offset:
    """The input `label` starts its positions at `start`, and the log at another one."""

    label: str
    start: int
    log_start: int

    @property
    def question(self) -> str:
        return (
            f"{self.label}: the positions start at {self.start}, but the log's start at {self.log_start}. If both "
            "mean the first slot, say align_positions=True or --align-positions yes. If the same number means the "
            "same slot in both, say align_positions=False or --align-positions no."
        )

    def aligned(self, rows: DataFrame) -> DataFrame:
        """With the positions as the log counts them."""
        moved = f"coalesce(string(bigint({_NUMBER}) + {self.log_start - self.start}), position) AS position"
        return rows.selectExpr(*(moved if name == "position" else name for name in rows.columns))


def find_offset(label: str, rows: DataFrame, size: str, log_start: int | None) -> Offset | None:
    """None where the rows have no positions, or start them where the log does."""
    if log_start is None or "position" not in rows.columns:
        return None
    start = start_of(lowest_positions(rows, size))
    return None if start is None or start == log_start else Offset(label, start, log_start)
