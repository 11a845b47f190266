"""Where runs are kept: a folder of Delta tables, or a catalog schema."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from sparkrec.findings.tables import TABLES
from sparkrec.secrets import redact
from sparkrec.spark import delta, paths, sql
from sparkrec.spec.values import check_location

log = logging.getLogger(__name__)

LOCK_FILE = "_sparkrec.lock"

_NAME_PART = r"[\w-]+|`(?:[^`]|``)+`"


@dataclass(frozen=True)
class Location:
    """Either `path` or `schema`, which is quoted for SQL, is set."""

    spark: SparkSession
    text: str
    path: str | None = None
    schema: str | None = None

    @classmethod
    def open(cls, spark: SparkSession, location: "str | os.PathLike[str]") -> "Location":
        """A name with a dot is a schema. So is a single word, if the catalog has a schema of that name."""
        text = os.fspath(location)
        check_location(text)
        if isinstance(location, str) and re.fullmatch(rf"({_NAME_PART})([.]({_NAME_PART}))*", text):
            parts = re.findall(_NAME_PART, text)
            schema = ".".join(part if part.startswith("`") else sql.identifier(part) for part in parts)
            if (len(parts) > 1 and not Path(text).is_dir()) or _schema_exists(spark, schema):
                return cls(spark, text, schema=schema)
        path = paths.qualify(spark, text)
        check_location(path)
        return cls(spark, text, path=path)

    def __str__(self) -> str:
        return redact(self.text)

    def reference(self, table: str) -> str:
        """The table's name in SQL."""
        return f"{self.schema}.{table}" if self.schema else delta.path_reference(f"{self.path}/{table}")

    def has(self, table: str) -> bool:
        if self.schema:
            return _schema_exists(self.spark, self.schema) and self.spark.catalog.tableExists(self.reference(table))
        return delta.is_table_folder(self.spark, f"{self.path}/{table}")

    def tables(self) -> list[str]:
        if not self.schema:
            return [table for table in TABLES if self.has(table)]
        if not _schema_exists(self.spark, self.schema):
            return []
        listed = {
            row.tableName for row in self.spark.sql(f"SHOW TABLES IN {self.schema}").collect() if not row.isTemporary
        }
        return [table for table in TABLES if table in listed]

    def read(self, table: str, version: int | None = None) -> DataFrame:
        reader = self.spark.read if version is None else self.spark.read.option("versionAsOf", version)
        return (
            reader.table(self.reference(table)) if self.schema else reader.format("delta").load(f"{self.path}/{table}")
        )

    def version(self, table: str) -> int:
        return delta.latest_version(self.spark, self.reference(table))

    def storage(self) -> str | None:
        """The path that the tables' files go under, where the catalog tells."""
        if not self.schema or not _schema_exists(self.spark, self.schema):
            return self.path
        facts = self.spark.sql(f"DESCRIBE NAMESPACE {self.schema}").collect()
        return next((str(row[1]) for row in facts if row[0] == "Location" and row[1]), None)

    def local_folder(self) -> Path | None:
        storage = self.storage()
        return paths.local_path(self.spark, storage) if storage else None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """On a local disk two processes can both win one Delta commit. The lock dies with its process."""
        folder = self.local_folder()
        if folder is None:
            yield
            return
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / LOCK_FILE)
        try:
            lock.acquire(timeout=30)
        except Timeout:
            log.info("Waiting for another writer to %s", self)
            lock.acquire()
        try:
            yield
        finally:
            lock.release()


def _schema_exists(spark: SparkSession, schema: str) -> bool:
    try:
        return spark.catalog.databaseExists(schema)
    except PySparkException:
        return False
