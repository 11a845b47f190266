"""The rows of `summary` and `distributions`."""

from collections.abc import Collection

from sparkrec.findings.decisions import SummaryRow
from sparkrec.records import EVERYONE
from sparkrec.stats.estimates import Estimate
from sparkrec.stats.groups import Group, Totals
from sparkrec.stats.measured import Measured
from sparkrec.tasks.evaluate.analysis.means import TENTHS
from sparkrec.tasks.evaluate.rows import DistributionRow
from sparkrec.tasks.evaluate.scoring.scores import GlobalValue


def of_everyone(found: GlobalValue) -> Measured:
    """For a value that is no mean over users, and so has neither interval nor segments."""
    group = Group(found.model, EVERYONE, EVERYONE, found.k)
    return Measured(
        group, found.metric, Estimate(found.value), found.users, found.users, None, found.pairs, found.sample_id
    )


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
    }


def distribution_rows(totals: Totals, metric: str, cutoffs: Collection[int | None]) -> list[DistributionRow]:
    """Everyone's lists, by the tenth that their score falls in."""
    return [
        {
            "model": group.model,
            "metric": metric,
            "k": group.k,
            "score_above": None if i == 0 else (i - 1) / TENTHS,
            "score_up_to": i / TENTHS,
            "users": int(count),
        }
        for group, found in totals.items()
        if group.segment == EVERYONE and group.k in cutoffs
        for i, count in enumerate(found["tenths"])
    ]
