"""Where a verb writes its Parquet files."""

from pyspark.sql import SparkSession

from sparkrec.engine import paths
from sparkrec.errors import ConfigError


def empty_folder(spark: SparkSession, path: str) -> str:
    """The folder's full path. One that holds files is refused."""
    folder = paths.qualify(spark, path)
    if paths.list_files(spark, folder, recursive=True):
        raise ConfigError(f"{folder} already holds files, and is left untouched. Remove it, or give another --output.")
    return folder
