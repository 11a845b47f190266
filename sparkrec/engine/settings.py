"""Reads and changes a session's settings, also on platforms that hide most of them."""

import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

FOR_GENERATED_CODE = {
    # The JVM compiles no longer method. With this, Spark splits one up and does not leave it to the interpreter.
    "spark.sql.codegen.hugeMethodLimit": "8000",
    # Models that are read alike then share their compiled code.
    "spark.sql.codegen.useIdInClassName": "false",
    # Spark's small first map hashes text byte by byte, and is soon full where each user is a group.
    "spark.sql.codegen.aggregate.map.twolevel.enabled": "false",
}

# Delta 3.3 needs this Spark. Some platforms report an older one, and bring a Delta that fits it.
OLDEST_SPARK = "3.5.3"

_ONE_CHANGE_AT_A_TIME = threading.Lock()


def is_outdated(spark_version: str) -> bool:
    found, oldest = ([int(part) for part in re.findall(r"\d+", text)[:3]] for text in (spark_version, OLDEST_SPARK))
    return found < oldest[: len(found)]


def setting(spark: SparkSession, key: str) -> str | None:
    """Returns a setting, or None. Serverless platforms raise for most keys, even when given a default."""
    try:
        return spark.conf.get(key, None)
    except Exception:  # Each platform refuses with an exception of its own.
        return None


def hadoop_setting(spark: SparkSession, key: str) -> str | None:
    """Returns a setting that may also come from Hadoop's and Hive's own files, which only SET looks into."""
    try:
        value = str(spark.sql(f"SET {key}").collect()[0].value)
    except PySparkException:
        return None
    return None if value == "<undefined>" else value


def setting_at_start(spark: SparkSession, key: str) -> str | None:
    """Returns the value that the JVM started with, whatever `spark.conf.set` has made of it since.

    Only RESET shows it over Spark Connect. The session gets its own value back.
    """
    with _ONE_CHANGE_AT_A_TIME:
        now = setting(spark, key)
        if now is None:
            return None
        spark.sql(f"RESET `{key}`")
        at_start = setting(spark, key)
        spark.conf.set(key, now)
        return at_start


@contextmanager
def with_defaults(spark: SparkSession, values: Mapping[str, str], *, overrule: bool = False) -> Iterator[None]:
    """Sets each key for the block alone, unless the platform refuses. The user's own value stays, unless `overrule`."""
    with _ONE_CHANGE_AT_A_TIME:
        before = {key: setting(spark, key) for key in values}
        changed = [key for key in values if (overrule or before[key] is None) and _try_to_set(spark, key, values[key])]
        try:
            yield
        finally:
            for key in changed:
                if (value := before[key]) is None:
                    spark.conf.unset(key)
                else:
                    spark.conf.set(key, value)


def _try_to_set(spark: SparkSession, key: str, value: str) -> bool:
    try:
        spark.conf.set(key, value)
    except Exception:  # Each platform refuses with an exception of its own.
        return False
    return True
