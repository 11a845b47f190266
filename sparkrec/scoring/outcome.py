from dataclasses import dataclass, field

from pyspark.sql import DataFrame

from sparkrec.analysis.comparisons import Pair
from sparkrec.findings.diagnostics import Diagnostics
from sparkrec.records import Record


@dataclass
class Outcome:
    """What the families of metrics have found so far. Each adds its own."""

    diagnostics: Diagnostics
    per_user: list[DataFrame] = field(default_factory=list)
    summary: list[Record] = field(default_factory=list)
    distributions: list[Record] = field(default_factory=list)
    curves: list[Record] = field(default_factory=list)
    pairs: list[Pair] = field(default_factory=list)
    overlaps: dict[tuple[object, ...], float] = field(default_factory=dict)
