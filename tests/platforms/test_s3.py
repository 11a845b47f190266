"""A run on a real S3 server, on loopback. It starts a session of its own, so run it alone: `-m s3`."""

import json
import os
import subprocess
from contextlib import contextmanager

import pytest
import yaml
from pyspark.sql import SparkSession

import sparkrec
from tests.platforms import shop
from tests.platforms.servers import QUICK_JVM, free_port, running
from tests.support import ROOT

pytestmark = pytest.mark.s3
WEED = ROOT / ".venv-s3/bin/weed"
LOCATION, KEY, SECRET = "s3a://bucket/evaluations", "tester", "secret-of-this-test"


@contextmanager
def seaweed(folder):
    """Gives the endpoint of a server whose `bucket` holds the shop."""
    assert WEED.exists(), "There is no S3 server: scripts/setup s3"
    user = {"name": KEY, "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "keys.json").write_text(json.dumps({"identities": [user]}))
    parts = ("master", "volume", "filer", "s3")
    ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
    server = [WEED, "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
    server += ["-s3", "-s3.config=keys.json", "-s3.port.iceberg=0", "-master.volumeSizeLimitMB=64", "-volume.max=40"]
    server += [f"-{name}={port}" for name, port in ports.items()]
    with running(server, folder, os.environ, ports["s3.port"]):
        master = f"-master=127.0.0.1:{ports['master.port']}.{ports['master.port.grpc']}"
        bucket = "s3.bucket.create -name bucket\n"
        subprocess.run([WEED, "shell", master], input=bucket, text=True, check=True, timeout=60)
        filer = f"http://127.0.0.1:{ports['filer.port']}.{ports['filer.port.grpc']}/buckets/bucket/"
        subprocess.run([WEED, "filer.copy", shop.write_inputs(folder / "shop"), filer], check=True, timeout=60)
        yield f"http://127.0.0.1:{ports['s3.port']}"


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


def test_one_writer_reads_stores_loads_and_prunes(cli, tmp_path, monkeypatch):
    assert SparkSession.getActiveSession() is None
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    job = shop.job("s3a://bucket/shop", shop.PASSING, report="s3a://bucket/reports/nightly.html")
    (tmp_path / "nightly.yaml").write_text(yaml.safe_dump(job))
    with seaweed(tmp_path) as endpoint:
        run = [*shop.documented_command("sparkrec run")[1:], *client_flags(endpoint)]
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
