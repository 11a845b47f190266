import os
import re
import subprocess
import sys

import pytest

from tests.support import ROOT, code_blocks, stored

pytestmark = pytest.mark.slow


def test_the_demo_from_the_wheel_outside_the_checkout(tmp_path):
    site, folder = tmp_path / "site", tmp_path / "empty"
    folder.mkdir()
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", site, ROOT], check=True)
    env = os.environ | {"PYTHONPATH": str(site)}
    done = subprocess.run([site / "bin/sparkrec", "demo"], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert all(re.match(r"\[ *\d+s\] ", line) for line in done.stderr.splitlines())
    assert [path.name for path in folder.iterdir()] == ["sparkrec-demo"]

    shown = [line for line in code_blocks("README.md", "text")[0].splitlines() if line not in ("", "...")]
    assert [line for line in shown if line not in done.stdout] == []
    measured = {(row["comparison"], row["measure"]) for row in stored(folder / "sparkrec-demo/tables", "impact")}
    assert measured >= {
        *(("placement", f"{step}_rate") for step in ("click_through", "interest", "conversion")),
        *(("period", f"{what}_share") for what in ("unit", "revenue")),
        *(
            (how, what)
            for how in ("arms", "launch")
            for what in ("revenue_per_user", "items_per_visit", "items_per_order")
        ),
        ("arms", "break_even_days"),
    }
    report = (folder / "sparkrec-demo/report.html").read_text("utf-8")
    for title in (
        "Differences from",
        "How long a list",
        "Segments, worst",
        "against coverage",
        "ROC",
        "The A/B test",
        "Business effect",
    ):
        assert title in report
