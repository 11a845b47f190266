"""What the tasks draw their charts with, and the chart of a job's trend."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, cast

from markupsafe import Markup

from sparkrec.digits import Interval
from sparkrec.findings.findings import Findings
from sparkrec.findings.rows import GATES, GateRow, in_words
from sparkrec.metrics.registry import at_k
from sparkrec.records import EVERYONE, distinct, having
from sparkrec.report.html.blocks import Block, Heading, breakable, filled, folded, note
from sparkrec.report.html.svg import Axis, Series, Style, line_chart
from sparkrec.report.interpretation import limit_of, why_not_met
from sparkrec.report.render import table_html
from sparkrec.report.section import Section
from sparkrec.stats.reasons import counted

Styles = Mapping[str, Style]
# Any table's rows: a chart picks its columns by name.
Rows = Sequence[Mapping[str, Any]]

_OPEN_STOPS = 5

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
    """The mark and the name of each of the `models`, or by default of all."""
    entries = (
        filled("<span>{}<bdi>{}</bdi></span> ", styles[model].swatch, breakable(model)) for model in models or styles
    )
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
    """The job's figures night by night, with the nights that the gate stopped and those that have no figures."""
    nights = ", ".join(f"{row['as_of']} {in_words(row)}" for row in findings.failed_nights)
    blocks: list[Block] = [filled("<p>These nights have no figures: {}.</p>", nights)] if nights else []
    if _nights(findings) > 1 and (charts := _trend_charts(findings)):
        styles = styles_of(findings)
        blocks += [*_trend_notes(findings), legend(styles), figures(charts), *_stops(findings)]
    return [Heading("trend", "The trend"), *blocks] if blocks else []


def stopped_nights(findings: Findings) -> str:
    """A sentence for the first screen on how often the gate has stopped the job. It is empty for a first run."""
    if _nights(findings) < 2 or not (findings.verdict or findings.stops):
        return ""
    days = distinct(findings.stops, "as_of")
    latest = f", most recently {max(days)}" if days else ""
    return f"The gate stopped {len(days) or 'none'} of the last {_nights(findings)} nights{latest}."


def _nights(findings: Findings) -> int:
    return len(distinct(findings.trend, "as_of"))


def _trend_charts(findings: Findings) -> list[Chart]:
    """A chart of the headline, and one of each figure that stopped a night."""
    rows, styles = [row | {"day": row["as_of"].toordinal()} for row in findings.trend], styles_of(findings)
    stopped = {row["as_of"].toordinal(): "stopped by the gate" for row in findings.stops}
    charts = []
    for metric, k in dict.fromkeys([findings.headline, *((row["metric"], row["k"]) for row in findings.stops)]):
        if lines := lines_of(having(rows, metric=metric, k=k), styles, "day", "value", has_band=len(styles) < 4):
            up, limits = Axis(metric, from_zero=False), _limits(findings, metric, k)
            charts.append(Chart(at_k(metric, k), line_chart(lines, DATES, up, limits=limits, flagged=stopped)))
    return charts


def _limits(findings: Findings, metric: str, k: int | None) -> list[float]:
    """The limits that this run's rules set on a figure for everyone."""
    rows = findings.rows(GATES, metric=metric, k=k, segment=EVERYONE, item_group=None)
    return sorted({round(limit, 9) for row in rows if (limit := limit_of(row)) is not None})


def _trend_notes(findings: Findings) -> list[Block]:
    metric, k = findings.headline
    has_limit = any(_limits(findings, *figure) for figure in {(row["metric"], row["k"]) for row in findings.trend})
    sentences = {
        "A dashed line is a limit that this run was held to.": has_limit,
        "A red band is a night that the gate stopped.": bool(findings.stops),
        "The scoring rules changed within these runs, so a step may not be the model's.": (
            len(distinct(having(findings.trend, metric=metric, k=k), "rules_id")) > 1
        ),
    }
    return [note("{}", text)] if (text := " ".join(each for each, applies in sentences.items() if applies)) else []


def _stops(findings: Findings) -> list[Block]:
    """Why the gate stopped each night, the latest first. All but the last few are folded away."""
    rows = [[str(row["as_of"]), why_not_met(cast(GateRow, row))] for row in findings.stops]
    latest = Section("Nights that the gate stopped", ["night", "why"], rows[:_OPEN_STOPS], [], 2, ends_in_sentence=True)
    if not (earlier := rows[_OPEN_STOPS:]):
        return [latest]
    return [latest, folded(counted(len(earlier), "earlier night"), table_html(replace(latest, rows=earlier)))]
