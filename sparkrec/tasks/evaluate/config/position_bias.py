"""The setting `position_bias`: the chance that each slot of a list is looked at."""

import math
from dataclasses import dataclass
from typing import Any

from sparkrec.config.cutoffs import WHOLE_LIST
from sparkrec.config.kinds import optional
from sparkrec.config.options import Kind
from sparkrec.config.values import as_list
from sparkrec.errors import ConfigError
from sparkrec.findings.findings import Findings
from sparkrec.findings.position_bias import POSITION_BIAS

RECIPROCAL = "1/position"


@dataclass(frozen=True)
class PositionBias:
    """`chances` go from the first slot on, and a slot past them has 0. Without them, the bias is 1 / position."""

    chances: tuple[float, ...] | None = None

    @property
    def slots(self) -> int:
        """How far down a list anyone looks."""
        return WHOLE_LIST if self.chances is None else max(n for n, chance in enumerate(self.chances, 1) if chance)

    def __str__(self) -> str:
        """As a flag or a job file would have it."""
        return RECIPROCAL if self.chances is None else ",".join(map(repr, self.chances))


def _parse(option: str, given: Any) -> PositionBias:
    is_result = isinstance(getattr(given, "findings", None), Findings)
    values = _estimated(option, given.findings) if is_result else as_list(given)
    if ["".join(str(value).split()) for value in values] == [RECIPROCAL]:
        return PositionBias()
    try:
        chances = tuple(map(float, values))
    except (TypeError, ValueError):
        chances = ()
    if not chances or not chances[0] or not all(0 <= chance < math.inf for chance in chances):
        raise ConfigError(
            f"{option} must be {RECIPROCAL!r}, or the chance that each slot is looked at, such as [1, 0.6, 0.4]: "
            f"numbers from 0 up, of which the first is above 0. It cannot be {given!r}."
        )
    return PositionBias(chances)


def _estimated(option: str, findings: Findings) -> list[float]:
    found = {row["position"]: row["value"] for row in findings.rows(POSITION_BIAS)}
    if not found:
        raise ConfigError(f"{option} is a result without that table. Give the one that sparkrec.position_bias returns.")
    return [found.get(position, 0.0) for position in range(1, max(found) + 1)]


BIAS = Kind(optional(_parse), list[str], f"1,0.6,...|{RECIPROCAL}", store=lambda bias: bias and str(bias))
