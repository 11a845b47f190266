"""Paths as Spark sees them, which may be on another file system than the driver's."""

import os
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

from pyspark.sql import SparkSession

from sparkrec.engine.settings import hadoop_setting, setting
from sparkrec.errors import ConfigError

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+):/")
# The second is what HDFS raises, as a denied access, for a path below a file.
_NOT_THERE = re.compile(r"PATH_NOT_FOUND|is not a directory")


def looks_like_path(text: str) -> bool:
    return "/" in text or text.startswith((".", "~"))


def is_url(path: str) -> bool:
    return bool(_SCHEME.match(path))


def without_host(path: str) -> str:
    """Returns the path within its file system, such as `/data` of `hdfs://host:8020/data`."""
    return re.sub(r"^[\w+.-]+:(//[^/]*)?", "", path)


def is_remote(spark: SparkSession) -> bool:
    """True if the session is a Spark Connect client, for which a path means the server's disk."""
    return type(spark).__module__.startswith("pyspark.sql.connect")


def scheme(spark: SparkSession, path: str) -> str:
    """Returns the path's file system. It is empty where the platform does not tell its default one."""
    if found := _SCHEME.match(path):
        return found[1].lower()
    return urlsplit(hadoop_setting(spark, "fs.defaultFS") or "").scheme


def qualify(spark: SparkSession, path: str) -> str:
    """Makes a path absolute, as Delta's SQL needs it."""
    if _SCHEME.match(path) or path.startswith("/"):
        return path.rstrip("/") or path
    if scheme(spark, path) != "file":
        check_not_in_lakehouse(spark, path)
        raise ConfigError(f"{path!r} is relative, but this session's files are not local. Give a full path.")
    return str(Path(path).expanduser().resolve())


def check_not_in_lakehouse(spark: SparkSession, path: str) -> None:
    """Refuses the relative paths by which Fabric's notebooks name a lakehouse's files. Delta needs the full URL."""
    if not path.startswith(("Files/", "Tables/")):
        return
    default = hadoop_setting(spark, "fs.defaultFS") or ""
    if "fabric.microsoft.com" in default:
        lakehouse = setting(spark, "trident.lakehouse.id") or "LAKEHOUSE_ID"
        raise ConfigError(
            f"{path!r} is relative. On Fabric, give the lakehouse's full path, which its menu item 'Copy ABFS path' "
            f"shows: abfss://{urlsplit(default).netloc}/{lakehouse}/{path}"
        )


def is_cluster_mode(spark: SparkSession) -> bool:
    """True if this process is a driver that a cluster has started, and whose own files go when the job ends."""
    # Kubernetes starts such a driver in client mode, within a pod of its own.
    return not is_remote(spark) and (
        setting(spark, "spark.submit.deployMode") == "cluster"
        or setting(spark, "spark.kubernetes.submitInDriver") == "true"
    )


def is_on_a_volume(path: str) -> bool:
    """True if the path is absolute, and on something that is mounted into this machine's or container's own disk."""
    return path.startswith("/") and any(map(os.path.ismount, [Path(path), *Path(path).parents][:-1]))


def check_outlasts_driver(spark: SparkSession, path: str, what: str) -> None:
    """Refuses a place that goes with the driver. A URL is taken as it is meant, also one with `file:`."""
    if is_url(path) or not is_cluster_mode(spark) or is_on_a_volume(path):
        return
    if not path.startswith("/") or scheme(spark, path) == "file":
        raise ConfigError(
            f"{what} {path} would be lost with the driver, which runs on the cluster. Give a full path in durable "
            "storage, such as hdfs:///..., s3a://... or a mounted volume."
        )


def on_disk(path: str) -> Path:
    """Returns a path of the scheme `file` as the operating system takes it."""
    return Path(re.sub("^file:(//)?", "", path))


def local_path(spark: SparkSession, path: str) -> Path | None:
    """Returns the path on disk if Spark and this process are sure to mean the same file by it, and else None."""
    return on_disk(path) if not is_remote(spark) and scheme(spark, path) == "file" else None


def exists(spark: SparkSession, path: str, options: dict[str, str] | None = None) -> bool:
    """True if Spark finds a file or a folder of just this name, hidden or not."""
    try:
        spark.read.options(**(options or {})).format("binaryFile").load(escape(path)).inputFiles()
    except Exception as error:
        if _NOT_THERE.search(str(error)):
            return False
        raise
    return True


def as_pattern(spark: SparkSession, path: str, options: dict[str, str]) -> str:
    """Escapes a path such as `recs[1].csv` if a file is really called so, since Spark takes paths for patterns."""
    return escape(path) if escape(path) != path and exists(spark, path, options) else path


def escape(path: str) -> str:
    return re.sub(r"([\[\]{}*?\\])", r"\\\1", path)


def list_files(
    spark: SparkSession, pattern: str, options: dict[str, str] | None = None, *, recursive: bool
) -> list[str]:
    """Lists the files that Spark would read, which leaves out those whose names start with `_` or `.`."""
    reader = spark.read.options(**(options or {})).option("recursiveFileLookup", recursive)
    try:
        return [unquote(file) for file in reader.format("binaryFile").load(pattern).inputFiles()]
    except Exception as error:
        if _NOT_THERE.search(str(error)):
            return []
        raise
