"""The zip on YARN with its data in HDFS, submitted by hand and by Airflow, and its tables read over JDBC."""

import csv
import json
import os
import re
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import yaml

import sparkrec
from sparkrec.findings.rows import TABLES
from tests.platforms import shop
from tests.platforms.hadoop import JAVA, SPARK_JARS, hdfs_and_yarn
from tests.platforms.servers import BIN, QUICK_JVM, end_group, environment, free_port, running, wait_for, write_defaults
from tests.store.support import small_result
from tests.store.writer import start_writer
from tests.support import documented_queries, stored

pytestmark = pytest.mark.slow
MERGED = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}


@pytest.fixture(scope="module")
def hadoop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hadoop")
    with hdfs_and_yarn(folder, environment(folder)) as started:
        yield started


@pytest.fixture(scope="module")
def yarn_settings(server_settings):
    in_containers = {"JAVA_HOME": JAVA.parent.parent, "SPARK_LOCAL_IP": "127.0.0.1"}
    return server_settings | {
        **{f"spark.yarn.appMasterEnv.{name}": value for name, value in in_containers.items()},
        **{f"spark.executorEnv.{name}": value for name, value in in_containers.items()},
        "spark.yarn.jars": f"local:{SPARK_JARS}/*",
        "spark.yarn.am.extraJavaOptions": QUICK_JVM,
        "spark.driver.memory": "1g",
        "spark.executor.instances": 1,
        "spark.executor.cores": 2,
        "spark.sql.warehouse.dir": "hdfs:///warehouse",
    }


@pytest.fixture(scope="module")
def env(hadoop, yarn_settings, home):
    """That of a machine from which jobs are submitted."""
    conf = write_defaults(hadoop.folder / "spark", yarn_settings)
    return environment(conf, HADOOP_CONF_DIR=hadoop.conf, PYSPARK_PYTHON=home / "bare/bin/python")


@pytest.fixture(scope="module")
def dfs(hadoop, env):
    """Runs `hdfs dfs`."""

    def run(*arguments):
        command = [BIN / "spark-class", "org.apache.hadoop.fs.FsShell", *arguments]
        done = subprocess.run(command, cwd=hadoop.folder, env=env, **MERGED)
        assert done.returncode == 0, done.stdout

    return run


@pytest.fixture(scope="module")
def inputs(hadoop, dfs):
    """The shop's folder in HDFS, which also holds a job for Airflow whose gate fails."""
    folder = shop.write_inputs(hadoop.folder / "shop")
    (folder / "strict.yaml").write_text(yaml.safe_dump(shop.job("/shop", shop.FAILING, output="recsys_eval")))
    dfs("-put", folder, "/shop")
    return "hdfs:///shop"


def nightly_command(home, inputs, output):
    """The manual's command in cluster mode, for a job whose gate fails."""
    outputs = {"output": output, "report": "hdfs:///reports/nightly.html", "markdown": "/reports/nightly.md"}
    (home / "conf/nightly.yaml").write_text(yaml.safe_dump(shop.job(inputs, shop.FAILING, **outputs)))
    return [BIN / "spark-submit", *shop.documented_submit(shop.documented_yarn_flags())]


@pytest.fixture(scope="module")
def submitted(hadoop, env, home, inputs, dfs):
    done = subprocess.run(nightly_command(home, inputs, "/evaluations"), cwd=home, env=env, timeout=600, **MERGED)
    application = hadoop.applications()[-1]
    output = hadoop.driver_output(application)
    assert "Wrote /reports/nightly.md" in output, output + done.stdout[-3000:]
    dfs("-get", "/evaluations", "evaluations")
    return SimpleNamespace(status=done.returncode, application=application, tables=hadoop.folder / "evaluations")


def test_csv_parquet_and_delta_are_read_from_hdfs(submitted):
    assert {row["model"]: row["value"] for row in stored(submitted.tables, "summary")} == pytest.approx(shop.NDCG)
    read = json.loads(stored(submitted.tables, "runs")[0]["inputs"])
    assert {(one["format"], one["version"]) for one in read} == {("csv", None), ("parquet", None), ("delta", 0)}


def assert_failed_once(hadoop, application):
    attempts = hadoop.ask(f"apps/{application['id']}/appattempts")["appAttempts"]["appAttempt"]
    assert (application["finalStatus"], len(attempts)) == ("FAILED", 1)


def test_yarn_does_not_run_a_failed_gate_again_and_runs_has_the_verdict(hadoop, submitted):
    assert submitted.status != 0
    assert_failed_once(hadoop, submitted.application)
    assert re.search("exited with (status )?3", submitted.application["diagnostics"])
    assert [run["verdict"] for run in stored(submitted.tables, "runs")] == ["fail"]


@pytest.mark.thorough
def test_the_retry_of_a_killed_driver_leaves_one_whole_attempt(hadoop, env, home, inputs, dfs):
    """The first driver is killed between two of its commits."""
    command = nightly_command(home, inputs, "/retried")
    earlier, log = len(hadoop.applications()), hadoop.folder / "submit.log"

    def output():
        return "".join(map(hadoop.driver_output, hadoop.applications()[earlier:]))

    with log.open("w") as sink:
        first = subprocess.Popen(command, cwd=home, env=env, stdout=sink, stderr=sink, start_new_session=True)
    try:
        wait_for(lambda: "] Writing user_metrics" in output() or first.poll() is not None, seconds=600)
        assert first.poll() is None, output() + log.read_text()[-3000:]
        hadoop.kill_driver()
        assert first.wait(timeout=120) != 0
    finally:
        end_group(first)
    dfs("-get", "/retried", killed := hadoop.folder / "after-the-kill")
    second = subprocess.run(command, cwd=home, env=env, timeout=600, **MERGED)
    assert "Wrote /reports/nightly.md" in output(), output() + second.stdout[-3000:]
    dfs("-get", "/retried", healed := hadoop.folder / "after-the-retry")

    assert_failed_once(hadoop, hadoop.applications()[earlier])
    assert not (killed / "runs").exists()
    [run] = stored(healed, "runs")
    assert stored(killed, "summary")[0]["attempt_id"] != run["attempt_id"]
    for table in json.loads(run["tables"]):
        assert {row["attempt_id"] for row in stored(healed, table)} == {run["attempt_id"]}
    assert len(stored(healed, "user_metrics")) == 2 * len(shop.USERS)


def test_the_reports_outlive_the_driver(spark, hadoop, dfs, submitted):
    dfs(*shop.documented_command("hdfs dfs")[2:])
    page = (hadoop.folder / "nightly.html").read_text("utf-8")
    assert page.lower().startswith("<!doctype html>")
    assert page.rstrip().endswith("</html>")
    [[markdown]] = spark.read.text(f"{hadoop.url}/reports/nightly.md", wholetext=True).collect()
    assert str(shop.NDCG["champion"])[:5] in markdown


def test_a_report_replaces_an_earlier_one_and_nothing_else(spark, hadoop, inputs):
    url, result = f"{hadoop.url}/summaries/a [1] ü.md", small_result(spark, "ba")
    small_result(spark).to_markdown(url)
    written = result.to_markdown(url)
    pattern = url.replace("[1]", "?1?")
    assert [row.value for row in spark.read.text(pattern, wholetext=True).collect()] == [written]
    for folder in ("/shop", "/shop/candidate", "/summaries"):
        with pytest.raises(sparkrec.ConfigError, match="a folder with other files"):
            result.to_markdown(hadoop.url + folder)
    with pytest.raises(sparkrec.StoreError, match="not sparkrec's"):
        result.save(f"{hadoop.url}/shop")


@pytest.mark.thorough
def test_four_runs_at_once_into_a_new_location(spark, hadoop):
    location = f"{hadoop.url}/not/there"
    writers = [start_writer(location, *jobs) for jobs in ("ab", "cd")]
    assert [writer.wait() for writer in writers] == [0, 0]
    for table, rows_each in (("runs", 1), ("summary", 1), ("user_metrics", 2)):
        rows = spark.read.format("delta").load(f"{location}/{table}").collect()
        assert sorted(row["name"] for row in rows) == sorted("abcd" * rows_each)


@pytest.fixture(scope="module")
def hive_env(hadoop, yarn_settings, env):
    """With a catalog that outlasts a job. Its database is on this machine, and so only for drivers in client mode."""
    metastore = {
        "spark.sql.catalogImplementation": "hive",
        "spark.hadoop.javax.jdo.option.ConnectionURL": f"jdbc:derby:;databaseName={hadoop.folder}/hive;create=true",
    }
    return env | {"SPARK_CONF_DIR": str(write_defaults(hadoop.folder / "spark-hive", yarn_settings | metastore))}


@pytest.fixture(scope="module")
def nights(airflow, hadoop, hive_env, home, inputs):
    """The gate passes on the first night. On the second, whose job file is in HDFS, it fails, and Airflow retries.

    Both are past, so their lists are not checked.
    """
    file = hadoop.folder / "my jobs" / "lenient.yaml"
    file.parent.mkdir()
    file.write_text(yaml.safe_dump(shop.job(inputs, shop.PASSING, output="spark_catalog.recsys_eval")))
    env = hive_env | {
        **airflow.variables,
        "PATH": f"{BIN}:{os.environ['PATH']}",
        "AIRFLOW__CORE__DEFAULT_TASK_RETRY_DELAY": "1",
        "AIRFLOW_CONN_SPARK_DEFAULT": json.dumps({"conn_type": "spark", "host": "yarn"}),
        "AIRFLOW_VAR_SPARKREC_HOME": str(home),
    }

    def night(day, job):
        command = [airflow.command, "dags", "test", "sparkrec_nightly", day]
        variables = {"AIRFLOW_VAR_SPARKREC_JOB": job, "AIRFLOW_VAR_SPARKREC_MONITOR_JOB": "lists.yaml"}
        return subprocess.run(command, cwd=home, env=env | variables, timeout=900, **MERGED)

    earlier = len(hadoop.applications())
    passed = night("2026-09-01", str(file))
    assert passed.returncode == 0, passed.stdout[-5000:]
    failed = night("2026-09-02", f"{inputs}/strict.yaml")
    return SimpleNamespace(failed=failed, applications=hadoop.applications()[earlier:])


@pytest.mark.thorough
def test_airflow_stores_its_runs_in_hdfs_through_yarn(hadoop, dfs, nights):
    assert [application["name"] for application in nights.applications] == ["sparkrec"] * 3
    dfs("-get", "/warehouse/recsys_eval.db", "nights")
    verdicts = {run["run_id"]: run["verdict"] for run in stored(hadoop.folder / "nights", "runs")}
    assert verdicts == {"homepage-2026-09-01": "pass", "homepage-2026-09-02": "fail"}
    assert {folder.name for folder in (hadoop.folder / "nights").iterdir()} <= set(TABLES)


@pytest.mark.thorough
def test_the_gate_fails_the_task_and_a_retry_reuses_the_run(nights):
    log = nights.failed.stdout
    assert nights.failed.returncode != 0
    first_try, reused, retry = log.partition("this is its stored result")
    assert ("] Writing runs" in first_try, bool(reused), "] Writing" in retry) == (True, True, False), log[-5000:]
    assert "Error code is: 3" in log


@contextmanager
def sql_endpoint(spark, folder, env):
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
        done = subprocess.run(client, env=env, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        assert done.returncode == 0, done.stderr
        without_prompts = re.sub(r"\d+: jdbc:\S+> ", "", done.stdout)
        return [row for row in csv.reader(without_prompts.splitlines()) if len(row) > 1]

    with running(server, folder, env, port):
        yield query


@pytest.mark.thorough
def test_over_jdbc_the_trend_has_two_points_and_everything_a_comment(spark, hadoop, hive_env, nights):
    trend = documented_queries()["The trend"]
    names = ["summary", "user_metrics", "gates", "runs", "latest_summary", "trend"]
    with sql_endpoint(spark, hadoop.folder, hive_env) as query:
        points = [(row[0], round(float(row[1]), 4)) for row in query(" ".join(trend.split()))]
        assert points == [("2026-09-01", shop.NDCG["candidate"]), ("2026-09-02", shop.NDCG["candidate"])]
        assert query("SELECT DISTINCT run_id, verdict FROM latest_summary") == [["homepage-2026-09-02", "fail"]]
        described = query(*(f"DESCRIBE EXTENDED {name}" for name in names))
    columns = [row for row in described if any(row[0] in table.columns for table in TABLES.values())]
    assert len(columns) > 80
    assert all(comment.strip() not in ("", "NULL") for _, _, comment, *_ in columns)
    assert sum(row[0] == "Comment" and bool(row[1]) for row in described) == len(names)
