"""Where an input's positions start. A policy that counts from 0 beside a log that counts from 1 is one slot off."""

from collections.abc import Collection
from dataclasses import dataclass

from pyspark.sql import DataFrame

from sparkrec.engine.frames import aggregate

_NUMBER = "try_cast(position AS INT)"
_LOWEST_READ = 100


def lowest_positions(rows: DataFrame, size: str = "count(*)") -> dict[int, float]:
    """The lowest positions that are whole numbers, each with the aggregate `size` of its rows."""
    numbered = rows.selectExpr("*", f"{_NUMBER} AS number").where("number IS NOT NULL")
    sizes = aggregate(numbered, ["number"], f"{size} AS size").orderBy("number").limit(_LOWEST_READ)
    return {row.number: row["size"] for row in sizes.collect()}


def at_positions(rows: DataFrame, positions: Collection[int]) -> DataFrame:
    return rows.where(f"{_NUMBER} IN ({', '.join(map(str, positions))})")


def unclear_start(label: str, sizes: dict[int, float]) -> str | None:
    """Describes a rare first position below 1. It may be a top slot that few users see, or stand for "unknown"."""
    first, second, *_ = *sorted(sizes), 1, 1
    if first > 0 or sizes[first] >= sizes.get(second, 0) / 2:
        return None
    return f"{label} has {sizes[first]:,.0f} rows at position {first} and {sizes[second]:,.0f} at {second}"


@dataclass(frozen=True)
class Offset:
    """The input `label` starts its positions at `start`, and the log at `log_start`.

    Where one of them has a rare position before that, `unclear` describes it, and nothing can be aligned.
    """

    label: str
    start: int
    log_start: int
    unclear: str | None = None

    @property
    def question(self) -> str:
        differ = f"{self.label}: the positions start at {self.start}, but the log's start at {self.log_start}."
        align = "If both mean the first slot, say align_positions=True or --align-positions yes."
        strays = f"{self.unclear}. If the former are strays, leave them out with `where`."
        if self.unclear:
            differ = f"{strays} Without them, {differ}"
        found = strays if self.start == self.log_start else f"{differ} {align}"
        return (
            f"{found} If the same number means the same slot in {self.label} and the log, say align_positions=False "
            "or --align-positions no."
        )

    def aligned(self, rows: DataFrame) -> DataFrame:
        """With the positions as the log counts them."""
        moved = f"coalesce(string(bigint({_NUMBER}) + {self.log_start - self.start}), position) AS position"
        return rows.selectExpr(*(moved if name == "position" else name for name in rows.columns))


def find_offset(label: str, rows: DataFrame, size: str, log_label: str, log_sizes: dict[int, float]) -> Offset | None:
    """None where the rows have no positions, or clearly start them where the log does."""
    sizes = lowest_positions(rows, size) if log_sizes and "position" in rows.columns else {}
    if not sizes:
        return None
    ours, of_log = unclear_start(label, sizes), unclear_start(log_label, log_sizes)
    offset = Offset(label, sorted(sizes)[bool(ours)], sorted(log_sizes)[bool(of_log)], of_log or ours)
    return offset if offset.unclear or offset.start != offset.log_start else None
