"""The gate's verdicts."""

from collections import defaultdict
from collections.abc import Sequence

from sparkrec.findings.decisions import GateRow

PASS, FAIL, INCONCLUSIVE, SKIPPED = "pass", "fail", "inconclusive", "skipped"


def overall_verdict(gates: Sequence[GateRow]) -> str | None:
    """The worst of all. A rule that found no segment large enough to judge is unsure."""
    by_rule = defaultdict(set)
    for row in gates:
        by_rule[row["rule"], row["segment"], row.get("if_unsure") or INCONCLUSIVE].add(row["verdict"])
    if not by_rule:
        return None
    verdicts = {v for (*_, if_unsure), found in by_rule.items() for v in (found - {SKIPPED} or {if_unsure})}
    return next(verdict for verdict in (FAIL, INCONCLUSIVE, PASS) if verdict in verdicts)
