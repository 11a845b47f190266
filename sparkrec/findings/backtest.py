"""What readers outside a backtest need of its stored details."""

from typing import TypedDict

from sparkrec.findings.findings import Findings

# The key of a run's `details` and `config`.
BACKTEST = "backtest"


class Limited(TypedDict):
    """A figure whose interval is the one over the folds. It is `of` the "value", or of the "difference"."""

    model: str
    metric: str
    k: int | None
    of: str


def more_cuts_help(findings: Findings) -> list[Limited]:
    """The figures whose intervals more cuts would narrow. Any other run, and an older backtest, has none."""
    return list((findings.details.get(BACKTEST) or {}).get("more_cuts_help", []))
