"""Passes a model whose lists are the control's own.

Equal scores leave room for chance, since other users might score differently. Equal lists for every user show that the
model has not changed, as after a refactoring.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import cast

from pyspark.sql import DataFrame

from sparkrec.config.judging import Judging
from sparkrec.engine.frames import aggregate
from sparkrec.findings import verdict as codes
from sparkrec.findings.decisions import GATES, GateRow
from sparkrec.findings.findings import Findings
from sparkrec.records import Record
from sparkrec.stats.estimates import are_equal
from sparkrec.stats.gate import Judge

# The reasons that only ask for more evidence about the scores.
_UNPROVEN = (codes.UNSURE, codes.PASSED_UNSURE, codes.NO_INTERVAL, codes.NO_VALUE, codes.BIASED_LOG)


def pass_same_lists(findings: Findings, overlaps: DataFrame | None, settings: Judging) -> Findings:
    """The findings, with a pass in place of each unproven verdict on such a model. `overlaps` are the `OVERLAPS`.

    Spark is asked only where a rule is unproven although the model's figure equals the control's.
    """
    unproven = list(_unproven_ties(findings, settings))
    if overlaps is None or not unproven:
        return findings
    found = aggregate(overlaps, ["model", "k"], "bool_and(is_same) AS is_same").where("is_same").collect()
    same = {(model, k) for model, k, _ in found}

    def has_same_lists(row: GateRow) -> bool:
        # Whether a user has a list at all shows at every cut-off.
        is_at_any_k = not settings.metric(row["metric"]).has_cutoff
        return any(model == row["model"] and (is_at_any_k or k == row["k"]) for model, k in same)

    passed = {id(row) for row in unproven if has_same_lists(row)}
    rows = [_passed(row, str(settings.control)) if id(row) in passed else row for row in findings.rows(GATES)]
    return replace(findings, tables=findings.tables | {GATES.name: cast(list[Record], rows)})


def _unproven_ties(findings: Findings, settings: Judging) -> Iterator[GateRow]:
    for rule in settings.gate:
        metric = settings.metric(rule.metric)
        if not rule.needs_control or (rule.margin or 0) < 0 or not metric.reads_lists:
            continue
        for model in settings.models_of(rule, findings.models):
            for row in findings.rows(GATES, rule=Judge(rule, metric, model, settings.control).text):
                is_tie = are_equal(row["model_value"], row["control_value"])
                if is_tie and row["reason_code"] in _UNPROVEN and row["users"] >= rule.min_users:
                    yield row


def _passed(row: GateRow, control: str) -> GateRow:
    what = f"top {row['k']}" if row["k"] else "list"
    reason = f"every scored user gets the same {what} as from {control}, so nothing has changed"
    return row | {"verdict": codes.PASS, "reason_code": codes.SAME_LISTS, "reason": reason, "users_needed": None}
