"""Splits rows by whether their user is one of a set, without shuffling the rows.

The set is a Bloom filter with one hash. Its size has a bound however many users there are, so it can be sent to every
task. In return a few other users pass too, always the same ones.
"""

from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.engine.frames import aggregate

# With 64 bits in each word, a set of a million users lets 1.5% of the others pass, and one of ten million 14%.
_WORDS = 2**20
_WORD = f"shiftright(xxhash64(user), 6) & {_WORDS - 1}"
_BIT = "shiftleft(1L, int(xxhash64(user) & 63))"


@dataclass(frozen=True)
class Sieve:
    """Every frame here has the column `user`, in one type."""

    words: DataFrame

    @classmethod
    def of(cls, users: DataFrame) -> "Sieve":
        bits = users.selectExpr(f"{_WORD} AS sieve_word", f"{_BIT} AS bit")
        return cls(aggregate(bits, ["sieve_word"], "bit_or(bit) AS sieve_bits"))

    def passing(self, rows: DataFrame) -> DataFrame:
        """Spark moves this below a grouping by user, so that the other rows are never grouped."""
        return self._join(rows, "semi")

    def failing(self, rows: DataFrame) -> DataFrame:
        return self._join(rows, "anti")

    def _join(self, rows: DataFrame, how: str) -> DataFrame:
        return rows.join(F.broadcast(self.words), F.expr(f"sieve_word = {_WORD} AND sieve_bits & {_BIT} != 0"), how)
