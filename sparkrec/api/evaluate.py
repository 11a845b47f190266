"""The library's way in."""

from collections.abc import Iterable, Mapping
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from sparkrec.findings.findings import Findings
from sparkrec.inputs.ids import Keys, id_sql, key_type
from sparkrec.inputs.layout import find_layout
from sparkrec.inputs.read import Reader
from sparkrec.pipeline import run_evaluation
from sparkrec.prepare.baselines import baseline_lists
from sparkrec.prepare.exclusions import Exclusions
from sparkrec.prepare.train import Train
from sparkrec.result import Result
from sparkrec.spark.cache import Cache
from sparkrec.spark.errors import reading
from sparkrec.spark.session import session_for
from sparkrec.spec.baseline import Baseline, as_baseline
from sparkrec.spec.columns import Columns
from sparkrec.spec.cutoffs import Cutoffs, CutoffsLike
from sparkrec.spec.exclude import Exclude
from sparkrec.spec.rule import Rule
from sparkrec.spec.settings import Settings
from sparkrec.spec.source import SourceLike
from sparkrec.spec.sources import Sources, name_recs


def evaluate(
    recommendations: "Mapping[str, SourceLike] | SourceLike | None",
    truth: SourceLike,
    *,
    k: CutoffsLike = 10,
    metrics: str | Iterable[str] | None = None,
    columns: Columns | None = None,
    threshold: float | None = None,
    ordered_truth: bool = False,
    population: Any = None,
    trust_ids: bool = False,
    train: "SourceLike | None" = None,
    items: "SourceLike | None" = None,
    total_users: int | None = None,
    baselines: Iterable[str | Baseline] = (),
    exclude: Exclude | None = None,
    control: str | None = None,
    segments: "SourceLike | None" = None,
    segment_by: str | Iterable[str] = (),
    gate: Iterable[Rule] = (),
    score_threshold: float | None = None,
    spark: SparkSession | None = None,
) -> Result:
    """Score each model's recommendations against the truth.

    Every input is a DataFrame, a table's name, a path, or a `Source`.

    Args:
        recommendations: Sources by model name, or one source, which may have a `model` column.
        truth: What the users really chose.
        k: The cut-offs: one, several, or a sweep such as "1..50".
        metrics: Their names; `sparkrec metrics` lists them.
        columns: What the inputs call their columns.
        threshold: The lowest relevance that counts as relevant.
        ordered_truth: The truth is a ranking, whose n items get the gains n down to 1.
        population: "served" for the users whom every model serves; or user ids, or a source of them.
        trust_ids: Ids that do not match, or only nearly, are meant as they are.
        train: Earlier events, for baselines, exclusions, popularity and the catalogue.
        items: The catalogue, with categories, vectors or popularity.
        total_users: The users that the popularity in `items` is out of.
        baselines: Further models, built from train.
        exclude: Items to take out of the lists and the truth.
        control: The model that the others are compared with.
        segments: A user column, and one column per way to slice.
        segment_by: The columns of `segments` to use, by default all; "history" slices by train items.
        gate: The rules that decide the verdict.
        score_threshold: The score from which a pair counts as predicted relevant, for the confusion matrix.
        spark: By default the inputs' session, or the active one, or a new local one.
    """
    arguments = dict(locals())
    sources = Sources(name_recs(recommendations), truth, train, items, segments, population)
    settings = Settings.parse(arguments, sources.given, sources.models)
    spark = session_for(spark, truth, train, *(source for _, source in sources.recs))
    reader, findings = Reader(spark, columns), Findings()
    with Cache() as cache, reading():
        per_user = run_evaluation(reader, sources, settings, cache, findings)
    findings.inputs = reader.records
    return Result(spark, findings, per_user, cache)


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
    """A baseline's top k as `user_id` and `items`, for everyone in train and in `users`."""
    plan, depth = as_baseline(kind), Cutoffs.parse(k).all[-1]
    reader = Reader(session_for(spark, train), columns)
    with Cache() as cache, reading():
        layout = find_layout(reader.open("train", train))
        served = layout.input if users is None else reader.open("users", users)
        user = served.require("user")
        listed = [*plan.items, *(exclude.items if exclude else ())]
        keys = Keys(key_type([layout.user, user]), key_type([layout.item], listed))
        history = Train(layout, keys, cache, with_time=plan.kind == "recent_popular")
        exclusions = Exclusions(exclude or Exclude(), history, keys.item)
        people = served.frame.selectExpr(f"{id_sql(user, keys.user)} AS user")
        lists = baseline_lists(plan, history, people, depth, exclusions, keys.item)
        allowed = exclusions.from_lists(lists)
    cache.release()
    return allowed.selectExpr("user AS user_id", f"slice(items, 1, {depth}) AS items")
