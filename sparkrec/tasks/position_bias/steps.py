"""Adds up each user's clicks in each slot of a shuffled log, and estimates each slot's bias from that."""

import math
from typing import Any, NamedTuple

from pyspark.sql import DataFrame

from sparkrec.config.columns import DefaultName
from sparkrec.data.ids import find_request, id_sql
from sparkrec.data.input import Field, Input
from sparkrec.data.numbers import number_sql, slot_sql
from sparkrec.data.read import Reader
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import aggregate
from sparkrec.errors import InputError
from sparkrec.findings.findings import Findings
from sparkrec.findings.rows import POSITION_BIAS, PositionBiasRow
from sparkrec.stats.distribution import critical_t
from sparkrec.stats.moments import Moments
from sparkrec.stats.query import Needs, Query, fetch
from sparkrec.tasks.outcome import Outcome
from sparkrec.tasks.position_bias.config import PositionBiasConfig
from sparkrec.tasks.position_bias.rows import DETAILS, PositionBiasDetails

_CLICK_NAMES = ("click", "clicked", "clicks")
# With fewer rows than this beyond each item's first, chance alone can make items seem to keep to their slots.
_ENOUGH_ROWS = 200

# The log has whole lists if this share of a slot's rows have a first slot beside them.
_WHOLE = 0.95


class _Slot(NamedTuple):
    position: float | None


def run(config: PositionBiasConfig, reader: Reader, cache: Cache) -> Outcome:
    given = reader.open("log", config.log)
    position, click = given.require("position"), _find_click(given)
    owners = {role: field for role, field in (("user", given.find("user")), ("request", find_request(given))) if field}
    reader.remember(given, {**given.find_roles("user", "request", "item", "position"), "relevance": [click]})
    units = [f"concat('{role} ', {id_sql(field)})" for role, field in owners.items()]
    item = given.find("item")
    rows = cache.keep(
        given.frame.selectExpr(
            f"coalesce({', '.join([*units, 'string(monotonically_increasing_id())'])}) AS unit",
            f"{id_sql(owners['request']) if 'request' in owners else 'string(NULL)'} AS request",
            f"{id_sql(item) if item else 'string(NULL)'} AS item",
            f"{slot_sql(position)} AS position",
            f"{number_sql(click)} > 0 AS is_click",
        )
    )
    counts = rows.selectExpr(
        "count_if(position IS NULL) AS without_position",
        "count_if(position IS NOT NULL AND is_click IS NULL) AS without_click",
        "count_if(position = 1 AND is_click) AS first_clicks",
        "count_if(position IS NOT NULL AND is_click IS NOT TRUE) AS misses",
    ).collect()[0]
    if not counts.first_clicks:
        raise InputError(
            f"{given.label}: no row has a click at position 1, so there is nothing to compare the other positions "
            f"with. Check the columns {position.name!r} and {click.name!r}, or give a longer log."
        )
    if not counts.misses:
        raise InputError(f"{click.place} is a click in every row. Give a row for every item shown, clicked or not.")
    placed = rows.where("position IS NOT NULL")
    details = PositionBiasDetails(
        unit=next(iter(owners), "row"),
        rows_without_position=counts.without_position,
        rows_without_click=counts.without_click,
        explained_by_item=_explained_by_item(placed) if item else None,
    )
    return Outcome(Findings({POSITION_BIAS.name: [dict(row) for row in _slots(placed)]}, details={DETAILS: details}))


def _find_click(given: Input) -> Field:
    roles = ("relevance", "reward")
    named = [field for role in roles for field in given.find_named(role)]
    usual = [field for role in roles for field in given.by_default(role)]
    usual += filter(None, (given.named(DefaultName(name)) for name in _CLICK_NAMES))
    if not (named or usual):
        raise given.missing("relevance", _CLICK_NAMES[0])
    if not named and len(usual) > 1:
        raise InputError(given.which_of("relevance", usual))
    return [*named, *usual][0]


def _slots(rows: DataFrame) -> list[PositionBiasRow]:
    own = {"clicks": "int(is_click IS TRUE)", "shown": "1"}
    of_first = {f"first_{name}": f"sum(if(position = 1, {name}, 0))" for name in own}
    paired = {f"paired_{name}": f"{of_first[f'first_{name}']} OVER (PARTITION BY unit, request)" for name in own}
    by_list = aggregate(
        rows.repartition("unit"), ["unit", "request", "position"], *(f"sum({v}) AS {name}" for name, v in own.items())
    ).selectExpr("*", *(f"{value} AS {name}" for name, value in paired.items()))
    sums = aggregate(by_list, ["unit", "position"], *(f"sum({name}) AS {name}" for name in own | paired))
    in_slots = sums.selectExpr("*", *(f"{v} OVER (PARTITION BY unit) AS {name}" for name, v in of_first.items()))
    units = aggregate(sums, ["unit"], *(f"{value} AS {name}" for name, value in of_first.items()))
    by_slot, everyone = fetch(
        _Slot,
        [
            Query(in_slots, {"sums": Needs({name: name for name in own | paired | of_first})}),
            Query(units.selectExpr("*", "0D AS position"), {"sums": Needs({name: name for name in of_first})}),
        ],
    )
    [whole] = everyone.values()
    return [slot_row(int(slot.position or 0), by_slot[slot]["sums"], whole["sums"]) for slot in sorted(by_slot)]


def _explained_by_item(rows: DataFrame) -> float | None:
    """1 less the variance of one item's positions over that of all positions."""
    items = aggregate(
        rows.where("item IS NOT NULL"), ["item"], "count(*) AS n", "sum(position) AS s", "sum(position * position) AS q"
    )
    within, overall, spare_rows = items.selectExpr(
        "try_divide(sum(q - s * s / n), sum(n - 1))",
        "try_divide(sum(q) - sum(s) * sum(s) / sum(n), sum(n) - 1)",
        "sum(n - 1)",
    ).collect()[0]
    return 1 - within / overall if overall and spare_rows >= _ENOUGH_ROWS else None


def _over_first(means: Any) -> Any:
    return (means.clicks / means.shown) / (means.first_clicks / means.first_shown)


def _over_first_of_same_lists(means: Any) -> Any:
    return (means.clicks / means.shown) / (means.paired_clicks / means.paired_shown)


def slot_row(position: int, in_slot: Moments, everyone: Moments) -> PositionBiasRow:
    """`everyone` has each user's `first_clicks` and `first_shown`. `in_slot` has those and the slot's own `clicks` and
    `shown`, for the users who were shown something there. Its `paired_clicks` and `paired_shown` are those in the first
    slot of the lists that reach this one.

    Short lists may get more clicks than long ones, so a slot is held against its own lists if the log has them whole.
    """
    is_paired = in_slot.sum("paired_clicks") > 0 and in_slot.sum("paired_shown") >= _WHOLE * in_slot.sum("shown")
    estimate = in_slot.among(everyone).estimate(_over_first_of_same_lists if is_paired else _over_first)
    value, error = (1.0, None) if position == 1 else (estimate.value or 0.0, estimate.standard_error or None)
    # A ratio of few clicks is skewed, and its logarithm much less so.
    factor = math.exp(critical_t(estimate.degrees) * error / value) if value and error else None
    return PositionBiasRow(
        position=position,
        value=value,
        ci_low=factor and value / factor,
        ci_high=factor and value * factor,
        standard_error=error,
        shown=round(in_slot.sum("shown")),
        clicks=round(in_slot.sum("clicks")),
    )
