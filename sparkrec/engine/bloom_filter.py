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
_HASH = "xxhash64(user)"


def _word_sql(size: int, user_hash: str = _HASH) -> str:
    return f"shiftright({user_hash}, 6) & {size - 1}"


def _bit_sql(user_hash: str = _HASH) -> str:
    return f"shiftleft(1L, int({user_hash} & 63))"


def _words(users: DataFrame, size: int) -> DataFrame:
    bits = users.selectExpr(f"{_word_sql(size)} AS filter_word", f"{_bit_sql()} AS bit")
    return aggregate(bits, ["filter_word"], "bit_or(bit) AS filter_bits")


def keeping_users(users: DataFrame) -> Callable[[DataFrame], DataFrame]:
    """Returns a function that keeps the rows of these `users`, who may be many."""
    words = F.broadcast(_words(users, _LARGE))
    # In a column of its own, a long id is hashed once and not twice.
    passes = F.expr(
        f"filter_word = {_word_sql(_LARGE, 'filter_hash')} AND filter_bits & {_bit_sql('filter_hash')} != 0"
    )
    return lambda rows: rows.selectExpr("*", f"{_HASH} AS filter_hash").join(words, passes, "semi").drop("filter_hash")


def is_among_sql(users: DataFrame) -> str:
    """Returns a condition that holds for a few `users`. A query that has it need not carry the plan that found them."""
    found = dict(map(tuple, _words(users, _SMALL).collect()))
    words = sql.long_array([found.get(word, 0) for word in range(_SMALL)], "bigint")
    return f"({words}[int({_word_sql(_SMALL)})] & {_bit_sql()} != 0)"
