"""Times saving, reporting, comparing, listing and gating in a store with a year of nights, beside one with a night."""

import shutil
import tempfile
from collections.abc import Callable
from datetime import date, timedelta
from functools import partial
from itertools import count
from pathlib import Path

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

import sparkrec
from scripts.benchmarks.timing import arguments, race, session, show
from sparkrec.config.identity import Run
from sparkrec.store.location import Location
from sparkrec.store.past_runs import last_two, past_runs
from sparkrec.tasks.compare.explanation import explain_change
from sparkrec.tasks.compare.pair import RunPair

LAST_NIGHT = date(2026, 9, 1)
RULE = sparkrec.Rule("ndcg@10", max_drop=0.05, against="previous")


def with_earlier_nights(spark: SparkSession, one_run: Path, folder: Path, nights: int) -> Path:
    """A copy of a store with one run, in which that run has so many nights in all. It takes one commit per table."""
    shutil.copytree(one_run, folder)
    stamps = {
        "as_of": "date_sub(as_of, int(back))",
        "run_id": "concat(name, '-', date_sub(as_of, int(back)))",
        "attempt_id": "md5(concat(attempt_id, back))",
    }
    for table in (log.parent.name for log in one_run.glob("*/_delta_log")):
        rows = spark.read.format("delta").load(str(one_run / table))
        copies = rows.withColumn("back", F.expr(f"explode(sequence(1, {nights - 1}))"))
        copies = copies.selectExpr(*(f"{stamps.get(name, f'`{name}`')} AS `{name}`" for name in rows.columns))
        copies.write.format("delta").mode("append").save(str(folder / table))
    return folder


def steps(spark: SparkSession, result: sparkrec.Result, folder: Path) -> dict[str, Callable[[], object]]:
    """The first stores a further night each time, so the others have two runs to compare."""
    days = (LAST_NIGHT + timedelta(days=later) for later in count(1))
    tonight = Run.new_attempt("home", LAST_NIGHT + timedelta(days=1), "tonight")
    return {
        "save": lambda: result.save(folder, name="home", as_of=next(days)),
        "report": lambda: sparkrec.load_run(spark, folder).to_html(),
        "compare": lambda: explain_change(RunPair(*last_two(Location.open(spark, folder), "home"))),
        "history": lambda: sparkrec.history(spark, folder),
        "the gate's earlier runs": lambda: past_runs(Location.open(spark, folder), tonight, None, [RULE]),
    }


def jobs_of(spark: SparkSession, step: Callable[[], object]) -> int:
    def last_job() -> int:
        return max(spark.sparkContext.statusTracker().getJobIdsForGroup())

    before = last_job()
    step()
    return last_job() - before


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--nights", type=int, default=365)
    parser.set_defaults(users=1000)
    args, spark = parser.parse_args(), session(kind="local")
    lists = spark.range(args.users).selectExpr("id AS user_id", "array(id % 3, 3 + id % 5) AS items")
    result = sparkrec.evaluate(lists, spark.range(args.users).selectExpr("id AS user_id", "id % 7 AS item_id"))
    with tempfile.TemporaryDirectory() as scratch:
        one = Path(scratch, "one")
        result.save(one, name="home", as_of=LAST_NIGHT)
        many = with_earlier_nights(spark, one, Path(scratch, "many"), args.nights)
        stores = {"one run": steps(spark, result, one), f"{args.nights} runs": steps(spark, result, many)}
        for step in stores["one run"]:
            contenders = {name: partial(jobs_of, spark, each[step]) for name, each in stores.items()}
            seconds, jobs = race(contenders, args.rounds)
            show(f"{step}: {' and '.join(map(str, map(jobs.get, stores)))} Spark jobs", seconds, "one run")


if __name__ == "__main__":
    main()
