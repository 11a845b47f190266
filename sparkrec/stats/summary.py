"""The rows of `summary`."""

from sparkrec.findings.decisions import SummaryRow
from sparkrec.stats.estimates import widened_error
from sparkrec.stats.measured import Measured


def summary_row(measured: Measured, rules_id: str) -> SummaryRow:
    model, segment, segment_value, k = measured.group
    low, high = measured.estimate.interval(*measured.metric.bounds)
    return {
        "model": model,
        "segment": segment,
        "segment_value": segment_value,
        "metric": measured.metric.name,
        "k": k,
        "value": measured.estimate.value,
        "ci_low": low,
        "ci_high": high,
        "users": measured.users,
        "users_served": measured.served,
        "rules_id": rules_id,
        "requests": measured.requests,
        "pairs": measured.pairs,
        "sample_id": measured.sample_id,
        "checksum": measured.checksum,
        "standard_error": widened_error(measured.estimate.value, (low, high), measured.users - 1),
        "dominant_share": measured.estimate.dominant_share,
    }
