"""Where a verb writes its Parquet files."""

import logging

from pyspark.sql import DataFrame, SparkSession

from sparkrec.engine import paths
from sparkrec.engine.errors import reading
from sparkrec.errors import ConfigError
from sparkrec.secrets import redact

log = logging.getLogger(__name__)


def empty_folder(spark: SparkSession, path: str) -> str:
    """The folder's full path. One that holds files is refused."""
    paths.check_outlasts_driver(spark, path, "The folder")
    folder = paths.qualify(spark, path)
    if paths.list_files(spark, folder, recursive=True):
        raise ConfigError(f"{folder} already holds files, and is left untouched. Remove it, or give another --output.")
    return folder


def write_parquet(rows: DataFrame, folder: str) -> None:
    log.info("Writing %s", redact(folder))
    with reading():
        rows.write.mode("append").parquet(folder)
