"""Refuses a train that holds rows of the truth. A model that has seen the answers gets a score it cannot earn."""

from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DateType

from sparkrec.config.columns import fold_name
from sparkrec.config.source import Source, is_spark_frame
from sparkrec.data.ids import Keys, id_sql, key_type
from sparkrec.data.input import Field
from sparkrec.data.layout import ITEM_ROWS, Layout, item_rows
from sparkrec.data.questions import HANDFUL, is_nearly_all, is_widespread
from sparkrec.data.times import holds_times, time_sql, wall_clock_sql
from sparkrec.engine.frames import aggregate, union
from sparkrec.errors import InputError
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.inputs.sources import Opened
from sparkrec.tasks.evaluate.inputs.truth import grade_sql, is_relevant_sql

# The log behind each DataFrame that `baseline` has returned.
BASELINE_LOGS: WeakKeyDictionary[DataFrame, Layout] = WeakKeyDictionary()

# Of a larger truth, about so many rows are looked up in train. Their hashes pick them, so the files' order does not.
_SAMPLE_ROWS = 100_000
_STRAY_ROWS, _STRAY_SHARE = 3, 0.001
_EVENTS = ITEM_ROWS.adding({"time": "Comparable between train and truth", "order_id": "The same", "grade": "Its grade"})
_IF_MEANT = "trust_train=True, --trust-train or `trust_train: true`"


def check_no_leak(opened: Opened, recs: Sequence[Source], settings: Settings) -> None:
    """Holds the truth against train, and against the log of each of the `recs` that `baseline` has made."""
    if settings.trust_train or not (settings.has_truth and opened.truth.has_items):
        return
    # A split puts each event on one side.
    if opened.train and not opened.train.input.split:
        _check(opened.train, opened.train.input.label, opened, settings)
    for source, lists in zip(recs, opened.lists, strict=True):
        if is_spark_frame(source.data) and (log := BASELINE_LOGS.get(source.data)):
            _check(log, f"The log of the baseline {lists.input.label}", opened, settings)


@dataclass(frozen=True)
class _Sides:
    """The `_EVENTS` of train and of the scored truth. `time` is the truth's column, where both have one."""

    train: DataFrame
    truth: DataFrame
    time: Field | None


def _check(train: Layout, label: str, opened: Opened, settings: Settings) -> None:
    sides, truth_label = _read(train, opened, settings), opened.truth.input.label
    rows = sides.truth.selectExpr("time", "true AS is_truth")
    rows = rows.union(sides.train.selectExpr("time", "false")) if sides.time else rows
    start, end, train_start, train_end = (
        f"{edge}(if({side}, time, NULL))" for side in ("is_truth", "NOT is_truth") for edge in ("min", "max")
    )
    truth_rows, times_vary, overlaps = rows.selectExpr(
        "count_if(is_truth)", "min(time) < max(time)", f"{start} <= {train_end} AND {train_start} <= {end}"
    ).collect()[0]
    # A column that is empty, or holds one value such as 0, only stands in for times.
    if overlaps is None or not times_vary:
        shared, total = _shared(sides, ["user", "item"], truth_rows)
        if total > HANDFUL and is_nearly_all(shared, total):
            raise InputError(
                f"{label} already has {shared / total:.0%} of the relevant pairs of user and item in {truth_label}. "
                "That looks like a leak: a model that learnt from it has seen the answers. Take the truth's rows out "
                "of it, as `split` does. If users really do repeat that much, name the time in both inputs "
                f"(Columns(timestamp=...), --columns timestamp=NAME), or give {_IF_MEANT}."
            )
    elif sides.time and overlaps:
        shared, total = _shared(sides, ["user", "item", "time", "order_id"], truth_rows)
        if is_leak(shared, total):
            raise InputError(
                f"{label} holds {shared / total:.1%} of the rows of {truth_label}, with the same user, item and "
                f"{sides.time.name!r}. That is a leak: a model that learnt from it has seen the answers. End it before "
                "the truth begins, as `split` does, and fit the models again. If these are different events, or you "
                f"mean to score the models on their training data, give {_IF_MEANT}."
            )


def is_leak(shared: int, total: int) -> bool:
    """Whether more than a stray few of the truth's rows are in train."""
    return shared > max(HANDFUL, _STRAY_SHARE * total) or (shared > _STRAY_ROWS and is_widespread(shared, total))


def _shared(sides: _Sides, columns: list[str], truth_rows: int) -> tuple[int, int]:
    """Of the truth's distinct values of these columns: how many train has, and how many there are."""
    one_in = max(truth_rows // _SAMPLE_ROWS, 1)
    is_known = "time IS NOT NULL" if "time" in columns else "true"
    train, truth = (
        rows.where(is_known).selectExpr(f"xxhash64({', '.join(columns)}) AS key").where(f"key % {one_in} = 0")
        for rows in (sides.train, sides.truth)
    )
    # With the sample in every task, train is scanned but not shuffled.
    in_both = train.join(F.broadcast(truth), "key", "semi").selectExpr("key", "true AS is_shared")
    each = aggregate(in_both.union(truth.selectExpr("key", "false")), ["key"], "bool_or(is_shared) AS is_shared")
    shared, total = each.selectExpr("count_if(is_shared)", "count(*)").collect()[0]
    return shared, total


def _read(train: Layout, opened: Opened, settings: Settings) -> _Sides:
    truth = opened.truth
    keys = Keys(key_type([train.user, truth.user]), key_type([train.item, truth.item]))
    times, orders = _times(train, truth), [each.input.find("order") for each in (train, truth)]
    # Times of one type are compared as they are written, which is fast and cannot fail.
    is_parsed = times is not None and (times[0].type != times[1].type or settings.window is not None)
    # Where one input has only dates, the other's times match by their day.
    is_by_day = is_parsed and not settings.window and any(time.type == DateType() for time in times or ())

    def events(layout: Layout, side: int, grade: str) -> DataFrame:
        frame, time, order = layout.input.frame, "0L", orders[side]
        if times:
            time = time_sql(_by_item(layout), times[side], settings.timezone) if is_parsed else times[side].sql
        if is_by_day:
            time = f"date({wall_clock_sql(time, settings.timezone)})"
        order_id = id_sql(order) if order and all(orders) else "''"
        return item_rows(layout, frame, keys, _EVENTS, time=time, order_id=order_id, grade=grade).where(
            "item IS NOT NULL"
        )

    scored = events(truth, 1, grade_sql(truth, settings.gains))
    if settings.reads_lists:
        scored = scored.where(is_relevant_sql(settings.threshold))
    if times and settings.window:
        scored = _from_first_request(scored, opened.lists, settings.timezone)
    return _Sides(events(train, 0, "1D"), scored, times[1] if times else None)


def _by_item(layout: Layout) -> DataFrame:
    frame = layout.input.frame
    return frame.selectExpr("*", f"posexplode({layout.array.sql}) AS (place, element)") if layout.array else frame


def _times(train: Layout, truth: Layout) -> tuple[Field, Field] | None:
    """The time in each input: its timestamp, or else a column of times that both call by one name."""
    ours, theirs = train.find("timestamp"), truth.find("timestamp")
    if ours and theirs:
        return ours, theirs
    of_train = {fold_name(field.name): field for field in filter(None, [*train.likely_times(), ours])}
    for field in filter(None, [theirs, *truth.likely_times()]):
        if (same := of_train.get(fold_name(field.name))) and holds_times(_by_item(truth), field):
            return same, field
    return None


def _from_first_request(events: DataFrame, lists: Sequence[Layout], zone: str) -> DataFrame:
    """With a window, the truth may be the whole log: a user's events from before their first request never count."""
    served = [
        layout.input.frame.selectExpr(
            f"{id_sql(layout.user)} AS id", f"{time_sql(layout.input.frame, time, zone)} AS served"
        )
        for layout in lists
        if (time := layout.column("timestamp"))
    ]
    first = aggregate(union(served), ["id"], "min(served) AS served")
    return events.selectExpr("*", "string(user) AS id").join(first, "id").where("time >= served")
