"""What `compare` returns."""

from collections.abc import Iterable, Mapping
from itertools import chain

from pyspark.sql import DataFrame, SparkSession

from sparkrec.engine.frames import to_frame
from sparkrec.findings.difference import Difference
from sparkrec.findings.table import columns_of
from sparkrec.report.render import Shown
from sparkrec.report.section import Section
from sparkrec.tasks.compare.rows import ChangeRow, Explanation, PartRow, SegmentRow, SizePart
from sparkrec.tasks.compare.sections import change_sections


class Change(Shown):
    """How the scores moved between two runs, and why. It prints as tables, with its `sentence` first.

    >>> truth = spark.sql("SELECT 1 AS user_id, 8 AS item_id")
    >>> lists = [spark.sql(f"SELECT 1 AS user_id, array({items}) AS items") for items in ("8, 7", "7, 8")]
    >>> change = sparkrec.compare(*(sparkrec.evaluate(each, truth, metrics="mrr") for each in lists))
    >>> change.parts.where("cause = 'same_service'").first().contribution
    -0.5
    """

    def __init__(self, spark: SparkSession, explanation: Explanation) -> None:
        self._spark, self.explanation = spark, explanation

    @property
    def sentence(self) -> str:
        """How the headline figure moved, and the largest cause, unless chance alone could explain it."""
        return self.explanation.sentence

    @property
    def is_comparable(self) -> bool:
        """Whether both runs were scored by the same rules."""
        return self.explanation.is_comparable

    @property
    def summary(self) -> DataFrame:
        """A row per model, metric and k: both values, and the paired change of the users in both runs."""
        return self._frame(ChangeRow, self.explanation.summary.values())

    @property
    def parts(self) -> DataFrame:
        """A row per model, metric, k and `cause`. A figure's five contributions add up to its change."""
        return self._frame(PartRow, chain(*self.explanation.parts.values()))

    @property
    def sizes(self) -> list[SizePart]:
        """What a change in the truth's size or in the lists' length can explain of the headline figure's change."""
        return self.explanation.sizes

    @property
    def segments(self) -> DataFrame:
        """A row per figure and segment value. Over one segment, `mix` and `within` add up to the change."""
        return self._frame(SegmentRow, chain(*self.explanation.segments.values()))

    @property
    def differences(self) -> list[Difference]:
        """What else changed: rules, settings, inputs and their versions, and diagnostics."""
        return self.explanation.differences

    @property
    def missing(self) -> list[str]:
        """What could not be worked out, and why."""
        return self.explanation.missing

    def sections(self) -> list[Section]:
        return change_sections(self.explanation)

    def _frame(self, row: type, rows: Iterable[Mapping[str, object]]) -> DataFrame:
        return to_frame(self._spark, list(rows), {name: column.sql_type for name, column in columns_of(row).items()})
