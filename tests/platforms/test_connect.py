"""Runs tests of each part of the library again, through a real Spark Connect server."""

import subprocess
import sys

import pytest

from tests.platforms.servers import BIN, environment, free_port, running, write_defaults
from tests.support import ROOT

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client_env(server_settings, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("connect"), free_port()
    binding = {"spark.connect.grpc.binding.address": "127.0.0.1", "spark.connect.grpc.binding.port": port}
    for_tests = {
        "spark.sql.session.timeZone": "America/Lima",
        "spark.delta.logStore.s3.impl": "io.delta.storage.S3DynamoDBLogStore",
    }
    conf = write_defaults(folder / "conf", server_settings | binding | for_tests)
    server = [
        BIN / "spark-submit",
        "--class",
        "org.apache.spark.sql.connect.service.SparkConnectServer",
        "spark-internal",
    ]
    with running(server, folder, environment(conf), port):
        yield environment(conf, SPARK_REMOTE=f"sc://127.0.0.1:{port}")


@pytest.mark.parametrize(
    "arguments", ["-m portable", "-m serverless --serverless --ansi=false --codegen", "tests/platforms/over_connect.py"]
)
def test_through_spark_connect(client_env, arguments):
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", *arguments.split()]
    done = subprocess.run(command, cwd=ROOT, env=client_env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-8000:]
