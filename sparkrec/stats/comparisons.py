"""The rows of `comparisons`: each model against the control, on the same users."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from sparkrec.findings.decisions import ComparisonRow
from sparkrec.stats.distribution import holm
from sparkrec.stats.estimates import widened_error
from sparkrec.stats.groups import Group
from sparkrec.stats.measured import Compared


def comparison_rows(
    compared: Sequence[Compared], control: str, overlaps: Mapping[Group, float | None]
) -> list[ComparisonRow]:
    """With the p-values adjusted over the models. `overlaps` has the mean Jaccard of the two top k."""
    rows = [_row(each, control, overlaps.get(each.group) if each.metric.has_cutoff else None) for each in compared]
    families = defaultdict(list)
    for row in rows:
        if row["p_value"] is not None:
            families[row["metric"], row["k"], row["segment"], row["segment_value"]].append((row, row["p_value"]))
    for family in families.values():
        for (row, _), adjusted in zip(family, holm([p_value for _, p_value in family]), strict=True):
            row["p_adjusted"] = adjusted
    return rows


def _row(compared: Compared, control: str, overlap: float | None) -> ComparisonRow:
    model, segment, segment_value, k = compared.group
    difference, lift = compared.contrast.margin(), compared.contrast.lift()
    widest = compared.metric.bounds[1] - compared.metric.bounds[0]
    low, high = difference.interval(-widest, widest)
    return {
        "model": model,
        "control": control,
        "segment": segment,
        "segment_value": segment_value,
        "metric": compared.metric.name,
        "k": k,
        "difference": difference.value,
        "ci_low": low,
        "ci_high": high,
        "lift": lift.value,
        "lift_ci_low": lift.low,
        "lift_ci_high": lift.high,
        "p_value": difference.p_value,
        "p_adjusted": None,
        "wins": compared.wins,
        "ties": compared.users - compared.wins - compared.losses,
        "losses": compared.losses,
        "users": compared.users,
        "overlap": overlap,
        "requests": compared.requests,
        "pairs": compared.pairs,
        "standard_error": widened_error(difference.value, (low, high), compared.users - 1),
    }
