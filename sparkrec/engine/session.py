"""Finds a Spark session, or starts a local one that needs no Spark knowledge."""

import atexit
import logging
import os
import shutil
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

import pyspark
from pyspark.errors import PySparkRuntimeError
from pyspark.sql import SparkSession

from sparkrec.config.source import Source, is_spark_frame
from sparkrec.errors import SetupError

log = logging.getLogger(__name__)

DELTA_SETTINGS = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
}
# The releases of Delta that start on each release of Spark, oldest first. Their own metadata admits more.
DELTA_FOR_SPARK = {
    "3.5": ("3.2", "3.3"),
    "4.0": ("4.0", "4.1", "4.2", "4.3", "4.4"),
    "4.1": ("4.1", "4.2", "4.3", "4.4"),
    "4.2": ("4.4",),
}

_ONE_START_AT_A_TIME = threading.Lock()


def session_for(spark: SparkSession | None, *sources: Any) -> SparkSession:
    frames = (source.data if isinstance(source, Source) else source for source in sources)
    of_frames = next((frame.sparkSession for frame in frames if is_spark_frame(frame)), None)
    return spark or of_frames or running_session() or start_session({})


def running_session() -> SparkSession | None:
    """This thread's session, or else the process's: a new thread has no active one of its own."""
    try:
        session = SparkSession.active()
    except PySparkRuntimeError:
        return None
    # PySpark still names a session whose context was stopped, and has no public way to tell.
    context = getattr(session, "_sc", None)
    return None if context is not None and context._jsc is None else session


def start_session(settings: Mapping[str, str]) -> SparkSession:
    """Under `spark-submit` or Spark Connect, the cluster's settings hold."""
    with _ONE_START_AT_A_TIME:
        if is_local() and not running_session():
            return _start_local(settings)
    builder = SparkSession.builder
    for key, value in settings.items():
        builder = builder.config(key, value)
    return builder.getOrCreate()


def is_local() -> bool:
    return not {"PYSPARK_GATEWAY_PORT", "SPARK_REMOTE", "DATABRICKS_RUNTIME_VERSION"} & os.environ.keys()


def local_settings(scratch: Path) -> dict[str, str]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return DELTA_SETTINGS | {
        "spark.app.name": "sparkrec",
        "spark.master": f"local[{cores}]",
        "spark.driver.memory": f"{max(_memory_bytes() // 2**21, 512)}m",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        # Growing the class space step by step would cost a full collection each time. Many metrics make one long
        # generated method, which the JVM would otherwise leave to its interpreter.
        "spark.driver.extraJavaOptions": "-XX:+UseParallelGC -XX:MetaspaceSize=512m -XX:-DontCompileHugeMethods",
        # With so much memory per core, Spark would clear 64 MB for each sort and each grouping, however small.
        "spark.buffer.pageSize": "4m",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        # Nobody reads the plans without the UI, and no other session needs to be kept from this one's classes.
        "spark.sql.ui.explainMode": "simple",
        "spark.sql.artifact.isolation.enabled": "false",
        "spark.sql.warehouse.dir": (scratch / "warehouse").as_uri(),
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": str(2 * cores),
        # With so few partitions there is nothing to adapt, and planning a query again after each stage is slow.
        "spark.sql.adaptive.enabled": "false",
        # A run has more than the default hundred pieces of generated code, and Delta's come again at each commit.
        "spark.sql.codegen.cache.maxEntries": "2000",
        "spark.databricks.delta.snapshotPartitions": "1",
        # For files that spreadsheets and pandas write: cp1252, and times in nanoseconds.
        "spark.sql.legacy.javaCharsets": "true",
        "spark.sql.legacy.parquet.nanosAsLong": "true",
    }


def _memory_bytes() -> int:
    """The machine's memory, or its container's."""
    limit = Path("/sys/fs/cgroup/memory.max")
    allowed = limit.read_text().strip() if limit.exists() else ""
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min(physical, int(allowed)) if allowed.isdigit() else physical


def check_pair(spark_version: str, delta_version: str) -> None:
    """Refuses versions of PySpark and delta-spark that cannot start together."""
    spark_release, delta_release = (".".join(version.split(".")[:2]) for version in (spark_version, delta_version))
    if delta_release in DELTA_FOR_SPARK.get(spark_release, ()):
        return
    fitting = spark_release if spark_release in DELTA_FOR_SPARK else list(DELTA_FOR_SPARK)[-1]
    raise SetupError(
        f"PySpark {spark_version} and delta-spark {delta_version} are not a pair that sparkrec can start, so run: "
        f"pip install 'pyspark=={fitting}.*' 'delta-spark=={DELTA_FOR_SPARK[fitting][-1]}.*'"
    )


def _start_local(settings: Mapping[str, str]) -> SparkSession:
    home = os.environ.get("JAVA_HOME")
    if not shutil.which(Path(home, "bin", "java") if home else "java"):
        where = f"in JAVA_HOME ({home})" if home else "on the PATH"
        raise SetupError(f"Spark needs Java 17 or 21, and there is none {where}.")
    try:
        from delta import configure_spark_with_delta_pip
    except ImportError:
        raise SetupError("A local run needs the delta-spark package; install sparkrec with its dependencies.") from None
    check_pair(pyspark.__version__, metadata.version("delta-spark"))
    log.info("Starting Spark")
    scratch = Path(tempfile.mkdtemp(prefix="sparkrec-"))
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    builder = SparkSession.builder
    for key, value in (local_settings(scratch) | dict(settings)).items():
        builder = builder.config(key, value)
    extra = [package for package in settings.get("spark.jars.packages", "").split(",") if package]
    noise = scratch / "spark.log"
    try:
        with _output_to(noise), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return configure_spark_with_delta_pip(builder, extra).getOrCreate()
    except Exception as error:
        raise SetupError(_why_not(noise.read_text(errors="replace"), error)) from None


@contextmanager
def _output_to(file: Path) -> Iterator[None]:
    """The JVM keeps the output that it is born with, so Ivy and Log4j stay off the terminal for good."""
    saved = {stream: os.dup(stream) for stream in (1, 2)}
    with file.open("ab") as sink:
        for stream in saved:
            os.dup2(sink.fileno(), stream)
    try:
        yield
    finally:
        for stream, original in saved.items():
            os.dup2(original, stream)
            os.close(original)


def _why_not(output: str, error: Exception) -> str:
    if "unresolved dependency" in output or "download failed" in output:
        return (
            "Delta's JARs are out of reach: the first run fetches them from Maven Central, so connect to it, or "
            "name a mirror with --conf spark.jars.repositories=URL."
        )
    if "UnsupportedClassVersionError" in output or "getSubject is" in f"{output}{error}":
        return "Spark needs Java 17 or 21, and this is another version; point JAVA_HOME at one of them."
    reasons = [line for line in f"{output}\n{error}".splitlines() if "Exception" in line or "Error" in line]
    return f"Spark did not start: {next(iter(reasons), error)}"
