"""What the estimator, its model and the evaluator share: declaring params, and saving them."""

from collections.abc import Callable
from typing import Any

from pyspark.ml.param import Param, Params
from pyspark.ml.util import DefaultParamsWriter
from pyspark.sql.utils import is_remote

# The columns that `TopKModel` writes and `Evaluator` reads, beside the user's.
ITEMS, HELD_OUT = "items", "held_out"
# The fields of a held-out row. An explicit model's rows have a rating, and an implicit one's a strength.
ITEM, RATING, STRENGTH = "item", "rating", "strength"


def param(name: str, meaning: str, convert: Callable[[Any], Any]) -> "Param[Any]":
    return Param(Params._dummy(), name, meaning, convert)


def without_none(**values: object) -> dict[str, object]:
    return {name: value for name, value in values.items() if value is not None}


class ParamsWriter(DefaultParamsWriter):
    """PySpark's writer of params, but one that can also overwrite over Spark Connect."""

    def _handleOverwrite(self, path: str) -> None:
        if is_remote():
            from pyspark.ml.connect.readwrite import RemoteMLWriter

            RemoteMLWriter.handleOverwrite(path, True)
        else:
            super()._handleOverwrite(path)
