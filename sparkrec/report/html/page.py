"""Fills the report's template."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from sparkrec.findings.decisions import COMPARISONS, SUMMARY, ComparisonRow, SummaryRow
from sparkrec.findings.findings import Findings
from sparkrec.findings.reading import readings
from sparkrec.metrics.registry import at_k
from sparkrec.records import EVERYONE, distinct
from sparkrec.report.figures import figure, lift_range, p_value, percent, sample_size, with_margin
from sparkrec.report.glossary import business_terms
from sparkrec.report.headline import headline
from sparkrec.report.html import charts
from sparkrec.report.html.charts import Rows, Styles
from sparkrec.report.html.svg import Style, interval_bars
from sparkrec.report.reading import (
    OVERRULED_NOTE,
    SMALL_SEGMENT,
    TOO_SMALL,
    are_alike,
    comparison_of,
    is_overruled,
    outcome_words,
    ranked,
    segment_name,
    worst_segments,
)
from sparkrec.report.render import table_html
from sparkrec.report.section import visible
from sparkrec.report.sections import scores as score_sections
from sparkrec.report.sections.data import counted_section, inputs_section, reading_section
from sparkrec.report.sections.overview import with_content
from sparkrec.report.words import WORDS
from sparkrec.tasks.backtest.sections import backtest_sections
from sparkrec.tasks.compare.sections import since_sections
from sparkrec.tasks.evaluate.rows import CURVES
from sparkrec.tasks.evaluate.sections import item_group_sections
from sparkrec.tasks.impact.rows import IMPACT
from sparkrec.tasks.impact.sections import impact_sections
from sparkrec.tasks.off_policy import sections as off_policy
from sparkrec.tasks.off_policy.rows import is_off_policy
from sparkrec.tasks.split.sections import split_section
from sparkrec.version import __version__

# These keep the page under 1 MB, whatever the run holds. The tables have the rest.
_MAX_SEGMENT_ROWS = 400
_MAX_DIFFERENCE_ROWS = 300
_MAX_CELLS = 2_000
_MODELS_ACROSS = 7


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
    terms = {name: findings.metric(name).meaning for name in findings.settings.metrics}
    terms |= {name: business_terms()[name][0] for name in distinct(findings.rows(IMPACT), "measure")}
    links = {name: f"term-{name.replace(' ', '-').replace('%', '')}" for name in (*terms, *WORDS)}
    environment.filters["table"] = lambda section: Markup(table_html(section, {name: links[name] for name in terms}))
    files = resources.files(__package__)
    split = [split_section(findings.details["split"])] if "split" in findings.details else []
    return environment.from_string(files.joinpath("page.html").read_text("utf-8")).render(
        css=Markup(files.joinpath("page.css").read_text("utf-8")),
        run=findings.run,
        verdict=findings.verdict,
        first=headline(findings),
        since=since_sections(findings),
        models=_models_part(findings) if findings.rows(SUMMARY) else None,
        business=with_content(impact_sections(findings)),
        business_charts=charts.business(findings),
        read=with_content([*split, inputs_section(findings), reading_section(readings(findings.inputs))]),
        terms=terms,
        words=WORDS,
        links=links,
        version=__version__,
    )


def _models_part(findings: Findings) -> dict[str, object]:
    """What the template shows of the models, by the names that it uses."""
    styles = {model: Style.nth(i) for i, model in enumerate(findings.models)}
    is_estimated, segments = is_off_policy(findings), worst_segments(findings)
    scores = off_policy.estimates_section(findings) if is_estimated else score_sections.scores_section(findings)
    counted = off_policy.weights_section(findings) if is_estimated else counted_section(findings)
    if len(scores.rows) * len(styles) > _MAX_CELLS:
        scores.rows = scores.rows[: _MAX_CELLS // len(styles)]
        scores.notes.append("The other figures are in the table `summary`.")
    segment_models = distinct([row for row, _ in segments], "model")
    shown = segments[:_MAX_SEGMENT_ROWS]
    sizeable, small = (
        [each for each in shown if (each[0]["users"] < SMALL_SEGMENT) == is_so] for is_so in (False, True)
    )
    return {
        "headline": at_k(*findings.headline),
        "metric": findings.headline[0],
        "k": findings.headline[1],
        "meaning": findings.metric(findings.headline[0]).meaning,
        "control": findings.settings.control,
        "has_baselines": bool(findings.baselines),
        "is_estimated": is_estimated,
        "styles": styles,
        "leaderboard": _leaderboard(findings, styles),
        "doubts": with_content([off_policy.doubts_section(findings)]) if is_estimated else [],
        "gate": with_content([score_sections.gate_section(findings)]),
        "scores": scores.in_slices(_MODELS_ACROSS),
        "differences": _differences(findings, styles),
        "overruled": OVERRULED_NOTE * any(is_overruled(findings, row) for row in findings.rows(COMPARISONS)),
        "backtest": backtest_sections(findings),
        "by_cut": charts.by_cut(findings, styles),
        "against_k": charts.against_k(findings, styles),
        "sweep": with_content([score_sections.sweep_section(findings)]),
        "spread": charts.spread(findings, styles),
        "segments": _segment_rows(findings, sizeable, styles, name_models=len(segment_models) > 1),
        "small_segments": _segment_rows(findings, small, styles, name_models=len(segment_models) > 1),
        "segment_models": segment_models,
        "segments_left_out": len(segments) - len(shown),
        "small_segment": SMALL_SEGMENT,
        "item_groups": item_group_sections(findings, _MODELS_ACROSS),
        "against_coverage": charts.against_coverage(findings, styles),
        "roc": charts.roc(findings, styles),
        "roc_models": distinct(findings.rows(CURVES), "model"),
        "confusion": with_content([score_sections.confusion_section(findings)]),
        "trend": charts.trend(findings, styles),
        "rules_changed": len(distinct(findings.trend, "rules_id")) > 1,
        "sample": score_sections.usual_sample(findings),
        "counted": with_content(counted.in_slices(_MODELS_ACROSS)),
    }


def _bars(rows: Rows, styles: Styles, value: str = "value") -> list[Markup]:
    return interval_bars([(styles[row["model"]], row[value], row["ci_low"], row["ci_high"]) for row in rows])


def _label(findings: Findings, model: str) -> str:
    return f"{model} (baseline)" if model in findings.baselines else model


def _leaderboard(findings: Findings, styles: Styles) -> list[BarRow]:
    rows, lines = ranked(findings, *findings.headline), []
    for row, bar in zip(rows, _bars(rows, styles), strict=True):
        compared = comparison_of(findings, row)
        remark = lift_range(compared) if compared else "control" * (row["model"] == findings.settings.control)
        remark = remark if are_alike(rows) else f"{remark} (not ranked: over {sample_size(row)})".strip()
        lines.append(
            BarRow(
                _label(findings, row["model"]),
                styles[row["model"]],
                bar,
                with_margin(row),
                remark,
                outcome_words(findings, compared) if compared else "",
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
                    _label(findings, row["model"]),
                    styles[row["model"]],
                    bar,
                    figure(row["difference"], "+"),
                    f"{percent(row['lift'], '+')}, p {p_value(row['p_adjusted'])}",
                    outcome_words(findings, row),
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
    # The wide interval of a tiny segment would squeeze the others.
    drawn = [
        ({**compared, "value": compared["difference"] or 0} if compared else {**row})
        | ({"ci_low": None, "ci_high": None} if row["users"] < 5 else {})
        for row, compared in segments
    ]
    return [
        BarRow(
            segment_name(row) + (f" ({row['model']})" if name_models else ""),
            styles[row["model"]],
            bar,
            figure(compared["difference"], "+") if compared else with_margin(row),
            (f"{percent(compared['lift'], '+', 0)}, " if compared and compared["lift"] is not None else "")
            + f"{row['users']:,} user{'s' * (row['users'] != 1)}",
            outcome_words(findings, compared) if compared else TOO_SMALL * (row["users"] < SMALL_SEGMENT),
        )
        for (row, compared), bar in zip(segments, _bars(drawn, styles), strict=True)
    ]
