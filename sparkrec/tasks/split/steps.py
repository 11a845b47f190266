"""Splits a log for use outside an evaluation, and gives the columns of a CSV file their types."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TypedDict

from pyspark.sql import DataFrame
from pyspark.sql.types import StringType

from sparkrec.config.columns import each_name
from sparkrec.config.filter_masking import sealed
from sparkrec.data.ids import id_sql
from sparkrec.data.input import Field, filter_rule, with_origin
from sparkrec.data.read import Reader
from sparkrec.data.times import looks_like_date, time_sql
from sparkrec.engine import sql
from sparkrec.engine.cache import Cache
from sparkrec.engine.errors import explaining_spark_errors
from sparkrec.engine.frames import aggregate, collect
from sparkrec.errors import InputError
from sparkrec.findings.findings import COLUMN_ROLES, ReadColumn
from sparkrec.report.render import Shown
from sparkrec.report.section import Section
from sparkrec.report.tables import roles_section
from sparkrec.tasks.split.config import SplitConfig, split_rule
from sparkrec.tasks.split.parts import LogToSplit, count_parts, mark_parts, read_event_log
from sparkrec.tasks.split.rows import SplitCounts
from sparkrec.tasks.split.sections import split_section

# Leading zeros and a plus sign belong to codes, such as 007 and +4930123.
_WHOLE = r"^(0|-?[1-9]\d*)$"
_FRACTION = r"^-?(0|[1-9]\d{0,14}|(?=[.]))([.]\d+)?([eE][-+]\d\d?)?$"
_MORE_DIGITS_THAN_A_DOUBLE = r"^[-0.]*[1-9]([.]?\d){16}[.]?\d*[1-9]0*$"
_ISO_DAY = r"^\d{4}-\d\d-\d\d"
_FINER_THAN_MICROSECONDS = r":\d\d[.]\d{6}\d*[1-9]"


@dataclass(frozen=True, repr=False)
class Split(Shown):
    """The parts of an event log. Together they are the input, with its columns; `left_out` adds the reason.

    >>> log = spark.sql("SELECT * FROM VALUES (1, 7, 100), (1, 8, 200) AS t(user_id, item_id, timestamp)")
    >>> sparkrec.split(log, last=1).counts["test"]
    {'rows': 1, 'users': 1, 'items': 1}
    """

    train: DataFrame
    test: DataFrame
    left_out: DataFrame
    counts: SplitCounts
    reading: list[ReadColumn]

    @property
    def context(self) -> DataFrame:
        """The events between `train_until` and test: a model predicts from them, but is not trained on them."""
        return self.left_out.where("left_out_because = 'context'").drop("left_out_because")

    def sections(self) -> list[Section]:
        return [split_section(self.counts), roles_section([self.reading])]


def run(plan: SplitConfig, reader: Reader, cache: Cache) -> Split:
    given = reader.open("events", plan.events)
    events = read_event_log(given, plan)
    reader.remember(given, events.layout.roles, plan.named_columns)
    # A mistyped request would split users in place of their sessions.
    if plan.last and (names := each_name(given.names.get("request"))) and not events.layout.is_request_named:
        raise given.missing("request", names[0])
    marked = mark_parts(events, plan)
    counts = count_parts(marked, events, plan)
    rows = with_types(marked, typed_columns(events, plan.timezone)).withColumnRenamed("part", "left_out_because")
    train, test = (given.as_given(rows.where(f"left_out_because = '{part}'")) for part in ("train", "test"))
    # The note is written to files with the rows, so it must hold no secret and no user's id.
    row_filter = (rule := filter_rule(given)) and sealed(rule, [field.name for field in events.layout.roles["user"]])
    return Split(
        train,
        with_origin(test, {"split": split_rule(plan.describe()), "truth_filter": row_filter}),
        given.as_given(rows.where("left_out_because NOT IN ('train', 'test')"), "left_out_because"),
        counts,
        reader.records[0][COLUMN_ROLES],
    )


class _Survey(TypedDict):
    """What holds for all values of the column at `place`."""

    place: int
    are_ints: bool
    are_longs: bool
    are_doubles: bool
    are_days: bool
    start_with_days: bool
    are_too_fine: bool
    sample: str


def typed_columns(events: LogToSplit, zone: str) -> dict[str, str]:
    """SQL for each column that gets a type, by its name in the log's rows. Ids become whole numbers or stay text."""
    layout, given = events.layout, events.layout.input
    lists = layout.array.sql if layout.array else ""
    fields = [field for field in given.fields if isinstance(field.type, StringType) and field.sql not in lists]
    if given.record["format"] != "csv" or not fields:
        return {}
    ids, time = [layout.user, layout.item, *layout.roles["request"]], layout.column("timestamp")
    typed = {}
    for found in _survey(given.frame, fields, ids):
        field = fields[found["place"]]
        value = _value_sql(field, ids)
        if found["are_longs"]:
            typed[field.sql] = f"try_cast({value} AS {'INT' if found['are_ints'] else 'BIGINT'})"
        elif field in ids and field != time:
            continue
        elif found["are_doubles"]:
            typed[field.sql] = f"try_cast({value} AS DOUBLE)"
        elif found["are_days"] and field != time:
            typed[field.sql] = f"try_cast({value} AS DATE)"
        elif found["are_too_fine"]:
            continue
        elif field == time and events.is_timed:
            typed[field.sql] = "timestamp_micros(time)"
        elif found["start_with_days"] or (field == time and looks_like_date(found["sample"])):
            micros = _readable_times(given.frame, field, zone)
            typed |= {field.sql: f"timestamp_micros({micros})"} if micros else {}
    return typed


def with_types(rows: DataFrame, types: Mapping[str, str]) -> DataFrame:
    return rows.selectExpr(*(f"{types.get(name, name)} AS {name}" for name in rows.columns))


def _value_sql(field: Field, ids: Collection[Field]) -> str:
    """The cell with a point as its decimal mark; NULL where it is missing."""
    if field in ids:
        return id_sql(field)
    spelling, value = field.spelling, f"trim({field.sql})"
    has_commas = spelling.decimal == "," or (spelling.commas_seen and spelling.decimal is None)
    plain = f"translate({value}, ',.', '.,')" if has_commas else value
    return f"if({sql.is_one_of(value, ['', *spelling.missing_words])}, NULL, {plain})"


def _survey(frame: DataFrame, fields: Sequence[Field], ids: Collection[Field]) -> list[_Survey]:
    cells = sql.array(f"struct({_value_sql(field, ids)} AS value, {field.sql} AS cell)" for field in fields)
    values = frame.selectExpr(f"posexplode({cells}) AS (place, each)").select("place", "each.*")
    is_whole, starts_with_day = sql.matches("value", _WHOLE), sql.matches("value", _ISO_DAY)
    is_double = f"{sql.matches('value', _FRACTION)} AND NOT {sql.matches('value', _MORE_DIGITS_THAN_A_DOUBLE)}"
    facts = {
        "are_ints": f"{is_whole} AND try_cast(value AS INT) IS NOT NULL",
        "are_longs": f"{is_whole} AND try_cast(value AS BIGINT) IS NOT NULL",
        "are_doubles": is_double,
        "are_days": f"{starts_with_day} AND length(value) = 10 AND try_cast(value AS DATE) IS NOT NULL",
        "start_with_days": starts_with_day,
    }
    by_number = aggregate(
        values.where("value IS NOT NULL").selectExpr(
            "*", "if(contains(value, '.'), try_cast(value AS DOUBLE), NULL) AS fraction"
        ),
        ["place", "fraction"],
        *(f"bool_and({fact}) AS {name}" for name, fact in facts.items()),
        f"bool_or({sql.matches('cell', _FINER_THAN_MICROSECONDS)}) AS are_too_fine",
        "min(value) = max(value) AS has_one_spelling",
        "max(cell) AS sample",
    )
    by_column = aggregate(
        by_number,
        ["place"],
        *(f"bool_and({name}) AS {name}" for name in facts if name != "are_doubles"),
        # As numbers, the versions 1.1 and 1.10 would become one.
        "bool_and(are_doubles AND (fraction IS NULL OR has_one_spelling)) AS are_doubles",
        "bool_or(are_too_fine) AS are_too_fine",
        "min(sample) AS sample",
    )
    return collect(by_column, _Survey)


def _readable_times(frame: DataFrame, field: Field, zone: str) -> str | None:
    """The times in microseconds, unless one of them cannot be read."""
    try:
        with explaining_spark_errors():
            micros = time_sql(frame, field, zone)
            frame.selectExpr(f"max({micros})").collect()
    except InputError:
        return None
    return micros
