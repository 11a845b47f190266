"""The gate's rows for a figure that earlier runs give nothing to be held to."""

from sparkrec.config.columns import fold_name
from sparkrec.earlier.bar import Night
from sparkrec.findings.decisions import GateRow, SummaryRow
from sparkrec.findings.findings import Findings
from sparkrec.findings.verdict import INCONCLUSIVE, NEW_SEGMENT_VALUE, NO_COMPARABLE_RUN, SKIPPED, ZERO_BAR
from sparkrec.records import CUT, EVERYONE
from sparkrec.stats.gate import Judge
from sparkrec.stats.reasons import counted

_MOST_NAMED = 5


def until_accepted(why: str, findings: Findings) -> str:
    in_python = "give this result as `previous`, with accept_previous=True"
    how = f"give the next run --previous {findings.run.run_id}" if findings.run else in_python
    return f"{why}; to accept that and make this run the new reference, {how}"


def not_comparable(judge: Judge, why: str, findings: Findings, segment: str = EVERYONE) -> GateRow:
    return judge.unjudged(INCONCLUSIVE, NO_COMPARABLE_RUN, until_accepted(why, findings), segment)


def row_without_bar(
    judge: Judge, last: Night, tonight: Night, now: SummaryRow, had: int, bar: float | None
) -> GateRow | None:
    """For a value with enough users, whose `bar` is 0 or `had` too few users. None for any other."""
    least, segment, value = judge.rule.min_users, now["segment"], now["segment_value"]
    if now["users"] < least:
        return None
    if fold_name(segment) != EVERYONE and had < least:
        why = f"earlier runs have only {counted(had, 'user')} with" if had else "earlier runs lack"
        why += f" the value {value}"
        if gone := _values_gone(last, tonight, segment, least):
            named = ", ".join(gone[:_MOST_NAMED]) + " and others" * (len(gone) > _MOST_NAMED)
            why += f", and this run lacks {named}, as after a rename"
            row = not_comparable(judge, why, tonight.findings, segment)
        else:
            row = judge.unjudged(SKIPPED, NEW_SEGMENT_VALUE, why, segment)
    elif bar == now["value"] == 0 and judge.rule.is_floor(judge.metric):
        why = f"{judge.model} scores 0, as in earlier runs, so there is nothing to compare it with"
        # A segment value that never has a hit, such as new users, must not stop a working model for good.
        row = judge.unjudged(SKIPPED if tonight.overall["value"] else INCONCLUSIVE, ZERO_BAR, why, segment)
    else:
        return None
    if value in judge.rule.named_values(segment):
        row["verdict"] = INCONCLUSIVE
        row["reason"] = until_accepted(why, tonight.findings) if row["reason_code"] != ZERO_BAR else why
    return row | {"segment_value": value, "users": now["users"], "model_value": now["value"], "control_value": bar}


def _values_gone(last: Night, tonight: Night, segment: str, min_users: int) -> list[str]:
    """The segment's values that had enough users in the last accepted run, and that this run lacks."""
    # A backtest's cuts come and go as its dates move.
    if fold_name(segment) == CUT and tonight.findings.settings.backtest:
        return []
    present = {row["segment_value"] for row in tonight.rows_of(segment)}
    judged = (row["segment_value"] for row in last.rows_of(segment) if row["users"] >= min_users)
    return [value for value in judged if value not in present]
