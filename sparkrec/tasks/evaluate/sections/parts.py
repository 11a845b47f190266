"""The parts that an evaluation adds to a report, with their charts. A part without data is left out."""

from collections.abc import Mapping
from dataclasses import replace

from markupsafe import Markup

from sparkrec.findings.findings import Findings
from sparkrec.findings.rows import GATES, SUMMARY
from sparkrec.findings.verdict import UNRELIABLE
from sparkrec.metrics.registry import ITEM_GROUP_METRICS, METRICS, at_k
from sparkrec.records import EVERYONE, distinct, having
from sparkrec.report.figures import percent
from sparkrec.report.html import bars
from sparkrec.report.html.blocks import Block, Heading, filled, folded, note, prose, term, untitled
from sparkrec.report.html.charts import Chart, figures, legend, lines_of, styles_of
from sparkrec.report.html.svg import Axis, histogram, line_chart
from sparkrec.report.interpretation import segment_name
from sparkrec.report.parts import Nouns, Part, Place, TaskReport, nothing
from sparkrec.report.section import Section
from sparkrec.stats.reasons import counted, dominated
from sparkrec.tasks.evaluate.rows import CURVES, DISTRIBUTIONS, is_evaluation, log_cautions_of
from sparkrec.tasks.evaluate.sections import scores
from sparkrec.tasks.split.rows import split_of
from sparkrec.tasks.split.sections import split_section

_MOST_CAUTIONS, _OPEN_HISTOGRAMS = 3, 6
# These keep the page under 1 MB, whatever the run holds.
_MOST_CELLS, _MOST_CURVE_POINTS = 2_000, 1_200
# A sentence can name these in a run that lacks them.
_NAMED_METRICS = ("fill_rate", "ndcg", "bpref", "expected_clicks", *ITEM_GROUP_METRICS)


def _title(findings: Findings) -> str:
    """A backtest and a monitor use an evaluation's parts under titles of their own."""
    return "Offline evaluation" if findings.settings.has_truth and not findings.settings.backtest else ""


def _nouns(findings: Findings) -> Nouns:
    """Where baskets have no user, each stands in for one."""
    has_users = any(having(findings.reading, input=name, role="user") for name in ("truth", "events"))
    return Nouns(user="basket") if scores.has_anchors(findings) and not has_users else Nouns()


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


def _scores_page(findings: Findings) -> list[Block]:
    table, most_rows = scores.scores_section(findings), _MOST_CELLS // len(findings.models)
    if len(table.rows) > most_rows:
        notes = [*table.notes, "The other figures are in the table `summary`."]
        table = replace(table, rows=table.rows[:most_rows], notes=notes)
    return [Heading("scores", table.title), *untitled(table.in_slices())]


def _length_page(findings: Findings) -> list[Block]:
    styles, across = styles_of(findings), Axis("k", is_whole=True, where=lambda k: f"at k = {k:,}")
    charts = [
        Chart(metric, line_chart(lines, across, Axis(metric)))
        for metric in ("precision", "recall", "f1")
        if (lines := lines_of(findings.rows(SUMMARY, segment=EVERYONE, metric=metric), styles, "k", "value"))
        and len(set(distinct(findings.rows(SUMMARY, metric=metric), "k")) - {None}) > 1
    ]
    if not charts:
        return []
    key = note("{} is the number of items that are shown.", term("k"))
    return [Heading("length", "How long a list?"), key, legend(styles), figures(charts), scores.sweep_section(findings)]


def _spread_page(findings: Findings) -> list[Block]:
    if not (rows := findings.rows(DISTRIBUTIONS)):
        return []
    k = findings.headline[1] if findings.headline[1] in distinct(rows, "k") else rows[0]["k"]
    users = {model: [row["users"] for row in having(rows, model=model, k=k)] for model in distinct(rows, "model")}
    shares = {model: [count / sum(counts) for count in counts] for model, counts in users.items()}
    styles, tallest = styles_of(findings), max(map(max, shares.values()))
    charts = [
        Chart(f"{model}: {at_k(rows[0]['metric'], k)}", histogram(found, tallest, styles[model]), styles[model])
        for model, found in shares.items()
    ]
    key = "The first bar is the share who score exactly 0, with no {}. The others are the shares in each tenth up to 1."
    further = charts[_OPEN_HISTOGRAMS:]
    return [
        Heading("spread", "The spread over users"),
        note(key, term("hit")),
        figures(charts[:_OPEN_HISTOGRAMS]),
        *([folded(counted(len(further), "more model"), figures(further))] if further else []),
    ]


def _items_page(findings: Findings) -> list[Block]:
    tables = scores.item_group_sections(findings)
    return [Heading("items", "Which items"), *tables] if tables else []


def _coverage_page(findings: Findings) -> list[Block]:
    (metric, k), styles = findings.headline, styles_of(findings)
    overall = findings.rows(SUMMARY, segment=EVERYONE, k=k)
    coverage = {row["model"]: row["value"] for row in having(overall, metric="coverage")}
    rows = [row | {"coverage": coverage.get(row["model"])} for row in having(overall, metric=metric)]
    lines = lines_of(rows, styles, "coverage", "value")
    if not (lines and findings.metric(metric).needs_truth):
        return []
    across = Axis.of_shares(
        f"share of the catalogue in anyone's {f'top {k}' if k else 'list'}",
        lambda share: f"at a coverage of {percent(share)}",
    )
    return [
        Heading("coverage", "Accuracy against coverage"),
        note("Higher is more accurate. Further right shows more of the catalogue."),
        legend(styles),
        figures([Chart(at_k(metric, k), line_chart(lines, across, Axis(metric)))]),
    ]


def _roc_page(findings: Findings) -> list[Block]:
    styles, models = styles_of(findings), distinct(findings.rows(CURVES), "model")
    rows: list[Mapping[str, object]] = []
    for model in models:
        points = findings.rows(CURVES, model=model)
        origin = {"model": model, "false_positive_rate": 0.0, "recall": 0.0, "precision": None}
        rows += [origin, *points[:: 1 + len(points) * len(styles) // _MOST_CURVE_POINTS], points[-1]]
    if not (trade_off := lines_of(rows, styles, "recall", "precision")):
        return []
    curves = lines_of(rows, styles, "false_positive_rate", "recall")
    roc = line_chart(curves, Axis("false positive rate"), Axis("true positive rate"), diagonal=True)
    precision = line_chart(trade_off, Axis("recall"), Axis("precision"))
    key = "How well the scores tell the {} that are relevant from the others. Higher curves are better."
    return [
        Heading("roc", "ROC and precision-recall"),
        note(key, term("pair", "pairs of user and item")),
        legend(styles, models),
        figures([Chart("True positive rate", roc), Chart("Precision", precision)]),
        scores.confusion_section(findings),
    ]


def _counted_page(findings: Findings) -> list[Block]:
    over = "<p>The scores are over {}, against the {}: what they really chose.</p>"
    if not findings.settings.has_truth:
        over = "<p>The scores are over {}. There is no {}, so they say what the lists hold, and not how good it is.</p>"
    zeros = scores.zero_counts(findings)
    listed = filled('<ul class="note">{}</ul>', Markup().join(filled("<li>0 {}</li>", prose(each)) for each in zeros))
    return [
        Heading("counted", "Who was counted"),
        filled(over, scores.usual_sample(findings), term("truth")),
        *untitled(replace(scores.counted_section(findings), notes=[]).in_slices()),
        *([folded(f"{counted(len(zeros), 'more count')} of 0", listed)] if zeros else []),
    ]


def _split(findings: Findings) -> list[Section]:
    counts = split_of(findings)
    return [split_section(counts)] if counts else []


REPORT = TaskReport(
    [
        Part(Place.SCORES, lambda findings: scores.scores_section(findings).in_slices(), page=_scores_page),
        Part(
            Place.DIFFERENCES,
            lambda findings: [scores.comparisons_section(findings, findings.figures)],
            brief=lambda findings: [scores.comparisons_section(findings, [findings.headline])],
            page=bars.differences,
        ),
        Part(Place.SPREAD, lambda findings: [scores.sweep_section(findings)], brief=nothing, page=_length_page),
        Part(Place.SPREAD, page=_spread_page),
        Part(Place.SEGMENTS, lambda findings: [scores.segments_section(findings)], brief=nothing, page=bars.segments),
        Part(Place.DETAILS, scores.item_group_sections, brief=nothing, page=_items_page),
        Part(Place.DETAILS, page=_coverage_page),
        Part(Place.DETAILS, lambda findings: [scores.confusion_section(findings)], brief=nothing, page=_roc_page),
        Part(Place.COUNTED, lambda findings: scores.counted_section(findings).in_slices(), page=_counted_page),
        Part(Place.COUNTED, _split, brief=nothing, page=_split),
    ],
    applies=is_evaluation,
    title=_title,
    caveat=_caveat,
    concerns=_dominated,
    nouns=_nouns,
    terms=lambda _: {name: (METRICS | ITEM_GROUP_METRICS)[name].meaning for name in _NAMED_METRICS},
)
