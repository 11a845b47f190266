"""What the `pyspark.ml` stages share: their params, saving them, and finding the columns that an estimator reads."""

from collections.abc import Callable, Sequence
from typing import Any

from pyspark.ml import Pipeline, PipelineModel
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


def flattened(stage: Params) -> list[Params]:
    """The stages of a pipeline and of those within it, in order. Anything else is its own only stage."""
    if isinstance(stage, Pipeline | PipelineModel):
        stages: Sequence[Params] = stage.getStages() if isinstance(stage, Pipeline) else stage.stages
        return [inner for each in stages for inner in flattened(each)]
    return [stage]


def value_of(stage: Params, name: str) -> object:
    return stage.getOrDefault(name) if stage.hasParam(name) and stage.isDefined(name) else None


def source_column(stages: Sequence[Params], name: str) -> str | None:
    """The column that the last stage's param `name` stands for, before any earlier stage has indexed it."""
    column = value_of(stages[-1], name)
    for stage in reversed(stages[:-1]):
        inputs, outputs = value_of(stage, "inputCols"), value_of(stage, "outputCols")
        if isinstance(inputs, list) and isinstance(outputs, list) and column in outputs:
            column = inputs[outputs.index(column)]
        elif column == value_of(stage, "outputCol"):
            column = value_of(stage, "inputCol") or column
    return str(column) if column else None
