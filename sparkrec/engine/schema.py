"""States the columns of a frame that one step hands to another."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from pyspark.sql import DataFrame

from sparkrec.engine.frames import aggregate


@dataclass(frozen=True)
class Schema:
    """What a frame has `a_row_per`, and the meaning of each of its columns. Only some frames have the `optional` ones.

    The step that makes the frame ends with `select` or `aggregate`, so that no other column leaves it. Neither asks
    Spark which columns there are, since over Spark Connect that takes a call to the server.
    """

    a_row_per: str
    columns: Mapping[str, str]
    optional: Mapping[str, str] = field(default_factory=dict)

    def adding(self, columns: Mapping[str, str], optional: Mapping[str, str] | None = None) -> "Schema":
        return Schema(self.a_row_per, {**self.columns, **columns}, {**self.optional, **(optional or {})})

    def select(self, frame: DataFrame, /, *names: str, further: Iterable[str] = (), **values: str) -> DataFrame:
        """The frame with just these columns: the required ones, and the optional ones that are named here.

        `values` has SQL for the columns that the frame lacks. `further` is SQL for columns whose names depend on the
        job, such as one for each metric.
        """
        stated = (f"{values[name]} AS {name}" if name in values else name for name in self._with(*names, *values))
        return frame.selectExpr(*stated, *further)

    def aggregate(self, frame: DataFrame, /, *keys: str, **values: str) -> DataFrame:
        """The frame grouped by some of the columns. `values` has an aggregate for each of the others."""
        others = (name for name in self._with(*keys, *values) if name not in keys)
        return aggregate(frame, keys, *(f"{values[name]} AS {name}" for name in others))

    def _with(self, *names: str) -> list[str]:
        if unknown := [name for name in names if name not in self.columns and name not in self.optional]:
            raise KeyError(f"A frame with a row per {self.a_row_per} has no column {unknown[0]!r}.")
        return [*self.columns, *(name for name in self.optional if name in names)]
