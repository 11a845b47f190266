"""What a backtest adds to a report: each fold, and in how many each model won."""

from collections.abc import Iterator
from datetime import date
from itertools import pairwise

from sparkrec.findings.findings import Findings
from sparkrec.findings.rows import SUMMARY
from sparkrec.metrics.registry import at_k
from sparkrec.records import CUT, distinct, having
from sparkrec.report.figures import MISSING, in_words, with_margin
from sparkrec.report.headline import name_of
from sparkrec.report.html.blocks import Block, Heading, note
from sparkrec.report.html.charts import DATES, Chart, figures, legend, lines_of, styles_of
from sparkrec.report.html.svg import Axis, line_chart
from sparkrec.report.parts import Nouns, Part, Place, TaskReport
from sparkrec.report.section import Section
from sparkrec.stats.reasons import counted
from sparkrec.tasks.backtest.rows import BacktestDetails, details_of
from sparkrec.tasks.split.rows import SplitCounts

# With fewer, t over the folds is more than 1.5 times the normal distribution's 1.96.
_FEW_CUTS = 5
_NAMED_CUTS = 4
_TERMS = {
    "backtest": "An evaluation that is repeated at several past moments, to see whether its result holds over time.",
    "cut": "One of those moments. The models know only the events before it.",
    "horizon": "How long after each cut the users' events count as the truth: 7d means seven days.",
    "case": "One user at one cut. A user who was active after three cuts is three cases.",
    "pooled": "Over all the cuts together.",
}


def backtest_sections(findings: Findings) -> list[Section]:
    if not (plan := findings.settings.backtest) or not findings.rows(SUMMARY):
        return []
    details = details_of(findings)
    return [*_folds(findings, details, plan["horizon"]).in_slices(), *_wins(findings, details)]


def _folds(findings: Findings, details: BacktestDetails, horizon: str) -> Section:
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
    title = f"{at_k(metric, k)} in the {horizon} from each cut"
    header = ["cut", "train rows", "test rows", "test users", *findings.models]
    return Section(title, header, rows, [*_about_intervals(findings, details), *_notes(findings, details)])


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


def _notes(findings: Findings, details: BacktestDetails) -> Iterator[str]:
    folds = details["folds"]
    yield f"The other tables pool the cuts, and their counts of {_nouns(findings).request}s are sums over the cuts."
    if "more_cuts_help" in details:
        yield "A count of users has each user once, if it applied to them at one cut or more."
    else:
        yield "This older run also summed its counts of users that were left out or had no list."
    yield _left_out(folds)
    if any(str(earlier["plan"]["end"]) > str(later["plan"]["cut"]) for earlier, later in pairwise(folds)):
        yield "The windows overlap, so some events are truth at more than one cut."


def _left_out(folds: list[SplitCounts]) -> str:
    unusable = folds[0]["without_id"]["rows"] + folds[0]["without_time"]["rows"]
    dropped = sum(fold[part]["rows"] for fold in folds for part in ("short_history", "cold_user", "cold_item"))
    parts = [f"{unusable:,} rows without a user, item or time"] * bool(unusable)
    parts += [f"{dropped:,} test rows of short histories, or of cold users or items"] * bool(dropped)
    return f"Left out: {'; '.join(parts)}." if parts else "The splits left out no rows."


def _wins(findings: Findings, details: BacktestDetails) -> list[Section]:
    cells = {
        (wins["model"], wins["metric"], wins["k"]): f"{wins['won']} of {wins['won'] + wins['tied'] + wins['lost']}"
        + (f", {wins['tied']} tied" if wins["tied"] else "")
        for wins in details["wins"]
    }
    models = list(dict.fromkeys(model for model, _, _ in cells))
    rows = [[at_k(*figure), *(cells.get((model, *figure), MISSING) for model in models)] for figure in findings.figures]
    title = f"Cuts won against {findings.settings.control or 'all other models'}"
    return Section(title, ["metric", *models], rows).in_slices() if cells else []


def _chart(findings: Findings) -> list[Chart]:
    """The headline in each fold."""
    metric, k = findings.headline
    found = findings.rows(SUMMARY, segment=CUT, metric=metric, k=k)
    rows = [{**row, "day": date.fromisoformat(row["segment_value"][:10]).toordinal()} for row in found]
    lines = lines_of(rows, styles_of(findings), "day", "value") if len(distinct(rows, "day")) > 1 else []
    return [Chart(at_k(metric, k), line_chart(lines, DATES, Axis(metric)))] if lines else []


def _page(findings: Findings) -> list[Block]:
    if not (tables := backtest_sections(findings)):
        return []
    key = note("At each cut, the models know only the events before it, and are scored on those after it.")
    return [Heading("cuts", "Cut by cut"), key, legend(styles_of(findings)), figures(_chart(findings)), *tables]


def _nouns(findings: Findings) -> Nouns:
    return Nouns() if findings.settings.rules.get("requests") else Nouns(request="case")


def _kind(findings: Findings) -> str:
    if not (plan := findings.settings.backtest):
        return ""
    cuts = [str(fold["plan"]["cut"]) for fold in details_of(findings)["folds"]]
    when = in_words(cuts) if len(cuts) <= _NAMED_CUTS else f"from {cuts[0]} to {cuts[-1]}"
    case = " A case is one user at one cut." if _nouns(findings) != Nouns() else ""
    return f"A backtest with {counted(len(cuts), 'cut')} ({when}) and a horizon of {plan['horizon']}.{case}"


def _cuts_won(findings: Findings, model: str) -> str:
    """A sentence for the opening on how many of the cuts a model won on the headline."""
    (metric, k), control = findings.headline, findings.settings.control
    for wins in having(details_of(findings)["wins"], model=model, metric=metric, k=k):
        cuts, tied = wins["won"] + wins["tied"] + wins["lost"], f", and tied at {wins['tied']}" * bool(wins["tied"])
        whom = name_of(findings, control) if control else "all other models"
        return f"It is ahead of {whom} at {wins['won']} of {counted(cuts, 'cut')}{tied}."
    return ""


def _unchanging(findings: Findings) -> list[str]:
    return [
        f"{name} has the same lists at every cut. It is flattered wherever it was trained on later events."
        for name in details_of(findings)["unchanging"]
    ]


REPORT = TaskReport(
    [Part(Place.PERIODS, backtest_sections, page=_page)],
    title=lambda _: "Backtest",
    kind=_kind,
    after_standing=_cuts_won,
    concerns=_unchanging,
    nouns=_nouns,
    terms=lambda _: _TERMS,
)
