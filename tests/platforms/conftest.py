import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

from sparkrec.engine.session import DELTA_SETTINGS
from tests.platforms import shop
from tests.platforms.servers import QUICK_JVM, environment, free_port, standalone, write_defaults
from tests.support import ROOT


@pytest.fixture(scope="session")
def server_settings(spark):
    return DELTA_SETTINGS | {
        "spark.jars.packages": spark.conf.get("spark.jars.packages"),
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "3g",
        "spark.driver.extraJavaOptions": QUICK_JVM,
        "spark.executor.extraJavaOptions": QUICK_JVM,
        "spark.ui.enabled": "false",
        "spark.sql.ui.explainMode": "simple",
        "spark.sql.codegen.cache.maxEntries": "2000",
        "spark.master.rest.enabled": "false",
        "spark.log.level": "WARN",
        "spark.sql.shuffle.partitions": "2",
        "spark.databricks.delta.snapshotPartitions": "1",
    }


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    """What a team deploys: the launcher and the zip. Beside them, a Python that has no package at all."""
    folder = tmp_path_factory.mktemp("home")
    shutil.copytree(ROOT / "jobs", folder / "jobs")
    (folder / "conf").mkdir()
    subprocess.run([sys.executable, ROOT / "scripts/build_zip.py", folder / "dist/sparkrec.zip"], check=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "bare"], check=True)
    return folder


@pytest.fixture(scope="module")
def cluster(server_settings, home, tmp_path_factory):
    """A standalone master and two workers."""
    folder, port = tmp_path_factory.mktemp("cluster"), free_port()
    conf = write_defaults(folder / "conf", server_settings | {"spark.driver.memory": "1g"})
    env, url = environment(conf, PYSPARK_PYTHON=home / "bare/bin/python"), f"spark://127.0.0.1:{port}"

    with ExitStack() as servers:
        servers.enter_context(standalone("Master", port, folder, env))
        workers = [
            servers.enter_context(
                standalone("Worker", free_port(), folder, env, "-c", 1, "-m", "1g", "-d", folder / name, url)
            )
            for name in "ab"
        ]
        yield SimpleNamespace(url=url, env=env, workers=workers)


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    """Airflow's command, and the variables that give it a database and our DAG."""
    command = Path(os.environ.get("SPARKREC_TEST_AIRFLOW", ROOT / ".venv-airflow/bin/airflow"))
    if not command.exists():
        pytest.skip("Airflow is not installed: scripts/setup airflow")
    folder = tmp_path_factory.mktemp("airflow")
    variables = {
        "AIRFLOW_HOME": str(folder),
        "AIRFLOW__CORE__DAGS_FOLDER": str(ROOT / "jobs/dags"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
    }
    for step in (["db", "migrate"], ["dags", "reserialize"], shop.documented_command("airflow pools")[1:]):
        subprocess.run([command, *step], env=os.environ | variables, check=True, capture_output=True)
    return SimpleNamespace(command=command, variables=variables, database=folder / "airflow.db")
