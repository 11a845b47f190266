"""Numbers as people read them."""

from collections.abc import Sequence
from typing import TypedDict

from sparkrec.findings.decisions import ComparisonRow, SummaryRow

MISSING = "n/a"
SIGNIFICANT = 0.05


class Lift(TypedDict):
    """The columns that any row with a lift has."""

    lift: float | None
    lift_ci_low: float | None
    lift_ci_high: float | None


def figure(value: float | None, sign: str = "") -> str:
    if value is None:
        return MISSING
    decimals = 4 if abs(value) < 10 else 2 if abs(value) < 1000 else 0
    return f"{value:{sign},.{decimals}f}"


def percent(value: float | None, sign: str = "", decimals: int = 1) -> str:
    return MISSING if value is None else f"{value:{sign},.{decimals}%}"


def with_margin(row: SummaryRow) -> str:
    """The value and its interval: with a ± where that is true to it, and else with both ends."""
    value, low, high = row["value"], row["ci_low"], row["ci_high"]
    if value is None or low is None or high is None:
        return figure(value)
    shorter, longer = sorted((value - low, high - value))
    if shorter < 0.9 * longer:
        return f"{figure(value)} ({figure(low)} to {figure(high)})"
    return f"{figure(value)} ±{figure(longer)}"


def sample_size(row: SummaryRow | ComparisonRow) -> str:
    """What a figure is over, such as "600 pairs of 60 users". An older run has only the users."""
    users = f"{row['users']:,} user{'s' * (row['users'] != 1)}"
    for count, thing in ((row.get("pairs"), "pair"), (row.get("requests"), "request")):
        if count is not None:
            return f"{count:,} {thing}{'s' * (count != 1)} of {users}"
    return users


def lift_range(row: Lift) -> str:
    if row["lift_ci_low"] is None:
        return percent(row["lift"], "+")
    return f"{percent(row['lift'], '+')} ({percent(row['lift_ci_low'], '+')} to {percent(row['lift_ci_high'], '+')})"


def p_value(value: float | None) -> str:
    return MISSING if value is None else "<0.001" if value < 0.001 else f"{value:.3f}"


def in_words(names: Sequence[str]) -> str:
    """Such as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
