"""The tables that a report has of business effect."""

from collections.abc import Iterator

from sparkrec.findings.findings import Findings
from sparkrec.findings.rows import SUMMARY
from sparkrec.metrics.business import MEASURES, outcome_measure, ratio_measure
from sparkrec.records import EVERYONE, distinct, having
from sparkrec.report.figures import MISSING, Lift, figure, interval_of, lift_range, p_value, percent, with_ends
from sparkrec.report.glossary import MONEY, business_terms
from sparkrec.report.html.blocks import Block, Heading, note, term
from sparkrec.report.html.charts import figures
from sparkrec.report.interpretation import segment_name
from sparkrec.report.parts import Part, Place, TaskReport
from sparkrec.report.section import Section
from sparkrec.tasks.impact import sentences
from sparkrec.tasks.impact.charts import counted_from, lift_bars, payback_charts, share_charts
from sparkrec.tasks.impact.rows import IMPACT, ImpactDetails, ImpactRow, details_of, settings_of

_LAST_PERIODS, _MOST_SEGMENTS = 6, 30
_EXPERIMENTS = ("arms", "interleaving")
_KEY = "lift: the change as a share of the second value. p: the chance of such a change without any real one."
_FINDINGS = (
    "unsettled: chance could explain it. Any measure but the primary has its p adjusted for how many were tested, and "
    "needs a p under 0.01 as long as the primary is unsettled."
)
_OF_THE_TEST = "These are over the users of all arms together, and only the events that count towards the test."
_OF_THE_LOG = "These are over the whole log, including any users and events outside the test."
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
    "extra revenue per day": MONEY["extra_revenue_per_day"][0],
    "break-even": "The projected day on which the extra profit has paid for the set-up.",
    "`before`": "The setting that allows for what each user did before the test, which narrows the intervals (CUPED).",
    "`cap`": "The setting that cuts the totals of the largest users, which narrows the intervals.",
    "`window`": "The setting for how long each user is followed after entering the test.",
    "`repeats`": "The setting for whether identical copies of a purchase are counted.",
    "arm_shares": "The setting for the share of the users that each arm was meant to get.",
    "event_names": "The setting that says which of the log's names mean an impression, a click or a purchase.",
    "impression": "One showing of an item to a user.",
}
_CHECKS = {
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


def _is_share(findings: Findings, row: ImpactRow) -> bool:
    measure = row["measure"]
    return MEASURES[measure].is_share if measure in MEASURES else measure in details_of(findings).get("yes_or_no", [])


def _with_range(findings: Findings, row: ImpactRow) -> str:
    return with_ends(row["value"], interval_of(row), is_share=_is_share(findings, row))


def _both_values(findings: Findings, row: ImpactRow) -> list[str]:
    is_share = _is_share(findings, row)
    return [figure(value, within=interval_of(row), is_share=is_share) for value in (row["value"], row["control_value"])]


def _measured(findings: Findings, comparison: str) -> list[ImpactRow]:
    """Everyone's rows, with the primary measure first."""
    rows = (
        row for row in findings.rows(IMPACT, comparison=comparison, segment=EVERYONE) if row["measure"] not in MONEY
    )
    return sorted(rows, key=lambda row: comparison == "arms" and row["measure"] != details_of(findings).get("primary"))


def _tables_of(findings: Findings, *comparisons: str) -> list[Section]:
    found = [_measured(findings, comparison) for comparison in comparisons]
    return [
        _compared(findings, having(rows, variant=variant))
        for rows in found
        for variant in sorted(distinct(rows, "variant"))
    ]


def _test_tables(findings: Findings) -> list[Section]:
    if not (tables := _tables_of(findings, *_EXPERIMENTS)):
        return []
    return [*tables, _by_segment(findings), _narrowing(findings), _money(findings, "arms")]


def _observed_tables(findings: Findings) -> list[Section]:
    rows = _measured(findings, "overall")
    overall = [[row["measure"], _with_range(findings, row), f"{row['users']:,}"] for row in rows]
    notes = [f"Events {when}." for row in rows[:1] if (when := _period(row))]
    details = details_of(findings)
    if rows and "arm_sizes" in details:
        notes.append(_OF_THE_TEST if details.get("has_assignments") else _OF_THE_LOG)
    return [
        Section("Business measures", ["measure", "value (95% interval)", "users"], overall, notes),
        *_tables_of(findings, "launch", "placement"),
        _over_time(findings),
        _money(findings, "launch"),
        checks_section(details),
    ]


def _all_tables(findings: Findings) -> list[Section]:
    return [*_test_tables(findings), *_observed_tables(findings)]


def _main_tables(findings: Findings) -> list[Section]:
    """The strongest evidence that the log has, what it projects, and what was left out. Beside scores, none."""
    if findings.rows(SUMMARY):
        return []
    observed = _tables_of(findings, "launch") or _tables_of(findings, "placement")
    main = _test_tables(findings) or (observed and [*observed, _money(findings, "launch")])
    return [*main, checks_section(details_of(findings))] if main else _all_tables(findings)


def _compared(findings: Findings, rows: list[ImpactRow]) -> Section:
    first, details = rows[0], details_of(findings)
    variant, control = first["variant"], str(first["control"])
    title = {
        "arms": f"Effect of {variant} against {control}, two arms (groups) of the A/B test",
        "interleaving": f"Interleaving: the share of users who prefer {variant} to {control}",
        "launch": f"The {details.get('launch_window_days', 0):g} days after the launch against before (observational)",
        "placement": "Recommended against other placements (observational)",
    }[first["comparison"]]
    header = ["measure", variant, "no preference" if first["comparison"] == "interleaving" else control]
    cells = [[row["measure"], *_both_values(findings, row)] for row in rows]
    if first["comparison"] in _EXPERIMENTS and first["evidence"] != "effect":
        what = "arms" if first["comparison"] == "arms" else "teams"
        return Section(f"The {what} {variant} and {control}, which cannot be compared", header, cells, _basis(first))
    header += ["lift (95% interval)", "p"]
    cells = [[*line, lift_range(row), _p_of(row)] for line, row in zip(cells, rows, strict=True)]
    if not first["finding"]:
        return Section(title, header, cells, [*_basis(first), _KEY])
    cells = [[*line, str(row["finding"])] for line, row in zip(cells, rows, strict=True)]
    if first["comparison"] == "interleaving":
        return Section(title, [*header, "finding"], cells, [*_basis(first), _KEY])
    adjusted = [words for name, words in _ADJUSTED.items() if settings_of(findings).get(name)]
    about = " ".join([*_basis(first), f"The primary measure is {details['primary']}.", *adjusted])
    return Section(title, [*header, "finding"], cells, [about, _KEY, _FINDINGS])


def _p_of(row: ImpactRow) -> str:
    return p_value(row["p_value"] if row["p_adjusted"] is None else row["p_adjusted"])


def _by_segment(findings: Findings) -> Section:
    primary = details_of(findings).get("primary")
    found = findings.rows(IMPACT, comparison="arms", measure=primary, evidence="effect")
    # The clearest losses come first, and a segment with hardly any users falls among the unclear ones.
    rows = sorted((row for row in found if row["segment"] != EVERYONE), key=lambda row: row["z"] or 0)
    cells = [
        [
            segment_name(row),
            row["variant"],
            f"{row['users'] + (row['control_users'] or 0):,}",
            lift_range(row),
            _p_of(row),
            row["finding"] or MISSING,
        ]
        for row in rows[:_MOST_SEGMENTS]
    ]
    notes = [f"{len(rows) - len(cells):,} more are in the table `impact`."] if len(rows) > len(cells) else []
    header = ["segment", "arm", "users", "lift (95% interval)", "p", "finding"]
    return Section(
        f"Effect on {primary} by segment, {'worst' if primary in MEASURES else 'lowest'} first",
        header,
        cells,
        notes,
        labels=2,
    )


def _narrowing(findings: Findings) -> Section:
    details = details_of(findings)
    notes: list[str] = []
    for row in findings.rows(IMPACT, comparison="arms", segment=EVERYONE, evidence="effect"):
        if row["measure"] == details.get("primary"):
            notes += _saved(row)
        if row["uncut_difference"] is not None and row["measure"] not in details["yes_or_no"]:
            uncut = Lift(
                lift=row["uncut_lift"], lift_ci_low=row["uncut_lift_ci_low"], lift_ci_high=row["uncut_lift_ci_high"]
            )
            notes.append(
                f"`cap` cut each user's total for {row['measure']} at {details['caps'][row['measure']]:,.6g}. Uncut, "
                f"the lift of {row['variant']} is {lift_range(uncut)}."
            )
    return Section(
        "Narrowing the intervals", notes=[*notes, *(_ADVICE[name] for name in details.get("could_help", []))]
    )


def _saved(row: ImpactRow) -> Iterator[str]:
    shares = {"`before`": row["saved_by_before"], "`cap`": row["saved_by_cap"], "both together": row["saved_by_both"]}
    found = {name: max(share, 0) for name, share in shares.items() if share is not None}
    if found:
        (first, most), *others = found.items()
        further = "".join(f", {name} {percent(share, decimals=0)}" for name, share in others)
        last = list(found.values())[-1]
        worth = f" That is worth {1 / (1 - last):,.1f} times the users." if 0.05 < last < 0.9999 else ""
        yield (
            f"For {row['measure']} of {row['variant']}, {first} took away {percent(most, decimals=0)} of the variance"
            f"{further}.{worth}"
        )


def _period(row: ImpactRow) -> str:
    """Empty for a log without times, and for a run that was stored without its periods."""
    if row.get("days") is None:
        return ""
    return f"from {row['first_day']} to {row['last_day']} ({row['days']:,.4g} day{'s' * (row['days'] != 1)})"


def _basis(row: ImpactRow) -> list[str]:
    """The period that a comparison rests on."""
    if not _period(row):
        return []
    if row["comparison"] == "launch":
        return [
            f"After: {_period(row)}. Before: from {row['control_first_day']} to {row['control_last_day']}.",
            *(
                ["With under two weeks on each side, there is no test."]
                if row["p_value"] is None and (row["days"] or 0) < 14
                else []
            ),
        ]
    return [f"Both arms ran {_period(row)}." if row["comparison"] == "arms" else f"Events {_period(row)}."]


def _over_time(findings: Findings) -> Section:
    rows = findings.rows(IMPACT, comparison="period")
    periods, measures = distinct(rows, "variant"), distinct(rows, "measure")
    cells = [
        [
            period,
            *(
                "".join(_with_range(findings, row) for row in having(rows, variant=period, measure=each))
                for each in measures
            ),
        ]
        for period in periods[-_LAST_PERIODS:]
    ]
    notes = (
        [f"{len(periods) - _LAST_PERIODS:,} earlier periods are in the table `impact`."]
        if len(periods) > _LAST_PERIODS
        else []
    )
    return Section(
        "Sales through recommendations (observational)",
        [f"{settings_of(findings)['period']} from", *measures],
        cells,
        notes,
    )


def _money(findings: Findings, comparison: str) -> Section:
    rows, notes = [], []
    for extra in findings.rows(IMPACT, comparison=comparison, measure="extra_revenue_per_day"):
        about = f"{extra['variant']} against {extra['control']} ({extra['evidence']})"
        rows.append([about, "extra revenue per day", _with_range(findings, extra)])
        if _period(extra):
            notes.append(f"Projected for {extra['variant']} from {extra['users']:,} users' events {_period(extra)}.")
        for row in findings.rows(IMPACT, measure="break_even_days", variant=extra["variant"]):
            if on := row["break_even_date"]:
                ends = f" ({row['earliest_date']} to {row['latest_date'] or 'never'})" if row["earliest_date"] else ""
                rows.append([about, f"break-even, counted from {counted_from(row)}", f"{on}{ends}"])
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


def checks_section(checks: ImpactDetails) -> Section:
    notes = [f"{count:,} {meaning}." for name, meaning in _CHECKS.items() if (count := checks.get(name))]
    if checks["unmapped_names"]:
        notes.append(
            f"Unknown event names: {', '.join(map(repr, checks['unmapped_names']))}. Map them with event_names."
        )
    if "arm_sizes" in checks:
        sizes = ", ".join(f"{arm} {users:,}" for arm, users in checks["arm_sizes"].items())
        doubt = f" These sizes are implausible (p {p_value(checks['arm_sizes_p_value'])}). See `arm_shares`."
        notes.append(f"Users per arm: {sizes}.{doubt if checks['arm_sizes_implausible'] else ''}")
    notes += [f"Not measured: {what}, which needs {need}." for what, need in checks["not_measured"].items()]
    return Section(f"The event log's {checks['events']:,} rows", notes=notes)


def _page(findings: Findings) -> list[Block]:
    key = "Only a comparison of the {} of an A/B test shows an effect. What is {} may have other causes."
    test: list[Block] = []
    if tables := _test_tables(findings):
        bars = lift_bars(_measured(findings, "arms"))
        test = [Heading("test", "The A/B test"), *bars, *tables, figures(payback_charts(findings, "arms"))]
    return [
        *test,
        Heading("business", "Business effect"),
        note(key, term("arm", "arms"), term("observational")),
        figures([*share_charts(findings), *payback_charts(findings, "launch")]),
        *_observed_tables(findings),
    ]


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
    opening=sentences.opening,
    verdict=sentences.verdict,
    concerns=sentences.concerns,
    terms=_terms,
)
