"""The tables of off-policy estimates, and of how far they can be trusted."""

from sparkrec.findings.findings import Findings
from sparkrec.findings.rows import COMPARISONS, SUMMARY
from sparkrec.metrics.click_logs import LOGGED
from sparkrec.records import EVERYONE, having
from sparkrec.report.figures import (
    MISSING,
    change_range,
    difference_of,
    figure,
    in_words,
    lift_range,
    p_value,
    with_margin,
)
from sparkrec.report.html import bars
from sparkrec.report.interpretation import BETTER, WORSE, control_scores, outcome, segment_name, worst_segments
from sparkrec.report.parts import Nouns, Part, Place, TaskReport
from sparkrec.report.section import Section
from sparkrec.stats.reasons import counted
from sparkrec.tasks.off_policy.rows import WeakSupport, details_of, is_off_policy, settings_of, weights_of

_MAX_ROWS = 12
_TERMS = {
    "policy": "A way to choose which item is shown, given as each item's probability.",
    LOGGED: "The policy that was live when the log was written. The others are compared with it.",
    "reward": "What showing an item earned, such as a click.",
    "propensity": "The probability with which the logged policy showed the item in a row.",
    "weight": "How much a row counts for a policy: the policy's probability of that item, over its propensity.",
    "effective rows": "How many rows of equal weight would tell as much as the weighted log does.",
}


def _log_size(findings: Findings) -> str:
    unit, logged = details_of(findings)["unit"], weights_of(findings, LOGGED)
    rows = counted(logged["rows"], "row")
    return rows if unit == "row" else f"{rows} of {counted(logged['users'], unit)}"


def _standing(findings: Findings, policy: str) -> str:
    """How a policy stands against the logged one."""
    metric = findings.headline[0]
    for row in findings.rows(COMPARISONS, model=policy, segment=EVERYONE, metric=metric):
        if row["p_adjusted"] is not None:
            word = outcome(findings, row)
            relation = f"is estimated to be {word} than" if word in (BETTER, WORSE) else "cannot be told apart from"
            return (
                f"{policy} {relation} the logged policy on {metric}: {change_range(row)}, from {_log_size(findings)}."
            )
    return f"This log cannot tell how {policy} differs from the logged policy on {metric}."


def _next_step(findings: Findings) -> str:
    rows = findings.rows(COMPARISONS, segment=EVERYONE, metric=findings.headline[0])
    if better := [row["model"] for row in rows if outcome(findings, row) == BETTER]:
        return f"Confirm the gain of {in_words(better)} in an A/B test. The estimate rests on the logged propensities."
    if rows and all(outcome(findings, row) == WORSE for row in rows):
        return "Keep the logged policy."
    return "Keep the logged policy for now. A longer log, or one with more exploration, would tell more."


def _unreliable_section(findings: Findings) -> Section:
    """The estimates that the log cannot support. Everyone's come first, and a segment does not repeat one of those."""
    weak = details_of(findings)["doubts"]
    overall = having(weak, segment=EVERYONE)
    said = {(each["model"], each["reason"]) for each in overall}
    others = [each for each in weak if (each["model"], each["reason"]) not in said]

    def sentence(each: WeakSupport) -> str:
        where = "" if each["segment"] == EVERYONE else f" in {segment_name(each)}"
        return f"{each['model']}{where} ({', '.join(each['metrics'])}): {each['reason']}."

    more = [f"{len(others) - _MAX_ROWS:,} more are in the run's details."] if len(others) > _MAX_ROWS else []
    title = "Not to be relied on: these have no interval, and pass no gate"
    return Section(title, notes=[*map(sentence, overall + others[:_MAX_ROWS]), *more])


def _estimates_section(findings: Findings) -> Section:
    details, rows = details_of(findings), []
    for metric in findings.settings.metrics:
        cells = {row["model"]: with_margin(row) for row in findings.rows(SUMMARY, segment=EVERYONE, metric=metric)}
        rows.append([metric, *(cells.get(model, MISSING) for model in findings.models)])
    notes = [f"± is the 95% interval, with {details['unit']}s taken as independent. {LOGGED} is the log's own mean."]
    if "cost" in findings.settings.rules:
        notes.append("The reward is the log's cost with the other sign, so higher is better.")
    if settings_of(findings).align_positions:
        notes.append("Positions that started elsewhere than the log's were moved to start where the log's do.")
    if cap := settings_of(findings).max_weight:
        notes.append(f"Weights are capped at {cap:g}.")
    if details["lists"]:
        first = details["first_position"]
        place = "is the one shown" if first is None else f"stands at position {first}"
        notes.append(f"Read as lists, whose first item {place}: {', '.join(details['lists'])}.")
    if details["on_predictions"]:
        notes.append(
            f"Where the mean weight of {', '.join(details['on_predictions'])} is far from 1, doubly_robust is right "
            "only if the predicted rewards are. The log finds no fault with them."
        )
    return Section(f"Reward per item shown, from {_log_size(findings)}", ["metric", *findings.models], rows, notes)


def _differences_section(findings: Findings) -> Section:
    rows = [
        [
            row["model"],
            row["metric"],
            outcome(findings, row),
            difference_of(row),
            lift_range(row),
            p_value(row["p_adjusted"]),
        ]
        for row in findings.rows(COMPARISONS, segment=EVERYONE)
    ]
    header = ["policy", "metric", "is", "difference", "lift (95% interval)", "p"]
    notes = ["noise: p, adjusted over the policies, is 0.05 or more."]
    return Section(f"Against {LOGGED}", header, rows, notes, labels=3)


def _segments_section(findings: Findings) -> Section:
    control_score = control_scores(findings)
    # Those without an interval are mostly noise, and would crowd out the rest.
    found = sorted(worst_segments(findings), key=lambda entry: entry[0]["ci_low"] is None)
    rows = [
        [
            segment_name(row),
            row["model"],
            f"{row['users']:,}",
            with_margin(row),
            control_score(compared),
            difference_of(compared),
            outcome(findings, compared),
        ]
        for row, compared in found[:_MAX_ROWS]
        if compared
    ]
    header = ["segment", "policy", f"{details_of(findings)['unit']}s", findings.headline[0], LOGGED, "difference", "is"]
    notes = [f"{len(found) - _MAX_ROWS:,} more are in `summary`."] if len(found) > _MAX_ROWS else []
    return Section("Segments, worst first", header, rows, notes, labels=2)


def _weights_section(findings: Findings) -> Section:
    policies = [model for model in findings.models if model != LOGGED]
    found = [weights_of(findings, model) for model in policies]
    rows = [
        ["mean weight, which should be near 1", *(figure(each["mean_weight"]) for each in found)],
        ["largest weight", *(figure(each["largest_weight"]) for each in found)],
        ["effective rows", *(f"{each['effective_rows']:,.0f}" for each in found)],
    ]
    counts = {
        "rows whose weight was capped": [each["rows_capped"] for each in found],
        "rows for which the lists have no item, weight 0": [each["rows_without_list"] for each in found],
    }
    rows += [[meaning, *(f"{count:,}" for count in each)] for meaning, each in counts.items() if any(each)]
    note = "A row's weight is the policy's probability over the logged propensity. Effective rows: how many of equal "
    return Section("Weights", ["", *policies], rows, [note + "weight would tell as much."])


REPORT = TaskReport(
    [
        Part(Place.WARNINGS, lambda findings: [_unreliable_section(findings)]),
        Part(Place.SCORES, lambda findings: _estimates_section(findings).in_slices()),
        Part(Place.DIFFERENCES, lambda findings: [_differences_section(findings)], page=bars.differences),
        Part(Place.SEGMENTS, lambda findings: [_segments_section(findings)], page=bars.segments),
        Part(Place.COUNTED, lambda findings: _weights_section(findings).in_slices()),
    ],
    applies=is_off_policy,
    title=lambda _: "Off-policy estimate",
    kind=lambda _: "An off-policy estimate: what each policy would have earned, worked out from a log of another.",
    standing=_standing,
    next_step=_next_step,
    nouns=lambda findings: Nouns(user=details_of(findings)["unit"]),
    terms=lambda _: _TERMS,
)
