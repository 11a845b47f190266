"""An off-policy estimate from end to end."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

from pyspark.sql import DataFrame

from sparkrec.config.columns import fold_name
from sparkrec.config.identity import hash_of, row_filter_rule
from sparkrec.data import id_checks
from sparkrec.data.input import Input
from sparkrec.data.read import Reader
from sparkrec.data.segments import segment_roles
from sparkrec.engine.cache import Cache
from sparkrec.errors import InputError, raise_faults
from sparkrec.findings.diagnostics import Diagnostics
from sparkrec.findings.findings import Findings
from sparkrec.metrics.click_logs import LOGGED
from sparkrec.records import EVERYONE, Record
from sparkrec.stats.evidence import judge
from sparkrec.stats.results import comparison_rows, summary_row
from sparkrec.tasks.off_policy.config import OffPolicyConfig
from sparkrec.tasks.off_policy.estimates import Estimated, Sums, add_up, estimate_all
from sparkrec.tasks.off_policy.log import Log, find_offset, read_log
from sparkrec.tasks.off_policy.policy import Policy, Predictions, read_policy, read_predictions
from sparkrec.tasks.off_policy.rows import OFF_POLICY, OffPolicyDetails, WeakSupport, WeightDiagnostics
from sparkrec.tasks.outcome import Outcome

logger = logging.getLogger(__name__)


def run(plan: OffPolicyConfig, reader: Reader, cache: Cache) -> Outcome:
    given = reader.open("log", plan.log)
    opened = {str(name): reader.open(str(name), source) for name, source in plan.policies}
    predicted = reader.open("predicted_reward", plan.predicted_reward) if plan.predicted_reward else None
    segments = reader.open("segments", plan.segments) if plan.segments else None
    log = read_log(given, segments, plan.segment_by, cache)
    plan.check_summary_size(len(opened) + 1, log.segment_values)
    policies = [read_policy(name, each, log, cache) for name, each in opened.items()]
    predictions = read_predictions(predicted, log, cache) if predicted else None
    reader.remember(given, log.roles, plan.segment_by)
    for each, policy in zip(opened.values(), policies, strict=True):
        reader.remember(each, policy.roles)
    if predicted and predictions:
        reader.remember(predicted, predictions.roles)
    if segments and log.segment_table:
        by_request = "request" in log.segment_table.by
        reader.remember(segments, segment_roles(segments, plan.segment_by, by_request=by_request))
    reader.check_names()
    policies, predictions = _settled(log, policies, predictions, plan.align_positions)
    if not plan.trust_ids:
        _check_ids(log, policies, segments)
    logger.info("Weighing the log")
    sums = add_up(log, policies, predictions, plan.max_weight)
    estimated = estimate_all(sums, plan.estimators, log.unit)
    rules = {
        log.reward.role: fold_name(log.reward.field.name),
        "log_filter": row_filter_rule(given.record),
        "max_weight": plan.max_weight,
    }
    diagnostics = {group.model: _diagnostics(each) for group, each in sums.items() if group.segment == EVERYONE}
    findings = Findings(
        _tables(estimated, plan, plan.models, hash_of(rules), log.unit),
        cast(Diagnostics, diagnostics),
        {OFF_POLICY: _details(log, policies, estimated)},
        plan.as_stored() | {"rules": rules, "rules_id": hash_of(rules)},
    )
    return Outcome(findings.in_order())


def _settled(
    log: Log, policies: list[Policy], predictions: Predictions | None, align_positions: bool | None
) -> tuple[list[Policy], Predictions | None]:
    """With their positions as the log counts them. All that the settings leave open is asked in one message."""
    questions = [log.reward.question(log.facts["rows_above_0"], log.facts["rows_below_0"])]

    def placed(given: Policy | Predictions, size: str) -> DataFrame:
        if align_positions is False:
            return given.rows
        offset = find_offset(given.label, given.rows, size, log.label, log.rows_at)
        if offset and (align_positions is None or offset.unclear):
            questions.append(offset.question)
        return offset.aligned(given.rows) if offset else given.rows

    # A position's probabilities add up to 1 for each user or request, however many items share them.
    policies = [each if each.is_ordered else replace(each, rows=placed(each, "sum(probability)")) for each in policies]
    predictions = predictions and replace(predictions, rows=placed(predictions, "count(*)"))
    raise_faults(filter(None, questions), error=InputError)
    return policies, predictions


def _check_ids(log: Log, policies: Sequence[Policy], segments: Input | None) -> None:
    """An id that only nearly matches would quietly get a weight of 0."""
    others: dict[tuple[str, str], DataFrame] = {
        (policy.label, kind): policy.rows for policy in policies for kind in (*policy.context, "item")
    }
    if segments and log.segment_table:
        others |= {(segments.label, kind): log.segment_table.rows for kind in log.segment_table.by}
    sides = [id_checks.sides(label, kind, rows, log.rows) for (label, kind), rows in others.items()]
    for found in id_checks.near_misses(sides):
        id_checks.check_near_misses(found, found["input"], log.label)
        if found["kind"] != "item":
            id_checks.check_any_in_common(found, found["input"], log.label)


def _tables(
    estimated: Sequence[Estimated], settings: OffPolicyConfig, models: Sequence[str], rules_id: str, unit: str
) -> dict[str, list[Record]]:
    compared = [each.compared for each in estimated if each.compared.group.model != LOGGED]
    # A log cannot tell for which users a policy would have been better.
    no_outcomes = dict.fromkeys(("wins", "ties", "losses"))
    tables: dict[str, Sequence[Mapping[str, object]]] = {
        "summary": [summary_row(each.measured, rules_id) for each in estimated],
        "comparisons": [{**row, **no_outcomes} for row in comparison_rows(compared, LOGGED, {})],
        "gates": judge(
            settings, models, [each.measured for each in estimated], [each.compared for each in estimated], unit=unit
        ),
    }
    return cast(dict[str, list[Record]], tables)


def _diagnostics(sums: Sums) -> WeightDiagnostics:
    return WeightDiagnostics(
        rows=sums.rows,
        users=sums.moments.users,
        rewarded_rows=int(sums.rewarded_rows),
        mean_weight=sums.weight / sums.rows,
        largest_weight=sums.largest_weight,
        effective_rows=sums.effective_rows,
        rows_capped=int(sums.rows_capped),
        rows_without_list=int(sums.rows_without_list),
    )


def _details(log: Log, policies: Sequence[Policy], estimated: Sequence[Estimated]) -> OffPolicyDetails:
    unreliable: dict[tuple[str, str, str, str], list[str]] = {}
    for each in estimated:
        if reason := each.measured.why_unreliable:
            unreliable.setdefault((*each.measured.group[:3], reason), []).append(each.measured.metric.name)
    return OffPolicyDetails(
        unit=log.unit,
        lists=[policy.name for policy in policies if policy.is_ordered],
        first_position=log.first_position,
        on_predictions=sorted({each.measured.group.model for each in estimated if each.is_on_predictions}),
        doubts=[
            WeakSupport(model=model, segment=segment, segment_value=value, metrics=metrics, reason=reason)
            for (model, segment, value, reason), metrics in sorted(unreliable.items())
        ],
    )
