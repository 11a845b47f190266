"""Replaces one run's rows in one table, in one Delta commit."""

import hashlib
import logging
import random
import re
import time
from collections.abc import Callable

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.findings.tables import AnyTable
from sparkrec.records import Record
from sparkrec.spark import sql
from sparkrec.spec.identity import Run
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

_TRIES = 8
_LOST_A_RACE = re.compile(
    r"Concurrent\w+Exception|ProtocolChangedException|MetadataChangedException|DELTA_CONCURRENT|"
    r"DELTA_PROTOCOL_CHANGED|DELTA_METADATA_CHANGED|ALREADY_EXISTS|DELTA_CREATE_TABLE_WITH_NON_EMPTY_LOCATION"
)
_RECENT_COMMITS = 100


def retrying(step: Callable[[], object]) -> None:
    """For a step that may be done twice. Without a lock, first creations and schema changes collide."""
    for attempt in range(1, _TRIES + 1):
        try:
            step()
            return
        except Exception as error:
            if attempt == _TRIES or not _LOST_A_RACE.search(f"{type(error).__name__} {error}"):
                raise
            log.info("Another writer came first; trying again")
            time.sleep(random.uniform(0, 0.5 * attempt))


def _definitions(table: AnyTable, names: list[str]) -> str:
    return ", ".join(
        f"`{name}` {table.columns[name][0]} COMMENT {sql.quoted(table.columns[name][1])}" for name in names
    )


def ensure_table(location: Location, table: AnyTable) -> None:
    """A path's table is made by its first write, which spares a commit."""
    reference = location.reference(table.name)
    if location.has(table.name):
        present = location.read(table.name).columns
        if missing := [name for name in table.columns if name not in present]:
            location.spark.sql(f"ALTER TABLE {reference} ADD COLUMNS ({_definitions(table, missing)})")
    elif location.schema:
        properties = ", ".join(f"'{key}' = '{value}'" for key, value in PROPERTIES.items())
        location.spark.sql(
            f"CREATE TABLE IF NOT EXISTS {reference} ({_definitions(table, list(table.columns))}) USING delta "
            f"PARTITIONED BY (run_id) COMMENT {sql.quoted(table.comment)} TBLPROPERTIES ({properties})"
            + _where_it_was_left(location, table)
        )


def _where_it_was_left(location: Location, table: AnyTable) -> str:
    """A driver killed within CREATE TABLE leaves a first commit that the catalog never heard of."""
    folder = location.local_folder()
    is_left = folder is not None and (folder / table.name / "_delta_log").exists()
    return f" LOCATION {sql.quoted(f'{location.storage()}/{table.name}')}" if is_left else ""


def _tag(run: Run) -> str:
    return f"sparkrec run {hashlib.sha256(run.run_id.encode()).hexdigest()[:16]} attempt "


def replace_rows(location: Location, table: AnyTable, run: Run, rows: DataFrame) -> None:
    stamps = {name: sql.text(str(value)) for name, value in vars(run).items()}
    values = {name: stamps.get(name, f"`{name}`" if name in rows.columns else "NULL") for name in table.columns}
    frame = rows.select(
        *[
            F.expr(f"CAST({values[name]} AS {kind})").alias(name, metadata={"comment": comment})
            for name, (kind, comment) in table.columns.items()
        ]
    )
    # A session's dynamic overwrite mode would not go together with a predicate.
    options = {"userMetadata": _tag(run) + run.attempt_id, "partitionOverwriteMode": "static"}

    def commit() -> None:
        ensure_table(location, table)
        if location.schema:
            frame.writeTo(location.reference(table.name)).options(**options).overwrite(F.col("run_id") == run.run_id)
        else:
            writer = frame.write.format("delta").mode("overwrite").partitionBy("run_id")
            only_this_run = f"run_id = {sql.text(run.run_id)}"
            writer.options(**options, **PROPERTIES, replaceWhere=only_this_run).save(f"{location.path}/{table.name}")

    retrying(commit)


def our_commit(location: Location, table: str, run: Run) -> Record | None:
    """Its `version` and `rows`, unless another attempt at the run has written to the table since."""
    history = location.spark.sql(f"DESCRIBE HISTORY {location.reference(table)} LIMIT {_RECENT_COMMITS}")
    for commit in history.select("version", "userMetadata", "operationMetrics").collect():
        if (commit.userMetadata or "").startswith(_tag(run)):
            is_ours = commit.userMetadata.endswith(run.attempt_id)
            return (
                {"version": commit.version, "rows": int(commit.operationMetrics["numOutputRows"])} if is_ours else None
            )
    return None
