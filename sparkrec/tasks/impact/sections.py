"""Makes the tables and the charts that a report has of business effect."""

import math
from collections.abc import Iterator, Mapping
from datetime import date, timedelta

from sparkrec.findings.findings import Findings
from sparkrec.findings.rows import SUMMARY
from sparkrec.metrics.business import MEASURES, outcome_measure, ratio_measure
from sparkrec.records import EVERYONE, distinct, having
from sparkrec.report.figures import (
    MISSING,
    Lift,
    ends,
    figure,
    interval_of,
    lift_of,
    lift_range,
    p_value,
    percent,
    with_ends,
)
from sparkrec.report.glossary import MONEY, business_terms
from sparkrec.report.html.bars import BarRow, listed
from sparkrec.report.html.blocks import Block, Heading, note, term
from sparkrec.report.html.charts import DATES, Chart, Rows, figures, intervals_along, styles_of
from sparkrec.report.html.svg import Axis, Series, Style, interval_bars, line_chart
from sparkrec.report.interpretation import segment_name
from sparkrec.report.parts import Part, Place, TaskReport
from sparkrec.report.section import Section
from sparkrec.tasks.impact import sentences
from sparkrec.tasks.impact.rows import (
    BREAK_EVEN,
    EXTRA_REVENUE,
    IMPACT,
    PROJECTIONS,
    ImpactDetails,
    ImpactRow,
    details_of,
    settings_of,
)

_LAST_PERIODS, _MOST_SEGMENTS = 6, 30
_EXPERIMENTS = ("arms", "interleaving")
_DAYS_IN = {"day": 1, "week": 7, "month": 28}
_TEST_COLUMNS = ("lift (95% interval)", "p", "finding")
_KEY = "lift: the change as a share of the second value. p: the chance of such a change without any real one."
_OF_THE_TEST = "These are over the users of all arms together, and only the events that count towards the test."
_OF_THE_LOG = "These are over the whole log, including any users and events outside the test."
_NEUTRAL = Style("#222222", Style.nth(0).shape)
_FINDINGS = (
    "unsettled: chance could explain it. Any measure but the primary has its p adjusted for how many were tested, and "
    "needs a p under 0.01 as long as the primary is unsettled."
)
_ADJUSTED = {
    "before": "The values allow for what each user did before the test (`before`).",
    "cap": "The largest users' totals are cut (`cap`).",
}
_ADVICE = {
    "before": 'Many users have earlier events, so before="14d" (--before 14d) may narrow the intervals.',
    "cap": "A few users are far above the rest, so cap=0.99 (--cap 0.99) may narrow the intervals.",
}
_TERMS = {
    "arm": "One group of an A/B test. Users are put into the arms by chance.",
    "variant": "An arm other than the control, or what was launched.",
    "measure": "One business figure, such as revenue per user. This glossary explains each that the report uses.",
    "primary": "The one measure that the test is decided by. It should be chosen before anyone looks at the results.",
    "finding": "Whether the variant is clearly higher, clearly lower or unsettled, allowing for all that was tested.",
    "unsettled": "Chance could explain the difference. That does not prove that there is none.",
    "effect": "A difference that the variant caused, which only an experiment can show.",
    "observational": "Seen in the log without an A/B test, so something else may be the cause.",
    "launch": "The day from which the recommendations were live.",
    "placement": "Whether an item was shown as a recommendation, or somewhere else.",
    "variance": "How much a figure would differ from one test to the next by chance. Less of it narrows the interval.",
    "extra revenue per day": MONEY[EXTRA_REVENUE][0],
    "break-even": "The projected day on which the extra profit has paid for the set-up.",
    "`before`": "The setting that allows for what each user did before the test, which narrows the intervals (CUPED).",
    "`cap`": "The setting that cuts the totals of the largest users, which narrows the intervals.",
    "`window`": "The setting for how long each user is followed after entering the test.",
    "`repeats`": "The setting for whether identical copies of a purchase are counted.",
    "arm_shares": "The setting for the share of the users that each arm was meant to get.",
    "event_names": "The setting that says which of the log's names mean an impression, a click or a purchase.",
    "impression": "One showing of an item to a user.",
}
_SHOWN_AT_ZERO = ("events_without_user", "users_in_several_arms")
_COUNTS = {
    "events_outside_period": "events before `start`, or at or after `end`, left out",
    "rows_taken_for_purchases": "rows taken for purchases, since there is no event column",
    "return": "returns, which lower revenue and do not count as purchases",
    "returns_without_revenue": "returns without an amount, which do not lower revenue",
    "events_without_user": "events without a user, left out",
    "events_unmapped": "events with an unknown name, which only show that a user or a visit was there",
    "events_without_placement": "events that do not say whether they were recommended, counted as not recommended",
    "events_without_time": "events without a time, left out of periods and the launch",
    "events_without_visit": "events without a visit, left out of items per visit",
    "purchases_without_order": "purchases without an order, left out of items per order",
    "purchases_without_quantity": "purchases without a quantity, counted as one unit",
    "purchases_without_revenue": "purchases without an amount, which add no revenue",
    "events_without_outcome": "rows that lack the value of an outcome, left out of its totals and its ratios",
    "clicks_without_team": "clicks without a team, left out of the interleaving",
    "repeats_left_out": "copies of a purchase with the same user, order, item and amount, left out (see `repeats`)",
    "repeats_kept": "copies of a purchase with the same user, order, item and amount, kept (see `repeats`)",
    "same_rows_left_out": "copies of another row of the same user, left out (see `repeats`)",
    "users_with_several_rows": "users with several rows, whose outcomes are added up",
    "assignments_incomplete": "assignments without a user or an arm, left out",
    "events_in_stray_arms": "events with an arm that hardly any other row has, left out",
    "assignments_in_stray_arms": "assignments to an arm that hardly any other row has, left out",
    "assignments_after_end": "assignments at or after `end`, left out",
    "assignments_without_time": "assignments without a time, taken to be at the start. Give `start` if that was later",
    "events_before_entering": "events from before their user entered the test, which do not count towards its outcome",
    "events_after_test": "events outside their user's `window` or after the test, left out of the arms",
    "users_entered_late": "users who entered too late to have a whole `window`, left out of the arms",
    "users_in_several_arms": "users in more than one arm, left out of the arms",
    "users_without_arm": "users in no arm, left out of the arms",
}


def _all_tables(findings: Findings) -> list[Section]:
    return [*_test_tables(findings), *_observed_tables(findings)]


def _main_tables(findings: Findings) -> list[Section]:
    """Returns the strongest evidence that the log has, what it projects and what was left out; beside scores, none."""
    if findings.rows(SUMMARY):
        return []
    observed = _tables_of(findings, "launch") or _tables_of(findings, "placement")
    main = _test_tables(findings) or (observed and [*observed, _money(findings, "launch")])
    return [*main, _counts(details_of(findings))] if main else _all_tables(findings)


def _page(findings: Findings) -> list[Block]:
    blocks: list[Block] = []
    if tables := _test_tables(findings):
        blocks = [
            Heading("test", "The A/B test"),
            *_lift_bars(findings),
            *tables,
            figures([*_payback(findings, "arms")]),
        ]
    key = "Only a comparison of the {} of an A/B test shows an effect. What is {} may have other causes."
    blocks += [Heading("business", "Business effect"), note(key, term("arm", "arms"), term("observational"))]
    return [*blocks, figures([*_share_charts(findings), *_payback(findings, "launch")]), *_observed_tables(findings)]


def _test_tables(findings: Findings) -> list[Section]:
    tables = _tables_of(findings, *_EXPERIMENTS)
    return tables and [*tables, _by_segment(findings), _narrowing(findings), _money(findings, "arms")]


def _observed_tables(findings: Findings) -> list[Section]:
    rows, details = _measured(findings, "overall"), details_of(findings)
    cells = [[row["measure"], _with_range(findings, row), f"{row['users']:,}"] for row in rows]
    notes = [sentence for row in rows[:1] for sentence in _basis(row)]
    if rows and "arm_sizes" in details:
        notes.append(_OF_THE_TEST if details.get("has_assignments") else _OF_THE_LOG)
    overall = Section("Business measures", ["measure", "value (95% interval)", "users"], cells, notes)
    compared = _tables_of(findings, "launch", "placement")
    return [overall, *compared, _over_time(findings), _money(findings, "launch"), _counts(details)]


def _measured(findings: Findings, comparison: str) -> list[ImpactRow]:
    """Returns a comparison's rows for all users, with the primary measure first."""
    rows = findings.rows(IMPACT, comparison=comparison, segment=EVERYONE)
    primary = details_of(findings).get("primary") if comparison == "arms" else None
    return sorted((row for row in rows if row["measure"] not in PROJECTIONS), key=lambda row: row["measure"] != primary)


def _tables_of(findings: Findings, *comparisons: str) -> list[Section]:
    found = [_measured(findings, comparison) for comparison in comparisons]
    return [_compared(findings, having(rows, variant=v)) for rows in found for v in sorted(distinct(rows, "variant"))]


def _compared(findings: Findings, rows: list[ImpactRow]) -> Section:
    """Makes the table of one variant against its control."""
    first, details = rows[0], details_of(findings)
    kind, variant, control, notes = first["comparison"], first["variant"], str(first["control"]), _basis(first)
    title = {
        "arms": f"Effect of {variant} against {control}, two arms (groups) of the A/B test",
        "interleaving": f"Interleaving: the share of users who prefer {variant} to {control}",
        "launch": f"The {details.get('launch_window_days', 0):g} days after the launch against before (observational)",
        "placement": "Recommended against other placements (observational)",
    }[kind]
    header = ["measure", variant, "no preference" if kind == "interleaving" else control, *_TEST_COLUMNS]
    cells = [[row["measure"], *_both_values(findings, row), *_test_cells(row)] for row in rows]
    if kind in _EXPERIMENTS and first["evidence"] != "effect":
        title = f"The {'arms' if kind == 'arms' else 'teams'} {variant} and {control}, which cannot be compared"
        return Section(title, header[:3], [line[:3] for line in cells], notes)
    if not first["finding"]:
        return Section(title, header[:-1], [line[:-1] for line in cells], [*notes, _KEY])
    if kind == "interleaving":
        return Section(title, header, cells, [*notes, _KEY])
    adjusted = [words for name, words in _ADJUSTED.items() if settings_of(findings).get(name)]
    about = " ".join([*notes, f"The primary measure is {details['primary']}.", *adjusted])
    return Section(title, header, cells, [about, _KEY, _FINDINGS])


def _is_share(findings: Findings, row: ImpactRow) -> bool:
    measure = row["measure"]
    return MEASURES[measure].is_share if measure in MEASURES else measure in details_of(findings).get("yes_or_no", [])


def _with_range(findings: Findings, row: ImpactRow) -> str:
    return with_ends(row["value"], interval_of(row), is_share=_is_share(findings, row))


def _both_values(findings: Findings, row: ImpactRow) -> list[str]:
    is_share = _is_share(findings, row)
    return [figure(value, within=interval_of(row), is_share=is_share) for value in (row["value"], row["control_value"])]


def _test_cells(row: ImpactRow) -> list[str]:
    p = row["p_value"] if row["p_adjusted"] is None else row["p_adjusted"]
    return [lift_range(row), p_value(p), row["finding"] or MISSING]


def _period(row: ImpactRow) -> str:
    """Writes a row's period. There is none in a log without times, or in a run that was stored without periods."""
    days = row.get("days")
    return "" if days is None else f"from {row['first_day']} to {row['last_day']} ({days:,.4g} day{'s' * (days != 1)})"


def _basis(row: ImpactRow) -> list[str]:
    """Says which period a comparison rests on."""
    if not (period := _period(row)):
        return []
    if row["comparison"] != "launch":
        return [f"Both arms ran {period}." if row["comparison"] == "arms" else f"Events {period}."]
    both = f"After: {period}. Before: from {row['control_first_day']} to {row['control_last_day']}."
    is_short = row["p_value"] is None and (row["days"] or 0) < 14
    return [both, *["With under two weeks on each side, there is no test."] * is_short]


def _by_segment(findings: Findings) -> Section:
    primary = details_of(findings).get("primary")
    found = findings.rows(IMPACT, comparison="arms", measure=primary, evidence="effect")
    # The clearest losses come first, and a segment with hardly any users falls among the unclear ones.
    rows = sorted((row for row in found if row["segment"] != EVERYONE), key=lambda row: row["z"] or 0)
    cells = [
        [segment_name(row), row["variant"], f"{row['users'] + (row['control_users'] or 0):,}", *_test_cells(row)]
        for row in rows[:_MOST_SEGMENTS]
    ]
    notes = [f"{len(rows) - len(cells):,} more are in the table `impact`."] * (len(rows) > len(cells))
    title = f"Effect on {primary} by segment, {'worst' if primary in MEASURES else 'lowest'} first"
    return Section(title, ["segment", "arm", "users", *_TEST_COLUMNS], cells, notes, labels=2)


def _narrowing(findings: Findings) -> Section:
    """Says what `before` and `cap` did, or that they may help."""
    details, notes = details_of(findings), []
    for row in findings.rows(IMPACT, comparison="arms", segment=EVERYONE, evidence="effect"):
        measure, arm = row["measure"], row["variant"]
        by = {"`before`": row["saved_by_before"], "`cap`": row["saved_by_cap"], "both together": row["saved_by_both"]}
        saved = [(name, max(share, 0)) for name, share in by.items() if share is not None]
        if saved and measure == details.get("primary"):
            first, last = f"{saved[0][0]} took away {percent(saved[0][1], decimals=0)} of the variance", saved[-1][1]
            further = "".join(f", {name} {percent(share, decimals=0)}" for name, share in saved[1:])
            worth = f" That is worth {1 / (1 - last):,.1f} times the users." if 0.05 < last < 0.9999 else ""
            notes.append(f"For {measure} of {arm}, {first}{further}.{worth}")
        if row["uncut_difference"] is not None and measure not in details["yes_or_no"]:
            lift, low, high = row["uncut_lift"], row["uncut_lift_ci_low"], row["uncut_lift_ci_high"]
            cap, uncut = details["caps"][measure], lift_range(Lift(lift=lift, lift_ci_low=low, lift_ci_high=high))
            notes.append(
                f"`cap` cut each user's total for {measure} at {cap:,.6g}. Uncut, the lift of {arm} is {uncut}."
            )
    return Section("Narrowing the intervals", notes=notes + [_ADVICE[name] for name in details.get("could_help", [])])


def _partial_periods(findings: Findings) -> set[str]:
    """Returns the first and the last period, where the log has only a part of them."""
    rows, whole = findings.rows(IMPACT, comparison="period"), _DAYS_IN[settings_of(findings)["period"]]
    return {row["variant"] for row in rows[:1] + rows[-1:] if (row.get("days") or whole) < whole}


def _over_time(findings: Findings) -> Section:
    rows, partial = findings.rows(IMPACT, comparison="period"), _partial_periods(findings)
    periods, measures = distinct(rows, "variant"), distinct(rows, "measure")
    shares = {(row["variant"], row["measure"]): _with_range(findings, row) for row in rows}
    cells = [
        [period + " (partial)" * (period in partial), *(shares.get((period, measure), "") for measure in measures)]
        for period in periods[-_LAST_PERIODS:]
    ]
    notes = [f"{len(periods) - len(cells):,} earlier periods are in the table `impact`."] * (len(periods) > len(cells))
    header = [f"{settings_of(findings)['period']} from", *measures]
    return Section("Sales through recommendations (observational)", header, cells, notes)


def _money(findings: Findings, comparison: str) -> Section:
    rows, notes = [], []
    for extra in findings.rows(IMPACT, comparison=comparison, measure=EXTRA_REVENUE):
        about = f"{extra['variant']} against {extra['control']} ({extra['evidence']})"
        rows.append([about, "extra revenue per day", _with_range(findings, extra)])
        if _period(extra):
            notes.append(f"Projected for {extra['variant']} from {extra['users']:,} users' events {_period(extra)}.")
        for row in findings.rows(IMPACT, measure=BREAK_EVEN, variant=extra["variant"]):
            if on := row["break_even_date"]:
                ends = f" ({row['earliest_date']} to {row['latest_date'] or 'never'})" if row["earliest_date"] else ""
                rows.append([about, f"break-even, counted from {_counted_from(row)}", f"{on}{ends}"])
            else:
                notes.append(f"Break-even of {row['variant']}: {row['note']}.")
    if rows and settings_of(findings).get("window"):
        notes.append("The projection does not use `window`, since what users spend after it is revenue too.")
    if rows and (costs := settings_of(findings)["costs"]):
        notes.append(
            f"Costs: {costs['setup']:,.10g} to set up and {costs['per_day']:,.10g} a day, with "
            f"{100 * costs['margin']:g}% of revenue as profit. The projection assumes that the extra revenue lasts."
        )
    return Section("Projected gain if every user got the variant", ["", "", "value (95% interval)"], rows, notes, 2)


def _counted_from(row: ImpactRow) -> date | None:
    on = row["break_even_date"]
    return on and on - timedelta(days=math.ceil(round(row["value"] or 0, 9)))


def _counts(details: ImpactDetails) -> Section:
    """Lists the rows and the users that were left out or read in a special way."""
    shown = [name for name in _COUNTS if details.get(name) or (name in _SHOWN_AT_ZERO and name in details)]
    notes = [f"{details.get(name):,} {_COUNTS[name]}." for name in shown]
    if names := details["unmapped_names"]:
        notes.append(f"Unknown event names: {', '.join(map(repr, names))}. Map them with event_names.")
    if "arm_sizes" in details:
        sizes = ", ".join(f"{arm} {users:,}" for arm, users in details["arm_sizes"].items())
        mismatch = f" These sizes are implausible (p {p_value(details['arm_sizes_p_value'])}). See `arm_shares`."
        notes.append(f"Users per arm: {sizes}.{mismatch * details['arm_sizes_implausible']}")
    notes += [f"Not measured: {what}, which needs {need}." for what, need in details["not_measured"].items()]
    return Section(f"The event log's {details['events']:,} rows", notes=notes)


def _styles(findings: Findings) -> Mapping[str, Style]:
    return styles_of(findings, distinct(findings.rows(IMPACT, comparison="arms"), "variant"))


def _lift_bars(findings: Findings) -> list[Block]:
    """Draws each measure's lift in each arm."""
    rows, styles = _measured(findings, "arms"), _styles(findings)
    if not (shown := [row for row in rows if row["finding"] and row["lift"] is not None]):
        return []
    lifts = [(styles[row["variant"]], row["lift"] or 0, row["lift_ci_low"], row["lift_ci_high"]) for row in shown]
    lines = []
    for row, (style, _, low, high), bar in zip(shown, lifts, interval_bars(lifts), strict=True):
        name = sentences.spoken(row["measure"]) + f" ({row['variant']})" * (len(distinct(rows, "variant")) > 1)
        lines.append(BarRow(name, style, bar, lift_of(row), ends((low, high), "+", is_share=True), str(row["finding"])))
    key = "Each measure's {} over the control. Lines are {}, and the upright line is no change."
    return [note(key, term("lift"), term("95% interval", "95% intervals")), listed(lines)]


def _share_charts(findings: Findings) -> Iterator[Chart]:
    """Draws the shares over time. A partial period is left out, since its few days would look like a plunge."""
    partial = _partial_periods(findings)
    whole = f", in whole {settings_of(findings)['period']}s" if partial else ""
    for measure, what in (("unit_share", "units"), ("revenue_share", "revenue")):
        rows: Rows = [
            row | {"day": date.fromisoformat(row["variant"]).toordinal()}
            for row in findings.rows(IMPACT, comparison="period", measure=measure)
            if row["value"] is not None and row["variant"] not in partial
        ]
        if len(rows) > 1:
            line = Series(what, _NEUTRAL, [(r["day"], r["value"]) for r in rows], intervals_along(rows, "day"), True)
            chart = line_chart([line], DATES, Axis.of_shares(measure))
            yield Chart(f"Share of {what} through recommendations{whole}", chart)


def _payback(findings: Findings, comparison: str) -> Iterator[Chart]:
    """Draws the projected profit of each variant that has a break-even date."""
    costs = settings_of(findings)["costs"] or {}
    up = Axis("profit", lambda money: f"{money / 1000:,g}k" if abs(money) >= 1000 else f"{money:g}")

    def profit(days: float, revenue: float) -> float:
        return days * (costs["margin"] * revenue - costs["per_day"]) - costs["setup"]

    for row in (row for row in findings.rows(IMPACT, comparison=comparison, measure=BREAK_EVEN) if row["value"]):
        arm, start, days = row["variant"], _counted_from(row), [(row["value"] or 0) * times for times in (0, 1, 2)]
        [extra] = findings.rows(IMPACT, measure=EXTRA_REVENUE, variant=arm)
        low, high = extra["ci_low"], extra["ci_high"]
        band = {} if low is None or high is None else {d: (profit(d, low), profit(d, high)) for d in days}
        points = [(d, profit(d, extra["value"] or 0)) for d in days]
        line = Series(arm, _styles(findings).get(arm, _NEUTRAL), points, band, has_band=True)
        along = Axis(f"days after {start}", where=lambda days: f"after {days:,.0f} days")
        caption = f"Projected profit if every user got {arm} from {start} on"
        yield Chart(f"{caption}: it would break even on {row['break_even_date']}", line_chart([line], along, up))


def _terms(findings: Findings) -> dict[str, str]:
    known = business_terms()
    # The notes on the log name the measures that it could not give.
    names = distinct(findings.rows(IMPACT), "measure")
    names += [name for name in details_of(findings)["not_measured"] if name in known]
    own = {name: ratio_measure(name, both, both) for name, both in settings_of(findings).get("ratios", {}).items()}
    return _TERMS | {
        name: known[name][0] if name in known else own.get(name, outcome_measure(name, 0)).meaning for name in names
    }


REPORT = TaskReport(
    [Part(Place.OTHER_RESULTS, _all_tables, _main_tables, _page)],
    title=sentences.title,
    verdict=sentences.verdict,
    opening=sentences.opening,
    checked=sentences.checked,
    concerns=sentences.concerns,
    next_step=sentences.next_step,
    tone=sentences.tone,
    is_running=sentences.is_running,
    terms=_terms,
)
