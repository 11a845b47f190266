"""Questions about Delta tables, in SQL, since `DeltaTable` is not there over Spark Connect."""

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
    """`tag` is what its writer gave as `userMetadata`, and `rows` how many it wrote."""

    version: int
    tag: str
    rows: int


def path_reference(path: str) -> str:
    return f"delta.{sql.identifier(path)}"


def is_table_folder(spark: SparkSession, path: str, options: dict[str, str] | None = None) -> bool:
    """Whether a first commit has been made there."""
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


def commits(spark: SparkSession, reference: str) -> Iterator[Commit]:
    """The latest first. Delta opens a file for each one that is asked for, so the older ones are fetched on demand."""
    limit, oldest = 1, math.inf
    while True:
        found = spark.sql(f"DESCRIBE HISTORY {reference} LIMIT {limit}").collect()
        yield from (_commit(row.version, row.asDict()) for row in found if row.version < oldest)
        if len(found) < limit:
            return
        limit, oldest = 10 * limit, min(oldest, found[-1].version)


def commits_on_disk(folder: Path) -> Iterator[Commit]:
    """The same as `commits`, without a Spark job."""
    files = (file for file in (folder / "_delta_log").glob(_COMMITS) if file.stem.isdigit())
    for file in sorted(files, reverse=True):
        # Delta removes the oldest commits from time to time.
        with suppress(FileNotFoundError), file.open(encoding="utf-8") as lines:
            actions = (json.loads(line) for line in lines if line.strip())
            yield _commit(int(file.stem), next((each["commitInfo"] for each in actions if "commitInfo" in each), {}))


def _commit(version: int, facts: Record) -> Commit:
    rows = (facts.get("operationMetrics") or {}).get("numOutputRows", 0)
    return Commit(version, facts.get("userMetadata") or "", int(rows))


def resolved(frame: DataFrame) -> DataFrame:
    """A frame of one Delta version, which stays readable after the table's next commit.

    Delta refuses a version that is over 7 days old unless it is the latest, and Spark Connect asks it again at each
    query. So there the frame goes into a temporary view, which keeps Delta's first answer until the session ends.
    """
    spark, view = frame.sparkSession, f"sparkrec_version_{uuid.uuid4().hex}"
    if not paths.is_remote(spark):
        return frame
    frame.createTempView(view)
    return spark.table(view)


def read_pinned(spark: SparkSession, name: str, version: int, options: dict[str, str]) -> DataFrame | None:
    """A catalog table at one version. None where that is refused, as it is with a row filter or a column mask."""
    try:
        frame = spark.read.options(**options).option("versionAsOf", version).table(name)
        # Over Spark Connect, nothing is resolved until it is asked for.
        return frame if frame.columns else None
    except PySparkException:
        return None
