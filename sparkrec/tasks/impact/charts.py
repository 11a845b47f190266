"""The charts of business effect."""

from datetime import date

from sparkrec.findings.findings import Findings
from sparkrec.report.html.charts import DATES, Chart, Rows, band_of
from sparkrec.report.html.svg import Axis, Series, Style, line_chart
from sparkrec.tasks.impact.rows import IMPACT, ImpactRow, StoredCosts, settings_of

_NEUTRAL = Style("#222222", Style.nth(0).shape)


def business_charts(findings: Findings) -> list[Chart]:
    charts = []
    for measure, what in (("unit_share", "units"), ("revenue_share", "revenue")):
        periods = findings.rows(IMPACT, comparison="period", measure=measure)
        rows: Rows = [
            row | {"day": date.fromisoformat(row["variant"]).toordinal()} for row in periods if row["value"] is not None
        ]
        if len(rows) > 1:
            line = Series(what, _NEUTRAL, [(row["day"], row["value"]) for row in rows], band_of(rows, "day"))
            up = Axis(measure, lambda share: f"{100 * share:g}%")
            charts.append(Chart(f"Share of {what} through recommendations", line_chart([line], DATES, up)))
    even, costs = findings.rows(IMPACT, measure="break_even_days"), settings_of(findings)["costs"]
    return charts + [_payback(findings, row, row["value"], costs) for row in even if row["value"] and costs]


def _payback(findings: Findings, row: ImpactRow, days_to_even: float, costs: StoredCosts) -> Chart:
    [extra] = findings.rows(IMPACT, measure="extra_revenue_per_day", variant=row["variant"])

    def profit(days: float, revenue: float) -> float:
        return float(days * (costs["margin"] * revenue - costs["per_day"]) - costs["setup"])

    days, low, high = (0, days_to_even, 2 * days_to_even), extra["ci_low"], extra["ci_high"]
    band = [] if low is None or high is None else [(d, profit(d, low), profit(d, high)) for d in days]
    line = Series(row["variant"], _NEUTRAL, [(d, profit(d, extra["value"] or 0)) for d in days], band)
    up = Axis("profit", lambda money: f"{money / 1000:,g}k" if abs(money) >= 1000 else f"{money:g}")
    return Chart(
        f"Projected profit if every user got {row['variant']}: it would break even on {row['break_even_date']}",
        line_chart([line], Axis("days after the start"), up),
    )
