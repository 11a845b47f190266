"""Purchases that the log has more than once.

A copy with a later time is a *repeat*, as when a confirmation page is loaded again. A copy with the same time is a
*twin*, and may well be a second line of the same invoice.
"""

from pyspark.sql import DataFrame

from sparkrec.engine.cache import Cache
from sparkrec.errors import InputError

REPEAT, TWIN = "repeat", "twin"

_LEFT_OUT = {None: (REPEAT,), "keep": (), "drop": (REPEAT, TWIN)}
# Real invoices have about 1% of twin lines.
_MOST_TWINS = 0.05


def with_copies_marked(events: DataFrame, cache: Cache) -> DataFrame:
    """Adds `copy`, which is empty for all but a repeat or a twin. Only the purchases are shuffled for this."""
    is_ordered = "coalesce(kind = 'purchase' AND user IS NOT NULL AND order_id IS NOT NULL, false)"
    alike = "OVER (PARTITION BY user, order_id, item_id, revenue, units ORDER BY time NULLS LAST)"
    copy = (
        f"CASE WHEN rank() {alike} > 1 AND time IS NOT NULL THEN '{REPEAT}' "
        f"WHEN row_number() {alike} > 1 THEN '{TWIN}' ELSE '' END"
    )
    purchases = cache.keep(events.where(is_ordered).selectExpr("*", f"{copy} AS copy"), is_derived=True)
    return events.where(f"NOT {is_ordered}").selectExpr("*", "'' AS copy").unionByName(purchases)


def is_kept_sql(repeats: str | None) -> str:
    return " AND ".join(f"copy != '{copy}'" for copy in _LEFT_OUT[repeats]) or "true"


def settled_copies(repeated: int, twins: int, purchases: int, repeats: str | None, label: str) -> dict[str, int]:
    """How many copies are left out and kept. Many twins are asked about, since either reading could be right."""
    if repeats is None and twins > _MOST_TWINS * purchases:
        raise InputError(
            f"{label}: {twins:,} of the {purchases:,} purchases with an order have the same user, order, item, amount "
            'and time as another. If they were logged twice, give repeats="drop" (--repeats drop). If each is a '
            'sale, give repeats="keep".'
        )
    left_out = sum(count for copy, count in ((REPEAT, repeated), (TWIN, twins)) if copy in _LEFT_OUT[repeats])
    return {"repeats_left_out": left_out, "repeats_kept": repeated + twins - left_out}
