"""A process that stores small runs, and may die on the way."""

import os
import signal
import subprocess
import sys
import threading
from argparse import ArgumentParser
from concurrent.futures import ThreadPoolExecutor

import pytest

from sparkrec.engine.session import start_session
from tests.platforms.servers import QUICK_JVM
from tests.store.support import at_commit, small_result
from tests.support import ROOT


def start_writer(location, *arguments):
    command = [sys.executable, "-m", "tests.store.writer", location, *map(str, arguments)]
    return subprocess.Popen(command, cwd=ROOT, start_new_session=True)


def die():
    """With the JVM: the writer leads a process group of its own."""
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    parser = ArgumentParser()
    parser.add_argument("location")
    parser.add_argument("jobs", nargs="+")
    parser.add_argument("--die-at", type=int, default=-1, help="a step, as at_commit counts them")
    parser.add_argument("--delay", type=float, default=0, help="seconds from that step, so as to die within a commit")
    args = parser.parse_args()
    result = small_result(
        start_session({"spark.driver.memory": "1g", "spark.driver.extraJavaOptions": QUICK_JVM}), "ba"
    )
    at_commit(pytest.MonkeyPatch(), args.die_at, threading.Timer(args.delay, die).start if args.delay else die)
    with ThreadPoolExecutor(len(args.jobs)) as pool:
        list(pool.map(lambda job: result.save(args.location, name=job, as_of="2026-09-01", replace=True), args.jobs))
