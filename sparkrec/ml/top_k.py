"""An estimator whose model gives lists, where the one that it wraps gives a score per row.

`history` has the distinct `user` and `item` of the training rows. For ALS it also has their `user_index` and
`item_index`, which differ from the ids where a pipeline has indexed them.
"""

from typing import TYPE_CHECKING, Any, NoReturn, cast

from pyspark.errors import AnalysisException, IllegalArgumentException
from pyspark.ml import Estimator, Model, Pipeline, PipelineModel, Transformer
from pyspark.ml.param import Params, TypeConverters
from pyspark.ml.recommendation import ALSModel
from pyspark.ml.util import DefaultParamsReader, MLReadable, MLWritable, MLWriter
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.config import limits
from sparkrec.config.values import as_switch, check_whole
from sparkrec.engine.errors import first_sentence
from sparkrec.engine.frames import aggregate, union
from sparkrec.engine.sql import identifier
from sparkrec.errors import ConfigError, InputError
from sparkrec.ml.params import (
    HELD_OUT,
    ITEM,
    ITEMS,
    RATING,
    STRENGTH,
    ParamsWriter,
    flattened,
    param,
    source_column,
    value_of,
    without_none,
)

if TYPE_CHECKING:
    from pyspark.ml._typing import ParamMap


_FIRST_BAND, _BAND_GROWTH = 64, 8


def _as_k(value: Any) -> int:
    check_whole("k", value, 1, limits.MAX_K)
    return int(value)


class _TopKParams(Params):
    k = param("k", "The length of each list.", _as_k)
    excludeSeen = param(
        "excludeSeen", "Whether a user's training items are left out.", lambda value: as_switch("excludeSeen", value)
    )
    userCol = param("userCol", "The column of user ids.", TypeConverters.toString)
    itemCol = param("itemCol", "The column of item ids.", TypeConverters.toString)
    ratingCol = param("ratingCol", "The column of ratings, or of implicit feedback strengths.", TypeConverters.toString)
    predictionCol = param("predictionCol", "The column in which the model gives its score.", TypeConverters.toString)


class TopK(Pipeline, _TopKParams):
    """Wraps an estimator, so that its model gives each user the top k of the whole catalogue.

    A grid can hold the params of the wrapped estimator. The catalogue is the items of the training rows.

    Args:
        estimator: ALS, a Pipeline that ends in it, or any estimator whose model scores rows of user and item.
        k: The length of each list.
        excludeSeen: Whether the items that a user has in the training rows are left out of the list.
        userCol, itemCol, ratingCol, predictionCol: By default those that the estimator names.

    >>> from pyspark.ml.recommendation import ALS
    >>> train = spark.sql("SELECT * FROM VALUES (1, 7, 1), (2, 7, 1), (2, 8, 1) AS t(user, item, rating)")
    >>> als = ALS(implicitPrefs=True, maxIter=1, numUserBlocks=1, numItemBlocks=1)
    >>> sparkrec.ml.TopK(als, k=2).fit(train).transform(spark.sql("SELECT 1 AS user")).first()["items"]
    [8]
    """

    # It is a Pipeline of one stage because PySpark saves a grid over inner params for no other kind of wrapper.

    def __init__(
        self,
        estimator: "Estimator[Any] | None" = None,
        k: int = 10,
        *,
        excludeSeen: bool = True,
        userCol: str | None = None,
        itemCol: str | None = None,
        ratingCol: str | None = None,
        predictionCol: str | None = None,
    ) -> None:
        super().__init__()
        if estimator is not None and not isinstance(estimator, Estimator):
            raise ConfigError(f"TopK wraps a pyspark.ml Estimator, such as ALS(), not {type(estimator).__name__}.")
        columns = without_none(userCol=userCol, itemCol=itemCol, ratingCol=ratingCol, predictionCol=predictionCol)
        self._set(stages=[] if estimator is None else [estimator], k=k, excludeSeen=excludeSeen, **columns)

    def getEstimator(self) -> "Estimator[Any]":
        if not self.getStages():
            raise ConfigError("This TopK has no estimator. Give one, as in TopK(ALS(), k=10).")
        return cast("Estimator[Any]", self.getStages()[0])

    def _fit(self, dataset: DataFrame) -> "TopKModel":  # type: ignore[override]
        user, item = self._id_column("user", dataset), self._id_column("item", dataset)
        fitted = self.getEstimator().fit(dataset)
        model = self._copyValues(TopKModel(fitted, _history(fitted, dataset, user, item)))
        implicit = value_of(flattened(self.getEstimator())[-1], "implicitPrefs") is True
        return model._set(
            userCol=user,
            itemCol=item,
            ratingCol=self._column("ratingCol") or self._column("labelCol") or RATING,
            predictionCol=self._column("predictionCol") or "prediction",
            implicitPrefs=implicit,
        )

    def _column(self, name: str) -> str | None:
        return cast(str | None, value_of(self, name)) or source_column(flattened(self.getEstimator()), name)

    def _id_column(self, role: str, dataset: DataFrame) -> str:
        named = self._column(f"{role}Col")
        for name in [named] if named else [f"{role}_id", role]:
            if _has(dataset, name):
                return name
        raise InputError(
            f"The training rows have no {role} column {named or f'{role}_id'!r}. The columns are "
            f"{', '.join(map(repr, dataset.columns))}. Name the right one: TopK(..., {role}Col=...)."
        )

    def write(self) -> MLWriter:
        return _TopKWriter(self)

    @classmethod
    def read(cls) -> "_TopKReader":  # type: ignore[override]
        return _TopKReader(cls)  # type: ignore[arg-type]

    @property
    def _to_java(self) -> NoReturn:
        # With this attribute, PySpark would save a TopK as the plain Pipeline that it is not.
        raise AttributeError("TopK has no counterpart in the JVM.")


class TopKModel(Model, _TopKParams, MLReadable["TopKModel"], MLWritable):
    """What `TopK.fit` returns. `model` is the wrapped estimator's model.

    `transform` gives a row per user, with the list in `items`. That is empty for a user who was not in the training
    rows. Where the given rows have items, they are gathered in `held_out`, which `Evaluator` takes for the truth.

    >>> [param.name for param in sparkrec.ml.TopKModel().params][:2]
    ['excludeSeen', 'implicitPrefs']
    """

    implicitPrefs = param("implicitPrefs", "Whether a rating is the strength of an event.", TypeConverters.toBoolean)

    def __init__(self, model: Transformer | None = None, history: DataFrame | None = None) -> None:
        super().__init__()
        # PySpark's reader makes an empty one, and then fills it.
        self.model, self._history = cast(Transformer, model), cast(DataFrame, history)

    def copy(self, extra: "ParamMap | None" = None) -> "TopKModel":
        copied = super().copy(extra)
        copied.model = self.model.copy(extra)
        return copied

    def _transform(self, dataset: DataFrame) -> DataFrame:
        user, k = self.getOrDefault(self.userCol), self.getOrDefault(self.k)
        if not _has(dataset, user):
            raise InputError(f"There is no user column {user!r}, only {', '.join(map(repr, dataset.columns))}.")
        users = self._by_user(dataset)
        listed = users.join(best_items(self._scores(users.select("user")), k), "user", "left")
        return listed.select(
            F.col("user").alias(user),
            F.coalesce("items", F.array()).alias(ITEMS, metadata={"k": k}),
            *users.columns[1:],
        )

    def _by_user(self, dataset: DataFrame) -> DataFrame:
        user, item, rating = (self.getOrDefault(name) for name in ("userCol", "itemCol", "ratingCol"))
        if not _has(dataset, item):
            return dataset.select(identifier(user)).toDF("user").distinct()
        fields = {ITEM: item}
        if _has(dataset, rating):
            fields[STRENGTH if self.getOrDefault(self.implicitPrefs) else RATING] = rating
        rows = dataset.select(*map(identifier, (user, *fields.values()))).toDF("user", *fields)
        return aggregate(rows, ["user"], f"collect_list(struct({', '.join(fields)})) AS {HELD_OUT}")

    def _scores(self, users: DataFrame) -> DataFrame:
        last, exclude_seen = flattened(self.model)[-1], self.getOrDefault(self.excludeSeen)
        if isinstance(last, ALSModel):
            scores = scores_of_als(last, self._history, users, self.getOrDefault(self.k), spare_seen=exclude_seen)
        else:
            columns = (self.getOrDefault(name) for name in ("userCol", "itemCol", "predictionCol"))
            scores = scores_of_all_pairs(self.model, self._history, users, *columns)
        return scores.join(self._history, ["user", "item"], "anti") if exclude_seen else scores

    def write(self) -> MLWriter:
        return _ModelWriter(self)

    @classmethod
    def read(cls) -> "_ModelReader":
        return _ModelReader(cls)  # type: ignore[arg-type]


def _has(dataset: DataFrame, column: str) -> bool:
    return column.lower() in map(str.lower, dataset.columns)


def _history(model: Transformer, train: DataFrame, user: str, item: str) -> DataFrame:
    *earlier, last = flattened(model)
    columns = {"user": user, "item": item}
    if isinstance(last, ALSModel):
        train = PipelineModel(cast(list[Transformer], earlier)).transform(train)
        columns |= {"user_index": last.getUserCol(), "item_index": last.getItemCol()}
    rows = train.select(*(F.col(identifier(column)).alias(name) for name, column in columns.items()))
    return rows.where("user IS NOT NULL AND item IS NOT NULL").distinct()


# What is wrapped is saved within a pipeline, which can load a stage of any class.


class _TopKWriter(ParamsWriter):
    def __init__(self, top_k: TopK) -> None:
        plain = top_k.copy()
        plain.clear(plain.stages)
        super().__init__(plain)
        self._stages = top_k.getStages()

    def saveImpl(self, path: str) -> None:
        super().saveImpl(path)
        Pipeline(stages=self._stages).write().session(self.sparkSession).save(f"{path}/estimator")


class _TopKReader(DefaultParamsReader[TopK]):
    def load(self, path: str) -> TopK:
        stages = Pipeline.read().session(self.sparkSession).load(f"{path}/estimator").getStages()
        return super().load(path)._set(stages=stages)


class _ModelWriter(ParamsWriter):
    def saveImpl(self, path: str) -> None:
        top_k = cast(TopKModel, self.instance)
        super().saveImpl(path)
        PipelineModel([top_k.model]).write().session(self.sparkSession).save(f"{path}/model")
        top_k._history.write.parquet(f"{path}/history")


class _ModelReader(DefaultParamsReader[TopKModel]):
    def load(self, path: str) -> TopKModel:
        top_k = super().load(path)
        [top_k.model] = PipelineModel.read().session(self.sparkSession).load(f"{path}/model").stages
        top_k._history = self.sparkSession.read.parquet(f"{path}/history")
        return top_k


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
