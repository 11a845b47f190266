"""Writes what a report opens with: what the test found, what its gate says, what was checked and what to do next."""

import math
from collections.abc import Iterator

from sparkrec.findings.findings import Findings
from sparkrec.findings.rows import GATES, SUMMARY, GateRow
from sparkrec.findings.verdict import FAIL, INCONCLUSIVE, PASS, TOO_FEW_USERS, UNSURE, overall_verdict
from sparkrec.metrics.business import MEASURES, PREFERENCE, REVENUE_PER_USER
from sparkrec.records import EVERYONE, distinct, having
from sparkrec.report.figures import in_words, interval_of, lift_of, lift_range, percent, with_ends
from sparkrec.report.headline import rules_not_met
from sparkrec.report.interpretation import segment_name
from sparkrec.stats.contrasts import rounded_up
from sparkrec.stats.reasons import counted
from sparkrec.tasks.impact.rows import (
    BREAK_EVEN,
    HIGHER,
    IMPACT,
    LOWER,
    UNSETTLED,
    Flaw,
    ImpactRow,
    details_of,
    settings_of,
)

_MOST_ARMS, _MOST_LOSSES, _MOST_FLAWS = 3, 4, 3
_VERDICTS = {
    FAIL: "The A/B test's gate fails {}, so it may not ship.",
    INCONCLUSIVE: "The A/B test's gate is inconclusive for {}, so it may not ship yet.",
    PASS: "The A/B test's gate passes {}.",
}
_MAY_GO_ON = "No loss that the gate forbids is proven for {}, so the test may go on."
_NEXT_STEPS = {
    PASS: "Roll it out.",
    FAIL: "Stop the arm that lost, and give its users the control again.",
    INCONCLUSIVE: "Do not ship an unsettled arm yet. If its change may be worth it, test it with more users.",
}


def spoken(measure: str) -> str:
    return measure.replace("_", " ") if measure in MEASURES else measure


def title(findings: Findings) -> str:
    if "arm_sizes" in details_of(findings):
        return "A/B test"
    return "Interleaving test" if findings.rows(IMPACT, comparison="interleaving") else "Business effect"


def is_running(findings: Findings) -> bool:
    return bool(details_of(findings).get("running") and (_primary_rows(findings) or _own_gates(findings)))


def verdict(findings: Findings) -> str:
    """Says why the test cannot be trusted, or that it is not over, and what its gate says of each arm."""
    gates, running = _own_gates(findings), is_running(findings)
    verdicts = {arm: overall_verdict(having(gates, model=arm)) for arm in distinct(gates, "model")}
    sentences = [
        f"{'Also,' if place else 'The A/B test cannot be trusted, since'} {flaw['found']}. {flaw['advice']}"
        for place, flaw in enumerate(_flaws(findings)[:_MOST_FLAWS])
    ]
    losers = [row for row in _primary_rows(findings) if row["finding"] == LOWER and row["measure"] in MEASURES]
    stopped = {row["variant"] for row in losers} | {arm for arm, found in verdicts.items() if found == FAIL}
    if running and (going_on := [row for row in _primary_rows(findings) if row["variant"] not in stopped]):
        users, planned = _users_in_test(findings, going_on[0]), settings_of(findings)["planned_users"]
        sentences.append(
            f"Too early to ship {in_words(distinct(going_on, 'variant'))}: the test is still running, and has "
            f"{users:,} of its {planned:,} `planned_users` ({percent(users / planned, decimals=0)})."
        )
    for found, form in (_VERDICTS | ({PASS: _MAY_GO_ON} if running else {})).items():
        # An arm that is also an evaluated model has one verdict for both gates, which the evaluation gives.
        told = findings.under_test if form != _MAY_GO_ON else []
        if arms := [arm for arm, each in verdicts.items() if each == found and arm not in told]:
            sentences.append(form.format(in_words(arms)))
    return " ".join(sentences)


def opening(findings: Findings) -> str:
    """Gives the strongest evidence that the log has."""
    if tested := _primary_rows(findings):
        sentences = [sentence for row in tested[:_MOST_ARMS] for sentence in _finding(findings, row)]
        sentences += [f"The tables have {len(tested) - _MOST_ARMS} more arms."] * (len(tested) > _MOST_ARMS)
        return " ".join(
            sentences + ["The intervals allow for repeated looks at a running test."] * is_running(findings)
        )
    if _flaws(findings):
        return ""
    if details_of(findings).get("users_entered_late") and not findings.rows(IMPACT, comparison="arms"):
        return f"No user has been in the A/B test for the whole `window` of {settings_of(findings)['window']} yet."
    return _observation(findings) or ("" if findings.rows(SUMMARY) else "The event log has nothing to compare.")


def checked(findings: Findings) -> str:
    checks = details_of(findings).get("checked", []) if _primary_rows(findings) and not _flaws(findings) else []
    return f"Checked, and all held: {in_words(checks)}." if checks else ""


def tone(findings: Findings) -> str | None:
    """Returns the verdict whose colour the opening has. A running test is never shown as won."""
    outcome = FAIL if _flaws(findings) else _outcome(findings)
    return None if is_running(findings) and outcome != FAIL else outcome


def next_step(findings: Findings) -> str:
    outcome = _outcome(findings)
    if _flaws(findings):
        return "Decide nothing from these figures. Mend the log or the settings, and analyse the test again."
    if is_running(findings) and outcome != FAIL:
        return "Let the test run to its planned end. Then analyse it once more, with that `end` or `running=False`."
    if not outcome and (findings.rows(SUMMARY) or _primary_rows(findings)):
        return ""
    return _NEXT_STEPS.get(outcome or "", "To find out what the recommender causes, run an A/B test.")


def concerns(findings: Findings) -> Iterator[str]:
    for arm in distinct(_own_gates(findings), "model"):
        yield from rules_not_met(findings, arm)
    rows, primary = findings.rows(IMPACT, comparison="arms"), details_of(findings).get("primary")
    lower = [row for row in rows if row.get("finding") == LOWER]
    for arm in distinct(lower, "variant")[:_MOST_ARMS]:
        losses = [
            f"{spoken(row['measure'])}{'' if row['segment'] == EVERYONE else f' for {segment_name(row)}'} "
            f"({lift_of(row) if row['lift'] is not None else _change(row)})"
            for row in having(lower, variant=arm)
            if (row["segment"] == EVERYONE) != (row["measure"] == primary)
        ]
        if losses:
            yield f"In the A/B test, {arm} is clearly lower on {in_words(losses[:_MOST_LOSSES])}."
    for row in _primary_rows(findings)[:_MOST_ARMS]:
        if row["finding"] != UNSETTLED and (row["uncut_difference"] or 0) * (row["difference"] or 0) < 0:
            yield (
                f"Without `cap`, the {spoken(row['measure'])} of {row['variant']} points the other way "
                f"({percent(row['uncut_lift'], '+')}), so its largest users differ from the rest."
            )


def _own_gates(findings: Findings) -> list[GateRow]:
    """Returns the gate's rows about the test. An evaluation in the same job has rules on its own metrics."""
    return [row for row in findings.rows(GATES) if row["metric"] not in findings.settings.metrics]


def _primary_rows(findings: Findings) -> list[ImpactRow]:
    """Returns the rows that decide a sound test, with the best arm first."""
    of_arms = findings.rows(IMPACT, comparison="arms", segment=EVERYONE, measure=details_of(findings).get("primary"))
    tested = [row for row in (*of_arms, *findings.rows(IMPACT, comparison="interleaving")) if row["finding"]]
    return sorted(tested, key=lambda row: (row["measure"] != settings_of(findings)["primary"], -(row["z"] or 0)))


def _outcome(findings: Findings) -> str | None:
    """Returns the gate's verdict, or else the best arm's finding as one. A user's own measure has no good direction."""
    rows, gate = _primary_rows(findings), overall_verdict(_own_gates(findings))
    if gate or not rows or (rows[0]["finding"] != UNSETTLED and rows[0]["measure"] not in MEASURES):
        return gate
    return {HIGHER: PASS, LOWER: FAIL}.get(str(rows[0]["finding"]), INCONCLUSIVE)


def _users_in_test(findings: Findings, row: ImpactRow) -> int:
    sizes = details_of(findings).get("arm_sizes", {})
    return sizes[row["variant"]] + sizes[str(row["control"])] if row["comparison"] == "arms" else row["users"]


def _flaws(findings: Findings) -> list[Flaw]:
    """Returns why no effect is claimed. A run of an older version has its effects, whatever its arms' sizes."""
    details = details_of(findings)
    if not details.get("arm_sizes_implausible") or findings.rows(IMPACT, comparison="arms", evidence="effect"):
        return details.get("flaws", [])
    sizes = ", ".join(f"{arm} {users:,}" for arm, users in details["arm_sizes"].items())
    meant = "the shares in" if settings_of(findings)["arm_shares"] else "the equal split that is assumed without"
    mismatch = Flaw(
        found=f"its arms' sizes ({sizes}) do not fit {meant} `arm_shares`",
        advice="Users may be missing from an arm: check how they are assigned and logged. If the split was meant to be "
        "like this, give its shares as `arm_shares`. If a value is no arm, leave it out with `where`.",
    )
    return [*details.get("flaws", []), mismatch]


def _finding(findings: Findings, row: ImpactRow) -> Iterator[str]:
    new, old, users, finding = row["variant"], row["control"], row["users"], row["finding"]
    if row["measure"] == PREFERENCE:
        chosen = {HIGHER: f"users prefer {new} to {old}", LOWER: f"users prefer {old} to {new}"}
        found = chosen.get(str(finding), f"neither {new} nor {old} is clearly preferred")
        share = with_ends(row["value"], interval_of(row), is_share=True)
        yield f"In the interleaving, {found}: {new} wins {share} of {users:,} users."
    else:
        relation = "cannot be told apart from" if finding == UNSETTLED else f"is {finding} than"
        found = f"{new} {relation} {old} on {spoken(row['measure'])}: {_change(row)}"
        yield f"In the A/B test, {found}, over {users + (row['control_users'] or 0):,} users."
    if row["uncut_lift"] is not None:
        yield f"That is with the largest totals cut by `cap`; uncut, it is {percent(row['uncut_lift'], '+')}."
    for even in findings.rows(IMPACT, comparison=row["comparison"], variant=new, measure=BREAK_EVEN):
        if on := even["break_even_date"]:
            yield f"For all users, it would break even on {on} ({even['earliest_date']} to {even['latest_date']})."
        elif finding == HIGHER:
            yield f"Its break-even is {even['note']}."
    if finding == UNSETTLED and row["smallest_lift"] is not None:
        yield f"A test of this size would probably find a true change of {percent(row['smallest_lift'])} or more."
    # Until a running test has its planned users, those are its one target.
    if not is_running(findings) or _users_in_test(findings, row) >= settings_of(findings)["planned_users"]:
        yield from _users_to_settle(findings, row)


def _users_to_settle(findings: Findings, row: ImpactRow) -> Iterator[str]:
    """Gives one number of further users: for the gate if its verdict is open, and otherwise for the primary measure."""
    gates, more, what = having(_own_gates(findings), model=row["variant"]), row["more_users"], "it"
    rules = [rule for rule in having(gates, verdict=INCONCLUSIVE) if rule["reason_code"] in (UNSURE, TOO_FEW_USERS)]
    if overall_verdict(gates) == FAIL or not all(rule["users"] and rule["users_needed"] for rule in rules):
        return
    if rules:
        growth = max((rule["users_needed"] or 0) / rule["users"] for rule in rules)
        more, what = rounded_up((growth - 1) * _users_in_test(findings, row)), "the gate"
    if more:
        yield f"If the difference seen is real, about {more:,} more users would settle {what}."
        if 0 < (days := math.ceil((row["more_days"] or 0) * more / (row["more_users"] or 1))) <= 3650:
            yield f"At the recent pace of entry, that takes {counted(days, 'day')}."
    elif row["finding"] == UNSETTLED and row["smallest_lift"] is not None:
        yield "No realistic number of users would settle the difference seen."


def _change(row: ImpactRow) -> str:
    """Writes the lift with its interval, or the difference where only that has one."""
    low, high = row["difference_ci_low"], row["difference_ci_high"]
    if row["lift_ci_low"] is not None or (row["lift"] is not None and low is None):
        return lift_range(row)
    return with_ends(row["difference"], (low, high), "+")


def _observation(findings: Findings) -> str:
    """Describes a launch or the placements, or the arms of a run that was stored without findings."""
    places = {"arms": "In the A/B test, {} against {}", "launch": "After the launch", "placement": "Where recommended"}
    for comparison, place in places.items():
        for measure in (REVENUE_PER_USER, "click_through_rate", *settings_of(findings).get("outcomes", [])):
            for row in findings.rows(IMPACT, comparison=comparison, measure=measure):
                caveat = "" if row["evidence"] == "effect" else " That is observed, and may have other causes."
                return f"{place.format(row['variant'], row['control'])}: {spoken(measure)} {_change(row)}.{caveat}"
    return ""
