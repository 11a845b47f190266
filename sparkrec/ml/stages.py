"""Finds out which columns an estimator reads, also where a pipeline indexes them first."""

from collections.abc import Sequence

from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.param import Params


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
