"""An evaluation's charts. Each is left out where the run has no data for it."""

from collections.abc import Mapping

from sparkrec.findings.decisions import SUMMARY
from sparkrec.findings.findings import Findings
from sparkrec.metrics.registry import at_k
from sparkrec.records import EVERYONE, distinct, having
from sparkrec.report.figures import percent
from sparkrec.report.html.charts import Chart, Styles, lines_of
from sparkrec.report.html.svg import Axis, histogram, line_chart
from sparkrec.tasks.evaluate.rows import CURVES, DISTRIBUTIONS

_CURVE_POINTS = 60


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
