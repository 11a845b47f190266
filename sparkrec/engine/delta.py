"""Questions about Delta tables, in SQL, since `DeltaTable` is not there over Spark Connect."""

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from sparkrec.engine import paths, sql


def path_reference(path: str) -> str:
    return f"delta.{sql.identifier(path)}"


def is_table_folder(spark: SparkSession, path: str, options: dict[str, str] | None = None) -> bool:
    """Whether a first commit has been made there."""
    if (local := paths.local_path(spark, path)) and local.exists():
        return any((local / "_delta_log").glob("[0-9]*.json"))
    return bool(paths.list_files(spark, f"{paths.escape(path)}/_delta_log/[0-9]*.json", options, recursive=False))


def is_catalog_table(spark: SparkSession, name: str) -> bool:
    facts = spark.sql(f"DESCRIBE TABLE EXTENDED {name}").collect()
    return any(row.col_name == "Provider" and row.data_type.lower() == "delta" for row in facts)


def latest_version(spark: SparkSession, reference: str) -> int:
    return int(spark.sql(f"DESCRIBE HISTORY {reference} LIMIT 1").select("version").collect()[0][0])


def read_pinned(spark: SparkSession, name: str, version: int, options: dict[str, str]) -> DataFrame | None:
    """A catalog table at one version. None where that is refused, as it is with a row filter or a column mask."""
    try:
        frame = spark.read.options(**options).option("versionAsOf", version).table(name)
        # Over Spark Connect, nothing is resolved until it is asked for.
        return frame if frame.columns else None
    except PySparkException:
        return None
