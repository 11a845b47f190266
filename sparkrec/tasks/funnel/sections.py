"""The report of a funnel: which stage loses most, a drawing, and the tables of stages and segments."""

from collections.abc import Iterator

from markupsafe import Markup

from sparkrec.findings.findings import Findings
from sparkrec.findings.rows import SUMMARY, SummaryRow
from sparkrec.metrics.funnel import FUNNEL_METRICS, KEPT, LOST, LOST_TO_SLOTS
from sparkrec.records import EVERYONE
from sparkrec.report.figures import interval_of, percent, with_ends
from sparkrec.report.html.bars import BarRow, listed
from sparkrec.report.html.blocks import Block, Heading, filled, note, term, untitled
from sparkrec.report.html.charts import styles_of
from sparkrec.report.interpretation import SMALL_SEGMENT, sample_size, segment_name
from sparkrec.report.parts import Part, Place, TaskReport, nothing
from sparkrec.report.section import Section
from sparkrec.tasks.evaluate.sections.scores import counted_section
from sparkrec.tasks.split.rows import split_of
from sparkrec.tasks.split.sections import split_section

_MAX_SEGMENTS = 12
# The width of a bar that stands for all relevant items.
_WIDTH = 240


class _Figures:
    """The funnel at the headline's cut-off, for everyone or for one value of a segment."""

    def __init__(self, findings: Findings, segment: str = EVERYONE, value: str = EVERYONE) -> None:
        self.stages, self.k = findings.models, findings.headline[1]
        rows = findings.rows(SUMMARY, segment=segment, segment_value=value, k=self.k)
        self._rows = {(row["metric"], row["model"]): row for row in rows}

    def row(self, metric: str, stage: str) -> SummaryRow | None:
        return self._rows.get((metric, stage))

    def value(self, metric: str, stage: str) -> float:
        row = self.row(metric, stage)
        return (row["value"] if row else 0) or 0

    def shown(self, metric: str, stage: str) -> str:
        row = self.row(metric, stage)
        return with_ends(row["value"], interval_of(row), is_share=True) if row else ""

    def avoidable_loss(self, stage: str) -> float:
        return round(self.value(LOST.name, stage) - self.value(LOST_TO_SLOTS.name, stage), 12)

    @property
    def worst_first(self) -> list[str]:
        return sorted(self.stages, key=self.avoidable_loss, reverse=True)


def _who_loses_most(findings: Findings) -> str:
    figures = _Figures(findings)
    worst, to_slots = figures.worst_first[0], figures.value(LOST_TO_SLOTS.name, figures.stages[-1])
    apart = f", apart from the {percent(to_slots)} that {_slots(figures.k)} could never hold" if to_slots else ""
    if loss := figures.avoidable_loss(worst):
        # Only the last stage is cut at k, so what the slots cannot hold is no part of another stage's loss.
        is_last = worst == figures.stages[-1]
        return f"{worst} loses most: {percent(loss)} of the relevant items{apart if is_last else ''}."
    return f"No stage loses a relevant item{apart}."


def _what_is_left(findings: Findings) -> str:
    figures = _Figures(findings)
    second, last = figures.worst_first[1], figures.stages[-1]
    after = f"Next is {second}, with {percent(loss)}. " if (loss := figures.avoidable_loss(second)) else ""
    if figures.worst_first[0] != last and figures.avoidable_loss(figures.worst_first[0]):
        to_slots = figures.value(LOST_TO_SLOTS.name, last)
        after += f"Another {percent(to_slots)} could never fit in {_slots(figures.k)}. " * bool(to_slots)
    return f"{after}After {last}, {figures.shown(KEPT.name, last)} of the relevant items are left."


def _slots(k: int | None) -> str:
    return "1 slot" if k == 1 else f"{k} slots"


def _concerns(findings: Findings) -> Iterator[str]:
    for stage in findings.models:
        if added := findings.diagnostics[stage].get("added_hits"):
            yield (
                f"{stage} has {added:,} hit{'s' * (added != 1)} that an earlier stage lacks, and those do not count as "
                "kept. Check the order of the stages, and that the first holds every source of candidates."
            )


def _stages_section(findings: Findings) -> Section:
    figures = _Figures(findings)
    rows = [[stage, *(figures.shown(metric.name, stage) for metric in FUNNEL_METRICS)] for stage in figures.stages]
    cut = f" {figures.stages[-1]} is cut at its top {figures.k}." if figures.k else ""
    notes = [f"Each figure is a mean share of the relevant items, with its 95% interval.{cut}"]
    if len(findings.settings.k) > 1:
        notes.append("The other cut-offs are in the table `summary`.")
    size = sample_size(findings, findings.rows(SUMMARY, segment=EVERYONE)[0])
    return Section(f"Stages, over {size}", ["stage", *(metric.name for metric in FUNNEL_METRICS)], rows, notes)


def _funnel_page(findings: Findings) -> list[Block]:
    figures, styles, rows = _Figures(findings), styles_of(findings), []
    for stage in figures.stages:
        kept, lost, to_slots = (figures.value(metric.name, stage) for metric in FUNNEL_METRICS)
        bar = filled(
            '<svg class="bar" aria-hidden="true" viewBox="0 0 240 18">{}{}</svg>',
            _centred(kept + lost, styles[stage].colour, opacity=0.25),
            _centred(kept, styles[stage].colour, opacity=1),
        )
        remark = f"loses {percent(lost)}" + (f", of which {percent(to_slots)} to {_slots(figures.k)}" * bool(to_slots))
        rows.append(BarRow(stage, styles[stage], bar, f"keeps {percent(kept)}", remark))
    key = note(
        "A bar's solid part is what the stage has {}, and its pale part what it has {}.", term("kept"), term("lost")
    )
    return [Heading("funnel", "The funnel"), key, listed(rows), _stages_section(findings)]


def _centred(share: float, colour: str, opacity: float) -> Markup:
    left, width = f"{_WIDTH * (1 - share) / 2:.1f}", f"{_WIDTH * share:.1f}"
    return filled('<rect x="{}" width="{}" height="18" fill="{}" opacity="{}"/>', left, width, colour, opacity)


def _segments_section(findings: Findings) -> Section:
    last = findings.models[-1]
    found = findings.rows(SUMMARY, model=last, metric=KEPT.name, k=findings.headline[1])
    found = [row for row in found if row["segment"] != EVERYONE]
    found.sort(key=lambda row: (row["users"] < SMALL_SEGMENT, row["value"] or 0))
    rows = []
    for row in found[:_MAX_SEGMENTS]:
        figures = _Figures(findings, row["segment"], row["segment_value"])
        worst = figures.worst_first[0]
        loss = figures.avoidable_loss(worst)
        rows.append(
            [segment_name(row), worst * bool(loss), percent(loss), f"{row['users']:,}", figures.shown(KEPT.name, last)]
        )
    notes = [f"{len(found) - _MAX_SEGMENTS:,} more are in the table `summary`."] if found[_MAX_SEGMENTS:] else []
    if any(row["users"] < SMALL_SEGMENT for row in found):
        notes.append(f"Segments under {SMALL_SEGMENT} users come last, since those are too few to tell.")
    header = ["segment", "loses most", "its loss", "users", f"kept after {last}"]
    return Section("Segments, worst first", header, rows, notes, labels=2)


def _counted_page(findings: Findings) -> list[Block]:
    counted = counted_section(findings)
    return [Heading("counted", counted.title), *untitled(counted.in_slices())] if counted.rows else []


def _split(findings: Findings) -> list[Section]:
    return [split_section(counts)] if (counts := split_of(findings)) else []


def _next_step(findings: Findings) -> str:
    figures = _Figures(findings)
    worst = figures.worst_first[0]
    if not figures.avoidable_loss(worst):
        return ""
    later = " Passing on more items helps only if the later stages keep them." * (worst != figures.stages[-1])
    return f"Look at {worst} first.{later}"


REPORT = TaskReport(
    [
        Part(Place.LEADERBOARD, lambda findings: [_stages_section(findings)], page=_funnel_page),
        Part(Place.SEGMENTS, lambda findings: [_segments_section(findings)], brief=nothing),
        Part(Place.COUNTED, lambda findings: counted_section(findings).in_slices(), page=_counted_page),
        Part(Place.COUNTED, _split, brief=nothing, page=_split),
    ],
    title=lambda _: "Funnel",
    verdict=_who_loses_most,
    opening=_what_is_left,
    ranks_models=False,
    concerns=_concerns,
    next_step=_next_step,
    terms=lambda _: {metric.name: metric.meaning for metric in FUNNEL_METRICS},
)
