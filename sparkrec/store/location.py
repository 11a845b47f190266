"""Where runs are kept: a folder of Delta tables, or a catalog schema."""

import errno
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from sparkrec.config.values import check_location
from sparkrec.engine import delta, paths, sql
from sparkrec.engine.session import acquired, file_lock
from sparkrec.engine.settings import setting
from sparkrec.errors import StoreError
from sparkrec.findings.rows import TABLES
from sparkrec.secrets import redact

_NAME_PART = r"[\w-]+|`(?:[^`]|``)+`"

LOCK_FILE = "_sparkrec.lock"
PROBE = "_sparkrec_probe"

_HAS_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


@dataclass(frozen=True)
class Location:
    """A place for runs. It has either a `path`, or a `schema` that is quoted for SQL."""

    spark: SparkSession
    text: str
    path: str | None = None
    schema: str | None = None
    _found: set[str] = field(default_factory=set, init=False, repr=False, compare=False)

    @classmethod
    def open(cls, spark: SparkSession, location: "str | os.PathLike[str]") -> "Location":
        """Opens a location. A name with a dot is a schema, and so is a single word that the catalog has one of."""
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
        """Returns the table's name in SQL."""
        return f"{self.schema}.{table}" if self.schema else delta.path_reference(f"{self.path}/{table}")

    @cached_property
    def _on_disk(self) -> Path | None:
        """The path, if this process can read the tables' logs itself."""
        return paths.local_path(self.spark, self.path) if self.path else None

    def has(self, table: str) -> bool:
        """True if the table exists. Asking a catalog or an object store is slow, so a table once found stays so."""
        if self._on_disk:
            return delta.is_table_on_disk(self._on_disk / table)
        if table not in self._found and self._look_for(table):
            self._found.add(table)
        return table in self._found

    def _look_for(self, table: str) -> bool:
        if self.schema:
            return self.is_existing_schema() and self.spark.catalog.tableExists(self.reference(table))
        return delta.is_table_folder(self.spark, f"{self.path}/{table}")

    def tables(self) -> list[str]:
        if not self.schema:
            return [table for table in TABLES if self.has(table)]
        if not self.is_existing_schema():
            return []
        listed = {
            row.tableName for row in self.spark.sql(f"SHOW TABLES IN {self.schema}").collect() if not row.isTemporary
        }
        return [table for table in TABLES if table in listed]

    def read(self, table: str, version: int | None = None) -> DataFrame:
        """Reads a table at `version`, unless a row filter or a column mask of its owner's rules that out."""
        if not self.schema:
            reader = self.spark.read if version is None else self.spark.read.option("versionAsOf", version)
            return reader.format("delta").load(f"{self.path}/{table}")
        pinned = None if version is None else delta.read_pinned(self.spark, self.reference(table), version, {})
        return self.spark.table(self.reference(table)) if pinned is None else pinned

    def commits(self, table: str) -> Iterator[delta.Commit]:
        """Yields the table's commits, latest first."""
        return delta.commits(self.spark, self.reference(table), self._on_disk and self._on_disk / table)

    def version(self, table: str) -> int:
        return next(self.commits(table)).version

    def is_existing_schema(self) -> bool:
        return bool(self.schema and _schema_exists(self.spark, self.schema))

    def is_in_session_catalog(self) -> bool:
        """True if this is a schema of the catalog that Spark itself keeps, rather than a plug-in's."""
        first = re.findall(_NAME_PART, self.text)[0].strip("`") if self.schema else None
        return first is not None and (first == "spark_catalog" or not setting(self.spark, f"spark.sql.catalog.{first}"))

    def storage(self) -> str | None:
        """Returns the path of the tables' files, where the catalog tells. For a schema to come, it is the warehouse."""
        if not self.schema:
            return self.path
        if not self.is_existing_schema():
            return setting(self.spark, "spark.sql.warehouse.dir") if self.is_in_session_catalog() else None
        facts = self.spark.sql(f"DESCRIBE NAMESPACE {self.schema}").collect()
        return next((str(row[1]) for row in facts if row[0] == "Location" and row[1]), None)

    def local_folder(self) -> Path | None:
        """Returns the storage, if this process is sure to see it on its own disk."""
        if self.path:
            return self._on_disk
        storage = self.storage()
        return paths.local_path(self.spark, storage) if storage else None

    def _folder_to_lock(self) -> Path | None:
        if self._on_disk:
            return self._on_disk
        storage = self.storage()
        return paths.on_disk(storage) if storage and paths.scheme(self.spark, storage) == "file" else None

    @cached_property
    def why_no_lock(self) -> str | None:
        """What keeps a location on a disk from being locked. It is asked once, so that guard and writer agree."""
        folder = self._folder_to_lock()
        return why_no_lock(self.spark, folder) if folder else None

    def has_lock(self) -> bool:
        """True if `locked` really keeps other writers out."""
        return self._folder_to_lock() is not None and not self.why_no_lock

    def locked(self) -> AbstractContextManager[None]:
        """Keeps other writers out. Where that is needed and cannot be done, `check_safe` asks for a promise."""
        folder = self._folder_to_lock()
        return holding(folder) if folder and not self.why_no_lock else nullcontext()


def nearest_existing(folder: Path) -> Path:
    return next(place for place in (folder, *folder.parents) if place.exists())


def why_no_lock(spark: SparkSession, folder: Path) -> str | None:
    """Tries a lock as near to the folder as it can without making it. The answer completes "The location is"."""
    elsewhere = "on the disk of the Spark Connect server, which this process cannot lock"
    try:
        with tempfile.NamedTemporaryFile(dir=nearest_existing(folder), prefix=PROBE) as probe:
            if paths.is_remote(spark) and not paths.exists(spark, f"file:{probe.name}"):
                return elsewhere
            with file_lock(Path(probe.name)):
                return None
    except OSError as error:
        if error.errno in _HAS_NO_LOCKS:
            return "on a file system without locks"
        # A folder of our own disk that cannot be written is refused later, with the reason.
        return elsewhere if paths.is_remote(spark) else None


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Waits for the folder's lock, which dies with its process."""
    try:
        lock = acquired(folder / LOCK_FILE, f"another writer to {folder}")
    except OSError as error:
        raise StoreError(f"{folder} cannot be locked: {error.strerror}. Let this user write to it.") from None
    try:
        yield
    finally:
        lock.release()


def _schema_exists(spark: SparkSession, schema: str) -> bool:
    try:
        return spark.catalog.databaseExists(schema)
    except PySparkException:
        return False
