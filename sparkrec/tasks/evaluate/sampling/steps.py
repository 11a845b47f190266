"""Sampled candidates, from Python."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from sparkrec.config.columns import Columns, default_names, each_name
from sparkrec.config.source import SourceLike
from sparkrec.data.doubts import open_questions
from sparkrec.data.ids import id_sql
from sparkrec.data.input import Input
from sparkrec.data.layout import Layout
from sparkrec.data.questions import ask
from sparkrec.data.read import Reader
from sparkrec.data.shape import find_layout
from sparkrec.engine.cache import Cache
from sparkrec.engine.errors import reading
from sparkrec.engine.frames import aggregate
from sparkrec.engine.session import session_for
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.reading.grades import with_grades
from sparkrec.tasks.evaluate.sampling.candidates import as_sampled, sample
from sparkrec.tasks.evaluate.sampling.plan import Sampling


def sample_candidates(
    truth: SourceLike,
    train: SourceLike,
    negatives: int = 100,
    by: str = "uniform",
    seed: int = 0,
    *,
    threshold: float | None = None,
    gains: Mapping[Any, float] | None = None,
    columns: Columns | None = None,
    spark: SparkSession | None = None,
) -> DataFrame:
    """A table for `candidates=`: each user's relevant items, and items of train that the user has in neither input.

    It has a row per user and item, under the names in `columns`. Where the truth has a named request, each request
    gets a draw of its own.

    >>> train = spark.sql("VALUES (1, 7), (2, 8), (2, 9) AS t(user_id, item_id)")
    >>> truth = spark.sql("SELECT 1 AS user_id, 8 AS item_id")
    >>> sorted(row.item_id for row in sparkrec.sample_candidates(truth, train, negatives=1).collect())
    [8, 9]

    Args:
        negatives: How many to draw for each user. Only a user who may not have that many items gets fewer.
        by: "uniform", or "popularity" for chances in proportion to an item's users in train.
        seed: The same seed and data give the same table.
        threshold: The lowest relevance that counts as relevant.
        gains: What each value of the relevance column is worth, as in `evaluate`.
    """
    sampling = Sampling(negatives, by, seed)
    settings = Settings.parse({"threshold": threshold, "gains": gains}, ["truth"], [None])
    reader = Reader(session_for(spark, truth, train), columns)
    with Cache() as cache, reading():
        layout, history = _graded(reader.open("truth", truth), settings), find_layout(reader.open("train", train))
        for each in (layout, history):
            reader.remember(each.input, each.roles)
        reader.check_names()
        candidates = _named(sample(layout, history, sampling, settings, cache), layout, reader.columns)
    cache.release()
    return as_sampled(candidates, sampling)


def _graded(given: Input, settings: Settings) -> Layout:
    """Without a threshold or gains every rated item is a candidate, so that an evaluation can still choose any."""
    layout = find_layout(given)
    if settings.threshold is None and not settings.gains:
        return layout.with_roles(relevance=layout.find("relevance"))
    graded = with_grades(replace(layout, doubts=()), settings)
    ask(open_questions(graded))
    return graded


def _named(rows: DataFrame, truth: Layout, columns: Columns) -> DataFrame:
    """Under names by which an evaluation with the same `columns` finds them."""
    default, requests = Columns(), each_name(columns.request or Columns().request)
    names = {"user": columns.user or default.user} if truth.has_user else {}
    key = "request" if truth.has_user else "user"
    parts = truth.roles["request"]
    if key in rows.columns and len(requests) == len(parts) > 1:
        assert truth.request is not None
        values = aggregate(
            truth.input.frame.selectExpr("*", f"{id_sql(truth.request)} AS {key}"),
            [key],
            *(f"min({part.sql}) AS part{i}" for i, part in enumerate(parts)),
        )
        rows = rows.join(values, key)
        names |= {f"part{i}": name for i, name in enumerate(requests)}
    elif key in rows.columns:
        names[key] = requests[0] if len(requests) == 1 else default_names("request")[0]
    names["item"] = columns.item or default.item
    return rows.select(*names).toDF(*map(str, names.values()))
