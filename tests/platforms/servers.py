"""Real Spark parts from the pyspark package, each on loopback and in a process group of its own."""

import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pyspark

BIN = Path(pyspark.__file__).parent / "bin"
# Tiny queries end before the optimising compiler could pay for itself.
QUICK_JVM = "-XX:+UseParallelGC -XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=512m -XX:MetaspaceSize=256m"
_LOOPBACK = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def environment(conf_folder, **more):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PYSPARK", "PYTHON"))}
    spark = {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_HOME": str(BIN.parent), "SPARK_CONF_DIR": str(conf_folder)}
    return inherited | spark | {name: str(value) for name, value in more.items()}


def write_defaults(folder, settings):
    """What an administrator has set up: the cluster's spark-defaults.conf."""
    folder.mkdir(exist_ok=True)
    (folder / "spark-defaults.conf").write_text("".join(f"{key} {value}\n" for key, value in settings.items()))
    return folder


@contextmanager
def running(command, folder, env, port):
    """Returns once the process listens on `port`."""
    log = folder / f"server-{port}.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            list(map(str, command)), cwd=folder, env=env, stdout=output, stderr=output, start_new_session=True
        )
    try:
        wait_for(lambda: _listens(port) or process.poll() is not None)
        assert process.poll() is None, log.read_text()[-3000:]
        assert _addresses(process) <= _LOOPBACK
        yield process
    finally:
        end_group(process)


def wait_for(condition, seconds=180):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Nothing happened within {seconds} s"
        time.sleep(0.3)
    return value


def end_group(process):
    """Kills a process that leads a group of its own, and its children: YARN puts each container in another group."""
    with suppress(psutil.NoSuchProcess):
        for child in psutil.Process(process.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                child.kill()
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def standalone(kind, port, folder, env, *arguments):
    """A Master or a Worker."""
    address = ["--host", "127.0.0.1", "--port", port, "--webui-port", free_port()]
    command = [BIN / "spark-class", f"org.apache.spark.deploy.{kind.lower()}.{kind}", *address, *arguments]
    return running(command, folder, env, port)


def executor_of(worker):
    """A worker's children may also include a dead shell, which spark-class leaves behind."""
    [executor] = [child for child in psutil.Process(worker.pid).children() if child.name() == "java"]
    return executor


def _addresses(process):
    return {one.laddr.ip for one in psutil.Process(process.pid).net_connections() if one.status == "LISTEN"}


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
