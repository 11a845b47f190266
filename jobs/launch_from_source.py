"""Runs the `sparkrec` command from the source that a Databricks bundle has synced."""

import runpy
import sys
from pathlib import Path

# Databricks gives a task's script no __file__.
sys.path.insert(0, str(Path(sys.argv[0]).resolve().parent.parent))
runpy.run_module("sparkrec", run_name="__main__")
