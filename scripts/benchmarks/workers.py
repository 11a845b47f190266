"""Times the workload on one worker and on two, and reads the shuffle's size from Spark's event log."""

import json
import tempfile
from contextlib import ExitStack
from pathlib import Path

from pyspark.sql import SparkSession

from scripts.benchmarks.contenders import ours
from scripts.benchmarks.timing import arguments, race, show
from scripts.benchmarks.workload import CUTOFFS, METRICS, Workload
from sparkrec.engine.session import start_session
from tests.platforms.servers import environment, free_port, standalone, write_defaults


def measure(url: str, cores: int, data: Workload, rounds: int, folder: Path) -> tuple[float, int]:
    """The median seconds, and the bytes that one run shuffles."""
    logs = Path(tempfile.mkdtemp(dir=folder))
    settings = {"master": url, "cores.max": str(cores), "executor.memory": "4g", "driver.memory": "2g"}
    settings |= {"executor.extraJavaOptions": "-XX:+UseParallelGC", "eventLog.enabled": "true"}
    settings |= {"eventLog.dir": str(logs), "eventLog.compress": "false", "eventLog.rolling.enabled": "false"}
    spark = start_session({f"spark.{key}": value for key, value in settings.items()})
    seconds, _ = race({url: lambda: ours(spark, data, METRICS, CUTOFFS)}, rounds)
    spark.stop()
    events = (json.loads(line) for log in logs.glob("app-*") for line in log.read_text().splitlines())
    writes = (event["Task Metrics"]["Shuffle Write Metrics"] for event in events if "Task Metrics" in event)
    return seconds[url], sum(write["Shuffle Bytes Written"] for write in writes) // (rounds + 1)


def main() -> None:
    args = arguments(__doc__).parse_args()
    data = Workload(args.data, args.users).write(start_session({"spark.driver.memory": "2g"}))
    SparkSession.active().stop()
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as servers:
        folder, master = Path(scratch), free_port()
        env = environment(write_defaults(folder / "conf", {"spark.master.rest.enabled": "false"}))
        url = f"spark://127.0.0.1:{master}"
        servers.enter_context(standalone("Master", master, folder, env))
        for name in "ab":
            servers.enter_context(
                standalone("Worker", free_port(), folder, env, "-c", 1, "-m", "4g", "-d", folder / name, url)
            )
        found = {name: measure(url, cores, data, args.rounds, folder) for name, cores in (("one", 1), ("two", 2))}
    per_row = found["two"][1] / (data.users * data.length)
    show(f"Workers; {per_row:.1f} shuffle bytes per recommendation", {k: v[0] for k, v in found.items()}, "two")


if __name__ == "__main__":
    main()
