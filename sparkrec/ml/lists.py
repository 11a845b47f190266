"""Scores the catalogue for some users, and keeps the best of it.

`history` has the distinct `user` and `item` of the training rows. For ALS it also has their `user_index` and
`item_index`, which differ from the ids where a pipeline has indexed them.
"""

from pyspark.errors import AnalysisException, IllegalArgumentException
from pyspark.ml import Transformer
from pyspark.ml.recommendation import ALSModel
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.engine.errors import first_sentence
from sparkrec.engine.frames import aggregate, union
from sparkrec.engine.sql import identifier
from sparkrec.errors import ConfigError

_FIRST_BAND, _BAND_GROWTH = 64, 8


def scores_of_als(model: ALSModel, history: DataFrame, users: DataFrame, k: int, *, spare_seen: bool) -> DataFrame:
    """`user`, `item` and `score`, for enough of each user's best items that k are left without the seen ones."""
    known = aggregate(history, ["user", "user_index"], f"{'count(*)' if spare_seen else '0'} AS spare")
    known = known.join(users, "user", "semi")
    most = (known.agg(F.max("spare")).collect()[0][0] or 0) if spare_seen else 0
    # A model that is loaded over Spark Connect lacks its default params.
    user_column = model.getUserCol() if model.isDefined("userCol") else "user"
    # Users are asked for in bands, so that one long history does not lengthen everybody's list.
    bands, low, high = [], -1, min(_FIRST_BAND, most)
    while low < most:
        band = known.where(f"spare > {low} AND spare <= {high}").select(F.col("user_index").alias(user_column))
        bands.append(model.recommendForUserSubset(band, k + high).toDF("user_index", "best"))
        low, high = high, min(high * _BAND_GROWTH, most)
    scored = union(bands).selectExpr("user_index", "inline(best) AS (item_index, score)")
    catalogue = history.select("item", "item_index").distinct()
    return scored.join(known, "user_index").join(catalogue, "item_index").select("user", "item", "score")


def scores_of_all_pairs(
    model: Transformer, history: DataFrame, users: DataFrame, user: str, item: str, prediction: str
) -> DataFrame:
    """`user`, `item` and `score` from any model's `transform`, for each known user and each item."""
    pairs = users.join(history, "user", "semi").crossJoin(history.select("item").distinct()).toDF(user, item)
    try:
        scored = model.transform(pairs).select(*map(identifier, (user, item, prediction)))
        return scored.toDF("user", "item", "score").selectExpr("user", "item", "double(score) AS score")
    except (AnalysisException, IllegalArgumentException) as error:
        raise ConfigError(
            f"TopK gives the model the columns {user!r} and {item!r}, and needs a number in {prediction!r} back: "
            f"{first_sentence(error)} Join any features in a stage of a Pipeline, or set predictionCol."
        ) from None


def best_items(scores: DataFrame, k: int) -> DataFrame:
    """`user` and `items`, best first. Of two with equal scores the greater id comes first, as in `evaluate`."""
    place = "row_number() OVER (PARTITION BY user ORDER BY score DESC, string(item) DESC) AS place"
    best = scores.where("NOT isnan(score) AND score IS NOT NULL").selectExpr("*", place).where(f"place <= {k}")
    return aggregate(best, ["user"], "sort_array(collect_list(struct(place, item))).item AS items")
