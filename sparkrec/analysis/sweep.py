"""What each further slot is worth, from the means of a sweep over k."""

from collections.abc import Sequence

from sparkrec.records import EVERYONE, Record, distinct, having


def sweep_rows(summary: Sequence[Record]) -> list[Record]:
    overall = having(summary, segment=EVERYONE)
    metric = "f1" if having(overall, metric="f1") else "maf1"
    rows = []
    for model in distinct(overall, "model"):
        values = {row["k"]: row["value"] for row in having(overall, model=model, metric=metric)}
        peak = max(sorted(values), key=lambda k: round(values[k], 12))
        last_k, last_hits = 0, 0.0
        for row in sorted(having(overall, model=model, metric="precision"), key=lambda row: row["k"]):
            k, hits = row["k"], row["value"] * row["k"]
            added = max(hits - last_hits, 0.0) / (k - last_k)
            figures = {"value": values[k], "is_peak": k == peak, "hits": hits, "added_hits": added}
            rows.append({"model": model, "metric": metric, "k": k} | figures)
            last_k, last_hits = k, hits
    return rows
