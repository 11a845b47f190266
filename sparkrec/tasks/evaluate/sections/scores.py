"""The tables of an evaluation's scores and comparisons, and of who was counted."""

from collections import Counter
from collections.abc import Sequence

from sparkrec.digits import NO_INTERVAL, Interval
from sparkrec.findings.decisions import COMPARISONS, SUMMARY
from sparkrec.findings.diagnostics import CASES
from sparkrec.findings.findings import Findings
from sparkrec.metrics.judged import EXPECTED_CLICKS
from sparkrec.metrics.registry import at_k
from sparkrec.records import EVERYONE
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
from sparkrec.report.reading import (
    OVERRULED_NOTE,
    SMALL_SEGMENT,
    are_alike,
    control_scores,
    is_overruled,
    outcome_words,
    ranked,
    segment_name,
    worst_segments,
)
from sparkrec.report.sample import nouns_of, sample_size
from sparkrec.report.section import Section
from sparkrec.tasks.evaluate.rows import CURVES, SWEEP, scoring_of

_MAX_ROWS = 12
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
    notes = [" ".join(key), *about_baselines, *unlike, *_rules_notes(findings)]
    return Section(f"Scores over {usual}", ["metric", *findings.models], rows, notes)


def usual_sample(findings: Findings) -> str:
    """What most figures are over. Any other figure says for itself."""
    shown, overall = set(findings.figures), findings.rows(SUMMARY, segment=EVERYONE)
    sizes = Counter(sample_size(findings, row) for row in overall if (row["metric"], row["k"]) in shown)
    return sizes.most_common(1)[0][0] if sizes else "no users"


def _rules_notes(findings: Findings) -> list[str]:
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
    if settings.has_requests:
        has_cuts = settings.backtest and len(settings.backtest["cuts"]) > 1
        request = nouns_of(findings).request
        over = "users and over cuts" if has_cuts else f"users, not {request}s"
        notes.append(f"Each {settings.average.replace('request', request)} weighs alike. Intervals are over {over}.")
    if settings.has_candidates:
        notes.append("Only the given candidates are ranked. Figures on such samples can put models in another order.")
    return notes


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
        "lift: the difference as a share of the control's value. win/tie/loss counts users.",
        "p: the chance of such a difference between equal models, allowing for their number. noise: p is 0.05 or more.",
    ]
    notes = [*(key if rows else []), *([OVERRULED_NOTE] if any(is_overruled(findings, row) for row in shown) else [])]
    if any(share is not None for share in overlaps.values()):
        shares = ", ".join(f"{model} {percent(share, decimals=0)}" for model, share in overlaps.items())
        notes.append(f"Share of items in common with the control's {f'top {k}' if k else 'lists'}: {shares}.")
    header = ["model", "metric", "is", "difference", "lift (95% interval)", "p", "win/tie/loss"]
    return Section(f"Against {findings.settings.control}", header, rows, notes, labels=3)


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


def sweep_section(findings: Findings) -> Section:
    cutoffs, peaks = [k for k in findings.settings.k if k], findings.rows(SWEEP, is_peak=True)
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
    counts = [findings.diagnostics[model] for model in findings.models]
    request = nouns_of(findings).request
    rows = [
        [meaning.replace("request", request), *(f"{found[case]:,}" if case in found else "" for found in counts)]
        for case, meaning in CASES.items()
        if any(found.get(case) for found in counts)
    ]
    if "top_items" in counts[0]:
        shares = (
            percent(found["top_items_seen"] / found["top_items"] if found["top_items"] else None) for found in counts
        )
        top = f"top {findings.settings.k[-1]}" if findings.settings.k[-1] else "list"
        rows.append([f"share of the {top} that the user already had", *shares])
    return Section("Who and what was counted", ["", *findings.models], rows)
