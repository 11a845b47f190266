"""Reads job files and writes reports, on the driver's disk or wherever Spark can reach."""

import os
import re
import shutil
import uuid
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from sparkrec.engine import delta, paths
from sparkrec.engine.errors import first_sentence, lack_of_space
from sparkrec.engine.settings import setting
from sparkrec.errors import ConfigError, SparkrecError

_SPARKS_TEXT_FILE = r"/part-00000-[^/]*[.]txt"


def read_job_file(spark: SparkSession, name: str) -> bytes:
    """Reads the file at a URL, or the one that `spark-submit --files` was given under this name."""
    place = name if paths.is_url(name) else _submitted(spark, name)
    if not paths.is_url(place) or place.startswith("file:"):
        try:
            return paths.on_disk(place).read_bytes()
        except OSError as error:
            raise ConfigError(
                f"The job file {name} cannot be read: {error.strerror}. Under spark-submit, add it to --files, and "
                "give its name without the folder."
            ) from None
    try:
        found = spark.read.format("binaryFile").load(paths.escape(place)).select("content").take(2)
    except Exception as error:  # A file system's own exceptions come through Py4J as they are.
        raise ConfigError(f"The job file {place} cannot be read: {first_sentence(error)}") from None
    if len(found) != 1:
        raise ConfigError(f"The job file {place} must be one file that is not empty.")
    return bytes(found[0].content)


def report_destination(spark: SparkSession, path: str | os.PathLike[str]) -> Path | str:
    """Returns a Path on the driver's disk, or a URL for Spark to write. Refuses what would be lost or overwritten."""
    text = os.fspath(path)
    paths.check_not_in_lakehouse(spark, text)
    paths.check_outlasts_driver(spark, text, "The report")
    if not paths.is_url(text) and paths.is_cluster_mode(spark):
        text = f"{paths.scheme(spark, text) or 'file'}:{text}"
    if not paths.is_url(text):
        return Path(text).expanduser()
    if paths.scheme(spark, text) == "file":
        return paths.on_disk(text)
    url = text.rstrip("/")
    try:
        _check_holds_only_a_report(spark, url)
    except SparkrecError:
        raise
    except Exception as error:
        raise _not_written(url, first_sentence(error)) from None
    return url


def write_report(spark: SparkSession, text: str, path: str | os.PathLike[str]) -> None:
    """Writes a report so that a failure leaves the one before it."""
    destination = report_destination(spark, path)
    try:
        if isinstance(destination, Path):
            _replace_file(destination, text)
        else:
            _replace_folder(spark, destination, text)
    except SparkrecError:
        raise
    except Exception as error:  # A file system's own exceptions come through Py4J as they are.
        raise _not_written(os.fspath(path), _reason(error)) from None


def _submitted(spark: SparkSession, name: str) -> str:
    """YARN hands `--files` only to its containers, so a driver in client mode reads them where they came from."""
    for given in (setting(spark, "spark.yarn.dist.files") or "").split(","):
        source, _, alias = map(unquote, given.partition("#"))
        if name == (alias or source.rpartition("/")[2]):
            return source
    # A PySpark that is only a Spark Connect client lacks this.
    from pyspark import SparkFiles

    return SparkFiles.get(name)


def _check_holds_only_a_report(spark: SparkSession, url: str) -> None:
    """Spark replaces a whole folder, so `hdfs:///data` must not be taken for a report's name."""
    files = paths.list_files(spark, paths.escape(url), recursive=True)
    report = f"{re.escape(paths.without_host(url))}({_SPARKS_TEXT_FILE})?"
    is_report = len(files) == 1 and re.fullmatch(report, paths.without_host(files[0]))
    if not is_report and (files or delta.is_table_folder(spark, url)):
        raise _not_written(url, f"it is a folder with other files. Give a name inside it, such as {url}/report.html.")


def _replace_file(file: Path, text: str) -> None:
    """Writes beside the file, and then renames. A link is followed, and the file's permissions stay."""
    if file.exists() and not file.is_file():  # Such as /dev/stdout, which must not be replaced.
        file.write_text(text, encoding="utf-8")
        return
    file = file.resolve()
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".sparkrec-{uuid.uuid4().hex}")
    try:
        with draft.open("x", encoding="utf-8") as stream:
            with suppress(OSError):  # There may be no old file, and a mounted bucket has no permissions.
                shutil.copymode(file, draft)
            stream.write(text)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def _replace_folder(spark: SparkSession, url: str, text: str) -> None:
    """Spark writes only folders, so at a URL the report is the one visible file in a folder of that name.

    Spark cannot rename, and clears a folder before it writes there. So the old report is copied aside first.
    """
    if not paths.list_files(spark, paths.escape(url), recursive=False):
        # There is nothing to replace, and a folder's hidden files stay.
        _write_text(spark, url, text, "append")
        return
    old = "".join(row.value for row in spark.read.text(paths.escape(url), wholetext=True).collect())
    parent, _, name = url.rpartition("/")
    backup = f"{parent}/.{name}.earlier"
    _write_text(spark, backup, old, "overwrite")
    try:
        _write_text(spark, url, text, "overwrite")
    except Exception as error:
        try:
            _write_text(spark, url, old, "overwrite")
        except Exception:
            raise _not_written(url, f"{_reason(error)} The earlier report is in {backup}.") from None
        raise
    # Spark cannot delete either, so an empty folder stays.
    _write_text(spark, backup, "", "overwrite")


def _write_text(spark: SparkSession, url: str, text: str, mode: str) -> None:
    # Spark ends the row with a line break of its own.
    row = spark.range(1, numPartitions=1).select(F.lit(text.removesuffix("\n")))
    row.write.mode(mode).text(url, compression="none")


def _reason(error: Exception) -> str:
    if full := lack_of_space(error):
        return f"the disk is full ({full})."
    return f"{error.strerror}." if isinstance(error, OSError) else first_sentence(error)


def _not_written(place: str, why: str) -> ConfigError:
    return ConfigError(f"The report cannot be written to {place}: {why}")
