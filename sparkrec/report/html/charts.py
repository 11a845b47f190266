"""What the tasks draw their charts with, and the chart of a job's trend."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, cast

from markupsafe import Markup

from sparkrec.digits import Interval
from sparkrec.findings.findings import Findings
from sparkrec.findings.rows import GateRow, in_words
from sparkrec.metrics.registry import at_k
from sparkrec.records import distinct, having
from sparkrec.report.html.blocks import Block, Heading, filled, note
from sparkrec.report.html.svg import Axis, Series, Style, line_chart
from sparkrec.report.interpretation import why_not_met
from sparkrec.report.section import Section

Styles = Mapping[str, Style]
# Any table's rows: a chart picks its columns by name.
Rows = Sequence[Mapping[str, Any]]

DATES = Axis(
    "date",
    lambda day: date.fromordinal(int(day)).strftime("%d %b"),
    is_whole=True,
    from_zero=False,
    where=lambda day: f"on {date.fromordinal(int(day))}",
)


@dataclass(frozen=True)
class Chart:
    caption: str
    svg: Markup
    style: Style | None = None


def styles_of(findings: Findings, arms: Iterable[str] = ()) -> Styles:
    """The mark that each model has all over the page. Those of a test's `arms` that are no model get further marks."""
    return {name: Style.nth(i) for i, name in enumerate(dict.fromkeys([*findings.models, *arms]))}


def legend(styles: Styles, models: Iterable[str] = ()) -> Markup:
    """Of the `models`, or by default of all."""
    entries = (filled("<span>{}<bdi>{}</bdi></span> ", styles[model].swatch, model) for model in models or styles)
    return filled('<p class="legend">{}</p>', Markup().join(entries))


def figures(charts: Iterable[Chart]) -> Markup:
    """The charts side by side."""
    frame = "<figure><figcaption>{}{}</figcaption>{}</figure>\n"
    drawn = (filled(frame, chart.style.swatch if chart.style else "", chart.caption, chart.svg) for chart in charts)
    return filled('<div class="figures">\n{}</div>', Markup().join(drawn))


def lines_of(rows: Rows, styles: Styles, x: str, y: str, *, has_band: bool = False) -> list[Series]:
    """A line for each model, through the columns `x` and `y`."""
    drawn = [row for row in rows if row[x] is not None and row[y] is not None]
    return [
        Series(model, style, [(row[x], row[y]) for row in found], intervals_along(found, x), has_band)
        for model, style in styles.items()
        if (found := having(drawn, model=model))
    ]


def intervals_along(rows: Rows, x: str) -> dict[float, Interval]:
    return {row[x]: (row.get("ci_low"), row.get("ci_high")) for row in rows}


def trend(findings: Findings) -> list[Block]:
    nights = ", ".join(f"{row['as_of']} {in_words(row)}" for row in findings.failed_nights)
    blocks: list[Block] = [filled("<p>These nights have no figures: {}.</p>", nights)] if nights else []
    if charts := _trend_charts(findings):
        stops = [[str(row["as_of"]), why_not_met(cast(GateRow, row))] for row in findings.stops]
        blocks += [*charts, Section("Nights that the gate stopped", ["night", "why"], stops, labels=2)]
    return [Heading("trend", "The trend"), *blocks] if blocks else []


def _trend_charts(findings: Findings) -> list[Block]:
    rows, styles = [row | {"day": row["as_of"].toordinal()} for row in findings.trend], styles_of(findings)
    if len(distinct(rows, "day")) < 2:
        return []
    charts = [
        Chart(at_k(metric, k), line_chart(lines, DATES, Axis(metric)))
        for metric, k in dict.fromkeys([findings.headline, *((row["metric"], row["k"]) for row in findings.stops)])
        if (lines := lines_of(having(rows, metric=metric, k=k), styles, "day", "value", has_band=len(styles) < 4))
    ]
    if not charts:
        return []
    warning = note("The scoring rules changed within these runs, so a step may not be the model's.")
    metric, k = findings.headline
    warnings = [warning] if len(distinct(having(rows, metric=metric, k=k), "rules_id")) > 1 else []
    return [*warnings, legend(styles), figures(charts)]
