"""What an off-policy run says of its log and its weights, beside the estimates themselves."""

from dataclasses import dataclass
from typing import TypedDict, cast

from sparkrec.findings.findings import Findings, typed
from sparkrec.findings.rows import SUMMARY

OFF_POLICY = "off_policy"


class WeightDiagnostics(TypedDict):
    """A policy's entry in the diagnostics. The weights are those used, so after any cap."""

    rows: int
    users: int
    rewarded_rows: int
    mean_weight: float
    largest_weight: float
    effective_rows: float
    rows_capped: int
    rows_without_list: int


class WeakSupport(TypedDict):
    """Why a policy's `metrics` have no interval in one segment value."""

    model: str
    segment: str
    segment_value: str
    metrics: list[str]
    reason: str


class OffPolicyDetails(TypedDict):
    """`unit` is what the intervals take to be independent: a user, a request or a row.

    `lists` names the policies that were read as ordered lists, and `first_position` is where their first item stands;
    None for a log without positions. `on_predictions` names those whose doubly_robust rests on its predictions alone.
    """

    unit: str
    lists: list[str]
    first_position: int | None
    on_predictions: list[str]
    doubts: list[WeakSupport]


@dataclass(frozen=True)
class OffPolicySettings:
    """Those of the stored settings that a report mentions."""

    max_weight: float | None = None
    align_positions: bool = False


def is_off_policy(findings: Findings) -> bool:
    """Whether the run has estimates from a log."""
    return OFF_POLICY in findings.details and bool(findings.rows(SUMMARY))


def settings_of(findings: Findings) -> OffPolicySettings:
    return typed(OffPolicySettings, findings.config)


def details_of(findings: Findings) -> OffPolicyDetails:
    return cast(OffPolicyDetails, findings.details[OFF_POLICY])


def weights_of(findings: Findings, model: str) -> WeightDiagnostics:
    return cast(WeightDiagnostics, findings.diagnostics[model])
