"""Builds the zip for `spark-submit --py-files`: sparkrec and its dependencies, without PySpark and Delta."""

import subprocess
import sys
import tempfile
from argparse import ArgumentParser
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

ROOT = Path(__file__).resolve().parent.parent
# Python 3.10 needs exceptiongroup for cattrs, and pip would leave it out when it runs on a later one.
PACKAGES = ("cattrs", "exceptiongroup", "filelock", "Jinja2", "mpmath", "PyYAML", "rich", "typing-extensions")
# Native code cannot load from a zip. PyYAML and MarkupSafe do without theirs.
_LEFT_OUT = (".so", ".pyd", ".pyc")


def build(target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as staging, ZipFile(target, "w", ZIP_DEFLATED) as archive:
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--target", staging]
        oldest = ["--python-version", "3.10", "--only-binary", ":all:"]
        subprocess.run([*pip, *oldest, "--constraint", str(ROOT / "requirements/driver.txt"), *PACKAGES], check=True)
        for base, folder in ((Path(staging), Path(staging)), (ROOT, ROOT / "sparkrec")):
            for file in sorted(folder.rglob("*")):
                if file.is_file() and file.suffix not in _LEFT_OUT and file.relative_to(base).parts[0] != "bin":
                    archive.write(file, file.relative_to(base))


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("zip", nargs="?", type=Path, default=ROOT / "dist" / "sparkrec.zip")
    build(path := parser.parse_args().zip)
    print(path)
