"""Fills the report's template."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from sparkrec.findings.decisions import COMPARISONS, SUMMARY, ComparisonRow, SummaryRow
from sparkrec.findings.findings import Findings
from sparkrec.findings.impact import IMPACT
from sparkrec.findings.scores import CURVES
from sparkrec.metrics.registry import at_k
from sparkrec.records import EVERYONE, Record, distinct
from sparkrec.report.figures import figure, lift_range, p_value, percent, sample_size, with_margin
from sparkrec.report.glossary import business_terms
from sparkrec.report.html import charts
from sparkrec.report.html.charts import Rows, Styles
from sparkrec.report.html.svg import Style, interval_bars
from sparkrec.report.reading import (
    SMALL_SEGMENT,
    are_alike,
    comparison_of,
    outcome,
    ranked,
    verdict_sentence,
    worst_segments,
)
from sparkrec.report.render import table_html
from sparkrec.report.section import visible
from sparkrec.report.sections import scores as score_sections
from sparkrec.report.sections.data import counted_section, inputs_section
from sparkrec.report.sections.impact import impact_sections
from sparkrec.report.sections.overview import with_content
from sparkrec.report.sections.split import split_section
from sparkrec.version import __version__

# These keep the page under 1 MB, whatever the run holds. The tables have the rest.
_MAX_SEGMENT_ROWS = 400
_MAX_DIFFERENCE_ROWS = 300
_MAX_CELLS = 2_000
_MODELS_ACROSS = 4


@dataclass(frozen=True)
class BarRow:
    """A line of a list that shows a value with its interval."""

    label: str
    style: Style
    bar: Markup
    value: str
    remark: str
    outcome: str = ""


def html_report(findings: Findings) -> str:
    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else visible(value),
    )
    environment.filters["table"] = lambda section: Markup(table_html(section))
    files = resources.files(__package__)
    split = [split_section(findings.details["split"])] if "split" in findings.details else []
    terms = {name: findings.metric(name).meaning for name in findings.config.get("metrics", [])}
    terms |= {name: business_terms()[name][0] for name in distinct(findings.rows(IMPACT), "measure")}
    return environment.from_string(files.joinpath("page.html").read_text("utf-8")).render(
        css=Markup(files.joinpath("page.css").read_text("utf-8")),
        run=findings.run,
        verdict=findings.verdict,
        sentence=verdict_sentence(findings),
        models=_models_part(findings) if findings.rows(SUMMARY) else None,
        business=with_content(impact_sections(findings)),
        business_charts=charts.business(findings),
        read=[*split, inputs_section(findings)],
        terms=terms,
        version=__version__,
    )


def _models_part(findings: Findings) -> Record:
    styles = {model: Style.nth(i) for i, model in enumerate(findings.models)}
    scores, segments = score_sections.scores_section(findings), worst_segments(findings)
    if len(scores.rows) * len(styles) > _MAX_CELLS:
        scores.rows = scores.rows[: _MAX_CELLS // len(styles)]
        scores.notes.append("The other figures are in `summary`.")
    return {
        "headline": at_k(*findings.headline),
        "meaning": findings.metric(findings.headline[0]).meaning,
        "control": findings.config["control"],
        "styles": styles,
        "leaderboard": _leaderboard(findings, styles),
        "gate": with_content([score_sections.gate_section(findings)]),
        "scores": scores.in_slices(_MODELS_ACROSS),
        "differences": _differences(findings, styles),
        "against_k": charts.against_k(findings, styles),
        "sweep": with_content([score_sections.sweep_section(findings)]),
        "spread": charts.spread(findings, styles),
        "segments": _segment_rows(
            findings, segments[:_MAX_SEGMENT_ROWS], styles, name_models=len({row["model"] for row, _ in segments}) > 1
        ),
        "segment_models": list(dict.fromkeys(row["model"] for row, _ in segments)),
        "segments_left_out": max(len(segments) - _MAX_SEGMENT_ROWS, 0),
        "small_segment": SMALL_SEGMENT,
        "against_coverage": charts.against_coverage(findings, styles),
        "roc": charts.roc(findings, styles),
        "roc_models": distinct(findings.rows(CURVES), "model"),
        "confusion": with_content([score_sections.confusion_section(findings)]),
        "trend": charts.trend(findings, styles),
        "rules_changed": len(distinct(findings.trend, "rules_id")) > 1,
        "users": findings.diagnostics[findings.models[0]]["users"],
        "counted": with_content(counted_section(findings).in_slices(_MODELS_ACROSS)),
    }


def _bars(rows: Rows, styles: Styles, value: str = "value") -> list[Markup]:
    return interval_bars([(styles[row["model"]], row[value], row["ci_low"], row["ci_high"]) for row in rows])


def _leaderboard(findings: Findings, styles: Styles) -> list[BarRow]:
    rows, lines = ranked(findings, *findings.headline), []
    for row, bar in zip(rows, _bars(rows, styles), strict=True):
        compared = comparison_of(findings, row)
        remark = lift_range(compared) if compared else "control" * (row["model"] == findings.config["control"])
        remark = remark if are_alike(rows) else f"{remark} (not ranked: over {sample_size(row)})".strip()
        lines.append(
            BarRow(
                row["model"],
                styles[row["model"]],
                bar,
                with_margin(row),
                remark,
                outcome(findings, compared) if compared else "",
            )
        )
    return lines


def _differences(findings: Findings, styles: Styles) -> dict[str, list[BarRow]]:
    """By figure, the headline first."""
    overall, found = findings.rows(COMPARISONS, segment=EVERYONE), {}
    for metric, k in list(dict.fromkeys([findings.headline, *findings.figures]))[: _MAX_DIFFERENCE_ROWS // len(styles)]:
        rows = [row for row in overall if (row["metric"], row["k"]) == (metric, k) and row["difference"] is not None]
        if rows:
            found[at_k(metric, k)] = [
                BarRow(
                    row["model"],
                    styles[row["model"]],
                    bar,
                    figure(row["difference"], "+"),
                    f"{percent(row['lift'], '+')}, p {p_value(row['p_adjusted'])}",
                    outcome(findings, row),
                )
                for row, bar in zip(rows, _bars(rows, styles, "difference"), strict=True)
            ]
    return found


def _segment_rows(
    findings: Findings,
    segments: Sequence[tuple[SummaryRow, ComparisonRow | None]],
    styles: Styles,
    *,
    name_models: bool,
) -> list[BarRow]:
    # The wide interval of a tiny segment would squeeze all the others.
    drawn = [
        ({**compared, "value": compared["difference"] or 0} if compared else {**row})
        | ({"ci_low": None, "ci_high": None} if row["users"] < 5 else {})
        for row, compared in segments
    ]
    return [
        BarRow(
            f"{row['segment']}: {row['segment_value'][:200]}" + (f" ({row['model']})" if name_models else ""),
            styles[row["model"]],
            bar,
            figure(compared["difference"], "+") if compared else with_margin(row),
            (f"at {figure(row['value'])}, " if compared else "") + f"{row['users']:,} user{'s' * (row['users'] != 1)}",
            outcome(findings, compared) if compared else "",
        )
        for (row, compared), bar in zip(segments, _bars(drawn, styles), strict=True)
    ]
