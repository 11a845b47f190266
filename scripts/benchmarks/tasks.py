"""Times each task on a small shop and a large one, in a warm Python session and from the shell.

Unlike the other benchmarks' data, the shop has text ids, a few very busy users and a few very popular items.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

import sparkrec
from scripts.benchmarks.timing import arguments, race, session

_FLAGS = {"recommendations": "--recs", "policies": "--policy"}


def _chance(*keys: object) -> str:
    return f"(pmod(xxhash64({', '.join(map(str, keys))}), 1000000) / 1e6)"


def write_shop(spark: SparkSession, folder: Path, users: int) -> None:
    """Ten events for each user on average, over ten weeks, and a list of twenty items."""
    ids = spark.range(10 * users, numPartitions=4).selectExpr(
        "id", f"int({users} * pow({_chance('id', 1)}, 2)) AS user", f"int(20000 * pow({_chance('id', 2)}, 3)) AS item"
    )
    user, item = "md5(string(user)) AS user_id", "concat('sku-', item) AS item_id"
    time = f"timestamp_seconds(1767225600 + int(70 * 86400 * {_chance('id', 3)})) AS timestamp"
    places = spark.range(20 * users, numPartitions=4).selectExpr("id DIV 20 AS user", "id % 20 + 1 AS rank")
    frames = {
        "events": ids.selectExpr(user, item, time),
        "lists": places.selectExpr("*", "pmod(hash(user), 40) + 3 * rank AS item").selectExpr(user, item, "rank"),
        "test": ids.selectExpr(
            user,
            time,
            "if(user % 2 = 0, 'control', 'new') AS arm",
            "array('impression', 'impression', 'impression', 'click', 'purchase')[pmod(hash(id), 5)] AS event",
            f"exp(5 * {_chance('id', 4)}) AS revenue",
        ),
        "bandit": ids.selectExpr("*", "pmod(hash(id), 100) AS shown").selectExpr(
            user,
            "concat('sku-', shown) AS item_id",
            "id % 3 + 1 AS position",
            f"int({_chance('id', 5)} < 0.1) AS reward",
            "0.01D AS propensity",
        ),
    }
    for name, frame in frames.items():
        frame.write.mode("ignore").parquet(str(folder / name))


def settings(shop: Path) -> dict[str, dict[str, Any]]:
    """Each task's arguments."""
    events, lists = str(shop / "events"), str(shop / "lists")
    return {
        "evaluate": {"recommendations": lists, "truth": events},
        "split": {"events": events, "cut": "2026-02-26"},
        "backtest": {"events": events, "cuts": "2026-02-12..2026-02-26", "horizon": "7d", "baselines": "popular"},
        "impact": {"events": str(shop / "test"), "cap": 0.99},
        "monitor": {"recommendations": lists, "earlier": lists},
        "off_policy": {"log": str(shop / "bandit"), "policies": lists},
    }


def in_python(task: str, given: dict[str, Any]) -> None:
    result = getattr(sparkrec, task)(**given)
    if task == "split":
        with tempfile.TemporaryDirectory() as folder:
            result.train.write.parquet(f"{folder}/train")
            result.test.write.parquet(f"{folder}/test")
    else:
        str(result)


def in_the_shell(task: str, given: dict[str, Any]) -> None:
    first = {name: value for name, value in given.items() if name in ("events", "log")}
    flags = [
        word
        for name, value in given.items()
        if name not in first
        for word in (_FLAGS.get(name, f"--{name}"), str(value))
    ]
    with tempfile.TemporaryDirectory() as folder:
        flags += ["--output", f"{folder}/parts"] if task == "split" else []
        command = [sys.executable, "-m", "sparkrec", task.replace("_", "-"), *first.values(), *flags, "--quiet"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--tasks", nargs="+", default=list(settings(Path())))
    parser.add_argument("--ways", nargs="+", choices=["python", "shell"], default=["python", "shell"])
    parser.set_defaults(users=100_000, rounds=0)
    args = parser.parse_args()
    spark = session(kind=args.session)
    shops = {users: args.data / f"shop-{users}" for users in (args.users // 10, args.users)}
    for users, shop in shops.items():
        write_shop(spark, shop, users)
    ways: dict[str, Callable[[str, dict[str, Any]], None]] = {"python": in_python, "shell": in_the_shell}
    for way in args.ways:
        for task in args.tasks:
            runs = {f"{users:,} users": partial(ways[way], task, settings(shop)[task]) for users, shop in shops.items()}
            if way == "python":
                next(iter(runs.values()))()
            seconds = race(runs, args.rounds)[0]
            print(
                f"{task:<12}{way:<8}" + "".join(f"{name}: {each:5.1f} s   " for name, each in seconds.items()),
                flush=True,
            )


if __name__ == "__main__":
    main()
