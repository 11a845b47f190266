import re
import subprocess
import sys
from importlib.metadata import requires

import yaml

from scripts.build_zip import PACKAGES
from tests.support import ROOT

BUNDLE = yaml.safe_load((ROOT / "databricks.yml").read_text())
[TASK] = BUNDLE["resources"]["jobs"]["sparkrec_nightly"]["tasks"]
TARGETS = {name: target["resources"]["jobs"]["sparkrec_nightly"] for name, target in BUNDLE["targets"].items()}


def test_the_tasks_parameters_make_a_valid_job(tmp_path):
    filled = {
        "${workspace.file_path}": str(ROOT),
        "${var.job_file}": BUNDLE["variables"]["job_file"]["default"],
        "${var.output}": "main.recsys_eval",
        "{{job.parameters.as_of}}": "2026-09-01",
    }
    task = TASK["spark_python_task"]
    arguments = [re.sub(r"[${]{.*?}+", lambda found: filled[found[0]], text) for text in task["parameters"]]
    command = [sys.executable, ROOT / task["python_file"], *arguments, "--check"]
    assert "is a valid job" in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout


def test_the_bundle_and_the_zip_bring_every_dependency_but_spark():
    def names(requirements):
        return {
            re.match(r"[\w-]+", requirement)[0].lower() for requirement in requirements if "extra" not in requirement
        }

    needed = names(requires("sparkrec")) - {"pyspark", "delta-spark"}
    [on_a_cluster], [serverless] = TARGETS["default"]["tasks"], TARGETS["serverless"]["tasks"]
    [environment] = TARGETS["serverless"]["environments"]
    assert on_a_cluster["task_key"] == serverless["task_key"] == TASK["task_key"]
    assert serverless["environment_key"] == environment["environment_key"]
    assert names(library["pypi"]["package"] for library in on_a_cluster["libraries"]) == needed
    assert names(environment["spec"]["dependencies"]) == needed
    assert names(PACKAGES) >= needed
