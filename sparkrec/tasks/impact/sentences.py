"""What a report opens with: what the test has found, what its gate says, and what to be aware of."""

from collections.abc import Iterator

from sparkrec.findings.findings import Findings
from sparkrec.findings.rows import GATES, SUMMARY, GateRow
from sparkrec.findings.verdict import FAIL, INCONCLUSIVE, PASS, overall_verdict
from sparkrec.metrics.business import MEASURES, PREFERENCE, REVENUE_PER_USER
from sparkrec.records import EVERYONE, distinct, having
from sparkrec.report.figures import in_words, interval_of, lift_of, lift_range, percent, with_ends
from sparkrec.report.headline import rules_not_met
from sparkrec.report.interpretation import segment_name
from sparkrec.stats.reasons import counted
from sparkrec.tasks.impact.flaws import Flaw
from sparkrec.tasks.impact.rows import HIGHER, IMPACT, LOWER, UNSETTLED, ImpactRow, details_of, settings_of

_MOST_ARMS, _MOST_LOSSES, _MOST_FLAWS = 3, 4, 3
_VERDICTS = {
    PASS: "The A/B test's gate passes {}.",
    FAIL: "The A/B test's gate fails {}, so it may not ship.",
    INCONCLUSIVE: "The A/B test's gate is inconclusive for {}, so it may not ship yet.",
}
_MAY_GO_ON = "No loss that the gate forbids is proven for {}, so the A/B test may go on."


def change(row: ImpactRow) -> str:
    """The lift with its interval, or the difference where only that has one."""
    low, high = row["difference_ci_low"], row["difference_ci_high"]
    if row["lift_ci_low"] is not None or (row["lift"] is not None and low is None):
        return lift_range(row)
    return with_ends(row["difference"], (low, high), "+")


def spoken(measure: str) -> str:
    return measure.replace("_", " ") if measure in MEASURES else measure


def verdict(findings: Findings) -> str:
    details, gates = details_of(findings), _own_gates(findings)
    sentences = [
        f"{'Also,' if place else 'The A/B test cannot be trusted, since'} {flaw['found']}. {flaw['advice']}"
        for place, flaw in enumerate(_flaws(findings)[:_MOST_FLAWS])
    ]
    verdicts = {arm: overall_verdict(having(gates, model=arm)) for arm in distinct(gates, "model")}
    for found in (FAIL, INCONCLUSIVE, PASS):
        form = _MAY_GO_ON if found == PASS and details.get("running") else _VERDICTS[found]
        # An arm that is also an evaluated model has one verdict for both gates, which the evaluation gives.
        told = findings.under_test if form != _MAY_GO_ON else []
        if arms := [arm for arm, each in verdicts.items() if each == found and arm not in told]:
            sentences.append(form.format(in_words(arms)))
    return " ".join(sentences)


def opening(findings: Findings) -> str:
    """The strongest evidence that the log has."""
    details = details_of(findings)
    primary = findings.rows(IMPACT, comparison="arms", segment=EVERYONE, measure=details.get("primary"))
    tested = [row for row in (*primary, *findings.rows(IMPACT, comparison="interleaving")) if row["finding"]]
    if tested:
        best_first = sorted(
            tested, key=lambda row: (row["measure"] != settings_of(findings)["primary"], -(row["z"] or 0))
        )
        more = [f"The tables have {len(tested) - _MOST_ARMS} more arms."] if len(tested) > _MOST_ARMS else []
        running = (
            ["The test is still running, and its intervals allow for repeated looks."] if details["running"] else []
        )
        return " ".join([*map(_finding, best_first[:_MOST_ARMS]), *more, *running])
    if _flaws(findings):
        return ""
    if details.get("users_entered_late") and not findings.rows(IMPACT, comparison="arms"):
        return f"No user has been in the A/B test for the whole `window` of {settings_of(findings)['window']} yet."
    return _observation(findings) or ("" if findings.rows(SUMMARY) else "The event log has nothing to compare.")


def concerns(findings: Findings) -> Iterator[str]:
    for arm in distinct(_own_gates(findings), "model"):
        yield from rules_not_met(findings, arm)
    rows, primary = findings.rows(IMPACT, comparison="arms"), details_of(findings).get("primary")
    lower = [row for row in rows if row.get("finding") == LOWER]
    for arm in distinct(lower, "variant")[:_MOST_ARMS]:
        losses = [
            f"{spoken(row['measure'])}{'' if row['segment'] == EVERYONE else f' for {segment_name(row)}'} "
            f"({lift_of(row) if row['lift'] is not None else change(row)})"
            for row in having(lower, variant=arm)
            if (row["segment"] == EVERYONE) != (row["measure"] == primary)
        ]
        if losses:
            yield f"In the A/B test, {arm} is clearly lower on {in_words(losses[:_MOST_LOSSES])}."
    for row in having(rows, segment=EVERYONE, measure=primary)[:_MOST_ARMS]:
        if row.get("finding") in (HIGHER, LOWER) and (row["uncut_difference"] or 0) * (row["difference"] or 0) < 0:
            yield (
                f"Without `cap`, the {spoken(row['measure'])} of {row['variant']} points the other way "
                f"({percent(row['uncut_lift'], '+')}), so its largest users differ from the rest."
            )


def _own_gates(findings: Findings) -> list[GateRow]:
    """An evaluation in the same job has rules on its own metrics."""
    return [row for row in findings.rows(GATES) if row["metric"] not in findings.settings.metrics]


def _flaws(findings: Findings) -> list[Flaw]:
    """A run of an older version has its effects, whatever its arms' sizes."""
    details = details_of(findings)
    flaws = details.get("flaws", [])
    if not details.get("arm_sizes_implausible") or findings.rows(IMPACT, comparison="arms", evidence="effect"):
        return flaws
    sizes = ", ".join(f"{arm} {users:,}" for arm, users in details["arm_sizes"].items())
    meant = "the shares in" if settings_of(findings)["arm_shares"] else "the equal split that is assumed without"
    mismatch = Flaw(
        found=f"its arms' sizes ({sizes}) do not fit {meant} `arm_shares`",
        advice="Users may be missing from an arm: check how they are assigned and logged. If the split was meant to be "
        "like this, give its shares as `arm_shares`. Leave a value that is no arm out with `where`.",
    )
    return [*flaws, mismatch]


def _finding(row: ImpactRow) -> str:
    new, old, users = row["variant"], row["control"], row["users"]
    if row["measure"] == PREFERENCE:
        chosen = {HIGHER: f"users prefer {new} to {old}", LOWER: f"users prefer {old} to {new}"}
        share = with_ends(row["value"], interval_of(row), is_share=True)
        found = (
            f"In the interleaving, {chosen.get(str(row['finding']), f'neither {new} nor {old} is clearly preferred')}: "
            f"{new} wins {share} of {users:,} users."
        )
    else:
        what = spoken(row["measure"])
        relation = (
            f"cannot be told apart from {old} on {what}"
            if row["finding"] == UNSETTLED
            else f"is {row['finding']} than {old} on {what}"
        )
        found = f"In the A/B test, {new} {relation}: {change(row)}, over {users + (row['control_users'] or 0):,} users."
        if row["uncut_lift"] is not None:
            found += f" That is with the largest totals cut by `cap`; uncut, it is {percent(row['uncut_lift'], '+')}."
    return " ".join([found, *(_what_is_needed(row) if row["finding"] == UNSETTLED else ())])


def _what_is_needed(row: ImpactRow) -> Iterator[str]:
    if row["smallest_lift"] is not None:
        yield f"A test of this size would probably find a true change of {percent(row['smallest_lift'])} or more."
    if row["more_users"]:
        is_near = 0 < (row["more_days"] or 0) <= 3650
        days = f" At the recent pace of entry, that takes {counted(row['more_days'] or 0, 'day')}." if is_near else ""
        yield f"If the difference seen is real, about {row['more_users']:,} more users would settle it.{days}"
    elif row["smallest_lift"] is not None:
        yield "No realistic number of users would settle the difference seen."


def _observation(findings: Findings) -> str:
    """Also for the arms of a run that was stored without findings."""
    settings = {
        "arms": "In the A/B test, {} against {}",
        "launch": "After the launch",
        "placement": "Where recommended",
    }
    for comparison, setting in settings.items():
        for measure in (REVENUE_PER_USER, "click_through_rate", *settings_of(findings).get("outcomes", [])):
            for row in findings.rows(IMPACT, comparison=comparison, measure=measure):
                doubt = "" if row["evidence"] == "effect" else " That is observed, and may have other causes."
                return f"{setting.format(row['variant'], row['control'])}: {spoken(measure)} {change(row)}.{doubt}"
    return ""
