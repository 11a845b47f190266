"""The gate's verdicts."""

from collections import defaultdict
from collections.abc import Sequence

from sparkrec.records import Record

PASS, FAIL, INCONCLUSIVE, SKIPPED = "pass", "fail", "inconclusive", "skipped"


def overall_verdict(gates: Sequence[Record]) -> str | None:
    """The worst of all. A rule that found no segment large enough to judge has shown nothing."""
    by_rule = defaultdict(set)
    for row in gates:
        by_rule[row["rule"], row["segment"]].add(row["verdict"])
    if not by_rule:
        return None
    verdicts = {v for found in by_rule.values() for v in (found - {SKIPPED} or {INCONCLUSIVE})}
    return next(verdict for verdict in (FAIL, INCONCLUSIVE, PASS) if verdict in verdicts)
