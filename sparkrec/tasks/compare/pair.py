"""Two runs side by side: which of their models and figures belong together."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from sparkrec.findings.decisions import SUMMARY, SummaryRow
from sparkrec.findings.figure import Figure
from sparkrec.findings.findings import Findings
from sparkrec.records import EVERYONE
from sparkrec.store.load import RunData


class Both(NamedTuple):
    """A figure's rows of `summary` in the two runs, by segment and segment value."""

    earlier: dict[tuple[str, str], SummaryRow]
    later: dict[tuple[str, str], SummaryRow]

    @property
    def overall(self) -> tuple[SummaryRow, SummaryRow]:
        return self.earlier[EVERYONE, EVERYONE], self.later[EVERYONE, EVERYONE]

    @property
    def is_comparable(self) -> bool:
        return self.overall[0]["rules_id"] == self.overall[1]["rules_id"]


@dataclass(frozen=True)
class RunPair:
    earlier: RunData
    later: RunData

    @cached_property
    def models(self) -> dict[str, str]:
        """Each model's earlier name, by its later one.

        A model that is called after its file or its version has a new name in each run. So where each run has one
        model under test, and the other run lacks it, the two are taken for one.
        """
        old, new = self.earlier.findings, self.later.findings
        was, now = old.under_test, new.under_test
        is_renamed = len(was) == len(now) == 1 and was[0] not in new.models and now[0] not in old.models
        names = {name: name for name in old.models} | ({now[0]: was[0]} if is_renamed else {})
        return {name: names[name] for name in new.models if name in names}

    @property
    def has_same_rules(self) -> bool:
        """Whether the scoring rules are known to be the same. A metric of the user's own may still have changed."""
        old, new = (run.findings.settings.rules_id for run in (self.earlier, self.later))
        return old is not None and old == new

    @cached_property
    def figures(self) -> dict[Figure, Both]:
        """The figures that both runs have, in the later one's order."""
        old, new = _by_figure(self.earlier.findings), _by_figure(self.later.findings)
        found = {
            figure: Both(old[figure._replace(model=self.models[figure.model])], rows)
            for figure, rows in new.items()
            if figure.model in self.models
        }
        return {figure: both for figure, both in found.items() if all((EVERYONE, EVERYONE) in side for side in both)}


def _by_figure(findings: Findings) -> dict[Figure, dict[tuple[str, str], SummaryRow]]:
    found: dict[Figure, dict[tuple[str, str], SummaryRow]] = defaultdict(dict)
    for row in findings.rows(SUMMARY):
        found[Figure(row["model"], row["metric"], row["k"])][row["segment"], row["segment_value"]] = row
    return found


def weighs_requests(findings: Findings) -> bool:
    """Whether the run's means are over requests, and not over users."""
    return bool(findings.settings.has_requests) and findings.settings.average == "request"


def weight_of(row: SummaryRow, findings: Findings) -> int:
    """How many users or requests a mean is over."""
    return (weighs_requests(findings) and row["requests"]) or row["users"]
