"""Tries the user's own metrics on a few made-up lists, before any input is read."""

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from sparkrec.engine import sql
from sparkrec.engine.errors import first_sentence
from sparkrec.errors import ConfigError
from sparkrec.metrics.kinds import MeanMetric
from sparkrec.metrics.metric import PER_HIT_NAMES, PER_USER_NAMES, TOTAL
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.scoring.ranking import score_hits

# Each list's length, relevant items and hit positions: no list, no hit, a perfect list, and a late hit.
_LISTS = ((0, 1, ()), (3, 2, ()), (1, 1, (1,)), (3, 3, (1, 2, 3)), (3, 2, (3,)))


def try_own_metrics(spark: SparkSession, settings: Settings) -> None:
    for metric in (metric for metric in settings.of_kind(MeanMetric) if metric.is_own):
        if metric.per_hit:
            _check_expression(spark, metric, "per_hit", metric.per_hit, PER_HIT_NAMES)
        _check_expression(spark, metric, "per_user", metric.per_user, (TOTAL, *PER_USER_NAMES))
        try:
            score_hits(_hit_lists(spark), [metric], settings.k.all, ["user"], [], is_graded=False).collect()
        except Exception as error:  # What a failed task raises differs by the version of Spark.
            raise ConfigError(
                sql.refusal_in(str(error))
                or f"The metric {metric.name} fails on a list without a hit, or another small case: "
                f"{first_sentence(error)} For a division, write coalesce(try_divide(a, b), 0)."
            ) from None


def _check_expression(spark: SparkSession, metric: MeanMetric, part: str, formula: str, names: tuple[str, ...]) -> None:
    def plain(text: str) -> str:
        return text.replace(TOTAL, "`total of the hits`")

    row = spark.range(1).selectExpr(*(f"1 AS {plain(name)}" for name in names))
    try:
        # Spark takes no aggregate and no window in a filter, and nothing random in a sum.
        value = F.expr(plain(formula)).cast("double")
        _ = row.where(value > 0).select(F.sum(value), F.sum(F.expr(f"({plain(formula)}) + 0D"))).schema
    except PySparkException as error:
        raise ConfigError(
            f"The metric {metric.name}: {part} must be one Spark SQL expression for a number, which can use only "
            f"{', '.join(names)}. Spark says of {formula!r}: {first_sentence(error)}"
        ) from None


def _hit_lists(spark: SparkSession) -> DataFrame:
    rows = [
        f"struct({user} AS user, {length} AS length, {relevant} AS n_relevant, {sql.array(hits)} AS hit_positions)"
        for user, (length, relevant, hits) in enumerate(_LISTS)
    ]
    return spark.range(1, numPartitions=1).selectExpr(
        f"inline({sql.array(rows)})",
        "'model' AS model",
        "true AS counts",
        "CAST(NULL AS ARRAY<INT>) AS distinct_slots",
    )
