"""The library's way in."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from sparkrec.api.previous import judged, previous_data
from sparkrec.api.result import Result
from sparkrec.config import limits
from sparkrec.config.columns import Columns
from sparkrec.config.cutoffs import Cutoffs
from sparkrec.config.source import SourceLike
from sparkrec.config.values import check_whole
from sparkrec.data.ids import id_sql, key_type
from sparkrec.data.keys import Keys
from sparkrec.data.read import Reader
from sparkrec.data.shape import find_layout
from sparkrec.engine.cache import Cache
from sparkrec.engine.errors import reading
from sparkrec.engine.session import session_for
from sparkrec.findings.findings import Findings
from sparkrec.tasks.evaluate.config.baseline import Baseline, as_baseline
from sparkrec.tasks.evaluate.config.exclude import Exclude
from sparkrec.tasks.evaluate.config.settings import SETTINGS, Settings
from sparkrec.tasks.evaluate.config.sources import ROLES, Sources
from sparkrec.tasks.evaluate.prepare.baselines import baseline_lists
from sparkrec.tasks.evaluate.prepare.exclusions import find_exclusions
from sparkrec.tasks.evaluate.prepare.train import read_train
from sparkrec.tasks.evaluate.reading.opening import open_sources
from sparkrec.tasks.evaluate.scoring.trial import try_own_metrics
from sparkrec.tasks.evaluate.steps import run_evaluation


def evaluate(
    recommendations: "Mapping[str, SourceLike] | SourceLike | None",
    truth: "SourceLike | None" = None,
    *,
    train: "SourceLike | None" = None,
    items: "SourceLike | None" = None,
    segments: "SourceLike | None" = None,
    candidates: "SourceLike | None" = None,
    population: Any = None,
    previous: Result | Sequence[Result] | None = None,
    columns: Columns | None = None,
    spark: SparkSession | None = None,
    **settings: Any,
) -> Result:
    """Score each model's recommendations against the truth.

    Every input is a DataFrame, a table's name, a path, or a `Source`.

    >>> lists = spark.sql("SELECT 1 AS user_id, array(7, 8) AS items")
    >>> truth = spark.sql("SELECT 1 AS user_id, 8 AS item_id")
    >>> sparkrec.evaluate(lists, truth, k=2, metrics="mrr").value("mrr@2")
    0.5

    Args:
        recommendations: Sources by model name, or one source, which may have a `model` column.
        population: The users who count: "served" for those whom every model serves, "in_truth" to add those with
            nothing relevant, user ids, or a source of them.
        previous: What rules with against="previous" are held to: one result, such as one from `load_run`, or a list of
            them, oldest first. Of a list, the last 28 count that their gate did not stop.
        columns: What the inputs call their columns.
        spark: By default the inputs' session, or the active one, or a new local one.
    """
    sources = Sources.parse(
        recommendations, population, truth=truth, train=train, items=items, segments=segments, candidates=candidates
    )
    checked = Settings.parse(settings, sources.given, sources.models)
    spark = session_for(spark, truth, train, *(source for _, source in sources.recs))
    reader, earlier = Reader(spark, columns), previous_data(previous, checked)
    begun = Findings(config={"columns": reader.columns.chosen()})
    try_own_metrics(spark, checked)
    with Cache(reader.is_pinned) as cache, reading():
        evaluation = run_evaluation(reader, open_sources(reader, sources, checked), checked, cache)
        findings = replace(begun | evaluation.findings, inputs=reader.records)
        return judged(Result(spark, findings, evaluation.large_tables, cache, lists=evaluation.lists), earlier, checked)


# The other inputs and the settings are described where they are declared.
evaluate.__doc__ = inspect.cleandoc(evaluate.__doc__ or "") + "".join(
    f"\n    {name}: {meaning}" for name, meaning in (ROLES | {name: s.help for name, s in SETTINGS.items()}).items()
)


def baseline(
    kind: str | Baseline,
    train: SourceLike,
    *,
    users: "SourceLike | None" = None,
    k: int = 10,
    exclude: Exclude | None = None,
    columns: Columns | None = None,
    spark: SparkSession | None = None,
) -> DataFrame:
    """A baseline's top k as `user_id` and `items`, for everyone in train and in `users`.

    >>> train = spark.sql("SELECT * FROM VALUES (1, 7), (2, 7), (2, 8) AS t(user_id, item_id)")
    >>> sparkrec.baseline("popular", train, k=2).first()["items"]
    [7, 8]
    """
    plan, depth = as_baseline(kind), Cutoffs.parse(k).greatest
    check_whole("k", depth, 1, limits.MAX_K)
    reader = Reader(session_for(spark, train), columns)
    with Cache(reader.is_pinned) as cache, reading():
        layout = find_layout(reader.open("train", train))
        served = layout.input if users is None else reader.open("users", users)
        user = served.require("user")
        listed = [*plan.items, *(exclude.items if exclude else ())]
        keys = Keys(key_type([layout.user, user]), key_type([layout.item], listed))
        history = read_train(layout, keys, cache, times_in="UTC" if plan.kind == "recent_popular" else None)
        exclusions = find_exclusions(exclude or Exclude(), history, keys.item)
        people = served.frame.selectExpr(f"{id_sql(user, keys.user)} AS user")
        lists = baseline_lists(plan, history, people, depth, exclusions, keys.item)
        allowed = exclusions.from_lists(lists)
    cache.release()
    return allowed.selectExpr("user AS user_id", f"slice(items, 1, {depth}) AS items")
