"""The tables of recall and exposure by groups of items."""

from typing import cast

from sparkrec.findings.decisions import SummaryRow
from sparkrec.findings.findings import Findings
from sparkrec.findings.items import ITEM_GROUPS, ItemGroupRow
from sparkrec.metrics.registry import at_k
from sparkrec.metrics.variety import HEAD_SHARE
from sparkrec.records import distinct, having
from sparkrec.report.figures import with_margin
from sparkrec.report.section import Section
from sparkrec.tasks.evaluate.config.fit import POPULARITY
from sparkrec.tasks.evaluate.rows import BANDS, EXPOSURE_SHARE, RECALL

_MAX_GROUPS = 12
_LONGEST_NAME = 100


def item_group_sections(findings: Findings, models_across: int) -> list[Section]:
    """The tables of each grouping, at the headline's cut-off if the groups have it."""
    if not (rows := findings.rows(ITEM_GROUPS)):
        return []
    k = findings.headline[1] if findings.headline[1] in distinct(rows, "k") else findings.settings.named_k[-1]
    return [
        part
        for grouped_by in sorted(distinct(rows, "grouped_by"), key=lambda name: (name != POPULARITY, name))
        for section in _of_grouping(having(rows, grouped_by=grouped_by, k=k), findings.models)
        for part in section.in_slices(models_across)
    ]


def _of_grouping(rows: list[ItemGroupRow], models: list[str]) -> list[Section]:
    grouped_by, k = rows[0]["grouped_by"], rows[0]["k"]
    cells = {(row["metric"], row["item_group"], row["model"]): row for row in rows}
    recalls = having(rows, metric=RECALL)
    largest = sorted(recalls or rows, key=lambda row: (-row["users"], -row["items"], row["item_group"]))
    groups = list(dict.fromkeys([*(BANDS if grouped_by == POPULARITY else ()), *distinct(largest, "item_group")]))

    def lines(metric: str) -> list[list[str]]:
        found = [[cells[metric, group, model] for model in models] for group in groups[:_MAX_GROUPS]]
        return [
            [
                line[0]["item_group"][:_LONGEST_NAME],
                f"{line[0]['users'] if metric == RECALL else line[0]['items']:,}",
                *(with_margin(cast(SummaryRow, row)) for row in line),
            ]
            for line in found
        ]

    notes = ["items: those of the catalogue."]
    if grouped_by == POPULARITY:
        notes.append(f"head: its most popular {HEAD_SHARE:.0%}. cold: items that nobody had. long_tail: the others.")
    if len(groups) > _MAX_GROUPS:
        others = "that fewer users chose from" if recalls else "with fewer items"
        notes.append(f"{len(groups) - _MAX_GROUPS:,} groups {others} are in `item_groups`.")
    exposure = Section(
        f"Share of the {'lists' if k is None else f'top {k}'} by the items' {grouped_by}",
        ["group", "items", *models],
        lines(EXPOSURE_SHARE),
        [" ".join(notes)],
        labels=2,
    )
    if not recalls:
        return [exposure]
    title, key = f"{at_k(RECALL, k)} by the items' {grouped_by}", "users: those with a relevant item in the group."
    return [Section(title, ["group", "users", *models], lines(RECALL), [key], labels=2), exposure]
