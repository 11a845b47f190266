"""A first run on a machine that is not like ours, each in a process of its own."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pyspark
import pytest

from sparkrec.config.values import check_location
from sparkrec.errors import ConfigError
from tests.platforms import versions
from tests.platforms.servers import QUICK_JVM, free_port
from tests.support import ROOT

EVALUATE = ["evaluate", "--recs", "lists.csv", "--truth", "truth.csv", "--metrics", "mrr"]
SPARKREC = [sys.executable, "-m", "sparkrec", *EVALUATE, f"--conf=spark.driver.extraJavaOptions={QUICK_JVM}"]


@pytest.fixture
def start(tmp_path):
    """Starts a command beside inputs whose MRR is 0.5."""
    (tmp_path / "lists.csv").write_text("user_id,items\nu,a b")
    (tmp_path / "truth.csv").write_text("user_id,item_id\nu,b")

    def started(*command, **variables):
        env = os.environ | {"PYTHONPATH": str(ROOT)} | variables
        return subprocess.Popen(
            command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    return started


def ended(process):
    output, _ = process.communicate(timeout=600)
    return process.returncode, output


def test_on_python_3_9_the_launcher_says_what_it_needs(start):
    status, output = ended(start(versions.python("3.9"), ROOT / "jobs/launch.py", "--help"))
    [line] = output.splitlines()
    assert status == 1
    assert all(words in line for words in ("Python 3.10 or later", " is 3.9.", "spark.pyspark.python"))


def test_on_windows_a_local_run_is_refused_with_the_way_to_wsl(start):
    as_on_windows = "import os, sys, sparkrec.cli.session; sys.platform = 'win32'; del os.sysconf"
    status, output = ended(start(sys.executable, "-c", f"{as_on_windows}; import sparkrec.__main__", *EVALUATE))
    [line] = output.splitlines()
    assert (status, "Run it in WSL" in line) == (1, True)
    with pytest.raises(ConfigError, match=r"Windows drive.*WSL.*/mnt/c"):
        check_location(r"C:\evaluations")


@pytest.mark.slow
@pytest.mark.thorough
def test_java_25_works_from_spark_4_2_on_and_is_refused_before(start):
    status, output = ended(start(*SPARKREC, JAVA_HOME=str(versions.java_home(25))))
    if pyspark.__version__ >= "4.2":
        assert (status, "0.50" in output) == (0, True), output
    else:
        assert (status, "needs Java 17" in output, "25" in output) == (1, True, False), output


@pytest.mark.slow
@pytest.mark.thorough
def test_two_first_runs_at_once_both_get_deltas_jars(start, tmp_path):
    program = (
        "from sparkrec.engine.session import start_session\n"
        f"start_session({{'spark.driver.extraJavaOptions': '{QUICK_JVM}'}})"
    )
    # As with the default cache, sparkrec is not told where this one is.
    runs = [start(sys.executable, "-c", program, SPARK_SUBMIT_OPTS=f"-Divy.home={tmp_path}/ivy") for _ in range(2)]
    assert [ended(run) for run in runs] == [(0, ""), (0, "")]
    assert list(tmp_path.glob("ivy/jars/io.delta_delta-spark*.jar"))


class Repository(BaseHTTPRequestHandler):
    """It has nothing below /empty. Elsewhere, each download breaks off."""

    def do_HEAD(self):
        self.send_response(200 if self.path.endswith(".jar") and not self.path.startswith("/empty") else 404)
        self.send_header("Content-Length", "100")
        self.end_headers()

    do_GET = do_HEAD

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def repository():
    with HTTPServer(("127.0.0.1", 0), Repository) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("address", "cache", "said"),
    [
        (
            "{down}/",
            "ivy",
            ["io.delta:delta-spark", "could not be downloaded", "Connection refused", "spark.jars.repositories"],
        ),
        ("{up}/empty/", "ivy", ["No repository gave Spark the package io.delta:delta-spark"]),
        ("{up}/cut/", "ivy", ["download of io.delta:delta-spark", "ivy/cache damaged"]),
        ("{up}/empty/", "truth.csv/ivy", ["cannot keep its JARs in", "Not a directory", "spark.jars.ivy"]),
    ],
    ids=["no connection", "no such package", "broken download", "cache cannot be written"],
)
def test_jars_that_cannot_be_had_are_reported_with_the_cause(start, repository, tmp_path, address, cache, said):
    address = address.format(up=repository, down=f"http://127.0.0.1:{free_port()}")
    run = start(*SPARKREC, f"--conf=spark.jars.ivy={tmp_path / cache}", DEFAULT_ARTIFACT_REPOSITORY=address)
    status, output = ended(run)
    assert (status, [words for words in said if words not in output]) == (1, []), output
