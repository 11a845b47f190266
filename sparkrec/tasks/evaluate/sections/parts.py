"""The parts that an evaluation adds to a report, with their charts. A part is left out where the run has no data for
it.
"""

from collections.abc import Mapping

from sparkrec.findings.findings import Findings
from sparkrec.findings.rows import GATES, SUMMARY
from sparkrec.findings.verdict import UNRELIABLE
from sparkrec.metrics.registry import ITEM_GROUP_METRICS, METRICS, at_k
from sparkrec.records import EVERYONE, distinct, having
from sparkrec.report.figures import percent
from sparkrec.report.html import bars
from sparkrec.report.html.blocks import MODELS_ON_A_PAGE, Block, Heading, filled, fitted, note, term, untitled
from sparkrec.report.html.charts import Chart, Styles, figures, legend, lines_of, styles_of
from sparkrec.report.html.svg import Axis, histogram, line_chart
from sparkrec.report.interpretation import segment_name
from sparkrec.report.parts import Part, Place, TaskReport, nothing
from sparkrec.report.section import Section
from sparkrec.stats.reasons import dominated
from sparkrec.tasks.evaluate.rows import CURVES, DISTRIBUTIONS, is_evaluation, log_cautions_of
from sparkrec.tasks.evaluate.sections import scores
from sparkrec.tasks.evaluate.sections.scores import item_group_sections
from sparkrec.tasks.split.rows import split_of
from sparkrec.tasks.split.sections import split_section

_MODELS_ACROSS, _MOST_CAUTIONS = 6, 3
# A sentence can name these in a run that lacks them.
_NAMED_METRICS = ("fill_rate", "ndcg", "bpref", "expected_clicks", *ITEM_GROUP_METRICS)

_CURVE_POINTS = 60


def _length_page(findings: Findings) -> list[Block]:
    styles = styles_of(findings)
    if not (drawn := against_k(findings, styles)):
        return []
    key = note("{} is the number of items that are shown.", term("k"))
    return [Heading("length", "How long a list?"), key, legend(styles), figures(drawn), scores.sweep_section(findings)]


def _spread_page(findings: Findings) -> list[Block]:
    if not (drawn := spread(findings, styles_of(findings))):
        return []
    key = "The first bar is the share who score exactly 0, with no {}. The others are the shares in each tenth up to 1."
    return [Heading("spread", "The spread over users"), note(key, term("hit")), figures(drawn)]


def _items_page(findings: Findings) -> list[Block]:
    tables = item_group_sections(findings, MODELS_ON_A_PAGE)
    return [Heading("items", "Which items"), *tables] if tables else []


def _coverage_page(findings: Findings) -> list[Block]:
    styles = styles_of(findings)
    if not (findings.settings.has_truth and (drawn := against_coverage(findings, styles))):
        return []
    key = note("Higher is more accurate. Further right shows more of the catalogue.")
    return [Heading("coverage", "Accuracy against coverage"), key, legend(styles), figures(drawn)]


def _roc_page(findings: Findings) -> list[Block]:
    styles = styles_of(findings)
    if not (drawn := roc(findings, styles)):
        return []
    key = "How well the scores tell the {} that are relevant from the others. Higher curves are better."
    return [
        Heading("roc", "ROC and precision-recall"),
        note(key, term("pair", "pairs of user and item")),
        legend(styles, distinct(findings.rows(CURVES), "model")),
        figures(drawn),
        scores.confusion_section(findings),
    ]


def _counted_page(findings: Findings) -> list[Block]:
    over = "<p>The scores are over {}, against the {}: what they really chose.</p>"
    if not findings.settings.has_truth:
        over = "<p>The scores are over {}. There is no {}, so they say what the lists hold, and not how good it is.</p>"
    return [
        Heading("counted", "Who was counted"),
        filled(over, scores.usual_sample(findings), term("truth")),
        *untitled(scores.counted_section(findings).in_slices(MODELS_ON_A_PAGE)),
    ]


def _caveat(findings: Findings) -> str:
    found = log_cautions_of(findings)
    more = ["The same goes for more of the models."] if len(found) > _MOST_CAUTIONS else []
    return " ".join([*found[:_MOST_CAUTIONS], *more])


def _dominated(findings: Findings) -> list[str]:
    """A sentence on the first figure that one user decides, everyone's before a segment's."""
    rows = [row for row in findings.rows(SUMMARY) if row.get("dominant_share")]
    row = min(rows, key=lambda row: row["segment"] != EVERYONE, default=None)
    if row is None or any(gate["reason_code"] == UNRELIABLE for gate in findings.rows(GATES, segment=row["segment"])):
        return []
    why = dominated(row["dominant_share"] or 0, findings.metric(row["metric"]))
    return [f"Nothing is claimed of {at_k(row['metric'], row['k'])} for {segment_name(row)}: {why}."]


def _split(findings: Findings) -> list[Section]:
    counts = split_of(findings)
    return [split_section(counts)] if counts else []


REPORT = TaskReport(
    [
        Part(
            Place.SCORES,
            lambda findings: scores.scores_section(findings).in_slices(_MODELS_ACROSS),
            page=lambda findings: fitted(scores.scores_section(findings)),
        ),
        Part(
            Place.DIFFERENCES,
            lambda findings: [scores.comparisons_section(findings, findings.figures)],
            brief=lambda findings: [scores.comparisons_section(findings, [findings.headline])],
            page=bars.differences,
        ),
        Part(Place.SPREAD, lambda findings: [scores.sweep_section(findings)], brief=nothing, page=_length_page),
        Part(Place.SPREAD, page=_spread_page),
        Part(Place.SEGMENTS, lambda findings: [scores.segments_section(findings)], brief=nothing, page=bars.segments),
        Part(
            Place.DETAILS,
            lambda findings: item_group_sections(findings, _MODELS_ACROSS),
            brief=nothing,
            page=_items_page,
        ),
        Part(Place.DETAILS, page=_coverage_page),
        Part(Place.DETAILS, lambda findings: [scores.confusion_section(findings)], brief=nothing, page=_roc_page),
        Part(
            Place.COUNTED,
            lambda findings: scores.counted_section(findings).in_slices(_MODELS_ACROSS),
            page=_counted_page,
        ),
        Part(Place.COUNTED, _split, brief=nothing, page=_split),
    ],
    caveat=_caveat,
    concerns=_dominated,
    terms=lambda _: {name: (METRICS | ITEM_GROUP_METRICS)[name].meaning for name in _NAMED_METRICS},
    applies=is_evaluation,
)


def against_k(findings: Findings, styles: Styles) -> list[Chart]:
    if len([k for k in findings.settings.k if k]) < 2:
        return []
    return [
        Chart(metric, line_chart(lines, Axis("k", is_whole=True, where=lambda k: f"at k = {k:,}"), Axis(metric)))
        for metric in ("precision", "recall", "f1")
        if (lines := lines_of(findings.rows(SUMMARY, segment=EVERYONE, metric=metric), styles, "k", "value"))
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
    lines = lines_of(rows, styles, "coverage", "value")
    if not lines or metric == "coverage":
        return []
    across = Axis.of_shares(
        f"share of the catalogue in anyone's {f'top {k}' if k else 'list'}",
        lambda share: f"at a coverage of {percent(share)}",
    )
    return [Chart(at_k(metric, k), line_chart(lines, across, Axis(metric)))]


def roc(findings: Findings, styles: Styles) -> list[Chart]:
    rows: list[Mapping[str, object]] = []
    for model in distinct(findings.rows(CURVES), "model"):
        points = findings.rows(CURVES, model=model)
        origin = {"model": model, "false_positive_rate": 0.0, "recall": 0.0, "precision": None}
        rows += [origin, *points[:: 1 + len(points) * len(styles) // (20 * _CURVE_POINTS)], points[-1]]
    curve, trade_off = (
        lines_of(rows, styles, "false_positive_rate", "recall"),
        lines_of(rows, styles, "recall", "precision"),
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
