"""Bloom filters of users, which drop the rows of other users without a shuffle.

Each has one hash, and its size has a bound however many users there are, so it can be sent to every task. In return a
few other users pass too, always the same ones. Every frame here has the column `user`, in one type.
"""

from collections.abc import Callable

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.engine import sql
from sparkrec.engine.frames import aggregate

# With 64 bits in each word, a million users let 1.5% of the others pass the large filter, and a thousand the small one.
_LARGE, _SMALL = 2**20, 2**10
_BIT = "shiftleft(1L, int(xxhash64(user) & 63))"


def _word_sql(size: int) -> str:
    return f"shiftright(xxhash64(user), 6) & {size - 1}"


def _words(users: DataFrame, size: int) -> DataFrame:
    bits = users.selectExpr(f"{_word_sql(size)} AS filter_word", f"{_BIT} AS bit")
    return aggregate(bits, ["filter_word"], "bit_or(bit) AS filter_bits")


def keeping_users(users: DataFrame) -> Callable[[DataFrame], DataFrame]:
    """Returns a function that keeps the rows of these `users`, who may be many."""
    words = F.broadcast(_words(users, _LARGE))
    passes = F.expr(f"filter_word = {_word_sql(_LARGE)} AND filter_bits & {_BIT} != 0")
    return lambda rows: rows.join(words, passes, "semi")


def is_among_sql(users: DataFrame) -> str:
    """Returns a condition that holds for a few `users`. A query that has it need not carry the plan that found them."""
    found = dict(map(tuple, _words(users, _SMALL).collect()))
    words = sql.long_array([found.get(word, 0) for word in range(_SMALL)], "bigint")
    return f"({words}[int({_word_sql(_SMALL)})] & {_BIT} != 0)"
