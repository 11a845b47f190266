"""pip and scripts/setup, on environments of their own."""

import os
import shutil
import subprocess
import sys
from importlib import metadata

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from tests.platforms import versions
from tests.support import ROOT


def run(*command, cwd, **variables):
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")} | variables
    return subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)


def test_the_pins_for_python_3_10_can_be_installed_on_it():
    lines = [line for file in (ROOT / "requirements").iterdir() for line in file.read_text().splitlines()]
    pins = [Requirement(line) for line in lines if line and not line.startswith("#")]
    needs = {
        pin.name: installed.metadata.get("Requires-Python") or ""
        for pin in pins
        for installed in metadata.distributions(name=pin.name)
        if installed.version in pin.specifier and (not pin.marker or pin.marker.evaluate({"python_version": "3.10"}))
    }
    assert "pytest" in needs
    assert [name for name, pythons in needs.items() if "3.10.13" not in SpecifierSet(pythons)] == []


@pytest.mark.slow
def test_a_plain_install_brings_no_pyspark_and_says_how_to_get_it(tmp_path):
    python = tmp_path / "env/bin/python"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    installed = run(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", ROOT, cwd=tmp_path)
    assert installed.returncode == 0, installed.stderr
    assert not list(tmp_path.glob("env/lib/*/site-packages/pyspark*"))
    for command in (
        [tmp_path / "env/bin/sparkrec", "evaluate", "--recs", "a.csv", "--truth", "b.csv"],
        [python, "-c", "import sparkrec; sparkrec.evaluate('a.csv', 'b.csv')"],
        [python, "-c", "from sparkrec import load_run"],
    ):
        assert run(*command, cwd=tmp_path).stderr.endswith("pip install 'sparkrec[spark]'\n")


@pytest.mark.slow
def test_setup_keeps_an_environment_only_while_its_pins_and_its_python_fit(tmp_path):
    older, too_old = versions.python("3.10"), versions.python("3.9")
    for folder in ("scripts", "requirements"):
        (tmp_path / folder).mkdir()
    shutil.copy(ROOT / "scripts/setup", tmp_path / "scripts")
    trace = tmp_path / ".venv-airflow/trace"

    def is_kept(pins, **variables):
        (tmp_path / "requirements/airflow.txt").write_text(pins)
        done = run("scripts/setup", "airflow", cwd=tmp_path, **variables)
        assert done.returncode == 0, done.stderr
        was_there = trace.exists()
        trace.touch()
        return was_there

    assert not is_kept("mdurl==0.1.2", PYTHON=str(older))
    assert is_kept("# A comment is no pin.\nmdurl==0.1.2")
    assert not is_kept("mdurl==0.1.1")
    assert list(tmp_path.glob(".venv-airflow/lib/python3.10/site-packages/mdurl-0.1.1*"))
    refused = run("scripts/setup", "airflow", cwd=tmp_path, PYTHON=str(too_old))
    assert (refused.returncode, "needs Python 3.10" in refused.stderr, trace.exists()) == (1, True, True)
    assert not is_kept("mdurl==0.1.1", PYTHON=str(versions.python("3.11")))
