"""Finds a Spark session, or starts a local one that needs no Spark knowledge."""

import atexit
import logging
import os
import re
import shutil
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import pyspark
from filelock import BaseFileLock, FileLock, Timeout
from pyspark.errors import PySparkRuntimeError
from pyspark.sql import SparkSession

from sparkrec.config.source import Source, is_spark_frame
from sparkrec.engine.settings import FOR_GENERATED_CODE, OLDEST_SPARK, is_outdated
from sparkrec.errors import SetupError

log = logging.getLogger(__name__)

# Growing the class space step by step would cost a full collection each time.
_JAVA_OPTIONS = "-XX:+UseParallelGC -XX:MetaspaceSize=512m"

_ONE_START_AT_A_TIME = threading.Lock()

# Spark 3.5 also takes Java 8 and 11, which nobody should now be told to install.
_JAVA_FOR_SPARK = {"3.5": "17", "4.0": "17 or 21", "4.1": "17 or 21"}
_JAVA_FOR_NEWEST_SPARK = "17, 21 or 25"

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
# Over a few rows, optimising code takes longer than running it: both Java's second compiler and Spark's own.
_FOR_SMALL_INPUTS = {
    "spark.driver.extraJavaOptions": f"{_JAVA_OPTIONS} -XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=512m",
    "spark.sql.codegen.wholeStage": "false",
}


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


def start_session(settings: Mapping[str, str], *, for_small_inputs: bool = False) -> SparkSession:
    """Under `spark-submit` or Spark Connect, the cluster's settings hold."""
    with _ONE_START_AT_A_TIME:
        if is_local() and not running_session():
            return _start_local({**(_FOR_SMALL_INPUTS if for_small_inputs else {}), **settings})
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
        "spark.driver.extraJavaOptions": _JAVA_OPTIONS,
        **FOR_GENERATED_CODE,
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
        # Without adaptive execution, this limit also covers the query that makes the rows, however long that needs.
        "spark.sql.broadcastTimeout": "-1",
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


def _release(version: str) -> str:
    return ".".join(version.split(".")[:2])


def check_pair(spark_version: str, delta_version: str) -> None:
    """Refuses versions of PySpark and delta-spark that cannot start together."""
    spark_release, delta_release = _release(spark_version), _release(delta_version)
    if delta_release in DELTA_FOR_SPARK.get(spark_release, ()) and not is_outdated(spark_version):
        return
    fitting = spark_release if spark_release in DELTA_FOR_SPARK else list(DELTA_FOR_SPARK)[-1]
    lowest = f",>={OLDEST_SPARK}" if OLDEST_SPARK.startswith(fitting) else ""
    raise SetupError(
        f"PySpark {spark_version} and delta-spark {delta_version} are not a pair that sparkrec can start, so run: "
        f"pip install 'pyspark=={fitting}.*{lowest}' 'delta-spark=={DELTA_FOR_SPARK[fitting][-1]}.*'"
    )


def _check_machine() -> None:
    if sys.platform == "win32":
        raise SetupError(
            "sparkrec cannot start Spark on Windows, where Spark lacks the Hadoop programs with which it writes files. "
            "Run it in WSL, which `wsl --install` sets up, or set SPARK_REMOTE to use a Spark Connect server."
        )
    try:
        check_pair(pyspark.__version__, metadata.version("delta-spark"))
    except metadata.PackageNotFoundError:
        raise SetupError(
            "There is no Spark session. With a cluster or databricks-connect, make yours before you call sparkrec. "
            "For a local run, Delta is missing, so run: pip install 'sparkrec[spark]'"
        ) from None
    home = os.environ.get("JAVA_HOME")
    if not shutil.which(Path(home, "bin", "java") if home else "java"):
        where = f"in JAVA_HOME ({home})" if home else "on the PATH"
        raise SetupError(f"{needs_java(_release(pyspark.__version__))}, and there is none {where}.")


def _start_local(settings: Mapping[str, str]) -> SparkSession:
    _check_machine()
    from delta import configure_spark_with_delta_pip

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
        with _alone_in_ivys_cache(settings), _output_to(noise), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return configure_spark_with_delta_pip(builder, extra).getOrCreate()
    except Exception as error:
        output = f"{noise.read_text(errors='replace')}\n{error}"
        raise SetupError(why_not_started(output, _release(pyspark.__version__))) from None


@contextmanager
def _alone_in_ivys_cache(settings: Mapping[str, str]) -> Iterator[None]:
    """Ivy fetches Spark's packages without a lock, and two first runs at once spoil each other's downloads."""
    with ExitStack() as held:
        # A folder that cannot be locked, such as a read-only home, is no reason not to try.
        with suppress(OSError, RuntimeError):
            folder = Path(settings.get("spark.jars.ivy") or Path.home() / ".cache" / "sparkrec")
            folder.mkdir(parents=True, exist_ok=True)
            held.callback(acquired(folder / "sparkrec-start.lock", "another run that is starting Spark").release)
        yield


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


def needs_java(spark_release: str) -> str:
    return f"Spark {spark_release} needs Java {_JAVA_FOR_SPARK.get(spark_release, _JAVA_FOR_NEWEST_SPARK)}"


def why_not_started(output: str, spark_release: str) -> str:
    if "UnsupportedClassVersionError" in output or "getSubject is" in output:
        return f"{needs_java(spark_release)}, and this is another version. Point JAVA_HOME at one that fits."
    reasons = (line for line in output.splitlines() if "Exception" in line or "Error" in line)
    return _why_no_jars(output) or f"Spark did not start: {next(reasons, output.strip()[-400:])}"


def _why_no_jars(output: str) -> str | None:
    def first(pattern: str) -> str:
        found = re.search(pattern, output)
        return found[1].strip() if found else ""

    cache = first(r"Ivy Default Cache set to: (.*)")
    if cache and (why := first(rf"FileNotFoundException: {re.escape(cache)}.* \((.*)\)")):
        return f"Spark cannot keep its JARs in {cache}: {why}. Name another folder with --conf spark.jars.ivy=FOLDER."
    if not (package := re.sub("[#;]", ":", first(r"(?:unresolved dependency|download failed): ([^:!\s]+)"))):
        return None
    mirror = "name a mirror with --conf spark.jars.repositories=URL"
    if why := first(r"(Server access error at url .*|Host \S+ not found)"):
        return f"The JARs of {package} could not be downloaded: {why}. A first run needs Maven Central; or {mirror}."
    if why := first(r"\[(?:FAILED|NOT FOUND) *\] (.*?)(?: \(\d+ms\))?\n"):
        return (
            f"The download of {package} failed: {why.rstrip('.')}. If it fails again, an earlier download has left "
            f"{cache} damaged, so delete that folder."
        )
    return f"No repository gave Spark the package {package}. Check its name and version, or {mirror}."


def file_lock(file: Path) -> BaseFileLock:
    # The fallback is a marker file, which would outlive a killed process and shut out every later one.
    return FileLock(file, fallback_to_soft=False)


def acquired(file: Path, holder: str) -> BaseFileLock:
    """Waits for a lock that dies with its process. A long wait is logged as one for `holder`."""
    lock = file_lock(file)
    try:
        lock.acquire(timeout=30)
    except Timeout:
        log.info("Waiting for %s", holder)
        lock.acquire()
    return lock
