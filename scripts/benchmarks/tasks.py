"""Times each task beside a hand-written query, on a small shop and a large one, in Python and from the shell.

Unlike the other benchmarks' data, the shop has text ids, a few very busy users and a few very popular items.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame, SparkSession

import sparkrec
from scripts.benchmarks import by_hand
from scripts.benchmarks.timing import arguments, race, session

_FLAGS = {"recommendations": "--recs", "policies": "--policy"}
_CUTS = ("2026-02-12", "2026-02-19", "2026-02-26")
_METRICS = "map,ndcg,recall,precision"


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
        "earlier": places.selectExpr("*", "pmod(hash(user), 40) + 2 * rank AS item").selectExpr(user, item, "rank"),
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
    """Each task's arguments. `job` is an evaluation with train, seen items left out, and a baseline as its control."""
    events, lists = str(shop / "events"), str(shop / "lists")
    against_popular = {"baselines": "popular", "control": "popular", "metrics": _METRICS}
    return {
        "evaluate": {"recommendations": lists, "truth": events, "metrics": _METRICS},
        "job": {"recommendations": lists, "events": events, "cut": _CUTS[-1], "exclude-seen": None, **against_popular},
        "split": {"events": events, "cut": _CUTS[-1]},
        "backtest": {"events": events, "cuts": ",".join(_CUTS), "horizon": "7d", "baselines": "popular"},
        "impact": {"events": str(shop / "test"), "cap": 0.99},
        "monitor": {"recommendations": lists, "earlier": str(shop / "earlier")},
        "off_policy": {"log": str(shop / "bandit"), "policies": lists},
    }


def _write_parts(*parts: DataFrame) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for i, part in enumerate(parts):
            part.write.parquet(f"{folder}/{i}")


def hand_written(spark: SparkSession, task: str, shop: Path) -> None:
    def read(name: str) -> DataFrame:
        return spark.read.parquet(str(shop / name))

    queries: dict[str, Callable[[], object]] = {
        "evaluate": lambda: by_hand.ranking(read("lists"), read("events"), [10]),
        "job": lambda: by_hand.whole_job(read("lists"), read("events"), _CUTS[-1]),
        "split": lambda: _write_parts(*by_hand.split(read("events"), _CUTS[-1])),
        "backtest": lambda: by_hand.backtest(read("events"), _CUTS, 7),
        "impact": lambda: by_hand.ab_test(read("test")),
        "monitor": lambda: by_hand.monitor(read("lists"), read("earlier")),
        "off_policy": lambda: by_hand.off_policy(read("bandit"), read("lists")),
    }
    queries[task]()


def in_python(spark: SparkSession, task: str, shop: Path) -> None:
    given = settings(shop)[task]
    if task == "job":
        train, truth = by_hand.split(spark.read.parquet(given.pop("events")), given.pop("cut"))
        del given["exclude-seen"]
        task, given = "evaluate", given | {"train": train, "truth": truth, "exclude": sparkrec.Exclude(seen=True)}
    result = getattr(sparkrec, task)(**given)
    if task == "split":
        _write_parts(result.train, result.test)
    else:
        str(result)


def in_the_shell(task: str, shop: Path) -> None:
    given, verb = settings(shop)[task], {"job": "evaluate"}.get(task, task.replace("_", "-"))
    words = [given.pop(name) for name in ("events", "log") if name in given and verb != "evaluate"]
    for name, value in given.items():
        words += [_FLAGS.get(name, f"--{name}"), *([] if value is None else [str(value)])]
    with tempfile.TemporaryDirectory() as folder:
        words += ["--output", f"{folder}/parts"] if task == "split" else []
        subprocess.run(
            [sys.executable, "-m", "sparkrec", verb, *words, "--quiet"], check=True, stdout=subprocess.DEVNULL
        )


def hand_written_script(task: str, shop: Path) -> None:
    call = f"from scripts.benchmarks.tasks import *; hand_written(session(), {task!r}, Path({str(shop)!r}))"
    subprocess.run([sys.executable, "-c", call], check=True, capture_output=True)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--tasks", nargs="+", default=list(settings(Path())))
    parser.add_argument("--ways", nargs="+", choices=["python", "shell"], default=["python", "shell"])
    parser.add_argument("--shares", nargs="+", type=float, default=[0.1, 1], help="of the users, one for each shop")
    parser.set_defaults(rounds=1)
    args = parser.parse_args()
    spark = session(kind=args.session)
    for way, task, users in product(args.ways, args.tasks, [round(share * args.users) for share in args.shares]):
        write_shop(spark, shop := args.data / f"shop-{users}", users)
        ours, theirs = partial(in_python, spark, task, shop), partial(hand_written, spark, task, shop)
        if way == "shell":
            ours, theirs = partial(in_the_shell, task, shop), partial(hand_written_script, task, shop)
        # A new process has nothing to warm up.
        seconds = race({"ours": ours, "by hand": theirs}, args.rounds if way == "python" else 0)[0]
        times = "".join(f"{name} {each:5.1f} s   " for name, each in seconds.items())
        print(f"{task:<12}{way:<8}{users:>10,} users   {times}{seconds['by hand'] / seconds['ours']:.2f}x", flush=True)


if __name__ == "__main__":
    main()
