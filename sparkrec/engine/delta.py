"""Finds Delta tables and reads their commits and versions, in SQL, since Spark Connect has no `DeltaTable`."""

import json
import math
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from sparkrec.engine import paths, sql
from sparkrec.records import Record

_COMMITS = "[0-9]*.json"


class Commit(NamedTuple):
    """A Delta commit, with the `tag` that its writer gave as `userMetadata`, and how many `rows` it wrote."""

    version: int
    tag: str
    rows: int


def path_reference(path: str) -> str:
    return f"delta.{sql.identifier(path)}"


def is_table_folder(spark: SparkSession, path: str, options: dict[str, str] | None = None) -> bool:
    """True if a first commit has been made there."""
    if (local := paths.local_path(spark, path)) and local.exists():
        return is_table_on_disk(local)
    # Spark asks an object store about each file that it lists. A log without a checkpoint has only a few.
    return paths.exists(spark, f"{path}/_delta_log/_last_checkpoint", options) or bool(
        paths.list_files(spark, f"{paths.escape(path)}/_delta_log/{_COMMITS}", options, recursive=False)
    )


def is_table_on_disk(folder: Path) -> bool:
    return any((folder / "_delta_log").glob(_COMMITS))


def is_catalog_table(spark: SparkSession, name: str) -> bool:
    facts = spark.sql(f"DESCRIBE TABLE EXTENDED {name}").collect()
    return any(row.col_name == "Provider" and row.data_type.lower() == "delta" for row in facts)


def latest_version(spark: SparkSession, reference: str) -> int:
    return next(commits(spark, reference)).version


def commits(spark: SparkSession, reference: str, folder: Path | None = None) -> Iterator[Commit]:
    """Yields a table's commits, latest first. With its `folder` on this machine's disk, that takes no Spark job."""
    for version, facts in _log_on_disk(folder) if folder else _described_history(spark, reference):
        rows = (facts.get("operationMetrics") or {}).get("numOutputRows", 0)
        yield Commit(version, facts.get("userMetadata") or "", int(rows))


def resolved(frame: DataFrame) -> DataFrame:
    """Returns a frame of one Delta version that stays readable after the table's next commit.

    Delta refuses a version that is over 7 days old unless it is the latest, and Spark Connect asks it again at each
    query. So there the frame goes into a temporary view, which keeps Delta's first answer until the session ends.
    """
    spark, view = frame.sparkSession, f"sparkrec_version_{uuid.uuid4().hex}"
    if not paths.is_remote(spark):
        return frame
    frame.createTempView(view)
    return spark.table(view)


def read_pinned(spark: SparkSession, name: str, version: int, options: dict[str, str]) -> DataFrame | None:
    """Reads a catalog table at one version. Returns None where a row filter or a column mask rules that out."""
    try:
        frame = spark.read.options(**options).option("versionAsOf", version).table(name)
        # Over Spark Connect, nothing is resolved until it is asked for.
        return frame if frame.columns else None
    except PySparkException:
        return None


def _described_history(spark: SparkSession, reference: str) -> Iterator[tuple[int, Record]]:
    """Fetches the older commits only on demand, since Delta opens a file for each one."""
    limit, oldest = 1, math.inf
    while True:
        found = spark.sql(f"DESCRIBE HISTORY {reference} LIMIT {limit}").collect()
        yield from ((row.version, row.asDict()) for row in found if row.version < oldest)
        if len(found) < limit:
            return
        limit, oldest = 10 * limit, min(oldest, found[-1].version)


def _log_on_disk(folder: Path) -> Iterator[tuple[int, Record]]:
    files = (file for file in (folder / "_delta_log").glob(_COMMITS) if file.stem.isdigit())
    for file in sorted(files, reverse=True):
        # Delta removes the oldest commits from time to time.
        with suppress(FileNotFoundError), file.open(encoding="utf-8") as lines:
            actions = (json.loads(line) for line in lines if line.strip())
            yield int(file.stem), next((each["commitInfo"] for each in actions if "commitInfo" in each), {})
