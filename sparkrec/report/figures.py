"""Numbers as people read them."""

from sparkrec.records import Record

MISSING = "n/a"
SIGNIFICANT = 0.05


def figure(value: float | None, sign: str = "") -> str:
    if value is None:
        return MISSING
    decimals = 4 if abs(value) < 10 else 2 if abs(value) < 1000 else 0
    return f"{value:{sign},.{decimals}f}"


def percent(value: float | None, sign: str = "", decimals: int = 1) -> str:
    return MISSING if value is None else f"{value:{sign},.{decimals}%}"


def with_margin(row: Record) -> str:
    """An interval that the metric's range has cut on one side still shows its full half-width."""
    if row["value"] is None or row["ci_low"] is None:
        return figure(row["value"])
    margin = max(row["value"] - row["ci_low"], row["ci_high"] - row["value"])
    return f"{figure(row['value'])} ±{figure(margin)}"


def lift_range(row: Record) -> str:
    if row["lift_ci_low"] is None:
        return percent(row["lift"], "+")
    return f"{percent(row['lift'], '+')} ({percent(row['lift_ci_low'], '+')} to {percent(row['lift_ci_high'], '+')})"


def p_value(value: float | None) -> str:
    return MISSING if value is None else "<0.001" if value < 0.001 else f"{value:.3f}"
