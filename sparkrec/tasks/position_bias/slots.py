"""From the users' clicks in each slot to that slot's bias, with its interval."""

import math
from typing import Any

from sparkrec.findings.position_bias import PositionBiasRow
from sparkrec.stats.distribution import critical_t
from sparkrec.stats.moments import Moments

# The log has whole lists if this share of a slot's rows have a first slot beside them.
_WHOLE = 0.95


def _over_first(means: Any) -> Any:
    return (means.clicks / means.shown) / (means.first_clicks / means.first_shown)


def _over_first_of_same_lists(means: Any) -> Any:
    return (means.clicks / means.shown) / (means.paired_clicks / means.paired_shown)


def slot_row(position: int, in_slot: Moments, everyone: Moments) -> PositionBiasRow:
    """`everyone` has each user's `first_clicks` and `first_shown`. `in_slot` has those and the slot's own `clicks` and
    `shown`, for the users who were shown something there. Its `paired_clicks` and `paired_shown` are those in the first
    slot of the lists that reach this one.

    Short lists may get more clicks than long ones, so a slot is held against its own lists if the log has them whole.
    """
    is_paired = in_slot.sum("paired_clicks") > 0 and in_slot.sum("paired_shown") >= _WHOLE * in_slot.sum("shown")
    estimate = in_slot.among(everyone).estimate(_over_first_of_same_lists if is_paired else _over_first)
    value, error = (1.0, None) if position == 1 else (estimate.value or 0.0, estimate.standard_error or None)
    # A ratio of few clicks is skewed, and its logarithm much less so.
    factor = math.exp(critical_t(estimate.degrees) * error / value) if value and error else None
    return PositionBiasRow(
        position=position,
        value=value,
        ci_low=factor and value / factor,
        ci_high=factor and value * factor,
        standard_error=error,
        shown=round(in_slot.sum("shown")),
        clicks=round(in_slot.sum("clicks")),
    )
