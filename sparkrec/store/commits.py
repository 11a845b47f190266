"""Writes one run's rows to one table in one Delta commit, and finds a run's commits again by their tag."""

import hashlib
import logging
import random
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import islice, takewhile
from typing import TypedDict

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.config.identity import Run
from sparkrec.engine import paths, sql
from sparkrec.engine.delta import Commit
from sparkrec.engine.errors import first_sentence
from sparkrec.errors import StoreError
from sparkrec.findings.rows import LARGE, AnyTable
from sparkrec.findings.table import STAMPS
from sparkrec.secrets import redact
from sparkrec.store.location import Location

log = logging.getLogger(__name__)

# Reader 1 and writer 2 are what every warehouse reads. Some platforms switch the rest on by default.
PROPERTIES = {
    "delta.minReaderVersion": "1",
    "delta.minWriterVersion": "2",
    "delta.enableDeletionVectors": "false",
    "delta.checkpointPolicy": "classic",
    "delta.columnMapping.mode": "none",
    "delta.enableRowTracking": "false",
}

# Delta's log has each file's least and greatest value of each column, and cannot be edited. So that it names nobody,
# tables of users keep one character of a text there. (With none, delta-rs skips files that it should read.) An older
# Delta lacks that property, and keeps the values only of the first columns, which say which run a row is of.
_SHORT_STATISTICS = {"delta.dataSkippingStringPrefixLength": "1"}
_FEW_STATISTICS = {"delta.dataSkippingNumIndexedCols": str(len(STAMPS))}

_TRIES = 8
_LOST_A_RACE = re.compile(
    r"Concurrent\w+Exception|ProtocolChangedException|MetadataChangedException|DELTA_CONCURRENT|"
    r"DELTA_PROTOCOL_CHANGED|DELTA_METADATA_CHANGED|ALREADY_EXISTS|DELTA_CREATE_TABLE_WITH_NON_EMPTY_LOCATION|"
    # Another writer has just made the table without a column of ours, or added the same column.
    r"schema mismatch detected|DELTA_DUPLICATE_COLUMNS_FOUND"
)
_NEEDS_NEWER_TABLES = re.compile(
    r"deletion.?vectors|checkpointPolicy|v2.?checkpoint|row.?tracking|catalog(Managed|Owned)|min(Reader|Writer)Version",
    re.IGNORECASE,
)
_FOLDER_IN_USE = re.compile(r"DELTA_CREATE_TABLE_WITH_NON_EMPTY_LOCATION|LOCATION_ALREADY_EXISTS")
_UNKNOWN_PROPERTY = re.compile(r"Unknown configuration was specified: delta.dataSkipping", re.IGNORECASE)
_RECENT_COMMITS = 100


class Written(TypedDict):
    """What `runs` records of one table: its Delta version after the run's commit, and the run's rows in it."""

    version: int
    rows: int


@dataclass(frozen=True)
class RunCommit:
    attempt_id: str
    written: Written


def replace_rows(location: Location, table: AnyTable, run: Run, rows: DataFrame) -> None:
    """Commits the attempt's rows in place of all that the table holds of the run."""
    _commit(location, table, run, rows, replaces=True)


def append_rows(location: Location, table: AnyTable, run: Run, rows: DataFrame) -> None:
    _commit(location, table, run, rows, replaces=False)


def retrying(step: Callable[[], object]) -> None:
    """Repeats a step that lost a race and may be done twice. Without a lock, creations and schema changes collide."""
    for attempt in range(1, _TRIES + 1):
        try:
            step()
            return
        except Exception as error:
            if attempt == _TRIES or not _LOST_A_RACE.search(f"{type(error).__name__} {error}"):
                raise
            log.info("Another writer came first; trying again")
            time.sleep(random.uniform(0, 0.5 * attempt))


def check_column_types(location: Location, table: AnyTable) -> None:
    """Refuses a column that the table's owner has added under a metric's name, if it cannot hold that metric."""
    present = dict(location.read(table.name).dtypes) if location.has(table.name) else {}
    for name, kind in present.items():
        if (metric := table.further.get(name.lower())) and kind.upper() != metric.sql_type:
            raise StoreError(
                f"{table.name} in {location} has a column {name!r} of the type {kind}, which cannot hold the metric "
                "of that name. Give the metric or the column another name."
            )


def ensure_table(location: Location, table: AnyTable) -> None:
    """Adds the columns that the table lacks. A path's table is made by its first write, which spares a commit."""
    reference = location.reference(table.name)
    if not location.has(table.name):
        if not location.schema:
            return
        columns = _definitions(table, list(table.columns))
        definition = f"({columns}) USING delta PARTITIONED BY (run_id) COMMENT {sql.quoted(table.comment)}"
        _with_statistics(table.name, partial(create_table, location, table.name, definition))
    keep_ids_out_of_log(location, table.name)
    present = {name.lower() for name in location.read(table.name).columns}
    if missing := [name for name in table.columns if name not in present]:
        location.spark.sql(f"ALTER TABLE {reference} ADD COLUMNS ({_definitions(table, missing)})")


def keep_ids_out_of_log(location: Location, table: str) -> None:
    """Limits the file statistics of an existing table of users, unless that has been done."""
    if table not in LARGE:
        return
    reference = location.reference(table)
    present = {row.key: row.value for row in location.spark.sql(f"SHOW TBLPROPERTIES {reference}").collect()}
    if not any(each.items() <= present.items() for each in (_SHORT_STATISTICS, _FEW_STATISTICS)):
        _with_statistics(table, lambda these: location.spark.sql(f"ALTER TABLE {reference} SET {_properties(these)}"))


def create_table(location: Location, name: str, definition: str, further: Mapping[str, str] | None = None) -> None:
    """Makes a table with our properties, and any `further` ones, in the location's schema."""
    properties = {**PROPERTIES, **(further or {})}
    statement = f"CREATE TABLE IF NOT EXISTS {location.reference(name)} {definition} {_properties(properties)}"
    try:
        location.spark.sql(statement)
    except Exception as error:  # A catalog's own exceptions come through Py4J as they are.
        reason = first_sentence(error)
        if _NEEDS_NEWER_TABLES.search(reason):
            raise StoreError(
                f"The catalog of {location} refuses plain Delta tables, which every warehouse can read: {reason} "
                "Store the runs at a path, and register each table with CREATE TABLE name USING delta LOCATION "
                "'path/table'."
            ) from None
        # A driver killed within CREATE TABLE leaves a first commit that the catalog never heard of.
        folder = f"{location.storage()}/{name}"
        if not (_FOLDER_IN_USE.search(str(error)) and paths.exists(location.spark, f"{folder}/_delta_log")):
            raise
        location.spark.sql(f"{statement} LOCATION {sql.quoted(folder)}")


def last_commit(location: Location, table: str, run_id: str) -> RunCommit | None:
    """Returns the last of the table's recent commits that any attempt at the run has made."""
    return next(_of_run(islice(location.commits(table), _RECENT_COMMITS), run_id), None)


def version_before_other_attempts(location: Location, table: str, run: Run, since: int) -> int | None:
    """Returns the table's last version before another attempt at the run wrote to it, if one has `since` that one."""
    later = _of_run(takewhile(lambda commit: commit.version > since, location.commits(table)), run.run_id)
    return min((each.written["version"] - 1 for each in later if each.attempt_id != run.attempt_id), default=None)


def _commit(location: Location, table: AnyTable, run: Run, rows: DataFrame, *, replaces: bool) -> None:
    stamps = {name: sql.text(str(value)) for name, value in vars(run).items()}
    given = set(rows.columns)
    values = {name: stamps.get(name, f"`{name}`" if name in given else "NULL") for name in table.columns}
    frame = rows.select(
        *[
            F.expr(f"CAST({values[name]} AS {kind})").alias(name, metadata={"comment": redact(comment)})
            for name, (kind, comment) in table.columns.items()
        ]
    )
    # A session's dynamic overwrite mode would not go together with a predicate.
    options = {"userMetadata": _tag(run.run_id) + run.attempt_id, "partitionOverwriteMode": "static"}

    def save(statistics: Mapping[str, str]) -> None:
        writer = frame.write.format("delta").mode("append").partitionBy("run_id")
        if replaces:
            writer = writer.mode("overwrite").option("replaceWhere", f"run_id = {sql.text(run.run_id)}")
        writer.options(**options, **PROPERTIES, **statistics).save(f"{location.path}/{table.name}")

    def commit() -> None:
        ensure_table(location, table)
        if not location.schema:
            _with_statistics(table.name, save)
        elif replaces:
            frame.writeTo(location.reference(table.name)).options(**options).overwrite(F.col("run_id") == run.run_id)
        else:
            frame.writeTo(location.reference(table.name)).options(**options).append()

    retrying(commit)


def _definitions(table: AnyTable, names: list[str]) -> str:
    return ", ".join(
        f"`{name}` {table.columns[name].sql_type} COMMENT {_comment(table.columns[name].comment)}" for name in names
    )


def _comment(text: str) -> str:
    """Quotes a column's comment. A user's own metric brings its own, in which Spark must not expand a `${...}`."""
    return sql.quoted(redact(text)).replace("$", r"\u0024")


def _with_statistics(table: str, step: Callable[[Mapping[str, str]], object]) -> None:
    """Takes the step with the properties that limit this table's file statistics, as this Delta knows them."""
    try:
        step(_SHORT_STATISTICS if table in LARGE else {})
    except Exception as error:
        if not _UNKNOWN_PROPERTY.search(str(error)):
            raise
        step(_FEW_STATISTICS)


def _properties(properties: Mapping[str, str]) -> str:
    pairs = ", ".join(f"'{key}' = '{value}'" for key, value in properties.items())
    return f"TBLPROPERTIES ({pairs})"


def _tag(run_id: str) -> str:
    return f"sparkrec run {hashlib.sha256(run_id.encode()).hexdigest()[:16]} attempt "


def _of_run(commits: Iterable[Commit], run_id: str) -> Iterator[RunCommit]:
    tag = _tag(run_id)
    for commit in (each for each in commits if each.tag.startswith(tag)):
        yield RunCommit(commit.tag.removeprefix(tag), Written(version=commit.version, rows=commit.rows))
