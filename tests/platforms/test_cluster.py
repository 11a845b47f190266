"""The zip on a standalone cluster."""

import json
import subprocess

import pytest
import yaml

from sparkrec.cli.demo import shop
from tests.platforms.servers import BIN, executor_of
from tests.platforms.shop import documented_submit

pytestmark = pytest.mark.slow


@pytest.mark.thorough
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
    (home / "conf/nightly.yaml").write_text(yaml.safe_dump(job))
    submit = [BIN / "spark-submit", *documented_submit(["--master", cluster.url])]
    submit += ["--json", "--report", tmp_path / "report.html"]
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
    local = json.loads(cli("run", home / "conf/nightly.yaml", "--as-of", "2026-09-01", "--json")[1])
    assert remote["diagnostics"] == local["diagnostics"]
    for table in ("summary", "comparisons"):
        for theirs, ours in zip(remote[table], local[table], strict=True):
            assert theirs | {"run_id": "", "attempt_id": ""} == pytest.approx(ours | {"run_id": "", "attempt_id": ""})
    assert "Leaderboard" in (tmp_path / "report.html").read_text()
