"""From each policy's sums to its estimates, their differences from the logged policy, and the gate's verdicts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from sparkrec.config.columns import fold_name
from sparkrec.config.judging import Judging
from sparkrec.config.rule import Rule
from sparkrec.findings.decisions import GateRow
from sparkrec.metrics.rewards import DOUBLY_ROBUST, LOGGED, OffPolicyMetric
from sparkrec.records import EVERYONE
from sparkrec.stats.contrasts import Contrast
from sparkrec.stats.estimates import Estimate
from sparkrec.stats.gate import Evidence, Judge, without_repeats
from sparkrec.stats.groups import Group
from sparkrec.stats.measured import Compared, Measured
from sparkrec.tasks.off_policy import trust
from sparkrec.tasks.off_policy.sums import Sums


@dataclass(frozen=True)
class Estimated:
    """One metric of one policy in one segment value.

    A `doubt` says why it has no interval, and a `compared_doubt` why its difference from the logged policy has none.
    With `is_on_predictions`, the weights are wrong and only the predictions carry it.
    """

    measured: Measured
    compared: Compared
    doubt: str | None
    compared_doubt: str | None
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
            found.append(Estimated(measured, compared, doubt, compared_doubt, bool(wrong) and not doubt))
    return found


def _measured(group: Group, sums: Sums, metric: OffPolicyMetric, doubt: str | None) -> Measured:
    estimate = sums.moments.estimate(metric.of_sums)
    shown = Estimate(estimate.value) if doubt else estimate
    return Measured(group, metric, shown, sums.moments.users, int(sums.served))


def _compared(group: Group, sums: Sums, metric: OffPolicyMetric, doubt: str | None) -> Compared:
    contrast = Contrast.paired(
        sums.moments,
        lambda means: metric.of_sums(means) - means.reward / means.rows,
        lambda means: means.reward / means.rows,
        differing=sums.moments.users,
    )
    shown = Contrast(contrast.difference, contrast.control) if doubt else contrast
    return Compared(group, metric, shown, sums.moments.users, wins=0, losses=0)


def judge(settings: Judging, models: Sequence[str], estimated: Sequence[Estimated]) -> list[GateRow]:
    """The rows of `gates`. An estimate in doubt earns no verdict, even from a rule that passes if unsure."""
    rows = []
    for rule in settings.gate:
        metric = settings.metric(rule.metric)
        for model in settings.models_of(rule, models):
            own = [each for each in estimated if (each.measured.group.model, each.measured.metric) == (model, metric)]
            rows += Judge(rule, metric, model, LOGGED).rows(list(_evidence(rule, own)))
    return without_repeats(rows)


def _evidence(rule: Rule, estimated: Sequence[Estimated]) -> Iterator[Evidence]:
    for name, segment in {fold_name(segment): segment for segment in rule.segments}.items():
        within = [each for each in estimated if fold_name(each.measured.group.segment) == name]
        if not within:
            yield Evidence(segment, EVERYONE, 0, Estimate())
        for each in within:
            place = each.measured.group.segment, each.measured.group.segment_value, each.measured.users
            if rule.max_drop is None:
                yield Evidence(*place, each.measured.estimate, unlike=each.doubt)
            else:
                yield Evidence(*place, each.compared.contrast, unlike=each.compared_doubt)
