"""Numbers as people read them."""

from collections.abc import Sequence
from typing import TypedDict

from sparkrec.digits import NO_INTERVAL, Interval, written
from sparkrec.findings.rows import ComparisonRow, SummaryRow

MISSING = "n/a"
SIGNIFICANT = 0.05


class Lift(TypedDict):
    """The columns that any row with a lift has."""

    lift: float | None
    lift_ci_low: float | None
    lift_ci_high: float | None


class WithInterval(TypedDict):
    """The columns that any row with an interval has."""

    ci_low: float | None
    ci_high: float | None


def interval_of(row: WithInterval) -> Interval:
    return row["ci_low"], row["ci_high"]


def figure(value: float | None, sign: str = "", within: Interval = NO_INTERVAL, *, is_share: bool = False) -> str:
    """With the digits that the interval supports, if it is `within` one."""
    return MISSING if value is None else written(value, within, sign=sign, is_share=is_share)


def percent(value: float | None, sign: str = "", decimals: int = 1) -> str:
    """For a share without an interval. One that is not quite 0% or 100% is never shown as that."""
    if value is None:
        return MISSING
    return written(value, sign=sign, is_share=True, decimals=decimals, apart_from=1 if 0.5 < value < 1 else 0)


def ends(interval: Interval, sign: str = "", *, is_share: bool = False) -> str:
    """Such as "+0.3% to +42%", or nothing without an interval. It is plain on which side of 0 each end lies."""
    if interval[0] is None or interval[1] is None:
        return ""
    return " to ".join(written(end or 0, interval, sign=sign, is_share=is_share, apart_from=0) for end in interval)


def with_ends(value: float | None, interval: Interval, sign: str = "", *, is_share: bool = False) -> str:
    shown, both = figure(value, sign, interval, is_share=is_share), ends(interval, sign, is_share=is_share)
    return f"{shown} ({both})" if both and value is not None else shown


def value_of(row: SummaryRow) -> str:
    return figure(row["value"], within=interval_of(row))


def with_margin(row: SummaryRow) -> str:
    return _plus_or_minus(row["value"], interval_of(row))


def difference_with_margin(row: ComparisonRow) -> str:
    return _plus_or_minus(row["difference"], interval_of(row), "+")


def _plus_or_minus(value: float | None, interval: Interval, sign: str = "") -> str:
    """The value and its interval: with a ± where that is true to it, and else with both ends."""
    low, high = interval
    if value is None or low is None or high is None:
        return figure(value, sign)
    shorter, longer = sorted((value - low, high - value))
    if shorter < 0.9 * longer:
        return with_ends(value, interval, sign)
    return f"{figure(value, sign, interval)} ±{figure(longer, within=interval)}"


def difference_of(row: ComparisonRow) -> str:
    return figure(row["difference"], "+", interval_of(row))


def lift_of(row: Lift) -> str:
    return figure(row["lift"], "+", (row["lift_ci_low"], row["lift_ci_high"]), is_share=True)


def lift_range(row: Lift) -> str:
    return with_ends(row["lift"], (row["lift_ci_low"], row["lift_ci_high"]), "+", is_share=True)


def change_range(row: ComparisonRow) -> str:
    """The lift with its interval, or the difference where there is no lift."""
    return lift_range(row) if row["lift"] is not None else with_ends(row["difference"], interval_of(row), "+")


def p_value(value: float | None) -> str:
    return MISSING if value is None else "<0.001" if value < 0.001 else f"{value:.3f}"


def in_words(names: Sequence[str]) -> str:
    """Such as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
