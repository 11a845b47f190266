"""The report's tables of scores, comparisons, item groups and who was counted."""

from collections import Counter
from collections.abc import Sequence
from typing import cast

from sparkrec.digits import NO_INTERVAL, Interval
from sparkrec.findings.diagnostics import CASES
from sparkrec.findings.findings import Findings
from sparkrec.findings.rows import COMPARISONS, ITEM_GROUPS, SUMMARY, ItemGroupRow, SummaryRow
from sparkrec.metrics.click_logs import EXPECTED_CLICKS
from sparkrec.metrics.kinds import MeanMetric
from sparkrec.metrics.lists import HEAD_SHARE
from sparkrec.metrics.registry import at_k
from sparkrec.records import EVERYONE, distinct, having
from sparkrec.report.figures import (
    MISSING,
    difference_of,
    figure,
    interval_of,
    lift_range,
    p_value,
    percent,
    with_margin,
)
from sparkrec.report.interpretation import (
    OVERRULED_NOTE,
    SMALL_SEGMENT,
    are_alike,
    control_scores,
    is_overruled,
    outcome_words,
    ranked,
    sample_size,
    segment_name,
    shared_users_note,
    worst_segments,
)
from sparkrec.report.parts import nouns_of
from sparkrec.report.section import Section
from sparkrec.tasks.evaluate.config.settings import POPULARITY
from sparkrec.tasks.evaluate.rows import BANDS, CURVES, EXPOSURE_SHARE, RECALL, SWEEP, scoring_of

_MAX_ROWS, _MAX_GROUPS = 12, 12
_LONGEST_NAME = 100
_POPULATIONS = {
    "served": "Only the users whom every model serves count.",
    "in_truth": "Every user in the truth counts, with 0 for those who have nothing relevant.",
}


def scores_section(findings: Findings) -> Section:
    rows, has_star, has_unlike = [], False, False
    usual = usual_sample(findings)
    for metric, k in findings.figures:
        found = ranked(findings, metric, k)
        best = found[0]["value"] if len(found) > 1 and are_alike(found) else None
        cells = {row["model"]: "*" * (row["value"] == best) + with_margin(row) for row in found}
        label = at_k(metric, k) + (" ↓" if findings.metric(metric).lower_is_better else "")
        rows.append([label, *(cells.get(model, MISSING) for model in findings.models)])
        sizes = {row["model"]: sample_size(findings, row) for row in found}
        if not are_alike(found) or any(size != usual for size in sizes.values()):
            rows.append(["  counted over", *(sizes.get(model, "") for model in findings.models)])
        has_star, has_unlike = has_star or best is not None, has_unlike or not are_alike(found)
    key = ["± is the 95% interval.", *(["* marks the best."] if has_star else [])]
    key += [f"{at_k(metric, k)} is over the top {k} of each list." for metric, k in findings.figures[:1] if k]
    key += ["↓: lower is better."] if any("↓" in row[0] for row in rows) else []
    unlike = ["Figures over different users or pairs are not ranked."] if has_unlike else []
    simple = findings.baselines
    about_baselines = [f"Baselines, which are obvious ways to recommend: {', '.join(simple)}."] if simple else []
    notes = [" ".join(key), *about_baselines, *unlike, *rules_notes(findings)]
    return Section(f"Scores over {usual}", ["metric", *findings.models], rows, notes)


def usual_sample(findings: Findings) -> str:
    """What most figures are over. Any other figure says for itself."""
    shown, overall = set(findings.figures), findings.rows(SUMMARY, segment=EVERYONE)
    sizes = Counter(sample_size(findings, row) for row in overall if (row["metric"], row["k"]) in shown)
    return sizes.most_common(1)[0][0] if sizes else "no users"


def rules_notes(findings: Findings) -> list[str]:
    """A sentence on each setting that changes what the scores mean."""
    settings, scoring, notes = findings.settings, scoring_of(findings), []
    exclude = scoring.exclude
    excluded = [
        *([f"the {exclude['popular']} most popular items"] if exclude["popular"] else []),
        *([f"{len(exclude['items'])} given items"] if exclude["items"] else []),
        *(["each user's seen items"] if exclude["seen"] else []),
    ]
    if excluded:
        notes.append(
            f"Excluded from {'lists and truth' if settings.has_truth else 'the lists'}: {', '.join(excluded)}."
        )
    if scoring.threshold is not None:
        notes.append(f"A rating of {scoring.threshold:g} or more counts as relevant.")
    if scoring.population:
        notes.append(_POPULATIONS.get(scoring.population, "Only the users in `population` count."))
    if EXPECTED_CLICKS.name in settings.metrics:
        notes.append(f"{EXPECTED_CLICKS.name} also counts the logged lists that have nothing relevant.")
    if scoring.window:
        notes.append(f"A request's relevant items are its user's events within {scoring.window} of it.")
    if has_anchors(findings):
        notes.append("Each item of a basket is a request: its list is scored against the basket's other items.")
    if "weight" in settings.rules:
        totals = [name for name in settings.metrics if not isinstance(findings.metric(name), MeanMetric)]
        notes.append(f"Each mean over lists is weighted by {settings.rules['weight']}.")
        notes += [f"These are no such means, and are not weighted: {', '.join(totals)}."] * bool(totals)
    elif settings.has_requests:
        has_cuts = settings.backtest and len(settings.backtest["cuts"]) > 1
        user, request = nouns_of(findings)
        over = f"{user}s and over cuts" if has_cuts else f"{user}s, not {request}s"
        notes.append(
            f"Each {request if settings.average == 'request' else user} weighs alike. Intervals are over {over}."
        )
    if settings.has_candidates:
        notes.append("Only the given candidates are ranked. Figures on such samples can put models in another order.")
    return notes


def has_anchors(findings: Findings) -> bool:
    """Whether the lists are for items, as in "bought together", and not for users."""
    return bool(having(findings.reading, role="anchor"))


def comparisons_section(findings: Findings, figures: Sequence[tuple[str, int | None]]) -> Section:
    overall = findings.rows(COMPARISONS, segment=EVERYONE)
    shown = [row for row in overall if (row["metric"], row["k"]) in figures]
    rows = [
        [
            row["model"],
            at_k(row["metric"], row["k"]),
            outcome_words(findings, row),
            difference_of(row),
            lift_range(row),
            p_value(row["p_adjusted"]),
            f"{row['wins']}/{row['ties']}/{row['losses']}",
        ]
        for row in shown
    ]
    k = findings.settings.named_k[-1]
    overlaps = {row["model"]: row["overlap"] for row in overall if row["k"] == k}
    key = [
        f"lift: the difference as a share of the control's value. win/tie/loss counts {nouns_of(findings).user}s.",
        "p: the chance of such a difference between equal models, allowing for their number. noise: p is 0.05 or more.",
    ]
    notes = [*(key if rows else []), *([OVERRULED_NOTE] if any(is_overruled(findings, row) for row in shown) else [])]
    notes += filter(None, [shared_users_note(findings, shown)])
    if any(share is not None for share in overlaps.values()):
        shares = ", ".join(f"{model} {percent(share, decimals=0)}" for model, share in overlaps.items())
        notes.append(f"Share of items in common with the control's {f'top {k}' if k else 'lists'}: {shares}.")
    header = ["model", "metric", "is", "difference", "lift (95% interval)", "p", "win/tie/loss"]
    return Section(f"Against {findings.settings.control}", header, rows, notes, labels=3)


def sweep_section(findings: Findings) -> Section:
    cutoffs, peaks = sorted(distinct(findings.rows(SWEEP), "k")), findings.rows(SWEEP, is_peak=True)
    if not peaks:
        return Section("")
    slots = sorted({cutoffs[round(i * (len(cutoffs) - 1) / 4)] for i in range(5)})
    rows = [
        [
            peak["model"],
            "no hits"
            if not peak["value"]
            else f"still rising at {peak['k']}"
            if peak["k"] == cutoffs[-1]
            else f"peaks at k = {peak['k']}",
            figure(peak["value"], within=_interval(findings, peak["model"], peak["metric"], peak["k"])),
            *(
                figure(row["added_hits"], within=_interval(findings, row["model"], "precision", row["k"]))
                for row in findings.rows(SWEEP, model=peak["model"])
                if row["k"] in slots
            ),
        ]
        for peak in peaks
    ]
    header = ["model", peaks[0]["metric"], "its value at that k", *(f"slot {k}" for k in slots)]
    return Section(
        "Choosing k",
        header,
        rows,
        ["slot n: how many more items the average user finds if the list has an nth place."],
        labels=2,
    )


def _interval(findings: Findings, model: str, metric: str, k: int) -> Interval:
    rows = findings.rows(SUMMARY, model=model, segment=EVERYONE, metric=metric, k=k)
    return interval_of(rows[0]) if rows else NO_INTERVAL


def segments_section(findings: Findings) -> Section:
    found = worst_segments(findings)
    control_score = control_scores(findings)
    is_compared = any(comparison for _, comparison in found)
    rows = [
        [segment_name(row), row["model"], f"{row['users']:,}", with_margin(row)]
        + ([control_score(c), difference_of(c), outcome_words(findings, c)] if c else [""] * 3 * is_compared)
        for row, c in found[:_MAX_ROWS]
    ]
    notes = [f"{len(found) - _MAX_ROWS:,} more are in the table `summary`."] if len(found) > _MAX_ROWS else []
    if any(row["users"] < SMALL_SEGMENT for row, _ in found):
        notes.insert(0, f"Segments under {SMALL_SEGMENT} users come last, since those are too few to tell.")
    compared = [str(findings.settings.control), "difference", "is"] if is_compared else []
    header = ["segment", "model", "users", at_k(*findings.headline), *compared]
    return Section("Segments, worst first", header, rows, [" ".join(notes)] if notes else [], labels=2)


def item_group_sections(findings: Findings) -> list[Section]:
    """The tables of each grouping, at the headline's cut-off if the groups have it."""
    if not (rows := findings.rows(ITEM_GROUPS)):
        return []
    k = findings.headline[1] if findings.headline[1] in distinct(rows, "k") else findings.settings.named_k[-1]
    return [
        part
        for grouped_by in sorted(distinct(rows, "grouped_by"), key=lambda name: (name != POPULARITY, name))
        for section in _of_grouping(having(rows, grouped_by=grouped_by, k=k), findings.models)
        for part in section.in_slices()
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


def confusion_section(findings: Findings) -> Section:
    rows = [
        [
            row["model"],
            *(f"{count:,}" for count in (row["true_positives"], row["false_positives"])),
            *(f"{count:,}" for count in (row["false_negatives"], row["true_negatives"])),
            figure(row["precision"]),
            figure(row["recall"]),
        ]
        for row in findings.rows(CURVES, is_chosen=True)
    ]
    header = ["model", "true positives", "false positives", "false negatives", "true negatives", "precision", "recall"]
    return Section(
        f"Pairs of user and item with a score of {scoring_of(findings).score_threshold or 0:g} or more", header, rows
    )


def counted_section(findings: Findings) -> Section:
    """The counts that are not 0 for every model."""
    counts = [findings.diagnostics[model] for model in findings.models]
    rows = [
        [meaning, *(f"{found[case]:,}" if case in found else "" for found in counts)]
        for case, meaning in _cases(findings).items()
        if any(found.get(case) for found in counts)
    ]
    notes = ["Every other count was made too, and is 0."] if rows and zero_counts(findings) else []
    if "top_items" in counts[0]:
        shares = (
            percent(found["top_items_seen"] / found["top_items"] if found["top_items"] else None) for found in counts
        )
        top = f"top {findings.settings.k[-1]}" if findings.settings.k[-1] else "list"
        rows.append([f"share of the {top} that the user already had", *shares])
    return Section("Who and what was counted", ["", *findings.models], rows, notes)


def zero_counts(findings: Findings) -> list[str]:
    """What was counted and came to 0 for every model."""
    counts = findings.diagnostics.values()
    zeros = [what for case, what in _cases(findings).items() if not any(found.get(case) for found in counts)]
    return [meaning.removeprefix("of those, ") for meaning in zeros]


def _cases(findings: Findings) -> dict[str, str]:
    """The meaning of each count that the run has."""
    counted = {case for counts in findings.diagnostics.values() for case in counts}
    user, request = nouns_of(findings)
    return {case: CASES[case].replace("request", request).replace("user", user) for case in CASES if case in counted}
