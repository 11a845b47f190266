"""The report of an estimate of position bias."""

from sparkrec.findings.findings import Findings
from sparkrec.findings.rows import POSITION_BIAS
from sparkrec.report.figures import ends, figure, interval_of, percent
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


def _opening(findings: Findings) -> str:
    details = details_of(findings)
    if details and (details["explained_by_item"] or 0) >= _NOT_SHUFFLED:
        return (
            "This log does not look shuffled: some items are shown higher than others. Better items then get more "
            "clicks in the top slots, so these figures overstate the bias. Pick the shuffled requests with `where`."
        )
    return "If the order in this log was shuffled, these figures say how often each slot is looked at."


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
    counts = {
        "more slots are in the table `position_bias`": len(found) - len(rows),
        "rows have no position, and are left out": details["rows_without_position"],
        "rows have no value for the click, and count as not clicked": details["rows_without_click"],
    }
    notes += [f"{count:,} {what}." for what, count in counts.items() if count]
    return [
        Section("Position bias", ["position", "bias", "95% interval", "click rate", "clicks", "shown"], rows, notes)
    ]


REPORT = TaskReport(
    [Part(Place.OTHER_RESULTS, _slots)],
    opening=_opening,
    terms=lambda _: _TERMS,
    applies=lambda findings: details_of(findings) is not None,
)
