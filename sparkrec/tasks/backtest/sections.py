"""The tables of a backtest: each fold, and in how many each model won."""

from collections.abc import Iterator
from itertools import pairwise

from sparkrec.findings.backtest import BACKTEST
from sparkrec.findings.decisions import SUMMARY
from sparkrec.findings.findings import Findings
from sparkrec.metrics.registry import at_k
from sparkrec.records import CUT
from sparkrec.report.figures import MISSING, with_margin
from sparkrec.report.section import Section
from sparkrec.tasks.backtest.rows import BacktestDetails
from sparkrec.tasks.split.rows import SplitCounts

_COLUMNS_ACROSS = 6
# With fewer, t over the folds is more than 1.5 times the normal distribution's 1.96.
_FEW_CUTS = 5


def backtest_sections(findings: Findings) -> list[Section]:
    """A run that is no backtest has none."""
    if BACKTEST not in findings.details:
        return []
    details: BacktestDetails = findings.details[BACKTEST]
    return [*_folds(findings, details).in_slices(_COLUMNS_ACROSS), *_wins(findings, details)]


def _folds(findings: Findings, details: BacktestDetails) -> Section:
    metric, k = findings.headline
    found = findings.rows(SUMMARY, segment=CUT, metric=metric, k=k)
    cells = {(row["segment_value"], row["model"]): with_margin(row) for row in found if row["value"] is not None}
    rows = [
        [
            str(fold["plan"]["cut"]),
            f"{fold['train']['rows']:,}",
            f"{fold['test']['rows']:,}",
            f"{fold['test']['users']:,}",
            *(cells.get((str(fold["plan"]["cut"]), model), MISSING) for model in findings.models),
        ]
        for fold in details["folds"]
    ]
    title = f"{at_k(metric, k)} in the {findings.config[BACKTEST]['horizon']} from each cut"
    header = ["cut", "train rows", "test rows", "test users", *findings.models]
    return Section(title, header, rows, [*_about_intervals(findings, details), *_notes(details)])


def _about_intervals(findings: Findings, details: BacktestDetails) -> Iterator[str]:
    cuts, figure = len(details["folds"]), findings.headline
    limited = [each for each in details.get("more_cuts_help", []) if (each["metric"], each["k"]) == figure]
    if cuts == 1:
        yield (
            "One cut cannot show how periods differ, so the intervals and the gate speak of this window alone. "
            "For a claim about other periods, give five cuts or more."
        )
    elif limited:
        names = [
            each["model"] + (f" against {findings.settings.control}" if each["of"] == "difference" else "")
            for each in limited
        ]
        few = f" With only {cuts} cuts, such an interval is very wide: give five or more." if cuts < _FEW_CUTS else ""
        yield (
            f"More cuts would narrow the pooled interval of {at_k(*figure)}, which comes from how the cuts differ, "
            f"for: {', '.join(names)}.{few}"
        )


def _notes(details: BacktestDetails) -> Iterator[str]:
    folds = details["folds"]
    yield "In the pooled figures, a request is a user's list at one cut."
    if "more_cuts_help" in details:  # An older run added its counts of users up.
        yield "A count of users has each user once, if the case held at one cut or more."
    if left_out := _left_out(folds):
        yield left_out
    if any(str(earlier["plan"]["end"]) > str(later["plan"]["cut"]) for earlier, later in pairwise(folds)):
        yield "The windows overlap, so some events are truth in more than one fold."
    for name in details["unchanging"]:
        yield f"{name} has the same lists at every cut. It is flattered wherever it was trained on later events."


def _left_out(folds: list[SplitCounts]) -> str | None:
    unusable = folds[0]["without_id"]["rows"] + folds[0]["without_time"]["rows"]
    dropped = sum(fold[part]["rows"] for fold in folds for part in ("short_history", "cold_user", "cold_item"))
    parts = [f"{unusable:,} rows without a user, item or time"] * bool(unusable)
    parts += [f"{dropped:,} test rows of short histories, or of cold users or items"] * bool(dropped)
    return f"Left out: {'; '.join(parts)}." if parts else None


def _wins(findings: Findings, details: BacktestDetails) -> list[Section]:
    cells = {
        (wins["model"], wins["metric"], wins["k"]): f"{wins['won']} of {wins['won'] + wins['tied'] + wins['lost']}"
        + (f", {wins['tied']} tied" if wins["tied"] else "")
        for wins in details["wins"]
    }
    models = list(dict.fromkeys(model for model, _, _ in cells))
    rows = [[at_k(*figure), *(cells.get((model, *figure), MISSING) for model in models)] for figure in findings.figures]
    title = f"Folds won against {findings.settings.control or 'all other models'}"
    return Section(title, ["metric", *models], rows).in_slices(_COLUMNS_ACROSS) if cells else []
