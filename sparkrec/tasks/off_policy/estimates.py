"""From each policy's sums to its estimates, and their differences from the logged policy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sparkrec.metrics.rewards import DOUBLY_ROBUST, LOGGED, OffPolicyMetric
from sparkrec.records import EVERYONE
from sparkrec.stats.contrasts import Contrast
from sparkrec.stats.estimates import Estimate
from sparkrec.stats.groups import Group
from sparkrec.stats.measured import Compared, Measured
from sparkrec.stats.moments import ratio
from sparkrec.tasks.off_policy import trust
from sparkrec.tasks.off_policy.sums import Sums


@dataclass(frozen=True)
class Estimated:
    """One metric of one policy in one segment value. A figure that is in doubt has no interval.

    With `is_on_predictions`, the weights are wrong and only the predictions carry it.
    """

    measured: Measured
    compared: Compared
    is_on_predictions: bool


def estimate_all(sums: Mapping[Group, Sums], metrics: Sequence[OffPolicyMetric], unit: str) -> list[Estimated]:
    found = []
    for group, own in sums.items():
        overall = sums[Group(group.model, EVERYONE, EVERYONE, None)]
        # A segment may be too small to show a fault of the weights that the whole log shows.
        wrong = trust.wrong_weights(overall) or trust.wrong_weights(own)
        little, of_logged = trust.too_little(own, unit), trust.too_little(sums[group._replace(model=LOGGED)], unit)
        for metric in metrics:
            survives = metric is DOUBLY_ROBUST and trust.predictions_hold(own) and trust.predictions_hold(overall)
            reasons = [little, None if survives or not own.weight else wrong]
            doubt = "; ".join(filter(None, reasons)) or None
            compared_doubt = doubt or (of_logged and f"the logged policy has {of_logged}")
            measured, compared = _measured(group, own, metric, doubt), _compared(group, own, metric, compared_doubt)
            found.append(Estimated(measured, compared, bool(wrong) and not doubt))
    return found


def _measured(group: Group, sums: Sums, metric: OffPolicyMetric, doubt: str | None) -> Measured:
    estimate = sums.moments.estimate(metric.of_sums)
    shown = Estimate(estimate.value) if doubt else estimate
    return Measured(group, metric, shown, sums.moments.users, int(sums.served), doubt=doubt)


def _compared(group: Group, sums: Sums, metric: OffPolicyMetric, doubt: str | None) -> Compared:
    logged = ratio("reward", "rows")
    contrast = Contrast.paired(
        sums.moments,
        lambda means: metric.of_sums(means) - logged(means),
        logged,
        differing=sums.moments.users,
    )
    shown = Contrast(contrast.difference, contrast.control) if doubt else contrast
    return Compared(group, metric, shown, sums.moments.users, doubt=doubt)
