"""What a task's steps return."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from sparkrec.findings.findings import Findings

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from sparkrec.tasks.evaluate.inspection import TopLists


@dataclass(frozen=True)
class Outcome:
    """The findings, which are on the driver, and the per-user tables by name, which are not.

    There are `lists` where items were ranked, for `inspect`.
    """

    findings: Findings
    large_tables: Mapping[str, "DataFrame"] = field(default_factory=dict)
    lists: "TopLists | None" = None

    def __or__(self, other: "Outcome") -> "Outcome":
        """What two parts of one run found, together."""
        large = {**self.large_tables, **other.large_tables}
        return Outcome(self.findings | other.findings, large, self.lists or other.lists)
