"""The gate's verdicts, and the codes of their reasons."""

from collections import defaultdict
from collections.abc import Sequence

from sparkrec.findings.rows import GateRow

PASS, FAIL, INCONCLUSIVE, SKIPPED = "pass", "fail", "inconclusive", "skipped"

# The values of `reason_code`. They are stored, and users' queries read them, so none is ever renamed.
MET, MISSED, UNSURE, PASSED_UNSURE = "met", "missed", "unsure", "passed_unsure"
TOO_FEW_USERS, TOO_PARTIAL, UNRELIABLE = "too_few_users", "too_partial", "unreliable"
BIASED_LOG, NO_LISTS, SAME_LISTS = "biased_log", "no_lists", "same_lists"
NO_VALUE, NO_INTERVAL = "no_value", "no_interval"
NO_PREVIOUS_RUN, NO_COMPARABLE_RUN = "no_previous_run", "no_comparable_run"
NEW_SEGMENT_VALUE, ZERO_BAR = "new_segment_value", "zero_bar"


def is_unjudged(row: GateRow) -> bool:
    """True if the row is of a rule against past runs, on a job's first run."""
    return row["reason_code"] == NO_PREVIOUS_RUN


def is_passed_unsure(row: GateRow) -> bool:
    """True if the row passed without proof, because its rule passes if unsure."""
    return row["reason_code"] == PASSED_UNSURE


def is_passed_despite_miss(row: GateRow) -> bool:
    """True if the row passed without proof although its figure misses the limit. Only such a pass needs a warning."""
    return is_passed_unsure(row) and not row.get("meets_limit")


def is_too_small_to_judge(row: GateRow) -> bool:
    """True if the row is of a segment value that was skipped for having too few users."""
    return row["verdict"] == SKIPPED and row["reason_code"] == TOO_FEW_USERS


def is_accepted(verdict: str | None) -> bool:
    """True if a run with this verdict was let through: it passed, or had no rule to be judged by."""
    return verdict in (None, PASS)


def overall_verdict(gates: Sequence[GateRow]) -> str | None:
    """Returns the worst of the verdicts. A rule that found no segment large enough to judge is unsure."""
    by_rule = defaultdict(set)
    for row in (row for row in gates if not is_unjudged(row)):
        by_rule[row["rule"], row["segment"], row.get("if_unsure") or INCONCLUSIVE].add(row["verdict"])
    if not by_rule:
        return None
    verdicts = {v for (*_, if_unsure), found in by_rule.items() for v in (found - {SKIPPED} or {if_unsure})}
    return next(verdict for verdict in (FAIL, INCONCLUSIVE, PASS) if verdict in verdicts)
