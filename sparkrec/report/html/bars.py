"""The lists of values with their intervals: the leaderboard, the differences from the control, and the segments."""

from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup

from sparkrec.findings.findings import Findings
from sparkrec.findings.rows import COMPARISONS, ComparisonRow, SummaryRow
from sparkrec.metrics.registry import at_k
from sparkrec.records import EVERYONE, distinct, having
from sparkrec.report.figures import (
    difference_with_margin,
    lift_range,
    p_value,
    value_of,
    with_margin,
)
from sparkrec.report.html.blocks import Block, Heading, breakable, filled, folded, note, prose, term
from sparkrec.report.html.charts import Rows, Styles, styles_of
from sparkrec.report.html.svg import Style, interval_bars
from sparkrec.report.interpretation import (
    OVERRULED_NOTE,
    SMALL_SEGMENT,
    are_alike,
    comparison_of,
    control_scores,
    is_overruled,
    outcome_words,
    ranked,
    sample_size,
    segment_name,
    shared_users_note,
    too_few,
    who_has_a_list,
    worst_segments,
)
from sparkrec.report.parts import nouns_of, ranks_models
from sparkrec.stats.reasons import counted

# These keep the page under 1 MB, whatever the run holds. The tables have the rest.
_MAX_SEGMENT_ROWS = 400
_MAX_DIFFERENCE_ROWS = 300
# Further ones are folded away.
_OPEN_FIGURES, _OPEN_SEGMENTS = 3, 15


@dataclass(frozen=True)
class BarRow:
    """A line of a list that shows a value with its interval."""

    label: str
    style: Style
    bar: Markup
    value: str
    remark: str
    outcome: str = ""

    def html(self) -> Markup:
        outcome = filled(' <b class="{}">{}</b>', self.outcome.split()[0], self.outcome) if self.outcome else ""
        label = filled('<span class="label">{}<bdi>{}</bdi></span>', self.style.swatch, breakable(self.label))
        words = filled(
            '<span class="value">{}</span><span class="remark">{}{}</span>', self.value, self.remark, outcome
        )
        return filled("<li>{}{}{}</li>\n", label, self.bar, words)


def listed(rows: Sequence[BarRow]) -> Markup:
    return filled('<ul class="bars">\n{}</ul>', Markup().join(row.html() for row in rows))


def _bars(rows: Rows, styles: Styles, value: str = "value") -> list[Markup]:
    return interval_bars([(styles[row["model"]], row[value], row["ci_low"], row["ci_high"]) for row in rows])


def _label(findings: Findings, model: str) -> str:
    return f"{model} (baseline)" if model in findings.baselines else model


def leaderboard(findings: Findings) -> list[Block]:
    if not ranks_models(findings):
        return []
    control = findings.settings.control
    lift = filled(" The percentage is the {} over {}, the {}.", term("lift"), control, term("control"))
    return [
        Heading("leaderboard", f"Leaderboard: {at_k(*findings.headline)}"),
        note("Lines are {}.{}", term("95% interval", "95% intervals"), lift if control else ""),
        listed(_leaderboard_rows(findings, styles_of(findings))),
    ]


def _leaderboard_rows(findings: Findings, styles: Styles) -> list[BarRow]:
    rows, lines = ranked(findings, *findings.headline), []
    for row, bar in zip(rows, _bars(rows, styles), strict=True):
        compared = comparison_of(findings, row)
        remark = lift_range(compared) if compared else "control" * (row["model"] == findings.settings.control)
        remark = remark if are_alike(rows) else f"{remark} (not ranked: over {sample_size(findings, row)})".strip()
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


def differences(findings: Findings) -> list[Block]:
    styles = styles_of(findings)
    lists = [_difference_list(findings, rows, styles) for rows in _comparisons_by_figure(findings)]
    if not lists:
        return []
    noise = filled("{} means that chance could explain it: {} is 0.05 or more.", term("noise", "Noise"), term("p"))
    is_any_overruled = any(is_overruled(findings, row) for row in findings.rows(COMPARISONS))
    further, served = lists[_OPEN_FIGURES:], who_has_a_list(findings, findings.models)
    return [
        Heading("differences", f"Differences from {findings.settings.control}"),
        note(
            "Both sides are scored on the same {}s. The upright line is no difference. {}",
            nouns_of(findings).user,
            noise,
        ),
        *([note("{}", prose(served))] if served else []),
        *([note("{}", OVERRULED_NOTE)] if is_any_overruled else []),
        *lists[:_OPEN_FIGURES],
        *([folded(counted(len(further), "more metric"), Markup().join(further))] if further else []),
    ]


def _comparisons_by_figure(findings: Findings) -> list[list[ComparisonRow]]:
    """Everyone's comparisons, with those of the headline first."""
    overall = [row for row in findings.rows(COMPARISONS, segment=EVERYONE) if row["difference"] is not None]
    shown = list(dict.fromkeys([findings.headline, *findings.figures]))[: _MAX_DIFFERENCE_ROWS // len(findings.models)]
    return [rows for metric, k in shown if (rows := having(overall, metric=metric, k=k))]


def _difference_list(findings: Findings, rows: Sequence[ComparisonRow], styles: Styles) -> Markup:
    lines = [
        BarRow(
            _label(findings, row["model"]),
            styles[row["model"]],
            bar,
            difference_with_margin(row),
            f"{lift_range(row)}, p {p_value(row['p_adjusted'])}",
            outcome_words(findings, row),
        )
        for row, bar in zip(rows, _bars(rows, styles, "difference"), strict=True)
    ]
    metric, shared = rows[0]["metric"], shared_users_note(findings, rows)
    title, below = term(metric, at_k(metric, rows[0]["k"])), note("{}", shared) if shared else ""
    return filled('<div class="block"><h3>{}</h3>{}{}</div>', title, listed(lines), below)


def segments(findings: Findings) -> list[Block]:
    if not (found := worst_segments(findings)):
        return []
    styles, shown = styles_of(findings), found[:_MAX_SEGMENT_ROWS]
    models = distinct([row for row, _ in found], "model")
    sizeable, small = (
        _segment_rows(findings, rows, styles, name_models=len(models) > 1)
        for rows in (
            [each for each in shown if each[0]["users"] >= SMALL_SEGMENT],
            [each for each in shown if each[0]["users"] < SMALL_SEGMENT],
        )
    )
    noun = nouns_of(findings).user
    whose = f" of {models[0]}" if len(models) == 1 else ""
    is_compared = any(row["difference"] is not None for row in findings.rows(COMPARISONS, segment=EVERYONE))
    how = f", as the difference from {findings.settings.control}. The two scores follow it" if is_compared else ""
    blocks: list[Block] = [
        Heading("segments", "Segments, worst first"),
        note("{}{} in each {}{}.", at_k(*findings.headline), whose, term("segment"), how),
        listed(sizeable[:_OPEN_SEGMENTS]),
    ]
    if further := sizeable[_OPEN_SEGMENTS:]:
        blocks.append(folded(counted(len(further), "more segment"), listed(further)))
    if small:
        summary = f"{counted(len(small), 'segment')} with under {SMALL_SEGMENT} {noun}s, which is too few to tell"
        blocks.append(folded(summary, listed(small), is_open=not sizeable))
    if left_out := len(found) - len(shown):
        blocks.append(note("{}", prose(f"{left_out:,} more are in the table `summary`.")))
    return blocks


def _segment_rows(
    findings: Findings,
    found: Sequence[tuple[SummaryRow, ComparisonRow | None]],
    styles: Styles,
    *,
    name_models: bool,
) -> list[BarRow]:
    control_score = control_scores(findings)
    # The wide interval of a tiny segment would squeeze the others.
    drawn = [
        ({**compared, "value": compared["difference"] or 0} if compared else {**row})
        | ({"ci_low": None, "ci_high": None} if row["users"] < 5 else {})
        for row, compared in found
    ]
    return [
        BarRow(
            segment_name(row) + (f" ({row['model']})" if name_models else ""),
            styles[row["model"]],
            bar,
            difference_with_margin(compared) if compared else with_margin(row),
            (f"{value_of(row)} against {control_score(compared)}, " if compared else "")
            + counted(row["users"], nouns_of(findings).user),
            outcome_words(findings, compared) if compared else too_few(findings) * (row["users"] < SMALL_SEGMENT),
        )
        for (row, compared), bar in zip(found, _bars(drawn, styles), strict=True)
    ]
