"""Checks that a location is ours, writable and safe, before any work is done for it."""

import os
import re
import tempfile
import uuid
from pathlib import Path

from sparkrec.errors import SparkrecError, StoreError
from sparkrec.findings.table import STAMPS
from sparkrec.findings.tables import TABLES
from sparkrec.spark import delta, paths
from sparkrec.spark.errors import first_sentence
from sparkrec.store.location import Location
from sparkrec.store.views import VIEWS

_OUR_DATA_FILE = r"run_id=[^/]*/part-[^/]*[.]parquet"
_PROBE = "_sparkrec_probe"


def check_ours(location: Location) -> list[str]:
    """Returns the tables that are there. Beside them, a user may keep other files and tables."""
    tables = location.tables()
    for name in tables:
        is_delta = location.path or delta.is_catalog_table(location.spark, location.reference(name))
        _check_columns(location, name, {*STAMPS, *TABLES[name].keys}, is_delta=bool(is_delta))
    for name in VIEWS if location.schema else ():
        if location.has(name):
            _check_columns(location, name, set(STAMPS), is_delta=True)
    folders = [f"{name}/" for name in TABLES if name not in tables] if tables else [""]
    for folder in folders if location.path else ():
        for file in _files(location, folder):
            table, _, inner = file.partition("/")
            # A write that was killed, or is under way, has left data files but no commit.
            is_ours = table in TABLES and (re.fullmatch(_OUR_DATA_FILE, inner) or location.has(table))
            if not is_ours:
                raise _not_ours(location, f"the file {file!r}")
    if location.path and delta.is_table_folder(location.spark, location.path):
        raise _not_ours(location, "a Delta table")
    return tables


def require_tables(location: Location) -> list[str]:
    """For a reader, to whom an empty location is a mistyped one."""
    tables = check_ours(location)
    if not tables:
        raise StoreError(f"{location} holds no sparkrec tables. Check the location.")
    return tables


def _check_columns(location: Location, name: str, needed: set[str], *, is_delta: bool) -> None:
    if not is_delta or not needed <= set(location.read(name).columns):
        raise _not_ours(location, f"a table {name!r}")


def _not_ours(location: Location, what: str) -> StoreError:
    return StoreError(
        f"{location} holds {what} that is not sparkrec's, and is left untouched. Choose another location."
    )


def _files(location: Location, folder: str) -> list[str]:
    """Paths below the location, without the hidden ones. Walking a local folder stops at the first stranger."""
    root = str(location.path)
    local = location.local_folder()
    if local is not None and not (local / folder).exists():
        return []
    if local is not None and not (local / folder).is_dir():
        return [folder.rstrip("/") or local.name]
    name = root.rsplit("/", 1)[-1]
    listed = paths.list_files(location.spark, f"{root}/{folder}", recursive=True)
    inner = re.sub(r"^[\w+.-]+:(//[^/]*)?", "", root)
    return [file.split(inner, 1)[-1].lstrip("/") or name for file in listed]


def check_safe(location: Location, *, single_writer: bool) -> None:
    storage = location.storage()
    scheme = paths.scheme(location.spark, storage) if storage else ""
    if single_writer or not scheme.startswith("s3") or "DATABRICKS_RUNTIME_VERSION" in os.environ:
        return
    settings = (f"spark.delta.logStore.{scheme}.impl", "spark.delta.logStore.class")
    stores = [location.spark.conf.get(name, None) for name in settings]
    if not any(store and "SingleDriver" not in store for store in stores):
        raise StoreError(
            f"{location} is on S3, where two drivers can lose each other's Delta commits. Set {settings[0]} to "
            "io.delta.storage.S3DynamoDBLogStore; or, if only one job ever writes there at a time, say so with "
            "single_writer (--single-writer)."
        )


def check_writable(location: Location) -> None:
    try:
        if location.schema:
            location.spark.sql(f"CREATE SCHEMA IF NOT EXISTS {location.schema}")
        if (folder := location.local_folder()) is not None:
            _probe_folder(folder)
        elif location.schema:
            probe = location.reference(f"sparkrec_probe_{uuid.uuid4().hex}")
            location.spark.sql(f"CREATE VIEW {probe} AS SELECT 1 AS one")
            location.spark.sql(f"DROP VIEW {probe}")
        else:
            # Spark cannot delete, so one hidden folder stays. Only the first run there pays for it.
            location.spark.range(0).write.mode("ignore").parquet(f"{location.path}/{_PROBE}")
    except SparkrecError:
        raise
    except Exception as error:
        raise StoreError(f"Nothing can be written to {location}: {first_sentence(error)}") from None


def _probe_folder(folder: Path) -> None:
    nearest = next(place for place in (folder, *folder.parents) if place.exists())
    logs = [folder / name / "_delta_log" for name in TABLES]
    for place in (nearest, *filter(Path.exists, logs)):
        with tempfile.TemporaryFile(dir=place, prefix=_PROBE):
            pass
