"""Kills real drivers with SIGKILL at and within every commit, and races eight processes. Takes a quarter of an hour."""

import random
import shutil
import tempfile
from argparse import ArgumentParser
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sparkrec.engine.session import start_session
from tests.store.support import attempts, check_retry_heals, check_whole_or_unfinished, small_result
from tests.store.writer import start_writer


def main(folder: Path, seed: int) -> None:
    spark, draw = start_session({"spark.driver.memory": "2g"}), random.Random(seed)
    result = small_result(spark)
    (folder / "first").mkdir()
    result.save(folder / "replacement", name="mail", as_of="2026-09-01")
    others = {"first": {}, "replacement": attempts(folder / "replacement")}
    result.save(folder / "replacement", name="home", as_of="2026-09-01")

    def trial(kind: str, step: int, delay: float) -> None:
        location = shutil.copytree(folder / kind, folder / f"{kind}-{step}-{delay}")
        status = start_writer(location, "home", "--die-at", step, "--delay", delay).wait()
        check_retry_heals(spark, result, location, others[kind])
        print(f"{kind} run, step {step} + {delay} s: exit {status}, whole after the retry", flush=True)

    at_commits = [(kind, step, 0.0) for kind in others for step in range(10)]
    within = [(kind, step, round(draw.uniform(0.2, 2), 2)) for kind in others for step in (0, 2, 8)]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(trial, *zip(*at_commits, *within, strict=True)))

    statuses = [writer.wait() for writer in [start_writer(folder / "race", job) for job in "abcdefgh"]]
    found = attempts(folder / "race")
    for run_id in (f"{job}-2026-09-01" for job in "abcdefgh"):
        rest = {key: held for key, held in found.items() if key[1] != run_id}
        assert check_whole_or_unfinished(spark, folder / "race", run_id, rest)
    print(f"eight processes at once: exits {statuses}, all runs whole")


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="for the moments within commits")
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), parser.parse_args().seed)
