"""The tables of scores, comparisons and verdicts."""

from sparkrec.findings.decisions import COMPARISONS, GATES
from sparkrec.findings.findings import Findings
from sparkrec.findings.scores import CURVES, SWEEP
from sparkrec.findings.verdict import FAIL, INCONCLUSIVE, PASS, SKIPPED
from sparkrec.metrics.registry import at_k
from sparkrec.records import EVERYONE
from sparkrec.report.figures import MISSING, figure, lift_range, p_value, percent, with_margin
from sparkrec.report.reading import SMALL_SEGMENT, gate_sentence, outcome, ranked, worst_segments
from sparkrec.report.section import Section

_MAX_ROWS = 12


def scores_section(findings: Findings) -> Section:
    rows, has_rivals = [], len(findings.models) > 1
    for metric, k in findings.figures:
        found = ranked(findings, metric, k)
        cells = {
            row["model"]: ("*" if len(found) > 1 and row["value"] == found[0]["value"] else "") + with_margin(row)
            for row in found
        }
        label = at_k(metric, k) + (" ↓" if findings.metric(metric).lower_is_better else "")
        rows.append([label, *(cells.get(model, MISSING) for model in findings.models)])
    key = ["± is the 95% interval.", *(["* marks the best."] if has_rivals else [])]
    key += ["↓: lower is better."] if any("↓" in row[0] for row in rows) else []
    users = findings.diagnostics[findings.models[0]]["users"]
    return Section(
        f"Scores over {users:,} user{'s' * (users != 1)}",
        ["metric", *findings.models],
        rows,
        [" ".join(key), *_rules_notes(findings)],
    )


def _rules_notes(findings: Findings) -> list[str]:
    exclude, notes = findings.config["exclude"], []
    excluded = [
        *([f"the {exclude['popular']} most popular items"] if exclude["popular"] else []),
        *([f"{len(exclude['items'])} given items"] if exclude["items"] else []),
        *(["each user's seen items"] if exclude["seen"] else []),
    ]
    if excluded:
        notes.append(f"Excluded from lists and truth: {', '.join(excluded)}.")
    if findings.config["threshold"] is not None:
        notes.append(f"An item is relevant from {findings.config['threshold']:g} up.")
    if findings.config["population"]:
        notes.append(
            "Only the users whom every model serves count."
            if findings.config["population"] == "served"
            else "Only the given users count."
        )
    return notes


def comparisons_section(findings: Findings) -> Section:
    shown, overall = findings.figures, findings.rows(COMPARISONS, segment=EVERYONE)
    rows = [
        [
            row["model"],
            at_k(row["metric"], row["k"]),
            outcome(findings, row),
            figure(row["difference"], "+"),
            lift_range(row),
            p_value(row["p_adjusted"]),
            f"{row['wins']}/{row['ties']}/{row['losses']}",
        ]
        for row in overall
        if (row["metric"], row["k"]) in shown
    ]
    k = findings.config["named_k"][-1]
    overlaps = {row["model"]: row["overlap"] for row in overall if row["k"] == k}
    notes = ["noise: p, adjusted over the models, is 0.05 or more."] if rows else []
    if overlaps:
        shares = ", ".join(f"{model} {percent(share, decimals=0)}" for model, share in overlaps.items())
        notes.append(f"Overlap with the control's top {k} (Jaccard): {shares}.")
    header = ["model", "metric", "is", "difference", "lift (95% interval)", "p", "win/tie/loss"]
    return Section(f"Against {findings.config['control']}", header, rows, notes, labels=3)


def segments_section(findings: Findings) -> Section:
    found = worst_segments(findings)
    is_compared = any(comparison for _, comparison in found)
    rows = [
        [f"{row['segment']}: {row['segment_value']}", row["model"], f"{row['users']:,}", with_margin(row)]
        + ([figure(c["difference"], "+"), outcome(findings, c)] if c else [""] * 2 * is_compared)
        for row, c in found[:_MAX_ROWS]
    ]
    notes = [f"{len(found) - _MAX_ROWS:,} more are in `summary`."] if len(found) > _MAX_ROWS else []
    if any(row["users"] < SMALL_SEGMENT for row, _ in found):
        notes.insert(0, f"Segments under {SMALL_SEGMENT} users come last.")
    header = ["segment", "model", "users", at_k(*findings.headline), *(["difference", "is"] if is_compared else [])]
    return Section("Segments, worst first", header, rows, [" ".join(notes)] if notes else [], labels=2)


def sweep_section(findings: Findings) -> Section:
    cutoffs, peaks = findings.config["k"], findings.rows(SWEEP, is_peak=True)
    slots = sorted({cutoffs[round(i * (len(cutoffs) - 1) / 4)] for i in range(5)})
    rows = [
        [
            peak["model"],
            "no hits"
            if not peak["value"]
            else f"still rising at {peak['k']}"
            if peak["k"] == cutoffs[-1]
            else f"peaks at k = {peak['k']}",
            figure(peak["value"]),
            *(figure(row["added_hits"]) for row in findings.rows(SWEEP, model=peak["model"]) if row["k"] in slots),
        ]
        for peak in peaks
    ]
    header = ["model", peaks[0]["metric"] if peaks else "", "there", *(f"slot {k}" for k in slots)]
    return Section(
        "Choosing k", header, rows, ["slot n: the hits per user that the nth slot adds."] if rows else [], labels=2
    )


def confusion_section(findings: Findings) -> Section:
    counts = ("true_positives", "false_positives", "false_negatives", "true_negatives")
    rows = [
        [row["model"], *(f"{row[name]:,}" for name in counts), figure(row["precision"]), figure(row["recall"])]
        for row in findings.rows(CURVES, is_chosen=True)
    ]
    header = ["model", *(name.replace("_", " ") for name in counts), "precision", "recall"]
    return Section(f"Pairs scored {findings.config['score_threshold'] or 0:g} or more", header, rows)


def gate_section(findings: Findings) -> Section:
    if findings.verdict is None:
        return Section("Gate")
    order = (FAIL, INCONCLUSIVE, PASS)
    judged = sorted(
        (row for row in findings.rows(GATES) if row["verdict"] != SKIPPED),
        key=lambda row: order.index(row["verdict"]),
    )
    rows = [
        [
            row["rule"],
            "everyone" if row["segment"] == EVERYONE else f"{row['segment']}: {row['segment_value']}",
            row["verdict"],
            row["reason"],
        ]
        for row in judged[: 2 * _MAX_ROWS]
    ]
    notes = [f"{len(judged) - len(rows):,} more are in `gates`."] if len(judged) > len(rows) else []
    if small := list(dict.fromkeys(row["segment_value"] for row in findings.rows(GATES, verdict=SKIPPED))):
        more = f" and {len(small) - 30:,} more" if len(small) > 30 else ""
        notes.append(f"Too small to judge: {', '.join(small[:30])}{more}.")
    return Section("Gate", ["rule", "for", "verdict", "reason"], rows, [*notes, gate_sentence(findings)], labels=4)
