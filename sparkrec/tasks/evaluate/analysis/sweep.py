"""What each further slot is worth, from the means of a sweep over k."""

from collections.abc import Sequence

from sparkrec.findings.decisions import SummaryRow
from sparkrec.records import EVERYONE, distinct, having
from sparkrec.tasks.evaluate.rows import SweepRow


def sweep_rows(summary: Sequence[SummaryRow]) -> list[SweepRow]:
    overall = [row for row in summary if row["segment"] == EVERYONE]
    metric = "f1" if having(overall, metric="f1") else "maf1"
    rows = []
    for model in distinct(overall, "model"):
        values, precisions = (_by_k(having(overall, model=model, metric=name)) for name in (metric, "precision"))
        peak = max(values, key=lambda k: round(values[k], 12), default=None)
        last_k, last_hits = 0, 0.0
        for k, precision in precisions.items():
            hits = precision * k
            added = max(hits - last_hits, 0.0) / (k - last_k)
            rows.append(
                SweepRow(
                    model=model, metric=metric, k=k, value=values[k], is_peak=k == peak, hits=hits, added_hits=added
                )
            )
            last_k, last_hits = k, hits
    return rows


def _by_k(rows: Sequence[SummaryRow]) -> dict[int, float]:
    return dict(sorted((row["k"], row["value"]) for row in rows if row["k"] is not None and row["value"] is not None))
