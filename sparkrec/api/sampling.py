"""Sampled candidates, from Python."""

from pyspark.sql import DataFrame, SparkSession

from sparkrec.inputs.ids import id_sql
from sparkrec.inputs.layout import Layout, find_layout
from sparkrec.inputs.read import Reader
from sparkrec.prepare.sampling import as_sampled, sample
from sparkrec.spark.cache import Cache
from sparkrec.spark.errors import reading
from sparkrec.spark.frames import aggregate
from sparkrec.spark.session import session_for
from sparkrec.spec.columns import Columns, default_names, each_name
from sparkrec.spec.sampling import Sampling
from sparkrec.spec.source import SourceLike


def sample_candidates(
    truth: SourceLike,
    train: SourceLike,
    negatives: int = 100,
    by: str = "uniform",
    seed: int = 0,
    *,
    threshold: float | None = None,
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
    """
    sampling = Sampling(negatives, by, seed)
    reader = Reader(session_for(spark, truth, train), columns)
    with Cache() as cache, reading():
        layout, history = find_layout(reader.open("truth", truth)), find_layout(reader.open("train", train))
        reader.check_names()
        candidates = _named(sample(layout, history, sampling, threshold, cache), layout, reader.columns)
    cache.release()
    return as_sampled(candidates, sampling)


def _named(rows: DataFrame, truth: Layout, columns: Columns) -> DataFrame:
    """Under names by which an evaluation with the same `columns` finds them."""
    default, requests = Columns(), each_name(columns.request or Columns().request)
    names = {"user": columns.user or default.user} if truth.has_user else {}
    key = "request" if truth.has_user else "user"
    parts = truth.input.find_all("request")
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
