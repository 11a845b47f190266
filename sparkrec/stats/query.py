"""The one Spark query that turns per-user sums into their `Moments`, however many figures and groups there are.

For a figure with the sums y and w, it is:

    SELECT <keys>, count(y), avg(y), avg(w), var_samp(y), covar_samp(y, w), var_samp(w) FROM rows GROUP BY <keys>
"""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations_with_replacement
from typing import NamedTuple, TypeVar

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.engine import sql
from sparkrec.engine.frames import aggregate, union
from sparkrec.stats.moments import Denominator, Moments

log = logging.getLogger(__name__)

Key = TypeVar("Key", bound=tuple[object, ...])

# What a query found: for each group, the moments of each of its `needs`.
Fetched = Mapping[Key, Mapping[str, Moments]]

# Ten times the error in rank that `approx_percentile` may make.
_SLACK = 0.001
# With fewer values than this, the slack is only a few ranks, and all of them are gathered.
_MANY = 20_000


@dataclass(frozen=True)
class Needs:
    """What a figure needs to know of its users.

    Attributes:
        sums: SQL for each of a user's sums, such as a numerator and a denominator. The figure gets their means and
            all their covariances. They must be NULL for the same users, who are left out.
        totals: SQL for further aggregates, which need no variance.
        counted: SQL that is NULL for the same users as the sums. Figures that name the same one share their count.
        denominators: SQL for each sum that a ratio is divided by. If one user, such as a bot, holds too much of it,
            the ratio gets no interval. SQL that gives NULL skips this check, as for revenue, where that may be sound.
    """

    sums: Mapping[str, str] = field(default_factory=dict)
    totals: Mapping[str, str] = field(default_factory=dict)
    counted: str | None = None
    denominators: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Query:
    """The `rows`, one for each user in each group, and what each figure `needs` of them, under any names."""

    rows: DataFrame
    needs: Mapping[str, Needs]


def fetch(by: type[Key], queries: Sequence[Query]) -> list[Fetched[Key]]:
    """Runs the queries as one Spark job. `by` is a NamedTuple, whose fields name the columns to group the rows by."""
    keys: Sequence[str] = by._fields  # type: ignore[attr-defined]
    layouts = [_Layout(query.needs) for query in queries]
    parts = [
        aggregate(query.rows, keys, f"{layout.sql} AS numbers").selectExpr(*keys, "numbers", f"{i} AS query")
        for i, (query, layout) in enumerate(zip(queries, layouts, strict=True))
    ]
    found: list[dict[Key, Mapping[str, Moments]]] = [{} for _ in queries]
    for *group, numbers, i in union(parts).collect() if parts else []:
        found[i][by(*group)] = layouts[i].read(numbers)
    for query, fetched in zip(queries, found, strict=True):
        _log_dominant_user(query, keys, fetched)
    return list(found)


def quantiles_above_zero(rows: DataFrame, columns: Sequence[str], quantile: float) -> dict[str, float]:
    """Returns the exact quantile of each column's values above 0, if it has any. It is interpolated as in NumPy.

    A rough pass brackets the quantile, and a second one sorts the values inside the bracket.
    """
    around = sql.array(sql.number(min(max(quantile + slack, 0), 1)) for slack in (-_SLACK, _SLACK))
    rough = [f"struct(count_if({c} > 0), approx_percentile(if({c} > 0, {c}, NULL), {around}))" for c in columns]
    [brackets] = rows.selectExpr(*rough).collect()
    gathered, picked = [], []
    for column, (count, bracket) in zip(columns, brackets, strict=True):
        if not count:
            continue
        low, high = map(sql.number, bracket if count >= _MANY else (0, math.inf))
        gathered += [
            f"count_if({column} > 0 AND {column} <= {low}) AS {column}_below",
            f"sort_array(collect_list(if({column} > {low} AND {column} < {high}, {column}, NULL))) AS {column}_inside",
        ]
        rank = quantile * (count - 1)
        lower, upper = (
            f"if({i} < {column}_below, {low}, coalesce(get({column}_inside, int({i} - {column}_below)), {high}))"
            for i in (math.floor(rank), math.ceil(rank))
        )
        picked.append(f"{lower} + {sql.number(rank % 1)} * ({upper} - {lower}) AS {column}")
    return rows.selectExpr(*gathered).selectExpr(*picked).collect()[0].asDict() if picked else {}


def _log_dominant_user(query: Query, keys: Sequence[str], fetched: Fetched[Key]) -> None:
    """Names the user who holds most of a dominated denominator. A result is stored, so only the log has the id."""
    dominated = [
        (each.largest, group, query.needs[figure].denominators[name])
        for group, found in fetched.items()
        for figure, moments in found.items()
        for name, each in moments.denominators.items()
        if each.dominant_share
    ]
    if not dominated or "user" not in query.rows.columns:
        return
    _, group, denominator = max(dominated, key=lambda each: each[0])
    rows = query.rows
    for key, value in zip(keys, group, strict=True):
        rows = rows.where(F.col(key).eqNullSafe(F.lit(value)))
    [(user,)] = rows.orderBy(F.expr(denominator).desc(), "user").selectExpr("string(user)").take(1)
    log.warning("The id %.80r holds so much of the log that it would decide a figure. Leave it out with `where`.", user)


class _Places(NamedTuple):
    """Where each part of one `Moments` stands in a query's array."""

    users: int
    means: dict[str, int]
    covariances: dict[tuple[str, str], int]
    totals: dict[str, int]
    denominators: dict[str, list[int]]


def _of_denominator(value: str) -> list[str]:
    """Returns SQL for the fields of a `Denominator`."""
    part = f"greatest(double({value}), 0D)"
    return [f"count_if({part} > 0)", f"sum({part})", f"sum({part} * {part})", f"max({part})"]


def _denominator(users: float, *sums: float) -> Denominator:
    return Denominator(int(users), *sums)


class _Layout:
    """Lays a query's aggregates out as one array, in which one that several figures need stands once."""

    def __init__(self, needs: Mapping[str, Needs]) -> None:
        self._aggregates: dict[str, int] = {}
        self._places = {name: self._add(each) for name, each in needs.items()}

    @property
    def sql(self) -> str:
        return sql.array(f"double({each})" for each in self._aggregates)

    def read(self, numbers: Sequence[float | None]) -> dict[str, Moments]:
        """Reads the array back. A mean of no users and a covariance of one become 0, and are never used."""
        return {
            name: Moments(
                int(numbers[places.users] or 0),
                {each: numbers[i] or 0.0 for each, i in places.means.items()},
                {pair: numbers[i] or 0.0 for pair, i in places.covariances.items()},
                {each: total for each, i in places.totals.items() if (total := numbers[i]) is not None},
                {each: _denominator(*(numbers[i] or 0 for i in at)) for each, at in places.denominators.items()},
            )
            for name, places in self._places.items()
        }

    def _add(self, needs: Needs) -> _Places:
        sums = needs.sums
        return _Places(
            self._place(f"count({needs.counted or next(iter(sums.values()), '*')})"),
            {name: self._place(f"avg({value})") for name, value in sums.items()},
            {
                (a, b): self._place(f"var_samp({sums[a]})" if a == b else f"covar_samp({sums[a]}, {sums[b]})")
                for a, b in combinations_with_replacement(sums, 2)
            },
            {name: self._place(total) for name, total in needs.totals.items()},
            {name: list(map(self._place, _of_denominator(value))) for name, value in needs.denominators.items()},
        )

    def _place(self, aggregate: str) -> int:
        return self._aggregates.setdefault(aggregate, len(self._aggregates))
