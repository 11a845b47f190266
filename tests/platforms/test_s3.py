"""A run on a real S3 server, on loopback. It starts a session of its own, so run it alone: `-m s3`."""

import json
import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote
from urllib.request import Request, urlopen

import pytest
import yaml
from deltalake import DeltaTable
from pyspark.sql import SparkSession

import sparkrec
from scripts.benchmarks.stored_runs import with_earlier_nights
from tests.platforms import shop
from tests.platforms.servers import QUICK_JVM, free_port, running
from tests.support import ROOT

pytestmark = pytest.mark.s3
WEED = ROOT / ".venv-s3/bin/weed"
LOCATION, KEY, SECRET = "s3a://bucket/evaluations", "tester", "secret-of-this-test"


class Server(NamedTuple):
    endpoint: str
    bucket: str
    metrics: str

    def upload(self, folder):
        """Through the filer's own API, since `weed filer.copy` can leave files out and still report success."""
        for file in filter(Path.is_file, folder.rglob("[!.]*")):
            url = self.bucket + quote(str(file.relative_to(folder.parent)))
            urlopen(Request(url, file.read_bytes(), {"Content-Type": "application/octet-stream"}, method="PUT")).close()

    def requests(self):
        """How many it has answered, by its own count."""
        with urlopen(self.metrics) as page:
            counts = re.findall(r"^SeaweedFS_s3_request_total\S* (\S+)$", page.read().decode(), re.MULTILINE)
        return int(sum(map(float, counts)))


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """A server whose `bucket` holds the shop."""
    folder = tmp_path_factory.mktemp("s3")
    assert WEED.exists(), "There is no S3 server: scripts/setup s3"
    user = {"name": KEY, "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "keys.json").write_text(json.dumps({"identities": [user]}))
    parts = ("master", "volume", "filer", "s3")
    ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
    ports["metricsPort"] = free_port()
    server = [WEED, "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
    server += ["-s3", "-s3.config=keys.json", "-s3.port.iceberg=0", "-master.volumeSizeLimitMB=64", "-volume.max=40"]
    server += [f"-{name}={port}" for name, port in ports.items()]
    with running(server, folder, os.environ, ports["s3.port"]):
        master = f"-master=127.0.0.1:{ports['master.port']}.{ports['master.port.grpc']}"
        bucket = "s3.bucket.create -name bucket\n"
        subprocess.run([WEED, "shell", master], input=bucket, text=True, check=True, timeout=60)
        filer = f"http://127.0.0.1:{ports['filer.port']}/buckets/bucket/"
        found = Server(
            f"http://127.0.0.1:{ports['s3.port']}", filer, f"http://127.0.0.1:{ports['metricsPort']}/metrics"
        )
        found.upload(shop.write_inputs(folder / "shop"))
        yield found


def client_flags(endpoint):
    """With the keys and the region given, the client asks no other host for them."""
    s3a = {
        "endpoint": endpoint,
        "endpoint.region": "us-east-1",
        "cross.region.access.enabled": "false",
        "path.style.access": "true",
        "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
        "access.key": KEY,
        "secret.key": SECRET,
    }
    settings = {f"spark.hadoop.fs.s3a.{key}": value for key, value in s3a.items()}
    settings |= {"spark.driver.memory": "1g", "spark.driver.extraJavaOptions": QUICK_JVM}
    return [f"--conf={key}={value}" for key, value in settings.items()]


@pytest.fixture
def run(s3, tmp_path, monkeypatch):
    """The manual's command, for the file nightly.yaml."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    return [*shop.documented_command("sparkrec run")[1:], *client_flags(s3.endpoint)]


def test_one_writer_reads_stores_loads_and_prunes(cli, run, tmp_path):
    assert SparkSession.getActiveSession() is None
    job = shop.job("s3a://bucket/shop", shop.PASSING, report="s3a://bucket/reports/nightly.html")
    (tmp_path / "nightly.yaml").write_text(yaml.safe_dump(job))
    status, _, message = cli(*(word for word in run if word != "--single-writer"))
    assert (status, "is on S3" in message) == (2, True), message
    status, _, message = cli(*run)
    assert status == 0, message

    spark = SparkSession.active()
    loaded = sparkrec.load_run(spark, LOCATION)
    assert {model: loaded.value("ndcg@10", model) for model in shop.NDCG} == pytest.approx(shop.NDCG)
    assert {one["format"] for one in loaded.findings.inputs} == {"csv", "parquet", "delta"}
    assert SECRET not in str(spark.read.format("delta").load(f"{LOCATION}/runs").collect())
    page = loaded.to_html(job["report"])
    [[written]] = spark.read.text(job["report"], wholetext=True).collect()
    assert written.rstrip() == page.rstrip()

    prune = ["prune", LOCATION, "--user", shop.USERS[0], "--yes"]
    assert [cli(*prune)[0], cli(*prune, "--single-writer")[0]] == [2, 0]
    left = sparkrec.load_run(spark, LOCATION).per_user.collect()
    assert sorted(row.user_id for row in left) == sorted(shop.USERS[1:] * 2)


def lengthen_logs(folder, commits):
    """As long as so many nights make them, with a checkpoint at the end."""
    for log in folder.glob("*/_delta_log"):
        for version in range(DeltaTable(log.parent).version() + 1, commits + 1):
            (log / f"{version:020}.json").write_text(json.dumps({"commitInfo": {"timestamp": 0, "operation": "WRITE"}}))
        DeltaTable(log.parent).create_checkpoint()


def test_a_night_takes_as_many_requests_after_a_year_as_after_four_months(cli, run, s3, tmp_path):
    """A gate looks back over 100 runs at most, and the report over 90."""
    gate = [{"model": "champion", "metric": "ndcg", "max_drop": 0.5, "against": "previous"}]
    job = shop.job("s3a://bucket/shop", shop.PASSING, gate=gate)
    (tmp_path / "nightly.yaml").write_text(yaml.safe_dump(job))
    status, _, message = cli(*run, "--output", tmp_path / "first")
    assert status == 0, message
    counts = {}
    for nights in (120, 360):
        folder = with_earlier_nights(SparkSession.active(), tmp_path / "first", tmp_path / f"after-{nights}", nights)
        lengthen_logs(folder, nights)
        s3.upload(folder)
        before, tonight = s3.requests(), ["--output", f"s3a://bucket/{folder.name}", "--as-of", "2026-09-02"]
        status, printed, message = cli(*run, *tonight, "--json", "--report", "report.html")
        counts[nights] = s3.requests() - before
        assert status == 0, message
        assert len(json.loads(printed)["details"]["previous"]["run_ids"]) == 28
    print(f"Requests by stored runs: {counts}")
    assert 0 < counts[360] <= 1.05 * counts[120]
