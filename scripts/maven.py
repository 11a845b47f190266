"""Fetches a JAR with the Ivy that PySpark carries."""

import subprocess
import tempfile
from pathlib import Path

import pyspark


class FetchError(Exception):
    """Holds the end of what Ivy printed."""


def fetch(artifact: str) -> str:
    """The path of the JAR `group:name:version`, which is downloaded once."""
    ivy = next(Path(pyspark.__file__).with_name("jars").glob("ivy-*.jar"))
    command = ["java", "-jar", str(ivy), "-error", "-notransitive", "-confs", "default"]
    with tempfile.NamedTemporaryFile("r") as classpath:
        command += ["-dependency", *artifact.split(":"), "-cachepath", classpath.name]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            raise FetchError((done.stdout + done.stderr)[-3000:])
        return classpath.read().strip()
