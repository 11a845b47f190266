"""The tables that show how two runs differ, and why."""

from sparkrec.metrics.registry import at_k
from sparkrec.records import distinct
from sparkrec.report.figures import MISSING, figure, interval_of, percent, with_ends
from sparkrec.report.section import Section
from sparkrec.tasks.compare.rows import ChangeRow, Explanation, SizePart, mix_of, moved, within_of

_MOST_FIGURES, _MOST_VALUES, _MOST_DIFFERENCES = 100, 8, 40


def change_sections(found: Explanation) -> list[Section]:
    """A sentence on the change, and then its tables."""
    opening = Section(f"From {found.earlier} to {found.later}", notes=[found.sentence])
    tables = [_figures(found), _causes(found), _mix(found), _values(found), _what_else(found)]
    return [opening, *(table for table in tables if table.rows)]


def since_sections(found: Explanation) -> list[Section]:
    """The sections of a change, titled for the report of the later run."""
    return [Section(f"Since the last run, {found.earlier}", notes=[found.sentence]), *change_sections(found)[1:]]


def size_words(size: SizePart) -> str:
    """Names a change of size, such as "shorter lists (their length went from 10 to 3)"."""
    has_grown = size["later"] > size["earlier"]
    was, now = (f"{round(mean, 2):,g}" for mean in (size["earlier"], size["later"]))
    if size["cause"] == "truth":
        return f"a {'larger' if has_grown else 'smaller'} truth (relevant items per list went from {was} to {now})"
    return f"{'longer' if has_grown else 'shorter'} lists (their length went from {was} to {now})"


def _about(found: Explanation) -> str:
    return f"{at_k(found.headline.metric, found.headline.k)} of {found.headline.model}"


def _part(found: Explanation, part: float | None) -> str:
    """A part of the headline's change, with the digits of the whole."""
    return figure(part, "+", interval_of(found.summary[found.headline]))


def _cut_short(section: Section, most: int) -> Section:
    more = [f"{len(section.rows) - most:,} more rows are left out."] if len(section.rows) > most else []
    return Section(section.title, section.header, section.rows[:most], [*section.notes, *more], section.labels)


def _figures(found: Explanation) -> Section:
    def line(row: ChangeRow) -> list[str]:
        interval = interval_of(row)
        return [
            row["model"],
            at_k(row["metric"], row["k"]),
            figure(row["earlier"], within=interval),
            figure(row["later"], within=interval),
            figure(row["change"], "+", interval)
            if row["relative_change"] is None
            else percent(row["relative_change"], "+"),
            MISSING if row["users_in_both"] is None else f"{row['users_in_both']:,}",
            with_ends(row["paired_change"], interval, "+"),
        ]

    shown = sorted(found.shown, key=lambda each: each.model != found.headline.model)
    header = ["model", "metric", "earlier", "later", "change", "users in both", "their change (95% interval)"]
    rows = [line(found.summary[each]) for each in shown]
    return _cut_short(Section("What moved", header, rows, found.missing, labels=2), _MOST_FIGURES)


def _causes(found: Explanation) -> Section:
    if found.headline not in found.parts:
        return Section("")
    left, joined, lost, gained, same = found.parts[found.headline]
    causes = [
        (
            "who was scored",
            f"{left['users']:,} left, {joined['users']:,} joined",
            left["contribution"] + joined["contribution"],
        ),
        ("users who lost their list", f"{lost['users']:,}", lost["contribution"]),
        ("users who gained a list", f"{gained['users']:,}", gained["contribution"]),
        *((size_words(size), "", size["contribution"]) for size in found.sizes),
        (
            f"{'the rest, among ' if found.sizes else ''}users with a list in both runs, or in neither",
            f"{same['users']:,}",
            same["contribution"] - sum(size["contribution"] for size in found.sizes),
        ),
    ]
    is_rise = (found.summary[found.headline]["change"] or 0) > 0
    rows = [
        [words, users, _part(found, part)] for words, users, part in sorted(causes, key=lambda c: c[2], reverse=is_rise)
    ]
    if found.is_within_chance:
        return Section(f"The parts of the change in {_about(found)}", ["part", "users", "contribution"], rows)
    return Section(f"Why {_about(found)} moved", ["cause", "users", "contribution"], rows)


def _mix(found: Explanation) -> Section:
    split = [row for row in found.segments[found.headline] if row["mix"] is not None]
    rows = [
        [name, *(_part(found, of(split, name)) for of in (mix_of, within_of))] for name in distinct(split, "segment")
    ]
    return Section("By segment", ["segment", "shift in the mix of users", "change within its values"], rows)


def _values(found: Explanation) -> Section:
    most = sorted(filter(moved, found.segments[found.headline]), key=moved, reverse=True)[:_MOST_VALUES]
    rows = [
        [
            f"{row['segment']}: {row['segment_value'][:200]}",
            f"{percent(row['earlier_share'])} to {percent(row['later_share'])}",
            *(
                figure(value, within=interval_of(found.summary[found.headline]))
                for value in (row["earlier"], row["later"])
            ),
            *(_part(found, part) for part in (row["mix"], row["within"])),
        ]
        for row in most
    ]
    key = (
        "mix: the part of the change from the group growing or shrinking. within: the part from its own score changing."
    )
    header = ["", "share", "earlier", "later", "mix", "within"]
    return Section("The segment values that moved most", header, rows, [key])


def _what_else(found: Explanation) -> Section:
    rows = [[each.what, each.earlier, each.later] for each in found.differences]
    return _cut_short(Section("What else changed", ["", "earlier", "later"], rows, labels=3), _MOST_DIFFERENCES)
