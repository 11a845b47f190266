"""The report's charts. Each is left out where the run has no data for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from markupsafe import Markup

from sparkrec.findings.backtest import BACKTEST
from sparkrec.findings.decisions import SUMMARY
from sparkrec.findings.findings import Findings
from sparkrec.metrics.registry import at_k
from sparkrec.records import CUT, EVERYONE, distinct, having
from sparkrec.report.html.svg import Axis, Series, Style, histogram, line_chart
from sparkrec.tasks.evaluate.rows import CURVES, DISTRIBUTIONS
from sparkrec.tasks.impact.rows import IMPACT, ImpactRow

Styles = Mapping[str, Style]
# Any table's rows: a chart picks its columns by name.
Rows = Sequence[Mapping[str, Any]]

_CURVE_POINTS = 60
_DATES = Axis("date", lambda day: date.fromordinal(int(day)).strftime("%d %b"), is_whole=True, from_zero=False)
_NEUTRAL = Style("#222222", Style.nth(0).shape)


@dataclass(frozen=True)
class Chart:
    caption: str
    svg: Markup
    style: Style | None = None


def _lines(rows: Rows, styles: Styles, x: str, y: str) -> list[Series]:
    drawn = [row for row in rows if row[x] is not None and row[y] is not None]
    return [
        Series(model, style, [(row[x], row[y]) for row in found])
        for model, style in styles.items()
        if (found := having(drawn, model=model))
    ]


def _band(rows: Rows, x: str) -> list[tuple[float, float, float]]:
    return [(row[x], row["ci_low"], row["ci_high"]) for row in rows if row["ci_low"] is not None]


def against_k(findings: Findings, styles: Styles) -> list[Chart]:
    if len([k for k in findings.settings.k if k]) < 2:
        return []
    return [
        Chart(metric, line_chart(lines, Axis("k", is_whole=True), Axis(metric)))
        for metric in ("precision", "recall", "f1")
        if (lines := _lines(findings.rows(SUMMARY, segment=EVERYONE, metric=metric), styles, "k", "value"))
    ]


def spread(findings: Findings, styles: Styles) -> list[Chart]:
    rows = findings.rows(DISTRIBUTIONS)
    if not rows:
        return []
    k = findings.headline[1] if findings.headline[1] in distinct(rows, "k") else rows[0]["k"]
    users = {model: [row["users"] for row in having(rows, model=model, k=k)] for model in distinct(rows, "model")}
    shares = {model: [count / sum(counts) for count in counts] for model, counts in users.items()}
    tallest = max(map(max, shares.values()))
    return [
        Chart(f"{model}: {at_k(rows[0]['metric'], k)}", histogram(found, tallest, styles[model]), styles[model])
        for model, found in shares.items()
    ]


def against_coverage(findings: Findings, styles: Styles) -> list[Chart]:
    metric, k = findings.headline
    overall = findings.rows(SUMMARY, segment=EVERYONE, k=k)
    coverage = {row["model"]: row["value"] for row in having(overall, metric="coverage")}
    rows = [row | {"coverage": coverage.get(row["model"])} for row in having(overall, metric=metric)]
    lines = _lines(rows, styles, "coverage", "value")
    if not lines or metric == "coverage":
        return []
    across = Axis(
        f"share of the catalogue in anyone's {f'top {k}' if k else 'list'}", lambda share: f"{100 * share:g}%"
    )
    return [Chart(at_k(metric, k), line_chart(lines, across, Axis(metric)))]


def roc(findings: Findings, styles: Styles) -> list[Chart]:
    rows: list[Mapping[str, object]] = []
    for model in distinct(findings.rows(CURVES), "model"):
        points = findings.rows(CURVES, model=model)
        origin = {"model": model, "false_positive_rate": 0.0, "recall": 0.0, "precision": None}
        rows += [origin, *points[:: 1 + len(points) * len(styles) // (20 * _CURVE_POINTS)], points[-1]]
    curve, trade_off = (
        _lines(rows, styles, "false_positive_rate", "recall"),
        _lines(rows, styles, "recall", "precision"),
    )
    if not trade_off:
        return []
    return [
        Chart(
            "True positive rate",
            line_chart(curve, Axis("false positive rate"), Axis("true positive rate"), diagonal=True),
        ),
        Chart("Precision", line_chart(trade_off, Axis("recall"), Axis("precision"))),
    ]


def trend(findings: Findings, styles: Styles) -> list[Chart]:
    rows = [row | {"day": row["as_of"].toordinal()} for row in findings.trend]
    if len(distinct(rows, "day")) < 2:
        return []
    lines = [
        Series(
            line.name, line.style, line.points, _band(having(rows, model=line.name), "day") if len(styles) < 4 else ()
        )
        for line in _lines(rows, styles, "day", "value")
    ]
    return [Chart(at_k(*findings.headline), line_chart(lines, _DATES, Axis(findings.headline[0])))] if lines else []


def by_cut(findings: Findings, styles: Styles) -> list[Chart]:
    """A backtest's headline in each fold."""
    metric, k = findings.headline
    found = findings.rows(SUMMARY, segment=CUT, metric=metric, k=k) if BACKTEST in findings.details else []
    rows = [{**row, "day": date.fromisoformat(row["segment_value"][:10]).toordinal()} for row in found]
    lines = _lines(rows, styles, "day", "value") if len(distinct(rows, "day")) > 1 else []
    return [Chart(at_k(metric, k), line_chart(lines, _DATES, Axis(metric)))] if lines else []


def business(findings: Findings) -> list[Chart]:
    charts = []
    for measure, what in (("unit_share", "units"), ("revenue_share", "revenue")):
        periods = findings.rows(IMPACT, comparison="period", measure=measure)
        rows: Rows = [
            row | {"day": date.fromisoformat(row["variant"]).toordinal()} for row in periods if row["value"] is not None
        ]
        if len(rows) > 1:
            line = Series(what, _NEUTRAL, [(row["day"], row["value"]) for row in rows], _band(rows, "day"))
            up = Axis(measure, lambda share: f"{100 * share:g}%")
            charts.append(Chart(f"Share of {what} through recommendations", line_chart([line], _DATES, up)))
    even = findings.rows(IMPACT, measure="break_even_days")
    return charts + [_payback(findings, row, row["value"]) for row in even if row["value"]]


def _payback(findings: Findings, row: ImpactRow, days_to_even: float) -> Chart:
    costs = findings.config["impact"]["costs"]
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
