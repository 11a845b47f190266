"""Checks that a location is ours, writable and safe, before any work is done for it."""

import logging
import os
import re
import tempfile
import uuid
from pathlib import Path

from pyspark.errors import PySparkException

from sparkrec.engine import delta, paths, sql
from sparkrec.engine.errors import first_sentence
from sparkrec.engine.settings import hadoop_setting, setting_at_start
from sparkrec.errors import SparkrecError, StoreError
from sparkrec.findings.rows import LABELS, RUNS, SUMMARY, TABLES
from sparkrec.findings.table import STAMPS
from sparkrec.secrets import redact
from sparkrec.store import commits
from sparkrec.store.location import PROBE, Location, nearest_existing

log = logging.getLogger(__name__)

_OUR_DATA_FILE = r"run_id=[^/]*/part-[^/]*[.]parquet"
# Of the log stores that come with Delta, only the one on DynamoDB keeps several drivers apart on S3.
_UNSAFE_ON_S3 = r"(io[.]delta|org[.]apache[.]spark[.]sql[.]delta)[.]storage[.](?!S3DynamoDBLogStore$)\w+"
# The first is EMR's name for the setting, and the second that of Glue's own jobs.
_METASTORE_CLIENT = ("hive.metastore.client.factory.class", "hive.imetastoreclient.factory.class")
_OR_PROMISE = "if only one job ever writes there at a time, say so with single_writer (--single-writer)."

# Each view's comment, and the columns of which it keeps one run.
VIEWS = {
    "latest_summary": ("The summary of each job's latest finished run", "name"),
    "trend": ("The summary of each job's last finished run for each date", "name, as_of"),
}
_OF_RUN = ("finished_at", "verdict")
_NOT_ALLOWED = r"PERMISSION_DENIED|INSUFFICIENT_PERMISSIONS|MISSING_CATALOG_ABILITY|does not support views"


def check_ours(location: Location, *, has_labels: bool = False) -> list[str]:
    """Returns our tables that are there. Beside them, a user may keep other files and tables.

    Many teams keep `labels` of their own, so those are in the way only of a run that `has_labels`.
    """
    tables = location.tables() if has_labels else our_tables(location)
    for name in (*tables, *(view for view in VIEWS if location.schema and location.has(view))):
        if not _is_ours(location, name):
            raise _not_ours(location, f"a table {name!r}")
    absent = [name for name in TABLES if name not in tables and (has_labels or name != LABELS.name)]
    folders = [f"{name}/" for name in absent] if tables else [""]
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
    """Returns our tables, and refuses a location without any, which for a reader is a mistyped one."""
    tables = check_ours(location)
    if not tables:
        raise StoreError(f"{location} holds no sparkrec tables. Check the location.")
    return tables


def our_tables(location: Location) -> list[str]:
    """Returns the location's tables, without `labels` that are its owner's own."""
    return [name for name in location.tables() if name != LABELS.name or _is_ours(location, name)]


def check_safe(location: Location, *, single_writer: bool) -> None:
    """Refuses a location where two writers could lose each other's commits."""
    if single_writer:
        return
    if location.why_no_lock:
        raise StoreError(
            f"{location} is {location.why_no_lock}, so two writers can lose each other's Delta commits. Choose a "
            f"location on HDFS or in cloud storage; or, {_OR_PROMISE}"
        )
    storage = location.storage()
    scheme = paths.scheme(location.spark, storage) if storage else ""
    if not scheme.startswith("s3") or "DATABRICKS_RUNTIME_VERSION" in os.environ:
        return
    # Delta takes each key with or without "spark.", and only from the settings that the JVM started with.
    keys = [f"{start}delta.logStore.{end}" for start in ("spark.", "") for end in (f"{scheme}.impl", "class")]
    stores = [store for key in keys if (store := setting_at_start(location.spark, key))]
    if not stores or any(re.fullmatch(_UNSAFE_ON_S3, store.strip()) for store in stores):
        raise StoreError(
            f"{location} is on S3, where two drivers can lose each other's Delta commits. Start Spark with the "
            f"package delta-storage-s3-dynamodb and --conf {keys[0]}=io.delta.storage.S3DynamoDBLogStore, which has "
            f"no effect in a running session; or, {_OR_PROMISE}"
        )


def check_writable(location: Location) -> None:
    """Refuses a location that cannot be written or would not last. It asks for no more privileges than storing does."""
    check_outlives_cluster(location)
    _check_outlasts_driver(location)
    try:
        # On Databricks even IF NOT EXISTS takes the privilege to create schemas.
        if location.schema and not location.is_existing_schema():
            location.spark.sql(f"CREATE SCHEMA IF NOT EXISTS {location.schema}")
            log.info("Made the schema %s. Its tables go to %s", location, redact(location.storage() or "the catalog"))
        if (folder := location.local_folder()) is not None:
            _probe_folder(folder)
        elif location.schema:
            _probe_schema(location)
        else:
            _probe_path(location)
    except SparkrecError:
        raise
    except Exception as error:
        raise StoreError(f"Nothing can be written to {location}: {first_sentence(error)}") from None


def check_outlives_cluster(location: Location) -> None:
    """Refuses a schema in Glue's catalog whose files would lie on the cluster's own disks, as they do by default."""
    if not location.is_in_session_catalog():
        return
    if not any("AWSGlue" in (hadoop_setting(location.spark, key) or "") for key in _METASTORE_CLIENT):
        return
    storage = location.storage()
    if storage and paths.scheme(location.spark, storage) not in ("hdfs", "file"):
        return
    raise StoreError(
        f"{location} is in Glue's catalog, but its tables would be kept in {storage or 'HDFS'}, and be lost with this "
        f"cluster. {_use_a_lasting_schema(location, 's3://bucket/folder')}"
    )


def ensure_views(location: Location) -> None:
    """Makes the views. A run is whole without them, so it is stored also where the catalog refuses them."""
    try:
        _create_views(location)
    except PySparkException as error:
        if not re.search(_NOT_ALLOWED, str(error)):
            raise
        log.warning("The views in %s were not made or brought up to date: %s", location, first_sentence(error))


def _is_ours(location: Location, name: str) -> bool:
    if name in VIEWS:
        return set(STAMPS) <= set(location.read(name).columns)
    is_delta = bool(location.path) or delta.is_catalog_table(location.spark, location.reference(name))
    return is_delta and {*STAMPS, *TABLES[name].keys} <= set(location.read(name).columns)


def _not_ours(location: Location, what: str) -> StoreError:
    return StoreError(
        f"{location} holds {what} that is not sparkrec's, and is left untouched. Choose another location."
    )


def _files(location: Location, folder: str) -> list[str]:
    """Lists the paths below a folder of the location, without the hidden ones."""
    root = str(location.path)
    local = location.local_folder()
    if local is not None and not (local / folder).exists():
        return []
    if local is not None and not (local / folder).is_dir():
        return [folder.rstrip("/") or local.name]
    name = root.rsplit("/", 1)[-1]
    listed = paths.list_files(location.spark, f"{root}/{folder}", recursive=True)
    inner = paths.without_host(root)
    return [paths.without_host(file).split(inner, 1)[-1].lstrip("/") or name for file in listed]


def _check_outlasts_driver(location: Location) -> None:
    if location.path:
        paths.check_outlasts_driver(location.spark, location.text, "The location")
    elif paths.is_cluster_mode(location.spark):
        folder = location.local_folder()
        if folder and not paths.is_on_a_volume(str(folder)):
            raise StoreError(
                f"The tables of {location} would be kept in {folder}, and be lost with the driver, which runs on the "
                f"cluster. {_use_a_lasting_schema(location, 'hdfs:///folder')}"
            )


def _use_a_lasting_schema(location: Location, example: str) -> str:
    step = "Use another schema, made" if location.is_existing_schema() else "Make the schema first,"
    return f"{step} with CREATE SCHEMA name LOCATION '{example}', or give a path as the location."


def _probe_folder(folder: Path) -> None:
    logs = [folder / name / "_delta_log" for name in TABLES]
    for place in (nearest_existing(folder), *filter(Path.exists, logs)):
        with tempfile.TemporaryFile(dir=place, prefix=PROBE):
            pass


def _probe_schema(location: Location) -> None:
    if location.has(RUNS.name):
        location.spark.sql(f"DELETE FROM {location.reference(RUNS.name)} WHERE false")
        return
    probe = f"sparkrec_probe_{uuid.uuid4().hex}"
    commits.create_table(location, probe, "(one INT) USING delta")
    location.spark.sql(f"DROP TABLE {location.reference(probe)}")


def _probe_path(location: Location) -> None:
    """Writes a hidden folder, which stays since Spark cannot delete. Only the first runs there pay for it."""
    probes = f"{location.path}/{PROBE}"
    if not paths.exists(location.spark, probes):
        # Two writes to one folder would remove each other's temporary files.
        location.spark.range(0).write.parquet(f"{probes}/{uuid.uuid4().hex}")


def _create_views(location: Location) -> None:
    summary, runs = location.reference(SUMMARY.name), location.reference(RUNS.name)
    columns = SUMMARY.columns | {name: RUNS.columns[name] for name in _OF_RUN}
    described = ", ".join(f"{name} COMMENT {sql.quoted(comment)}" for name, (_, comment) in columns.items())
    for view, (comment, one_per) in VIEWS.items():
        if location.has(view) and set(columns) <= set(location.read(view).columns):
            continue
        location.spark.sql(
            f"""CREATE OR REPLACE VIEW {location.reference(view)} ({described}) COMMENT {sql.quoted(comment)} AS
            SELECT {", ".join(f"s.{name}" for name in SUMMARY.columns)}, r.finished_at, r.verdict
            FROM {summary} s JOIN (
                SELECT *, row_number() OVER (PARTITION BY {one_per} ORDER BY as_of DESC, finished_at DESC) AS recency
                FROM {runs} WHERE attempt_id IN (SELECT attempt_id FROM {summary})
            ) r ON s.run_id = r.run_id AND s.attempt_id = r.attempt_id AND r.recency = 1"""
        )
