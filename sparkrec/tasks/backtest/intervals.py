"""Finds each pooled figure's folds, and widens its interval to allow for how they differ."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sparkrec.findings.backtest import Limited
from sparkrec.records import CUT, EVERYONE
from sparkrec.stats.estimates import Estimate
from sparkrec.stats.folds import Found, needs_more_folds, widened
from sparkrec.stats.groups import Group
from sparkrec.stats.measured import Compared, Measured

# It parts a cut from a segment's name. No column's name holds this character.
WITHIN = "\x1f"


@dataclass
class Folds:
    """`starts` has the start of each fold's window by the fold's name, in units of a window's length.

    A fold's own figures are the values of the segment `cut`. Those for another segment's values are in a segment
    whose name is the fold's, then `WITHIN`, then that segment's.

    `limited` gathers those of everyone's widened figures whose interval is the one over the folds.
    """

    starts: Mapping[str, float]
    limited: list[Limited] = field(default_factory=list)

    def widened(self, found: Sequence[Found]) -> list[Found]:
        """The pooled figures with their wider intervals, and each fold's own. A segment's folds are used up."""
        parts: dict[tuple[Group, str], dict[float, Found]] = defaultdict(dict)
        for each in found:
            fold, is_within, segment = each.group.segment.partition(WITHIN)
            if is_within:
                parts[each.group._replace(segment=segment), each.metric.name][self.starts[fold]] = each
            elif each.group.segment == CUT:
                pooled = each.group._replace(segment=EVERYONE, segment_value=EVERYONE)
                parts[pooled, each.metric.name][self.starts[each.group.segment_value]] = each
        shown = (each for each in found if WITHIN not in each.group.segment)
        wider = [widened(each, parts.get((each.group, each.metric.name), {})) for each in shown]
        self.limited.extend(
            Limited(model=each.group.model, metric=each.metric.name, k=each.group.k, of=_kind(each))
            for each in wider
            if each.group.segment == EVERYONE and needs_more_folds(_estimate(each))
        )
        return wider


def _kind(found: Measured | Compared) -> str:
    return "value" if isinstance(found, Measured) else "difference"


def _estimate(found: Measured | Compared) -> Estimate:
    return found.estimate if isinstance(found, Measured) else found.contrast.margin()
