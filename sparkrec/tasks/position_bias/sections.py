"""The report of an estimate of position bias."""

from sparkrec.findings.findings import Findings
from sparkrec.findings.rows import POSITION_BIAS
from sparkrec.findings.verdict import INCONCLUSIVE
from sparkrec.report.figures import ends, figure, in_words, interval_of, percent
from sparkrec.report.parts import Part, Place, TaskReport
from sparkrec.report.section import Section
from sparkrec.tasks.position_bias.rows import details_of

_MAX_ROWS = 30
# From this share on, items keep to their slots too much for a shuffle.
_NOT_SHUFFLED = 0.05
_TERMS = {
    "bias": "How often a slot is looked at, as a share of how often the first slot is.",
    "click rate": "The share of the items shown in a slot that were clicked.",
    "shuffled": "Put in an order by chance, so that every slot gets equally good items.",
}


def _looks_shuffled(findings: Findings) -> bool:
    details = details_of(findings)
    return not details or (details["explained_by_item"] or 0) < _NOT_SHUFFLED


def _opening(findings: Findings) -> str:
    if not _looks_shuffled(findings):
        return (
            "This log does not look shuffled: some items are shown higher than others. Better items then get more "
            "clicks in the top slots, so these figures overstate the bias. Pick the shuffled requests with `where`."
        )
    lower = sorted(findings.rows(POSITION_BIAS), key=lambda row: row["position"])[1:]
    slots = [f"{percent(row['value'], decimals=0)} for slot {row['position']}" for row in lower[:1] + lower[1:][-1:]]
    found = f" As a share of the first slot, that is {in_words(slots)}." if slots else ""
    return f"If the order in this log was shuffled, these figures say how often each slot is looked at.{found}"


def _next_step(findings: Findings) -> str:
    if not _looks_shuffled(findings):
        return "Do not use these figures. Measure again on requests whose order was shuffled."
    return "Give these figures as `position_bias` when you evaluate on a click log, so that low slots count fairly."


def _slots(findings: Findings) -> list[Section]:
    found, details = sorted(findings.rows(POSITION_BIAS), key=lambda row: row["position"]), details_of(findings)
    if not (found and details):
        return []
    rows = [
        [
            str(row["position"]),
            figure(row["value"], within=interval_of(row)),
            ends(interval_of(row)),
            percent(row["clicks"] / row["shown"]),
            f"{row['clicks']:,}",
            f"{row['shown']:,}",
        ]
        for row in found[:_MAX_ROWS]
    ]
    notes = [f"bias: the slot's click rate over the first slot's. Intervals are over {details['unit']}s."]
    notes += [f"{len(found) - len(rows):,} more slots are in the table `position_bias`."] * (len(found) > len(rows))
    notes += [
        f"{details['rows_without_position']:,} rows have no position, and are left out.",
        f"{details['rows_without_click']:,} rows have no value for the click, and count as not clicked.",
    ]
    return [
        Section("Position bias", ["position", "bias", "95% interval", "click rate", "clicks", "shown"], rows, notes)
    ]


REPORT = TaskReport(
    [Part(Place.OTHER_RESULTS, _slots)],
    applies=lambda findings: details_of(findings) is not None,
    title=lambda _: "Position bias",
    opening=_opening,
    next_step=_next_step,
    tone=lambda findings: None if _looks_shuffled(findings) else INCONCLUSIVE,
    terms=lambda _: _TERMS,
)
