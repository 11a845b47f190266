"""The table of a split's sizes."""

from sparkrec.findings.split import LEFT_OUT_OF_SPLIT
from sparkrec.records import Record
from sparkrec.report.figures import percent
from sparkrec.report.section import Section


def split_section(counts: Record) -> Section:
    plan = counts["plan"]
    how = (
        f"at {plan['cut']}"
        if plan["cut"]
        else f"by each user's last {plan['last']}"
        if plan["last"]
        else f"by a random {percent(plan['share'], decimals=0)} per user"
    )
    parts = {"train": "train", "test": "test"} | {part: f"left out: {why}" for part, why in LEFT_OUT_OF_SPLIT.items()}
    rows = [
        [label, *(f"{counts[part][name]:,}" for name in ("rows", "users", "items"))]
        for part, label in parts.items()
        if counts[part]["rows"]
    ]
    notes = [f"In test but not in train: {counts['cold_users']:,} users and {counts['cold_items']:,} items."]
    if not plan["cut"]:
        notes.append("Train holds events later than some in test, which flatters a model. A time cut does not.")
    return Section(
        f"Split {how}" + (f", until {plan['end']}" if plan["end"] else ""), ["", "rows", "users", "items"], rows, notes
    )
