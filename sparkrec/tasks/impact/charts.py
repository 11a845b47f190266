"""The charts of business effect."""

import math
from collections.abc import Sequence
from datetime import date, timedelta

from sparkrec.findings.findings import Findings
from sparkrec.records import distinct
from sparkrec.report.figures import ends, lift_of
from sparkrec.report.html.bars import BarRow, listed
from sparkrec.report.html.blocks import Block, note, term
from sparkrec.report.html.charts import DATES, Chart, Rows, intervals_along
from sparkrec.report.html.svg import Axis, Series, Style, interval_bars, line_chart
from sparkrec.tasks.impact.rows import IMPACT, ImpactRow, StoredCosts, settings_of
from sparkrec.tasks.impact.sentences import spoken

_NEUTRAL = Style("#222222", Style.nth(0).shape)


def lift_bars(rows: Sequence[ImpactRow]) -> list[Block]:
    """Of each measure's lift in each arm."""
    shown, arms = [row for row in rows if row["finding"] and row["lift"] is not None], distinct(rows, "variant")
    styles = [Style.nth(arms.index(row["variant"])) for row in shown]
    bars = (
        interval_bars(
            [
                (style, row["lift"] or 0, row["lift_ci_low"], row["lift_ci_high"])
                for style, row in zip(styles, shown, strict=True)
            ]
        )
        if shown
        else []
    )
    lines = [
        BarRow(
            spoken(row["measure"]) + (f" ({row['variant']})" if arms[1:] else ""),
            style,
            bar,
            lift_of(row),
            ends((row["lift_ci_low"], row["lift_ci_high"]), "+", is_share=True),
            str(row["finding"]),
        )
        for row, style, bar in zip(shown, styles, bars, strict=True)
    ]
    key = "Each measure's {} over the control. Lines are {}, and the upright line is no change."
    return [note(key, term("lift"), term("95% interval", "95% intervals")), listed(lines)] if lines else []


def share_charts(findings: Findings) -> list[Chart]:
    charts = []
    for measure, what in (("unit_share", "units"), ("revenue_share", "revenue")):
        periods = findings.rows(IMPACT, comparison="period", measure=measure)
        rows: Rows = [
            row | {"day": date.fromisoformat(row["variant"]).toordinal()} for row in periods if row["value"] is not None
        ]
        if len(rows) > 1:
            line = Series(
                what,
                _NEUTRAL,
                [(row["day"], row["value"]) for row in rows],
                intervals_along(rows, "day"),
                has_band=True,
            )
            up = Axis.of_shares(measure)
            charts.append(Chart(f"Share of {what} through recommendations", line_chart([line], DATES, up)))
    return charts


def counted_from(row: ImpactRow) -> date | None:
    """The day from which a row's break-even is counted."""
    on = row["break_even_date"]
    return on and on - timedelta(days=math.ceil(round(row["value"] or 0, 9)))


def payback_charts(findings: Findings, comparison: str) -> list[Chart]:
    even, costs = (
        findings.rows(IMPACT, comparison=comparison, measure="break_even_days"),
        settings_of(findings)["costs"],
    )
    return [_payback(findings, row, row["value"], costs) for row in even if row["value"] and costs]


def _payback(findings: Findings, row: ImpactRow, days_to_even: float, costs: StoredCosts) -> Chart:
    [extra] = findings.rows(IMPACT, measure="extra_revenue_per_day", variant=row["variant"])

    def profit(days: float, revenue: float) -> float:
        return float(days * (costs["margin"] * revenue - costs["per_day"]) - costs["setup"])

    days, low, high = (0, days_to_even, 2 * days_to_even), extra["ci_low"], extra["ci_high"]
    band = {} if low is None or high is None else {d: (profit(d, low), profit(d, high)) for d in days}
    line = Series(row["variant"], _NEUTRAL, [(d, profit(d, extra["value"] or 0)) for d in days], band, has_band=True)
    up = Axis("profit", lambda money: f"{money / 1000:,g}k" if abs(money) >= 1000 else f"{money:g}")
    start = counted_from(row)
    return Chart(
        f"Projected profit if every user got {row['variant']} from {start} on: "
        f"it would break even on {row['break_even_date']}",
        line_chart([line], Axis(f"days after {start}", where=lambda days: f"after {days:,.0f} days"), up),
    )
