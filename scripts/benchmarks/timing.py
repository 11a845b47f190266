"""One session for all contenders, who take turns so that the machine's noise falls on each alike."""

import os
import statistics
import sys
import tempfile
import time
from argparse import ArgumentParser
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from delta import configure_spark_with_delta_pip
from pyspark.sql import SparkSession

from scripts import comet
from sparkrec.engine.session import DELTA_SETTINGS, start_session


def arguments(description: str | None) -> ArgumentParser:
    parser = ArgumentParser(description=description)
    parser.add_argument("--users", type=int, default=200_000)
    parser.add_argument("--rounds", type=int, default=3, help="timed rounds, after one to warm up")
    parser.add_argument("--data", type=Path, default=Path(tempfile.gettempdir(), "sparkrec-benchmarks"))
    parser.add_argument("--session", choices=["plain", "roomy", "local", "comet"], default="plain")
    return parser


def session(memory: str = "4g", *, kind: str = "plain") -> SparkSession:
    """A `plain` one has Spark's defaults but for its shuffle partitions. To that, `roomy` adds room for more compiled
    code, and `comet` adds conf/spark-comet.conf. A `local` one is what the command starts."""
    if kind == "local":
        return start_session({"spark.driver.memory": memory})
    # RePlay runs Python in Spark's workers, which must find it too.
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    settings = {"driver.memory": memory, "driver.host": "127.0.0.1", "driver.bindAddress": "127.0.0.1"}
    settings |= {"ui.enabled": "false", "ui.showConsoleProgress": "false", "log.level": "ERROR"}
    settings |= {"sql.shuffle.partitions": "8"}
    settings |= {"sql.codegen.cache.maxEntries": "2000"} if kind == "roomy" else {}
    chosen = {f"spark.{key}": value for key, value in settings.items()}
    chosen |= comet.settings() if kind == "comet" else {}
    builder = SparkSession.builder.config(map={**chosen, **DELTA_SETTINGS})
    return configure_spark_with_delta_pip(builder).getOrCreate()


def race(contenders: Mapping[str, Callable[[], Any]], rounds: int) -> tuple[dict[str, float], dict[str, Any]]:
    """Each contender's median seconds, and what it returned."""
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    values = {}
    for turn in range(rounds + 1):
        for name in list(contenders)[:: -1 if turn % 2 else 1]:
            if spark := SparkSession.getActiveSession():
                spark.catalog.clearCache()
            start = time.perf_counter()
            values[name] = contenders[name]()
            seconds[name].append(time.perf_counter() - start)
            print(f"  {name}: {seconds[name][-1]:.1f} s", file=sys.stderr, flush=True)
    return {name: statistics.median(times[1:] or times) for name, times in seconds.items()}, values


def show(title: str, seconds: Mapping[str, float], against: str) -> None:
    print(f"\n{title}")
    for name, median in seconds.items():
        print(f"  {name:<34}{median:7.1f} s{median / seconds[against]:7.2f} x {against}", flush=True)
