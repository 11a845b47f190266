"""What the figures say: who is best, what is more than noise, and where a model does worst."""

import math
from collections import Counter
from collections.abc import Sequence

from sparkrec.findings.decisions import COMPARISONS, GATES, SUMMARY, ComparisonRow, SummaryRow
from sparkrec.findings.findings import Findings
from sparkrec.findings.impact import IMPACT
from sparkrec.findings.verdict import FAIL, INCONCLUSIVE, PASS
from sparkrec.metrics.registry import at_k
from sparkrec.records import EVERYONE
from sparkrec.report.figures import SIGNIFICANT, figure, lift_range, sample_size

SMALL_SEGMENT = 30

_GATE = {PASS: "The gate passes", FAIL: "The gate fails", INCONCLUSIVE: "The gate is inconclusive"}


def are_alike(rows: Sequence[SummaryRow]) -> bool:
    """Whether the values are all over the same users, requests or pairs, and so can be ranked."""
    return len({(row["users"], row.get("requests"), row.get("pairs"), row.get("sample_id")) for row in rows}) <= 1


def ranked(findings: Findings, metric: str, k: int | None) -> list[SummaryRow]:
    """Everyone's rows of `summary` that have a value: best first if they `are_alike`, and else in the models' order."""
    rows = [row for row in findings.rows(SUMMARY, segment=EVERYONE, metric=metric, k=k) if row["value"] is not None]
    if not are_alike(rows):
        return rows
    return sorted(rows, key=lambda row: row["value"] or 0, reverse=not findings.metric(metric).lower_is_better)


def comparison_of(findings: Findings, row: SummaryRow) -> ComparisonRow | None:
    place = {"segment": row["segment"], "segment_value": row["segment_value"]}
    return next(iter(findings.rows(COMPARISONS, model=row["model"], metric=row["metric"], k=row["k"], **place)), None)


def outcome(findings: Findings, comparison: ComparisonRow) -> str:
    metric = findings.metric(comparison["metric"])
    # An unbounded metric has only the t-test, which a handful of users can sway.
    if comparison["users"] < (2 if math.isfinite(metric.bounds[1] - metric.bounds[0]) else SMALL_SEGMENT):
        return "too few users"
    if comparison["p_adjusted"] is None or comparison["difference"] is None:
        return "untestable"
    if comparison["p_adjusted"] >= SIGNIFICANT:
        return "noise"
    return "better" if (comparison["difference"] < 0) == metric.lower_is_better else "worse"


def candidates(findings: Findings) -> list[str]:
    """The models under test: not the control and the baselines, where there are others."""
    others = {findings.config.get("control"), *(baseline["name"] for baseline in findings.config["baselines"])}
    control = findings.config.get("control")
    rest = [model for model in findings.models if model != control]
    return [model for model in findings.models if model not in others] or rest or findings.models


def worst_segments(findings: Findings) -> list[tuple[SummaryRow, ComparisonRow | None]]:
    """The candidates' headline by segment, with its comparison. Small segments, mostly noise, come last."""
    metric, k = findings.headline
    sign, models = -1 if findings.metric(metric).lower_is_better else 1, candidates(findings)
    compared = {
        (c["model"], c["segment"], c["segment_value"]): c for c in findings.rows(COMPARISONS, metric=metric, k=k)
    }
    rows = [
        (row, compared.get((row["model"], row["segment"], row["segment_value"])))
        for row in findings.rows(SUMMARY, metric=metric, k=k)
        if row["segment"] != EVERYONE and row["model"] in models and row["value"] is not None
    ]

    def badness(entry: tuple[SummaryRow, ComparisonRow | None]) -> tuple[bool, float]:
        row, comparison = entry
        return row["users"] < SMALL_SEGMENT, sign * ((comparison["difference"] if comparison else row["value"]) or 0)

    return sorted(rows, key=badness)


def gate_sentence(findings: Findings) -> str:
    counts = Counter(row["verdict"] for row in findings.rows(GATES))
    return f"{_GATE[str(findings.verdict)]} ({', '.join(f'{n} {verdict}' for verdict, n in sorted(counts.items()))})."


def verdict_sentence(findings: Findings) -> str:
    parts = [gate_sentence(findings)] if findings.verdict else []
    if findings.rows(SUMMARY):
        parts.append(_models_sentence(findings))
    else:
        parts.append(_impact_sentence(findings))
    return " ".join(parts)


def _models_sentence(findings: Findings) -> str:
    name, rows = at_k(*findings.headline), ranked(findings, *findings.headline)
    if not rows:
        return f"No model has a value for {name}."
    best = next((row for row in rows if row["model"] != findings.config["control"]), rows[0])
    comparison = comparison_of(findings, best)
    if comparison is None and not are_alike(rows):
        return f"The models' {name} is over different users or pairs, so none is called the best."
    if comparison is None:
        verb = "leads with" if len(rows) > 1 else "scores"
        return f"{rows[0]['model']} {verb} {name} {figure(rows[0]['value'])}, over {sample_size(rows[0])}."
    word = outcome(findings, comparison)
    relation = f"is {word} than" if word in ("better", "worse") else "cannot be told apart from"
    change = lift_range(comparison) if comparison["lift"] is not None else figure(comparison["difference"], "+")
    return f"{best['model']} {relation} {comparison['control']} on {name}: {change}, over {sample_size(comparison)}."


def _impact_sentence(findings: Findings) -> str:
    for comparison in ("arms", "launch", "placement"):
        for measure in ("revenue_per_user", "click_through_rate"):
            for row in findings.rows(IMPACT, comparison=comparison, measure=measure):
                kind = "an effect" if row["evidence"] == "effect" else "observational"
                change = (
                    lift_range(row) if row["lift"] is not None else f"a difference of {figure(row['difference'], '+')}"
                )
                return f"{measure}, {row['variant']} against {row['control']} ({kind}): {change}."
    return "The event log has nothing to compare."
