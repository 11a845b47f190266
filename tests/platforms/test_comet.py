"""Runs the tests against independent judges again on Comet, in the environment of `scripts/setup comet`."""

import subprocess

import pytest

from scripts import comet, maven
from tests.support import ROOT

pytestmark = pytest.mark.slow
PYTHON = ROOT / ".venv-comet/bin/python"
JUDGED = [
    *(f"tests/tasks/evaluate/scoring/test_{name}.py" for name in ("ranking", "predictions", "variety", "cut")),
    "tests/test_real_data.py",
    "tests/platforms/on_comet.py",
]


@pytest.mark.thorough
def test_on_comet():
    assert PYTHON.exists(), "There is no environment for Comet: scripts/setup comet"
    try:
        maven.fetch(comet.ARTIFACT)
    except maven.FetchError as error:
        pytest.skip(f"Comet cannot be fetched, so nothing was run on it: {error}")
    command = [PYTHON, "-m", "pytest", "-q", "--tb=short", "--comet", "--codegen", *JUDGED]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-8000:]
