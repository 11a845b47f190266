"""Splits a change by segment: a shift in the mix of users, and a change within each value. It needs only summaries."""

import math
from collections.abc import Mapping

from sparkrec.findings.backtest import BACKTEST
from sparkrec.findings.decisions import SummaryRow
from sparkrec.findings.figure import Figure
from sparkrec.findings.findings import Findings
from sparkrec.metrics.kinds import MeanMetric
from sparkrec.records import CUT, EVERYONE
from sparkrec.tasks.compare.pair import RunPair, weight_of
from sparkrec.tasks.compare.rows import SegmentRow, moved

# A segment value's share of the users, and its mean.
_Shares = dict[str, tuple[float, float]]


def split_by_segment(pair: RunPair, figure: Figure) -> list[SegmentRow]:
    """A row for each value of each segment that both runs have. Within a segment, those that moved most come first.

    `mix` and `within` add up to the change over one segment's values. They are None where the figure is no weighted
    mean of those values, as RMSE is not.
    """
    both, rows = pair.figures[figure], []
    start, end = (row["value"] for row in both.overall)
    if start is None or end is None:
        return []
    known = {segment for segment, _ in both.earlier} - {EVERYONE}
    cuts = [{value for segment, value in side if segment == CUT} for side in (both.earlier, both.later)]
    if BACKTEST in pair.later.findings.config and cuts[0] != cuts[1]:
        # A backtest's cuts move every night, which is no shift among its users.
        known.discard(CUT)
    for segment in dict.fromkeys(segment for segment, _ in both.later if segment in known):
        old = _shares(both.earlier, segment, pair.earlier.findings)
        new = _shares(both.later, segment, pair.later.findings)
        is_mean = isinstance(pair.later.findings.metric(figure.metric), MeanMetric)
        centre = (start + end) / 2 if is_mean and _adds_up(old, start) and _adds_up(new, end) else None
        rows += sorted((_row(figure, segment, value, old, new, centre) for value in old | new), key=moved, reverse=True)
    return rows


def _shares(rows: Mapping[tuple[str, str], SummaryRow], segment: str, findings: Findings) -> _Shares:
    everyone = weight_of(rows[EVERYONE, EVERYONE], findings)
    return {
        value: (weight_of(row, findings) / everyone, row["value"])
        for (name, value), row in rows.items()
        if name == segment and row["value"] is not None
    }


def _adds_up(shares: _Shares, overall: float) -> bool:
    """It does not where a user is in several of a segment's values, or rows have been deleted."""
    mean = sum(share * value for share, value in shares.values())
    return math.isclose(sum(share for share, _ in shares.values()), 1) and math.isclose(mean, overall, abs_tol=1e-9)


def _row(figure: Figure, segment: str, value: str, old: _Shares, new: _Shares, centre: float | None) -> SegmentRow:
    """Kitagawa's split. A value that only one run has is all mix.

    The mix is taken from the `centre` of the two overall means, so a value that grows counts as a loss if it is below
    the average.
    """
    was_share, was = old.get(value) or (0.0, new[value][1])
    now_share, now = new.get(value) or (0.0, was)
    return SegmentRow(
        model=figure.model,
        metric=figure.metric,
        k=figure.k,
        segment=segment,
        segment_value=value,
        earlier=was if value in old else None,
        later=now if value in new else None,
        earlier_share=was_share,
        later_share=now_share,
        mix=None if centre is None else (now_share - was_share) * ((was + now) / 2 - centre),
        within=None if centre is None else (now - was) * (was_share + now_share) / 2,
    )
