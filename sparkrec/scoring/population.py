"""Who counts towards the means."""

from pyspark.sql import DataFrame

_HAS_TRUTH = "n_relevant > 0"


def count_everyone(hits: DataFrame) -> DataFrame:
    """Adds `counts`, which is true for the users with a relevant item."""
    return hits.selectExpr("*", f"{_HAS_TRUTH} AS counts")


def count_served(hits: DataFrame, models: int) -> DataFrame:
    lists = "count_if(position = 0 AND length > 0) OVER (PARTITION BY user)"
    return hits.selectExpr("*", f"{_HAS_TRUTH} AND {lists} = {models} AS counts")


def count_only(hits: DataFrame, users: DataFrame) -> DataFrame:
    listed = users.distinct().selectExpr("user", "true AS is_listed")
    marked = hits.join(listed.hint("merge"), "user", "left")
    return marked.selectExpr("*", f"{_HAS_TRUTH} AND is_listed IS NOT NULL AS counts").drop("is_listed")
