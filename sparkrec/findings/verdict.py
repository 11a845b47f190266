"""The gate's verdicts."""

from collections import defaultdict
from collections.abc import Sequence

from sparkrec.findings.decisions import GateRow
from sparkrec.records import EVERYONE

PASS, FAIL, INCONCLUSIVE, SKIPPED = "pass", "fail", "inconclusive", "skipped"
# The reason says this of a pass that only `if_unsure` allowed.
PASSED_UNSURE = "no loss is proven, and the rule passes if unsure"


def is_unjudged(row: GateRow) -> bool:
    """Whether the row is of a rule against earlier runs, on a job's first run."""
    return row["verdict"] == SKIPPED and row["segment_value"] == EVERYONE and not row["users"]


def is_accepted(verdict: str | None) -> bool:
    """Whether a run with this verdict was let through: it passed, or had no rule to be judged by."""
    return verdict in (None, PASS)


def overall_verdict(gates: Sequence[GateRow]) -> str | None:
    """The worst of all. A rule that found no segment large enough to judge is unsure."""
    by_rule = defaultdict(set)
    for row in (row for row in gates if not is_unjudged(row)):
        by_rule[row["rule"], row["segment"], row.get("if_unsure") or INCONCLUSIVE].add(row["verdict"])
    if not by_rule:
        return None
    verdicts = {v for (*_, if_unsure), found in by_rule.items() for v in (found - {SKIPPED} or {if_unsure})}
    return next(verdict for verdict in (FAIL, INCONCLUSIVE, PASS) if verdict in verdicts)
