"""Reads and checks a log that has a row for each item shown, with its context, position, propensity and reward."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TypedDict

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.config.columns import suggests
from sparkrec.data.ids import TEXT, Keys, find_request, id_sql
from sparkrec.data.input import SEGMENT, Field, Input, Roles, listing
from sparkrec.data.numbers import number_sql
from sparkrec.data.questions import setting
from sparkrec.data.segments import UNKNOWN, SegmentTable, count_values, segments_of_input, value_sql
from sparkrec.engine import sql
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import aggregate, collect
from sparkrec.errors import InputError

_NUMBER = "try_cast(position AS INT)"
_LOWEST_READ = 100


class LogFacts(TypedDict):
    """`odd_position` is one that is no whole number from 0 up, if there is any."""

    rows: int
    lowest_reward: float
    highest_reward: float
    rows_above_0: int
    rows_below_0: int
    odd_position: str | None


@dataclass(frozen=True)
class Reward:
    """`role` is "reward" or "cost". `is_named` says that the user gave the column that role."""

    field: Field
    role: str
    is_named: bool

    @property
    def sql(self) -> str:
        """The row's reward, of which more is better."""
        remedy = "Write 0 where an item earned nothing, or leave such rows out with `where`."
        value = present(self.field, number_sql(self.field, finite=True), remedy)
        return f"(0D - {value})" if self.role == "cost" else value

    def question(self, rows_above_0: int, rows_below_0: int) -> str | None:
        """Some tools log a click as -1. Taken for a reward, that would make the worst policy the best."""
        are_strays = rows_above_0 <= min(rows_below_0 / 10, max(3, rows_below_0 / 1000))
        if self.is_named or self.role == "cost" or not rows_below_0 or not are_strays:
            return None
        return (
            f"{self.field.place} is below 0 in {rows_below_0:,} of the rows and above 0 in {rows_above_0 or 'none'}, "
            f"as a cost would be. If lower is better, say {setting('cost', self.field.name)}. If higher is better, say "
            f"{setting('reward', self.field.name)}."
        )


@dataclass(frozen=True)
class Log:
    """`rows` has `item`, `reward`, `propensity`, the columns of the `context`, and those that `segments` reads.

    `segments` has each segment's value as SQL. `segment_table` is what the input `segments` adds to the rows.
    `rows_at` counts the rows at each of the lowest positions. A log without positions may have an unread column that is
    its `likely_position`.
    """

    label: str
    rows: DataFrame
    context: list[str]
    reward: Reward
    facts: LogFacts
    rows_at: dict[int, float]
    segments: Mapping[str, str]
    segment_values: int
    segment_table: SegmentTable | None
    roles: Roles
    likely_position: str | None

    @property
    def unit(self) -> str:
        """What is independent of its like: a user, or failing that a request, or failing that a row."""
        return next((name for name in ("user", "request") if name in self.context), "row")

    @property
    def first_position(self) -> int | None:
        """Where a list's first item stands. Positions count from 1, unless the log starts at 0."""
        return int(0 not in self.rows_at) if "position" in self.context else None

    @property
    def deepest_position(self) -> int | None:
        """None unless `rows_at` has the position of every row."""
        return max(self.rows_at) if sum(self.rows_at.values()) == self.facts["rows"] else None


def read_log(given: Input, segments: Input | None, segment_by: Sequence[str], cache: Cache) -> Log:
    context = find_context(given)
    roles = dict(context_roles(given, "propensity"))
    if "position" not in given.names and "position" not in context and (rank := given.find("rank")):
        context["position"], roles["rank"] = rank, [rank]
    is_open = "position" not in context and not given.is_declined("position")
    likely_position = next((field.name for field in given.fields if is_open and suggests("position", field.name)), None)
    reward, own = find_reward(given), _own_segments(given, segments, segment_by)
    roles |= {"reward": [], "cost": [], reward.role: [reward.field], SEGMENT: list(own.values())}
    columns = {name: f"own{i}" for i, name in enumerate(own)}
    rows = given.frame.selectExpr(
        *(f"{id_sql(field)} AS {role}" for role, field in context.items()),
        *ids_sql({"item": given.require("item")}),
        f"{reward.sql} AS reward",
        f"{_propensity_sql(given.require('propensity'))} AS propensity",
        *(f"{value_sql(field)} AS {columns[name]}" for name, field in own.items()),
    )
    table = _segment_table(segments, segment_by, given, list(context)) if segments else None
    if table:
        rows, columns = rows.join(table.rows, table.by, "left"), {**table.columns, **columns}
    rows = cache.keep(rows)
    facts = _facts(rows, "position" if "position" in context else "string(NULL)")
    if not facts["rows"]:
        raise InputError(f"{given.label}: there are no rows. Check the source and its row filter.")
    values = {name: f"coalesce({column}, '{UNKNOWN}')" for name, column in columns.items()}
    value_count = count_values([SegmentTable(rows, [], columns)] if columns else [])
    rows_at = lowest_positions(rows) if "position" in context else {}
    return Log(
        given.label, rows, list(context), reward, facts, rows_at, values, value_count, table, roles, likely_position
    )


def _propensity_sql(field: Field) -> str:
    value = number_sql(field)
    refusal = field.refuse(
        "but a propensity is the chance that the logging policy showed the item there: above 0, and at most 1. Fix "
        "those rows, or leave them out with `where`."
    )
    return f"if({value} > 0 AND {value} <= 1, {value}, {refusal})"


def _facts(rows: DataFrame, position: str) -> LogFacts:
    is_whole = f"{position} RLIKE '^(0|[1-9][0-9]{{0,8}})$'"
    facts = rows.selectExpr(
        "count(*) AS rows",
        "min(reward) AS lowest_reward",
        "max(reward) AS highest_reward",
        "count_if(reward > 0) AS rows_above_0",
        "count_if(reward < 0) AS rows_below_0",
        f"min(if({is_whole}, NULL, {position})) AS odd_position",
    )
    return collect(facts, LogFacts)[0]


def _own_segments(given: Input, segments: Input | None, names: Sequence[str]) -> dict[str, Field]:
    """The segments that are columns of the log, by name. The input `segments` is searched first."""
    found = {}
    for name in (name for name in names if not (segments and segments.named(name))):
        if not (field := given.named(name)):
            raise InputError(
                f"segment_by has {name!r}, but the columns of {given.label} are {listing(given.fields)}. "
                "Give it there, or in the input `segments`."
            )
        found[field.name] = field
    return found


def _segment_table(segments: Input, names: Sequence[str], log: Input, context: list[str]) -> SegmentTable:
    keys = Keys(TEXT, TEXT, TEXT if "request" in context or not segments.find("user") else None)
    table = segments_of_input(segments, [name for name in names if segments.named(name)], keys)
    for role in (role for role in table.by if role not in context):
        raise InputError(
            f"{segments.label} is keyed by {role}, but {log.label} has no such column. Name it: Columns({role}=...), "
            f"or --columns {role}=NAME. To break the results down by a column of the log itself, use segment_by."
        )
    return table


def find_context(given: Input) -> dict[str, Field]:
    found = {"user": given.find("user"), "request": find_request(given), "position": given.find("position")}
    return {role: field for role, field in found.items() if field}


def context_roles(given: Input, *others: str) -> Roles:
    return given.find_roles("user", "request", "position", "item", *others)


def present(field: Field, value: str, remedy: str = "Fix those rows, or leave them out with `where`.") -> str:
    """`value`, which is SQL on the field. A missing one stops the job."""
    return f"coalesce({value}, {sql.refuse(f'{field.place} lacks a value', sql.text(''), f' in some row. {remedy}')})"


def ids_sql(fields: dict[str, Field]) -> list[str]:
    """Each id under its role's name. None may be missing."""
    return [f"{present(field, id_sql(field))} AS {role}" for role, field in fields.items()]


def in_words(columns: Collection[str]) -> str:
    """SQL for a row's values in a message, such as "user 7, position 2"."""
    parts = [f"concat('{name} ', coalesce({name}, 'NULL'))" for name in columns]
    return f"concat_ws(', ', {', '.join(parts)})" if parts else "'all rows'"


def joined(left: DataFrame, right: DataFrame, on: Collection[str], how: str) -> DataFrame:
    """A join that may have no columns to match by, and then pairs every row with every other."""
    return left.join(right, list(on) or F.lit(True), how)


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


def find_reward(given: Input) -> Reward:
    """A column that the user named goes before one that only has a default name."""
    fields = {role: given.find(role) for role in ("reward", "cost")}
    found = [Reward(field, role, given.is_named(field, role)) for role, field in fields.items() if field]
    chosen = [each for each in found if each.is_named] or found
    if len(chosen) > 1:
        reward, cost = (each.field for each in chosen)
        raise InputError(
            f"{given.label} has both a reward, {reward.name!r}, and a cost, {cost.name!r}, but only one can be "
            f"estimated. Name that one alone: {setting('reward', reward.name)} for the reward, and "
            f"{setting('cost', cost.name)} for the cost."
        )
    if chosen and chosen[0].role == "cost" and not chosen[0].is_named:
        # In a log of adverts, the cost is money, and what counts is the click beside it.
        for rival in (
            field for field in given.fields if suggests("grade", field.name) and not given.may_be(field, "score")
        ):
            raise InputError(
                f"{given.label} has a cost, {chosen[0].field.name!r}, and {rival.name!r} looks like a reward. Name the "
                f"one to estimate: {setting('reward', rival.name)}, or {setting('cost', chosen[0].field.name)}."
            )
    return chosen[0] if chosen else Reward(given.require("reward"), "reward", is_named=False)
