"""Comet for a session on this machine, as conf/spark-comet.conf describes it."""

from pathlib import Path

from scripts import maven

ARTIFACT = "org.apache.datafusion:comet-spark-spark4.1_2.13:1.2.0"


def settings() -> dict[str, str]:
    lines = (Path(__file__).parent.parent / "conf/spark-comet.conf").read_text("utf-8").splitlines()
    in_file = dict(line.split() for line in lines if line.startswith("spark."))
    return in_file | {"spark.driver.extraClassPath": maven.fetch(ARTIFACT)}
