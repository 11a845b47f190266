"""Cuts an event log into train and test. Membership follows from the rows alone, so nothing needs caching."""

import logging
from dataclasses import asdict

from pyspark.sql import DataFrame

from sparkrec.errors import InputError
from sparkrec.findings.findings import Findings
from sparkrec.findings.split import LEFT_OUT_OF_SPLIT
from sparkrec.inputs.ids import id_sql
from sparkrec.inputs.input import Input
from sparkrec.inputs.times import MICROS_PER_DAY, time_sql
from sparkrec.prepare.opened import Parts
from sparkrec.records import Record, having
from sparkrec.spark.cache import Cache
from sparkrec.spark.frames import aggregate, to_records
from sparkrec.spec.dates import show_micros
from sparkrec.spec.split import SplitPlan

log = logging.getLogger(__name__)

_PARTS = ("train", "test", *LEFT_OUT_OF_SPLIT)
# Rows without a user would all meet in one task. They need no window, so they are spread out.
_BY_USER = "PARTITION BY user, if(user IS NULL, xxhash64(item, time), 0)"


def split_for_job(events: Input, plan: SplitPlan, cache: Cache) -> tuple[Parts, Findings]:
    """The two parts as a job's inputs, and what the split counted."""
    log.info("Splitting")
    marked = cache.keep(
        mark_parts(events, plan).select(*(f.sql for f in events.used()), "user", "item", "time", "part")
    )
    found = Findings(details={"split": count_parts(marked, plan, events.label)}, config={"split": describe(plan)})
    train, test = (
        events.narrowed(f"{part} from {events.label}", marked.where(f"part = '{part}'"), split=describe(plan))
        for part in ("train", "test")
    )
    return Parts(train, test), found


def mark_parts(given: Input, plan: SplitPlan) -> DataFrame:
    """The input with `user`, `item`, `time`, and `part`: train, test, or the reason for being neither."""
    needs_time = plan.share is None or plan.end is not None
    time = time_sql(given.frame, given.require("timestamp"), plan.timezone) if needs_time else "bigint(NULL)"
    rows = given.frame.selectExpr(
        "*", f"{id_sql(given.require('user'))} AS user", f"{id_sql(given.require('item'))} AS item", f"{time} AS time"
    )
    unusable = (
        "CASE WHEN user IS NULL OR item IS NULL THEN 'without_id' "
        f"WHEN {needs_time} AND time IS NULL THEN 'without_time' "
        f"WHEN time >= {'NULL' if plan.end is None else plan.end_micros} THEN 'after_end' END"
    )
    rows = rows.selectExpr("*", f"{unusable} AS part")
    rows = _reassign(rows, f"coalesce(part, if({_is_test(given, plan)}, 'test', 'train'))")
    if plan.min_history or plan.drop_cold_users:
        history = f"count_if(part = 'train') OVER ({_BY_USER})"
        rows = _reassign(
            rows,
            f"CASE WHEN part != 'test' THEN part WHEN {plan.drop_cold_users} AND {history} = 0 THEN 'cold_user' "
            f"WHEN {history} < {plan.min_history} THEN 'short_history' ELSE part END",
        )
    if plan.drop_cold_items:
        known = rows.where("part = 'train'").select("item").distinct().selectExpr("item", "true AS is_known")
        rows = _reassign(rows.join(known, "item", "left"), "if(part = 'test' AND is_known IS NULL, 'cold_item', part)")
    return rows.drop("is_known")


def _reassign(rows: DataFrame, part: str) -> DataFrame:
    return rows.selectExpr(*(name for name in rows.columns if name != "part"), f"{part} AS part")


def _is_test(given: Input, plan: SplitPlan) -> str:
    if plan.cut is not None:
        return f"time >= {plan.cut_micros}"
    # Rows that tie on the whole row are interchangeable, so the two sides always add up to the input.
    whole_row = f"xxhash64(to_json(struct({', '.join(field.sql for field in given.fields)})))"
    window = f"{_BY_USER}, part"
    if plan.last is not None:
        order = f"time DESC, xxhash64({plan.seed}L, user, item), item, {whole_row}"
        return f"row_number() OVER ({window} ORDER BY {order}) <= {plan.last}"
    events = f"count(*) OVER ({window})"
    drawn = f"row_number() OVER ({window} ORDER BY xxhash64({plan.seed}L, user, item), item, {whole_row})"
    return f"{drawn} <= least(round({events} * {plan.share}), {events} - 1)"


def count_parts(marked: DataFrame, plan: SplitPlan, label: str) -> Record:
    """The sizes of all parts, in one pass. Refuses a split that cannot have been meant."""
    each = marked.selectExpr("part", "time", "stack(2, 'users', user, 'items', item) AS (kind, id)")
    ids = aggregate(
        each,
        ["kind", "id"],
        *(f"count_if(part = '{part}') AS {part}" for part in _PARTS),
        "min(time) AS first_time",
        "max(time) AS last_time",
    )
    kinds = to_records(
        aggregate(
            ids,
            ["kind"],
            *(f"array(sum({part}), count_if({part} > 0 AND id IS NOT NULL)) AS {part}" for part in _PARTS),
            "count_if(test > 0 AND train = 0) AS cold",
            "min(first_time) AS first_time",
            "max(last_time) AS last_time",
        )
    )
    if not kinds:
        raise InputError(f"{label}: there are no rows. Check the source and its row filter.")
    [users], [items] = having(kinds, kind="users"), having(kinds, kind="items")
    counts: Record = {p: {"rows": users[p][0], "users": users[p][1], "items": items[p][1]} for p in _PARTS}
    counts |= {"cold_users": users["cold"], "cold_items": items["cold"], "plan": describe(plan)}
    _check(counts, users["first_time"], users["last_time"], plan, label)
    return counts


def describe(plan: SplitPlan) -> Record:
    return asdict(plan) | {name: value and str(value) for name, value in (("cut", plan.cut), ("end", plan.end))}


def _check(counts: Record, first: int | None, last: int | None, plan: SplitPlan, label: str) -> None:
    span = ""
    if first is not None and last is not None:
        span = f" The events run from {show_micros(first, plan.timezone)} to {show_micros(last, plan.timezone)}."
        if plan.end_micros is not None and plan.end_micros - last > plan.grace_days * MICROS_PER_DAY:
            raise InputError(
                f"{label}: the test window ends at {plan.end}, after the data does, and unfinished truth looks "
                f"like a worse model.{span} Wait for the data, move `end`, or raise grace_days ({plan.grace_days:g})."
            )
    for part in ("train", "test"):
        if not counts[part]["rows"]:
            left_out = sum(counts[reason]["rows"] for reason in LEFT_OUT_OF_SPLIT)
            raise InputError(
                f"{label}: the split leaves {part} empty, with {left_out:,} rows left out.{span} "
                "Check the cut, and the names of the user, item and timestamp columns."
            )
