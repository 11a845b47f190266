"""Fills in the columns that older versions did not store, so that no reader has to know a row's age.

Only here is a standard error taken from a stored interval, or a reason read for its words. Those are the words that
versions without `reason_code` wrote, so they do not change with today's messages.
"""

from sparkrec.findings import verdict
from sparkrec.records import EVERYONE, Record
from sparkrec.stats.estimates import widened_error

# The column that a table's `standard_error` is of.
_ESTIMATED = {"summary": "value", "comparisons": "difference", "item_groups": "value", "impact": "value"}
_PROJECTED = ("extra_revenue_per_day", "break_even_days")
# Words in an inconclusive verdict's reason, and its code. The first that fits counts.
_TELLING_WORDS = {
    "requests were answered": verdict.TOO_PARTIAL,
    "start the bar anew": verdict.NO_COMPARABLE_RUN,
    "has no value": verdict.NO_VALUE,
    "cannot be compared": verdict.UNRELIABLE,
    "if that is enough": verdict.TOO_PARTIAL,
    "(min_users)": verdict.TOO_FEW_USERS,
    "no interval": verdict.NO_INTERVAL,
}


def filled_in(table: str, row: Record) -> Record:
    """`row` has every column of today's table, with None in those that were not stored."""
    added: Record = {}
    if table == "gates" and row["reason_code"] is None:
        added["reason_code"] = _reason_code(row)
    if table in _ESTIMATED and row["standard_error"] is None and row.get("measure") not in _PROJECTED:
        interval, degrees = (row["ci_low"], row["ci_high"]), (row["users"] or 0) - 1
        added["standard_error"] = widened_error(row[_ESTIMATED[table]], interval, degrees)
    if table == "impact" and row["difference_standard_error"] is None and row["z"]:
        added["difference_standard_error"] = row["difference"] / row["z"]
    if table == "impact" and row["segment"] is None:
        added |= {"segment": EVERYONE, "segment_value": EVERYONE}
    return row | added


def _reason_code(row: Record) -> str:
    if row["verdict"] == verdict.FAIL:
        return verdict.MISSED
    if row["verdict"] == verdict.PASS:
        return verdict.PASSED_UNSURE if "the rule passes if unsure" in row["reason"] else verdict.MET
    if row["reason"].endswith("nothing to hold it to"):
        return verdict.ZERO_BAR
    if row["verdict"] == verdict.SKIPPED:
        if row["reason"].startswith("earlier runs "):
            return verdict.NEW_SEGMENT_VALUE
        is_first_run = row["segment_value"] == EVERYONE and not row["users"]
        return verdict.NO_PREVIOUS_RUN if is_first_run else verdict.TOO_FEW_USERS
    # An off-policy estimate that is in doubt has many wordings, and never an interval.
    otherwise = verdict.UNRELIABLE if row["ci_low"] is None else verdict.UNSURE
    return next((code for words, code in _TELLING_WORDS.items() if words in row["reason"]), otherwise)
