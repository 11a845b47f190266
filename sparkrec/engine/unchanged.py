"""The check that the sources still give what they gave when they were evaluated.

Spark reads a source again whenever a frame is not cached: where caching is refused, where the cache is lost, or where
the session has written to the source. Tables that were computed before and after would then disagree.
"""

from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.engine import sql
from sparkrec.errors import InputError

_CHANGED = "A source has changed since the evaluation began, or gives other rows each time it is read: "
_REMEDY = (
    ". Evaluate again and save before the source changes, or give Delta tables by name or path, which are read at "
    "one version."
)


@dataclass(frozen=True)
class Unchanged:
    """A test of rows that hold what the sources give now, beside what was noted of them before.

    Both attributes are SQL on such a row: whether it `is_same`, and the text that tells the user what `differs`.
    """

    is_same: str
    differs: str

    def check(self, compared: DataFrame) -> None:
        """Tests the rows now."""
        if differs := self._first_difference(compared).collect()[0][0]:
            raise InputError(_CHANGED + differs + _REMEDY)

    def guard_sql(self, value: str) -> str:
        """`value` in a row that passes. Any other row stops the query, which takes no pass of its own."""
        return f"if({self.is_same}, {value}, {sql.refuse(_CHANGED, self.differs, _REMEDY)})"

    def guard(self, frame: DataFrame, compared: DataFrame) -> DataFrame:
        """The same `frame`, but each query that reads it tests the `compared` rows again."""
        passes = Unchanged("differs IS NULL", "differs").guard_sql("true")
        return frame.crossJoin(F.broadcast(self._first_difference(compared).where(passes).select()))

    def _first_difference(self, compared: DataFrame) -> DataFrame:
        return compared.selectExpr(f"min(if({self.is_same}, NULL, {self.differs})) AS differs")
