"""Purchases that the log has more than once, and users whom a table of outcomes has more than once.

A copy with a later time is a *repeat*, as when a confirmation page is loaded again. A copy with the same time is a
*twin*, and may well be a second line of the same invoice.
"""

from collections.abc import Sequence

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.data.questions import HANDFUL
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import aggregate
from sparkrec.errors import InputError
from sparkrec.tasks.impact.columns import IS_MONEY

REPEAT, TWIN, SAME_ROW = "repeat", "twin", "same_row"

_LEFT_OUT = {None: (REPEAT,), "keep": (), "drop": (REPEAT, TWIN, SAME_ROW)}
# Real invoices have about 1% of twin lines.
_MOST_TWINS = 0.05
# What tells one of a user's events from another, in a log without events' names.
_OCCASION = "time, visit_id, item_id"
# A table of outcomes is a log of events if more than these shares of its users have rows from several occasions, or
# rows that differ at all.
_MANY_RETURN, _MOST_DIFFER = 0.05, 0.5


def with_copies_marked(events: DataFrame, totals: Sequence[str], cache: Cache) -> DataFrame:
    """Adds `copy`, which is empty for all but a repeat or a twin. Only purchases and returns are shuffled for this.

    The columns in `totals` repeat an order's total on each line. They become 0 on all lines but one.
    """
    is_ordered = f"coalesce({IS_MONEY} AND user IS NOT NULL AND order_id IS NOT NULL, false)"
    alike = "OVER (PARTITION BY user, order_id, kind, item_id, revenue, units ORDER BY time NULLS LAST)"
    copy = (
        f"CASE WHEN kind = 'return' THEN '' WHEN rank() {alike} > 1 AND time IS NOT NULL THEN '{REPEAT}' "
        f"WHEN row_number() {alike} > 1 THEN '{TWIN}' ELSE '' END"
    )
    lines = events.where(is_ordered).selectExpr("*", f"{copy} AS copy")
    for total in totals:
        line = f"row_number() OVER (PARTITION BY user, order_id, kind, {total} ORDER BY copy, time, item_id, units)"
        lines = lines.withColumn(total, F.expr(f"if({line} = 1, {total}, 0 * {total})"))
    others = events.where(f"NOT {is_ordered}").selectExpr("*", "'' AS copy")
    return others.unionByName(cache.keep(lines, is_derived=True))


def is_kept_sql(repeats: str | None) -> str:
    return " AND ".join(f"copy != '{copy}'" for copy in _LEFT_OUT[repeats]) or "true"


def settled_copies(
    repeated: int, twins: int, purchases: int, repeats: str | None, label: str, *, may_ask: bool
) -> dict[str, int]:
    """How many copies are left out and kept. Many twins are asked about, since either reading could be right."""
    if may_ask and repeats is None and twins > 1 + _MOST_TWINS * purchases:
        raise InputError(
            f"{label}: {twins:,} of the {purchases:,} purchases with an order have the same user, order, item, amount "
            'and time as another. If they were logged twice, give repeats="drop" (--repeats drop). If each is a '
            'sale, give repeats="keep".'
        )
    left_out = sum(count for copy, count in ((REPEAT, repeated), (TWIN, twins)) if copy in _LEFT_OUT[repeats])
    return {"repeats_left_out": left_out, "repeats_kept": repeated + twins - left_out}


def with_same_rows_marked(rows: DataFrame, outcomes: Sequence[str]) -> DataFrame:
    """Adds `copy` to a table of `outcomes`."""
    place = f"row_number() OVER (PARTITION BY user, arm, {_OCCASION}, {', '.join(outcomes)} ORDER BY revenue)"
    return rows.selectExpr("*", f"if({place} > 1 AND user IS NOT NULL, '{SAME_ROW}', '') AS copy")


def settled_rows_per_user(rows: DataFrame, outcomes: Sequence[str], repeats: str | None, label: str) -> dict[str, int]:
    """Counts the users whose `outcomes` are added up over several rows.

    Where a table seems meant to have a row per user, a second one is asked about, since a yes would count twice.
    """
    users = aggregate(
        rows,
        ["user", "arm"],
        "count(*) AS given",
        f"count(DISTINCT struct({_OCCASION})) AS occasions",
        f"count(DISTINCT struct({_OCCASION}, {', '.join(outcomes)})) AS different",
    )
    [found] = aggregate(
        users,
        [],
        "count(*) AS users",
        "count_if(given > 1) AS several",
        "count_if(occasions > 1) AS returning",
        "count_if(different > 1) AS differing",
        "count_if(given > occasions) AS doubled",
        "count_if(different > occasions) AS conflicting",
    ).collect()
    is_log = found.returning > _MANY_RETURN * found.users or found.differing > _MOST_DIFFER * found.users
    strays = 1 if found.users > HANDFUL else 0
    if found.doubled > strays and not is_log and repeats != "keep":
        what, way_on = (
            (
                f"{found.conflicting:,} of the {found.users:,} users have rows whose outcomes disagree",
                "keep the right one",
            )
            if found.conflicting
            else (
                f"{found.doubled:,} of the {found.users:,} users have the same row more than once",
                'give repeats="drop" (--repeats drop)',
            )
        )
        raise InputError(
            f"{label}: {what}. If the table should have one row per user, {way_on}. If each row is an event, and a "
            'user\'s rows are to be added up, give repeats="keep".'
        )
    return {"users_with_several_rows": found.several}
