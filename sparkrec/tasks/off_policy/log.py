"""A log with a row per item shown, checked and under fixed names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypedDict

from pyspark.sql import DataFrame

from sparkrec.config.column_names import suggests
from sparkrec.data.ids import TEXT, id_sql
from sparkrec.data.input import Field, Input, Roles, listing
from sparkrec.data.keys import Keys
from sparkrec.data.numbers import number_sql
from sparkrec.data.reading import SEGMENT
from sparkrec.data.segments import UNKNOWN, SegmentTable, count_values, segments_of_input, value_sql
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import collect
from sparkrec.errors import InputError
from sparkrec.tasks.off_policy.context import context_roles, find_context, ids_sql
from sparkrec.tasks.off_policy.positions import lowest_positions
from sparkrec.tasks.off_policy.reward import Reward, find_reward


class LogFacts(TypedDict):
    """`odd_position` is one that is no whole number from 0 up, if there is any."""

    rows: int
    lowest_reward: float
    highest_reward: float
    rows_above_0: int
    rows_below_0: int
    odd_position: str | None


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
