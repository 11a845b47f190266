"""The parts that an evaluation adds to a report."""

from sparkrec.findings.decisions import GATES, SUMMARY
from sparkrec.findings.findings import Findings
from sparkrec.findings.verdict import UNRELIABLE
from sparkrec.metrics.registry import ITEM_GROUP_METRICS, METRICS, at_k
from sparkrec.records import EVERYONE, distinct
from sparkrec.report.html import bars
from sparkrec.report.html.blocks import MODELS_ON_A_PAGE, Block, Heading, filled, fitted, note, term, untitled
from sparkrec.report.html.charts import figures, legend, styles_of
from sparkrec.report.parts import Part, Place, TaskReport, nothing
from sparkrec.report.reading import segment_name
from sparkrec.report.section import Section
from sparkrec.stats.reasons import dominated
from sparkrec.tasks.evaluate.rows import CURVES, is_evaluation, log_cautions_of
from sparkrec.tasks.evaluate.sections import charts, scores
from sparkrec.tasks.evaluate.sections.items import item_group_sections
from sparkrec.tasks.split.rows import split_of
from sparkrec.tasks.split.sections import split_section

_MODELS_ACROSS, _MOST_CAUTIONS = 6, 3
# A sentence can name these in a run that lacks them.
_NAMED_METRICS = ("fill_rate", "ndcg", "bpref", "expected_clicks", *ITEM_GROUP_METRICS)


def _length_page(findings: Findings) -> list[Block]:
    styles = styles_of(findings)
    if not (drawn := charts.against_k(findings, styles)):
        return []
    key = note("{} is the number of items that are shown.", term("k"))
    return [Heading("length", "How long a list?"), key, legend(styles), figures(drawn), scores.sweep_section(findings)]


def _spread_page(findings: Findings) -> list[Block]:
    if not (drawn := charts.spread(findings, styles_of(findings))):
        return []
    key = "The first bar is the share who score exactly 0, with no {}. The others are the shares in each tenth up to 1."
    return [Heading("spread", "The spread over users"), note(key, term("hit")), figures(drawn)]


def _items_page(findings: Findings) -> list[Block]:
    tables = item_group_sections(findings, MODELS_ON_A_PAGE)
    return [Heading("items", "Which items"), *tables] if tables else []


def _coverage_page(findings: Findings) -> list[Block]:
    styles = styles_of(findings)
    if not (findings.settings.has_truth and (drawn := charts.against_coverage(findings, styles))):
        return []
    key = note("Higher is more accurate. Further right shows more of the catalogue.")
    return [Heading("coverage", "Accuracy against coverage"), key, legend(styles), figures(drawn)]


def _roc_page(findings: Findings) -> list[Block]:
    styles = styles_of(findings)
    if not (drawn := charts.roc(findings, styles)):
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
