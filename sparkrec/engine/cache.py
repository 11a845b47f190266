"""Caches frames. Where a platform refuses that, it checks that the sources do not change during a run.

Spark reads a source again whenever a frame is not cached: where caching is refused, where the cache is lost, or where
the session has written to the source. Tables that were computed before and after would then disagree.
"""

import logging
import uuid
from collections.abc import Callable
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType

from sparkrec.engine import sql
from sparkrec.engine.settings import FOR_GENERATED_CODE, is_outdated, with_defaults
from sparkrec.errors import ConfigError, InputError

log = logging.getLogger(__name__)

_MAY_REPARTITION = "spark.sql.optimizer.canChangeCachedPlanOutputPartitioning"

_CHANGED = "A source has changed since the evaluation began, or gives other rows each time it is read: "
# Spark plans a kept frame in a copy of the session, so these need to hold only while it is being kept.
_WHILE_KEEPING = {
    # Without it a kept frame has all 200 shuffle partitions however few its rows, and each later query as many tasks.
    _MAY_REPARTITION: "true",
    # The kept rows are few and read soon, so compressing them costs more than it saves.
    "spark.sql.inMemoryColumnarStorage.compressed": "false",
    **FOR_GENERATED_CODE,
}


class Cache:
    """Where a platform refuses caching, each step reads the inputs again. Unless they are pinned, the frames
    are then fingerprinted, so that a source that changes in between cannot leave tables that disagree."""

    def __init__(self, are_inputs_pinned: Callable[[], bool] = lambda: False) -> None:
        self._are_inputs_pinned = are_inputs_pinned
        self._is_released = False
        self._kept: list[DataFrame] = []
        self._watched: list[tuple[DataFrame, Unchanged]] = []

    def __enter__(self) -> "Cache":
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        """Work that succeeds hands its frames on to its result."""
        if failure:
            self.release()

    def keep(self, frame: DataFrame, *, is_derived: bool = False) -> DataFrame:
        """`is_derived` says that the frame reads only other kept frames."""
        # Spark matches cached frames by plan. Unmarked, a file rewritten since an earlier evaluation
        # would get that evaluation's rows. The optimiser drops the mark, so compiled code is still shared.
        marked = frame.where(f"'{uuid.uuid4().hex}' IS NOT NULL")
        # On Spark 3.5.0 this is on by default, and can give wrong joins (SPARK-45592).
        safety = {_MAY_REPARTITION: "false"} if is_outdated(frame.sparkSession.version) else {}
        try:
            with with_defaults(frame.sparkSession, _WHILE_KEEPING | safety):
                self._kept.append(marked.persist())
        except Exception as refusal:  # Each platform refuses with an exception of its own.
            log.debug("Caching is refused: %s", refusal)
            if not (is_derived or self._are_inputs_pinned()):
                self._watched.append(_watch(frame))
        return marked

    def check_unchanged(self) -> None:
        if self._is_released:
            raise ConfigError("This result has been released, and its sources may have changed. Save it first.")
        for fingerprint, unchanged in self._watched:
            unchanged.check(fingerprint)

    def release(self) -> None:
        self._is_released = self._is_released or bool(self._kept)
        while self._kept:
            self._kept.pop().unpersist()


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


def _watch(frame: DataFrame) -> tuple[DataFrame, Unchanged]:
    """The query for the frame's fingerprint, and the test that this is still what it is now."""
    # The order within a gathered array is not fixed.
    values = [f"sort_array({f.name})" if isinstance(f.dataType, ArrayType) else f.name for f in frame.schema]
    fingerprint = frame.selectExpr(f"coalesce(string(sum(decimal(hash({', '.join(values)})))), '') AS fingerprint")
    differs = sql.text("this platform refuses caching, and the rows are no longer those that were first read")
    return fingerprint, Unchanged(f"fingerprint = {sql.text(fingerprint.collect()[0][0])}", differs)


_REMEDY = (
    ". Evaluate again and save before the source changes, or give Delta tables by name or path, which are read at "
    "one version."
)
