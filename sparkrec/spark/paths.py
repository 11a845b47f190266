"""Paths as Spark sees them, which may be on another file system than the driver's."""

import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import SparkSession

from sparkrec.errors import ConfigError

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+):/")


def looks_like_path(text: str) -> bool:
    return "/" in text or text.startswith((".", "~"))


def scheme(spark: SparkSession, path: str) -> str:
    """The path's file system; empty where the platform does not tell its default one."""
    if found := _SCHEME.match(path):
        return found[1].lower()
    try:
        default = spark.sql("SET fs.defaultFS").collect()[0].value
    except PySparkException:
        return ""
    return urlsplit(str(default)).scheme


def qualify(spark: SparkSession, path: str) -> str:
    """An absolute path, which Delta's SQL needs."""
    if _SCHEME.match(path) or path.startswith("/"):
        return path.rstrip("/") or path
    if scheme(spark, path) != "file":
        raise ConfigError(f"{path!r} is relative, but this session's files are not local. Give a full path.")
    return str(Path(path).expanduser().resolve())


def local_path(spark: SparkSession, path: str) -> Path | None:
    if scheme(spark, path) != "file":
        return None
    return Path(re.sub("^file:(//)?", "", path))


def literal(path: str) -> str:
    """Spark takes every path for a pattern. A file that is really called `recs[1].csv` is not one."""
    return escape(path) if Path(path).exists() else path


def escape(path: str) -> str:
    return re.sub(r"([\[\]{}*?\\])", r"\\\1", path)


def list_files(
    spark: SparkSession, pattern: str, options: dict[str, str] | None = None, *, recursive: bool
) -> list[str]:
    """The files that Spark would read: not those whose names start with `_` or `.`."""
    reader = spark.read.options(**(options or {})).option("recursiveFileLookup", recursive)
    try:
        return [unquote(file) for file in reader.format("binaryFile").load(pattern).inputFiles()]
    except AnalysisException as error:
        if "PATH_NOT_FOUND" in str(error):
            return []
        raise
