"""What a backtest found beside its tables: its folds, and in how many each model won."""

from collections.abc import Iterator
from typing import TypedDict, cast

from sparkrec.findings.findings import BACKTEST, Findings, Limited
from sparkrec.findings.rows import COMPARISONS, SUMMARY
from sparkrec.records import CUT
from sparkrec.tasks.split.rows import SplitCounts

# Two ways of adding up the same scores differ by less.
_ROUNDING = 1e-12


class Wins(TypedDict):
    """The folds in which a model did better than, as well as, and worse than the control; or, where there is no
    control, than the best other model."""

    model: str
    metric: str
    k: int | None
    won: int
    tied: int
    lost: int


class BacktestDetails(TypedDict):
    """`folds` has each cut's split, earliest first. `unchanging` names the sources of lists that served every cut.

    `more_cuts_help` has the figures whose intervals more cuts would narrow. An older run lacks it.
    """

    folds: list[SplitCounts]
    wins: list[Wins]
    unchanging: list[str]
    more_cuts_help: list[Limited]


def details_of(findings: Findings) -> BacktestDetails:
    return cast(BacktestDetails, findings.details[BACKTEST])


def count_wins(findings: Findings) -> list[Wins]:
    found = []
    for model in findings.models:
        for metric, k in findings.figures:
            if leads := list(_leads(findings, model, metric, k)):
                won, lost = sum(lead > _ROUNDING for lead in leads), sum(lead < -_ROUNDING for lead in leads)
                found.append(Wins(model=model, metric=metric, k=k, won=won, tied=len(leads) - won - lost, lost=lost))
    return found


def _leads(findings: Findings, model: str, metric: str, k: int | None) -> Iterator[float]:
    """By how much the model is better, in each fold where it can be compared."""
    control, definition = findings.settings.control, findings.metric(metric)
    sign = -1 if definition.lower_is_better else 1
    if control and definition.has_segments:
        compared = findings.rows(COMPARISONS, model=model, segment=CUT, metric=metric, k=k)
        yield from (sign * row["difference"] for row in compared if row["difference"] is not None)
        return
    rows = findings.rows(SUMMARY, segment=CUT, metric=metric, k=k)
    for ours in (row for row in rows if row["model"] == model != control):
        rivals = [
            row
            for row in rows
            if row["segment_value"] == ours["segment_value"] and row is not ours and control in (None, row["model"])
        ]
        values = [sign * row["value"] for row in rivals if row["value"] is not None]
        # Figures over different pairs are not ranked.
        are_alike = all((row["pairs"], row["sample_id"]) == (ours["pairs"], ours["sample_id"]) for row in rivals)
        if values and are_alike and ours["value"] is not None:
            yield sign * ours["value"] - max(values)
