"""One of sparkrec's metrics, as `pyspark.ml` tuning takes it."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, cast

from pyspark.ml import evaluation
from pyspark.ml.param import TypeConverters
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable, MLWriter
from pyspark.sql import DataFrame

from sparkrec.api.calls import evaluate
from sparkrec.config.columns import fold_name
from sparkrec.config.values import Cutoffs, check_number
from sparkrec.engine.cache import Cache
from sparkrec.engine.sql import identifier
from sparkrec.errors import ConfigError, InputError
from sparkrec.findings.plain import plain_figure_name
from sparkrec.metrics.kinds import Basis, Definition, Metric
from sparkrec.metrics.registry import ALL, find_metric
from sparkrec.ml.params import HELD_OUT, ITEM, ITEMS, RATING, STRENGTH, ParamsWriter, param, value_of, without_none


def _as_metric(value: object) -> object:
    """A name, or the fields of a metric of the user's own, since a saved param must be JSON."""
    if isinstance(value, Metric | Mapping):
        return asdict(value if isinstance(value, Metric) else Metric(**value))
    name, has_k, k = (part.strip() for part in str(value).lower().partition("@"))
    metric = find_metric(name)
    if metric.needs:
        raise ConfigError(
            f"The metric {name} needs more than the validation rows, which are all that an Evaluator gets. "
            "Tune on another, such as ndcg@10."
        )
    if has_k and not metric.has_cutoff:
        raise ConfigError(f"The metric {name} has no cut-off. Write it without @{k}.")
    if has_k and len(Cutoffs.parse(k).all) > 1:
        raise ConfigError(f"An Evaluator gives one number, so its metric has one k, as in {name}@10.")
    return name + has_k + k


def _as_threshold(value: Any) -> float:
    check_number("threshold", value)
    return float(value)


class Evaluator(evaluation.Evaluator, DefaultParamsReadable["Evaluator"], DefaultParamsWritable):
    """Scores a model for `CrossValidator` and `TrainValidationSplit`.

    A ranking metric takes the lists of a `TopK`. A metric of predicted ratings or scores, such as rmse or auc,
    takes the predictions of the estimator itself.

    Args:
        metric: A name such as "ndcg@10" or "rmse", or a `sparkrec.Metric`. Without a k, it has that of the lists.
        threshold: The lowest rating that counts as relevant.
        userCol, ratingCol, predictionCol: The columns of predictions, if not `user_id` or `user`, `rating` or
            `label`, and `prediction`. The lists of a `TopK` need no names.

    >>> predictions = spark.sql("SELECT 1 AS user, 4.0 AS rating, 3.5 AS prediction")
    >>> sparkrec.ml.Evaluator("rmse").evaluate(predictions)
    0.5
    """

    metric = param("metric", "The metric, such as ndcg@10.", _as_metric)
    threshold = param("threshold", "The lowest rating that counts as relevant.", _as_threshold)
    userCol = param("userCol", "The column of user ids.", TypeConverters.toString)
    ratingCol = param("ratingCol", "The column of ratings or labels.", TypeConverters.toString)
    predictionCol = param("predictionCol", "The column of predictions.", TypeConverters.toString)

    def __init__(
        self,
        metric: str | Metric = "ndcg@10",
        *,
        threshold: float | None = None,
        userCol: str | None = None,
        ratingCol: str | None = None,
        predictionCol: str | None = None,
    ) -> None:
        super().__init__()
        given = without_none(threshold=threshold, userCol=userCol, ratingCol=ratingCol, predictionCol=predictionCol)
        self._set(metric=_as_metric(metric), **given)

    def getMetricName(self) -> str:
        """The name under which MLflow's autologging records the score, such as ndcg_at_10."""
        name, (_, k) = self._definition().name, self._asked()
        return plain_figure_name(f"{name}@{k}" if k else name)

    def isLargerBetter(self) -> bool:
        return not self._definition().lower_is_better

    def write(self) -> MLWriter:
        return ParamsWriter(self)

    def _asked(self) -> tuple[str | Metric, str]:
        """The metric as `evaluate` takes it, and its k, which may be empty."""
        metric = self.getOrDefault(self.metric)
        return (Metric(**metric), "") if isinstance(metric, dict) else metric.partition("@")[::2]

    def _definition(self) -> Definition:
        metric, _ = self._asked()
        return metric.definition() if isinstance(metric, Metric) else find_metric(metric)

    def _evaluate(self, dataset: DataFrame) -> float:
        metric, has_lists = self._definition(), {ITEMS, HELD_OUT} <= set(dataset.columns)
        if metric.reads_lists and not has_lists:
            raise InputError(
                f"{metric.name} needs each user's top k of the whole catalogue, beside the held-out items. Ranking "
                "only the held-out pairs gives a score that is far too high, and picks the wrong model. Wrap the "
                "estimator, as in sparkrec.ml.TopK(als, k=10), and give its model rows that have users and items."
            )
        if has_lists and not metric.reads_lists:
            raise InputError(
                f"{metric.name} needs a prediction for each held-out pair, and these are the lists of a TopK. "
                "Tune the estimator itself, without TopK."
            )
        value = self._score_lists(dataset) if has_lists else self._score_predictions(dataset)
        if math.isnan(value):
            # Tuning would take NaN for the best value of all.
            raise InputError(f"{metric.name} is undefined on these validation rows. Tune on another metric.")
        return value

    def _score_lists(self, dataset: DataFrame) -> float:
        user = identifier(self._column(dataset, "userCol", dataset.columns[0]))
        k, cache = self._cutoff(dataset), Cache()
        try:
            users = cache.keep(dataset.selectExpr(f"{user} AS user_id", ITEMS, HELD_OUT))
            held_out = users.selectExpr("user_id", f"inline({HELD_OUT})")
            truth = held_out.selectExpr("user_id", f"{ITEM} AS item_id", f"{self._relevance(held_out)} AS relevance")
            # Cold users score 0, also in a fold that has no others, which `evaluate` would take for a mistake.
            if not isinstance(self._asked()[0], Metric) and users.selectExpr(f"max(size({ITEMS})) = 0").collect()[0][0]:
                return 0.0
            return self._score(users.select("user_id", ITEMS), truth, k)
        finally:
            cache.release()

    def _cutoff(self, dataset: DataFrame) -> int | str:
        (_, k), length = self._asked(), (dataset.schema[ITEMS].metadata or {}).get("k")
        if length and k not in ("", ALL) and int(k) > length:
            raise ConfigError(f"The metric looks at the top {k}, but the lists end at {length}. Give TopK k={k}.")
        return k or length or 10

    def _relevance(self, held_out: DataFrame) -> str:
        graded = next((name for name in (RATING, STRENGTH) if name in held_out.columns), None)
        if value_of(self, "threshold") is not None:
            if graded is None:
                raise InputError("A threshold needs ratings. Name their column: TopK(..., ratingCol=...).")
            return graded
        if graded == RATING:
            facts = f"min({RATING})", f"max({RATING})", f"bool_and({RATING} IN (0, 1))"
            lowest, highest, are_binary = held_out.selectExpr(*facts).collect()[0]
            if lowest != highest and not are_binary:
                raise InputError(
                    f"The ratings go from {lowest} to {highest}, but nothing says which are relevant, and a bad "
                    "rating should not count as a hit. Give the lowest relevant one, as in Evaluator(..., "
                    f"threshold={4 if lowest < 4 <= highest else highest}). If they count events, give ALS "
                    "implicitPrefs=True."
                )
        return f"double({graded} > 0)" if graded else "1D"

    def _score_predictions(self, dataset: DataFrame) -> float:
        label = self._column(dataset, "ratingCol", "rating", "label")
        # Under the name of a rating, `evaluate` asks for a threshold before it calls any pair relevant.
        truth = f"{identifier(label)} AS {'label' if fold_name(label) == 'label' else 'rating'}"
        prediction = identifier(self._column(dataset, "predictionCol", "prediction"))
        # Only a mean over users needs to know them. For the rest, any value that spreads the rows will do.
        is_pooled = self._definition().basis is Basis.RATINGS or not self._definition().has_segments
        user = f"hash({prediction})" if is_pooled else identifier(self._column(dataset, "userCol", "user_id", "user"))
        return self._score(dataset.selectExpr(f"{user} AS user_id", truth, f"{prediction} AS score"))

    def _score(self, given: DataFrame, truth: DataFrame | None = None, k: int | str = 10) -> float:
        metrics, threshold = [self._asked()[0]], cast(float | None, value_of(self, "threshold"))
        # Both sides have their ids from the same columns, so ids that only look alike are meant so.
        with evaluate(given, truth, k=k, metrics=metrics, threshold=threshold, trust_ids=True) as result:
            return result.value(self._definition().name)

    def _column(self, dataset: DataFrame, name: str, *usual: str) -> str:
        chosen = value_of(self, name)
        wanted = [str(chosen)] if chosen else usual
        for column in (column for each in wanted for column in dataset.columns if fold_name(column) == fold_name(each)):
            return column
        raise InputError(
            f"The predictions have no column {wanted[0]!r}. The columns are {', '.join(map(repr, dataset.columns))}. "
            f"Name the right one: Evaluator(..., {name}=...)."
        )
