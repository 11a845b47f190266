"""The zip on a standalone cluster, submitted by hand and by Airflow, and its tables read over JDBC."""

import csv
import json
import math
import os
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest
import yaml

from sparkrec.cli.demo import shop
from sparkrec.findings.tables import TABLES
from tests.platforms.servers import BIN, executor_of, free_port, running
from tests.support import REAL_DATA, ROOT, documented_queries

pytestmark = pytest.mark.slow


def test_results_equal_the_local_ones_though_an_executor_is_killed(spark, cli, cluster, home, tmp_path):
    for name in ("ratings", "champion", "candidate"):
        shop(spark)[name].repartition(4).write.parquet(str(tmp_path / name))
    job = {
        "recs": {name: str(tmp_path / name) for name in ("champion", "candidate")},
        "split": {"events": str(tmp_path / "ratings"), "share": 0.3},
        "threshold": 3,
        "control": "champion",
        "metrics": ["ndcg", "map", "coverage"],
    }
    (tmp_path / "job.yaml").write_text(yaml.safe_dump(job))
    submit = [BIN / "spark-submit", "--master", cluster.url, "--py-files", home / "dist/sparkrec.zip"]
    submit += ["--files", tmp_path / "job.yaml", home / "jobs/launch.py", "run", "job.yaml", "--json"]
    submit += ["--report", tmp_path / "report.html"]
    output, log = "", tmp_path / "spark.log"
    with (
        log.open("w") as sink,
        subprocess.Popen(submit, cwd=home, env=cluster.env, stdout=subprocess.PIPE, stderr=sink, text=True) as driver,
    ):
        for line in driver.stdout:
            output += line
            if line.endswith("] Scoring\n"):
                executor_of(cluster.workers[0]).kill()
    assert (driver.returncode, "Lost executor" in log.read_text()) == (0, True), output + log.read_text()[-3000:]

    remote, _ = json.JSONDecoder().raw_decode(output[output.index('{\n  "run_id"') :])
    local = json.loads(cli("run", tmp_path / "job.yaml", "--json")[1])
    assert remote["diagnostics"] == local["diagnostics"]
    for table in ("summary", "comparisons"):
        for theirs, ours in zip(remote[table], local[table], strict=True):
            assert theirs | {"run_id": "", "attempt_id": ""} == pytest.approx(ours | {"run_id": "", "attempt_id": ""})
    assert "Leaderboard" in (tmp_path / "report.html").read_text()


@pytest.fixture(scope="module")
def retail(tmp_path_factory):
    """A folder, and knn's NDCG on it. Without the real data, two customers each buy their list's second item."""
    if REAL_DATA:
        return REAL_DATA / "retail", 0.2067
    folder = tmp_path_factory.mktemp("retail")
    bought = [(user, item, day, 1, 1) for user in (1, 2) for item, day in (("a", "2011-10-01"), ("b", "2011-11-02"))]
    log = pd.DataFrame(bought, columns=["CustomerID", "StockCode", "InvoiceDate", "Quantity", "UnitPrice"])
    log.to_csv(folder / "online_retail.csv.gz", index=False)
    pd.DataFrame({"user_id": [1, 2], "country": "France"}).to_parquet(folder / "users.parquet")
    for name in ("als", "knn"):
        pd.DataFrame({"user_id": [1, 2], "items": [["a", "b"]] * 2}).to_parquet(folder / f"{name}.parquet")
    return folder, round(1 / math.log2(3), 4)


@pytest.fixture(scope="module")
def nights(cluster, home, retail):
    """The retail job passes its gate on the first night. On the second it fails it, and Airflow retries."""
    airflow = Path(os.environ.get("SPARKREC_TEST_AIRFLOW", ROOT / ".venv-airflow/bin/airflow"))
    if not airflow.exists():
        pytest.skip("Airflow is not installed: scripts/setup airflow")
    data, file = retail[0], cluster.folder / "retail.yaml"
    job = yaml.safe_load((ROOT / "conf/retail.yaml").read_text())
    job["split"]["events"]["data"] = str(data / "online_retail.csv.gz")
    job |= {"recs": {name: str(data / f"{name}.parquet") for name in job["recs"]}, "baselines": [], "metrics": ["ndcg"]}
    job |= {"segments": str(data / "users.parquet"), "output": "spark_catalog.recsys_eval"}
    env = cluster.env | {
        "PATH": f"{BIN}:{os.environ['PATH']}",
        "AIRFLOW_HOME": str(cluster.folder / "airflow"),
        "AIRFLOW__CORE__DAGS_FOLDER": str(home / "jobs/dags"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__CORE__DEFAULT_TASK_RETRY_DELAY": "1",
        "AIRFLOW_CONN_SPARK_DEFAULT": json.dumps({"conn_type": "spark", "host": cluster.url}),
        "AIRFLOW_VAR_SPARKREC_HOME": str(home),
        "AIRFLOW_VAR_SPARKREC_JOB": str(file),
    }

    def run(*arguments):
        merged = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.run([airflow, *arguments], cwd=home, env=env, timeout=900, **merged)

    def night(day, floor):
        file.write_text(yaml.safe_dump(job | {"gate": [{"model": "knn", "metric": "ndcg", "at_least": floor}]}))
        return run("dags", "test", "sparkrec_nightly", day)

    run("db", "migrate").check_returncode()
    return night("2026-09-01", 0.1), night("2026-09-02", 0.9)


def test_the_gate_fails_the_task_and_a_retry_reuses_the_run(nights):
    passed, failed = nights
    assert passed.returncode == 0, passed.stdout[-5000:]
    assert failed.returncode != 0
    assert [failed.stdout.count(words) for words in ("] Writing runs", "this is its stored result")] == [1, 1]
    assert "Error code is: 3" in failed.stdout


@contextmanager
def sql_endpoint(spark, cluster):
    port = free_port()
    jars = [jar for jar in re.findall(r"file:/*(/[^,]+)", spark.conf.get("spark.jars")) if "/io." in jar]
    server = [BIN / "spark-submit", "--master", "local[2]", "--driver-class-path", ":".join(jars)]
    server += ["--class", "org.apache.spark.sql.hive.thriftserver.HiveThriftServer2", "spark-internal"]
    server += [
        "--hiveconf",
        f"hive.server2.thrift.port={port}",
        "--hiveconf",
        "hive.server2.thrift.bind.host=127.0.0.1",
    ]

    def query(*statements):
        client = [BIN / "beeline", "-u", f"jdbc:hive2://127.0.0.1:{port}/recsys_eval", "--outputformat=csv2"]
        client += ["--silent=true", "--showHeader=false", *(part for sql in statements for part in ("-e", sql))]
        done = subprocess.run(client, env=cluster.env, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        assert done.returncode == 0, done.stderr
        without_prompts = re.sub(r"\d+: jdbc:\S+> ", "", done.stdout)
        return [row for row in csv.reader(without_prompts.splitlines()) if len(row) > 1]

    with running(server, cluster.folder, cluster.env, port):
        yield query


def test_over_jdbc_the_trend_has_two_points_and_everything_a_comment(spark, cluster, retail, nights):
    trend = documented_queries()["The trend"].replace("homepage", "retail").replace("candidate", "knn")
    names = ["summary", "user_metrics", "comparisons", "gates", "runs", "latest_summary", "trend"]
    with sql_endpoint(spark, cluster) as query:
        points = [(row[0], round(float(row[1]), 4)) for row in query(" ".join(trend.split()))]
        assert points == [("2026-09-01", retail[1]), ("2026-09-02", retail[1])]
        assert query("SELECT DISTINCT run_id, verdict FROM latest_summary") == [["retail-2026-09-02", "fail"]]
        described = query(*(f"DESCRIBE EXTENDED {name}" for name in names))
    columns = [row for row in described if any(row[0] in table.columns for table in TABLES.values())]
    assert len(columns) > 100
    assert all(comment.strip() not in ("", "NULL") for _, _, comment, *_ in columns)
    assert sum(row[0] == "Comment" and bool(row[1]) for row in described) == len(names)
