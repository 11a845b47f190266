"""An evaluation's segments: those of the input `segments`, the built-in ones, and columns of the lists."""

from collections.abc import Sequence

from pyspark.sql import DataFrame

from sparkrec.config.columns import fold_name
from sparkrec.data.input import listing
from sparkrec.data.keys import Keys
from sparkrec.data.layout import Layout
from sparkrec.data.segments import Segments, SegmentTable, count_values, one_value_each, segments_of_input, value_sql
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import aggregate, union
from sparkrec.errors import InputError
from sparkrec.records import EVERYONE, HISTORY, LIST_LENGTH
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.prepare.train import Train
from sparkrec.tasks.evaluate.reading.opened import Opened

_HISTORY_BANDS = {100: "100+", 20: "20-99", 5: "5-19", 1: "1-4"}


def read_segments(opened: Opened, names: Sequence[str], train: Train | None, keys: Keys, cache: Cache) -> Segments:
    """A name is looked up in the input `segments`, then among the built-in ones, then in the inputs that hold lists."""
    given, tables = opened.segments, []
    others = [name for name in dict.fromkeys(names) if not (given and given.named(name))]
    by_history = HISTORY in others and train is not None
    for i, name in enumerate(name for name in others if name != HISTORY or not by_history):
        tables.append(_of_lists(name, f"of_list{i}", opened, keys))
    if given:
        tables.insert(0, segments_of_input(given, [name for name in names if name not in others], keys))
    tables = [SegmentTable(cache.keep(table.rows), table.by, table.columns) for table in tables]
    value_count = count_values(tables)
    if train and by_history:
        bands = " ".join(f"WHEN size(seen) >= {least} THEN '{band}'" for least, band in _HISTORY_BANDS.items())
        rows = train.users.selectExpr("user", f"CASE {bands} END AS history")
        tables.append(SegmentTable(rows, ["user"], {HISTORY: "history"}, otherwise="0"))
        value_count += len(_HISTORY_BANDS) + 1
    return Segments(tuple(tables), tables[0] if given else None, value_count)


def rule_faults(segments: Segments, settings: Settings) -> list[str]:
    """A message for each segment that a rule of the gate names, and that is not there."""
    known = {fold_name(name) for name in (EVERYONE, *segments.values)}
    return [
        f"The rule on {rule.metric} names the segment {name!r}, but the segments are "
        f"{', '.join(map(repr, segments.values))}."
        for rule in settings.gate
        for name in rule.segment_names
        if fold_name(name) not in known
    ]


def _of_lists(name: str, column: str, opened: Opened, keys: Keys) -> SegmentTable:
    """A column of the requests, wherever they are logged; or else of the lists by user."""
    holders = [*opened.lists, *([opened.truth] if opened.truth.request and not opened.is_one_table else [])]
    fields = [(layout, field) for layout in holders if (field := layout.input.named(name))]
    if fields := [(layout, field) for layout, field in fields if layout.request] or fields:
        rows = union(
            layout.input.frame.selectExpr(*layout.owner_sql(keys), f"{value_sql(field)} AS {column}")
            for layout, field in fields
        )
        return one_value_each(rows, list(fields[0][0].owner(keys)), {fields[0][1].name: column})
    served = [layout for layout in opened.lists if layout.request] or opened.lists
    if name == LIST_LENGTH and served:
        by = keys.unit if served[0].request else ["user"]
        lengths = union(_lengths(layout, by, keys) for layout in served)
        return SegmentTable(aggregate(lengths, by, f"string(max(length)) AS {column}"), by, {name: column})
    inputs = [*filter(None, [opened.segments]), *(layout.input for layout in holders[:1])]
    where = "; ".join(f"the columns of {each.label} are {listing(each.fields)}" for each in inputs)
    raise InputError(f"segment_by has {name!r}, but {where or 'no input has it'}. Give it in the input `segments`.")


def _lengths(layout: Layout, by: list[str], keys: Keys) -> DataFrame:
    model = layout.column("model")
    rows = layout.input.frame.selectExpr(
        *layout.owner_sql(keys),
        f"string({model.sql if model else 'NULL'}) AS model",
        f"{f'greatest(size({layout.array.sql}), 0)' if layout.array else 1} AS items",
    )
    return aggregate(rows, [*by, "model"], "sum(items) AS length")
