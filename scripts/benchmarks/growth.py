"""Times sparkrec against itself under a 4 GB heap: more metrics, awkward shapes, and ten times the size."""

import resource
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from pyspark.sql import DataFrame, SparkSession

import sparkrec
from scripts.benchmarks.timing import arguments, race, session, show
from scripts.benchmarks.workload import CATALOGUE, CUTOFFS, METRICS, Workload
from sparkrec.metrics.ranking import RANKING_METRICS

Task = Callable[[], Any]


def evaluation(data: Workload, models: int = 1, **options: Any) -> Task:
    recs = {f"model{n}": data.recs for n in range(models)}
    return lambda: sparkrec.evaluate(recs, data.truth, **{"k": CUTOFFS, "metrics": METRICS} | options).release()


def events(spark: SparkSession, data: Workload) -> DataFrame:
    """About as many events as there are truth rows, over 100 days."""
    return spark.read.parquet(data.truth).selectExpr(
        "user_id",
        "pmod(item_id * 7, 50000) AS item_id",
        "timestamp_seconds(1767225600 + pmod(hash(user_id, item_id), 8640000)) AS timestamp",
    )


def metrics(spark: SparkSession, data: Workload, rounds: int) -> None:
    tasks = {
        "usual": evaluation(data),
        "all ranking metrics": evaluation(data, metrics=[metric.name for metric in RANKING_METRICS]),
        "a sweep of 50 cut-offs": evaluation(data, k="1..50"),
    }
    show("More metrics", race(tasks, rounds)[0], "usual")


def shapes(spark: SparkSession, data: Workload, rounds: int) -> None:
    """Each has about as many rows as the usual workload, but for the 50,000 items, which have five times as many."""
    tasks = {
        "usual": evaluation(data),
        "a bot": evaluation(replace(data, shape="bot").write(spark)),
        "all scores equal": evaluation(replace(data, shape="tied").write(spark)),
        "50,000 items each (5 x the rows)": evaluation(
            replace(data, users=data.users // 100, length=50_000).write(spark)
        ),
    }
    tasks["usual"]()
    show("Awkward shapes", race(tasks, rounds)[0], "usual")


def models(spark: SparkSession, data: Workload, rounds: int) -> None:
    twenty = evaluation(replace(data, users=data.users // 20).write(spark), models=20)
    show("As many rows from 20 models", race({"usual": evaluation(data), "20 models": twenty}, rounds)[0], "usual")


def _tenfold(title: str, task: Callable[[Workload], Task], spark: SparkSession, data: Workload, rounds: int) -> None:
    small, large = task(data.write(spark)), task(replace(data, users=10 * data.users).write(spark))
    small()
    seconds, peaks = {}, []
    for name, run in (("usual", small), ("ten times the users", large)):
        seconds |= race({name: run}, rounds)[0]
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
    show(f"{title}, from {data.users:,} users; Python's peak memory {peaks[0]} and {peaks[1]} MB", seconds, "usual")


def users(spark: SparkSession, data: Workload, rounds: int) -> None:
    _tenfold("Ranking metrics", evaluation, spark, data, rounds)


def auc(spark: SparkSession, data: Workload, rounds: int) -> None:
    """It ranks every scored pair, so a quarter of the users already takes longest."""
    _tenfold("AUC", partial(evaluation, metrics="auc,auc_user"), spark, replace(data, users=data.users // 4), rounds)


def others(spark: SparkSession, data: Workload, rounds: int) -> None:
    def splitting(data: Workload) -> Task:
        return lambda: sparkrec.split(events(spark, data), last=2).test.write.format("noop").mode("overwrite").save()

    tasks: dict[str, Callable[[Workload], Task]] = {
        "A split": splitting,
        "Baselines": lambda data: evaluation(
            data, models=0, k=10, train=events(spark, data), baselines=["popular", "buy_again"]
        ),
        "Variety": lambda data: evaluation(data, k=10, train=events(spark, data), metrics="coverage,gini,novelty"),
    }
    for title, task in tasks.items():
        _tenfold(title, task, spark, data, rounds)


def whole(spark: SparkSession, data: Workload, rounds: int) -> None:
    """What people run at night, beside the plain evaluation."""
    job = evaluation(
        data,
        k=10,
        metrics=[*METRICS, "coverage", "novelty", "recall_new"],
        train=events(spark, data),
        exclude=sparkrec.Exclude(seen=True),
        baselines=["popular"],
        control="popular",
        segments=spark.range(data.users).selectExpr("id AS user_id", "id % 20 AS country"),
    )
    show("A whole job", race({"usual": evaluation(data), "whole": job}, rounds)[0], "usual")


def requests(spark: SparkSession, data: Workload, rounds: int) -> None:
    """The same lists, as five requests for each user."""

    def by_request(path: str, *columns: str) -> DataFrame:
        return spark.read.parquet(path).selectExpr("user_id DIV 5 AS user_id", "item_id", *columns)

    def with_requests() -> None:
        request, columns = "user_id AS request_id", sparkrec.Columns(request="request_id")
        recs, truth = by_request(data.recs, "score", request), by_request(data.truth, request)
        sparkrec.evaluate(recs, truth, k=CUTOFFS, metrics=METRICS, columns=columns).release()

    def with_window(data: Workload) -> Task:
        served = "timestamp_seconds(1767225600 + user_id % 5 * 1200) AS timestamp"
        chosen = "timestamp_seconds(1767225600 + user_id % 5 * 1200 + pmod(hash(item_id), 2400)) AS timestamp"
        recs, truth = by_request(data.recs, "score", "user_id AS request_id", served), by_request(data.truth, chosen)
        return lambda: sparkrec.evaluate(recs, truth, k=CUTOFFS, metrics=METRICS, window="30m").release()

    show("Requests", race({"usual": evaluation(data), "as many requests": with_requests}, rounds)[0], "usual")
    _tenfold("Requests with a window", with_window, spark, replace(data, users=data.users // 4), rounds)


def folds(spark: SparkSession, data: Workload, rounds: int) -> None:
    def backtest(*cuts: str) -> Task:
        options = {"horizon": "7d", "baselines": ["popular", "buy_again"], "control": "popular"}
        return lambda: sparkrec.backtest(events(spark, data), {}, cuts=list(cuts), **options).release()

    cuts = [f"2026-03-{day:02}" for day in range(1, 30, 7)]
    show("A backtest", race({"one fold": backtest(cuts[2]), "five folds": backtest(*cuts)}, rounds)[0], "one fold")


def off_policy(spark: SparkSession, data: Workload, rounds: int) -> None:
    def estimating(data: Workload) -> Task:
        log = spark.range(10 * data.users).selectExpr(
            "id DIV 10 AS user_id",
            "id % 3 + 1 AS position",
            "pmod(hash(id), 20) AS item_id",
            "int(pmod(hash(id, 1), 10) = 0) AS reward",
            "1D / 20 AS propensity",
        )
        items = "array(id % 20, (id + 1) % 20, (id + 2) % 20) AS items"
        return lambda: sparkrec.off_policy(log, {"new": spark.range(data.users).selectExpr("id AS user_id", items)})

    _tenfold("Off-policy estimates", estimating, spark, replace(data, users=data.users // 4), rounds)


def ab_test(spark: SparkSession, data: Workload, rounds: int) -> None:
    """Ten events for each user, half of them from before entering, with every option on."""

    def analysing(data: Workload) -> Task:
        entry = "1767225600 + pmod(hash(user_id), 14 * 86400)"
        users = spark.range(data.users).selectExpr("id AS user_id")
        assigned = users.selectExpr(
            "*", "if(user_id % 2 = 0, 'control', 'new') AS arm", f"timestamp_seconds({entry}) AS timestamp"
        )
        log = spark.range(10 * data.users).selectExpr("id", f"id % {data.users} AS user_id")
        log = log.selectExpr(
            "user_id",
            "array('impression', 'impression', 'click', 'zoom', 'purchase')[pmod(hash(id), 5)] AS event",
            f"timestamp_seconds({entry} + hash(id, 1) % (10 * 86400)) AS timestamp",
            "exp(pmod(hash(id, 2), 1000) / 200) AS revenue",
            "pmod(hash(id, 3), 60) AS minutes",
            "pmod(hash(id, 4), 2) = 0 AS recommended",
            *(
                f"pmod(hash(id, '{name}'), {n}) AS {name}_id"
                for name, n in (("item", 1000), ("order", 5), ("visit", 3))
            ),
        )
        return lambda: sparkrec.impact(
            log,
            assignments=assigned,
            outcomes="minutes",
            window="7d",
            before="14d",
            cap=0.99,
            running=True,
            launch="2026-01-08",
            segments=users.selectExpr("*", "user_id DIV 2 % 20 AS country"),
            costs=sparkrec.Costs(setup=1000, margin=0.25),
            gate=sparkrec.Rule("revenue_per_user", max_drop=0.01, segments=["all", "country"]),
        )

    _tenfold("An A/B test", analysing, spark, data, rounds)


def clicks(spark: SparkSession, data: Workload, rounds: int) -> None:
    log = spark.range(10 * data.users).selectExpr(
        "id DIV 10 AS request_id",
        "id % 1000 AS item_id",
        "id % 10 + 1 AS position",
        "int(pmod(hash(id), 10) = 0) AS relevance",
        "hash(id, 1) AS score",
    )
    models = {"live": log.drop("score", "relevance"), "new": log.drop("position", "relevance")}

    def judging(truth: DataFrame, *metrics: str) -> Task:
        options = {"metrics": metrics, "position_bias": "1/position", "control": "live"}
        return lambda: sparkrec.evaluate(models, truth, **options).release()

    tasks = {
        "clicks alone": judging(log.where("relevance = 1").drop("position", "score"), "ndcg"),
        "with positions": judging(log.drop("score"), "ndcg"),
        "and the three metrics": judging(log.drop("score"), "ndcg", "judged", "bpref", "expected_clicks"),
    }
    show("A click log", race(tasks, rounds)[0], "clicks alone")


def monitor(spark: SparkSession, data: Workload, rounds: int) -> None:
    """The catalogue has a million items, each from a seller of its own."""
    stock = spark.range(CATALOGUE // 10, CATALOGUE // 10 + 1_000_000).selectExpr(
        "int(id) AS item_id", "id AS seller_id"
    )
    asked = "fill_rate,commonest_list_share,unknown_item_share,churn,coverage,provider_coverage,provider_gini"

    def options(data: Workload) -> dict[str, Any]:
        return {"k": 10, "metrics": asked, "items": stock, "earlier": data.recs}

    def monitoring(data: Workload) -> Task:
        return lambda: sparkrec.monitor({"model0": data.recs}, **options(data)).release()

    tasks = {"evaluate": evaluation(data, **options(data)), "monitor": monitoring(data)}
    show("The same metrics with truth and without", race(tasks, rounds)[0], "evaluate")
    _tenfold("A monitor", monitoring, spark, data, rounds)


_OF_EVALUATE = (metrics, shapes, models, users, auc, whole, requests, clicks)
PARTS = {part.__name__: part for part in (*_OF_EVALUATE, others, folds, off_policy, ab_test, monitor)}

if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--parts", nargs="+", choices=list(PARTS), default=list(PARTS))
    args = parser.parse_args()
    spark = session(kind=args.session)
    for name in args.parts:
        PARTS[name](spark, Workload(args.data, args.users).write(spark), args.rounds)
