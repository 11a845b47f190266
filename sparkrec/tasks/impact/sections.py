"""What a report says of business effect."""

from collections.abc import Callable

from sparkrec.findings.decisions import SUMMARY
from sparkrec.findings.findings import Findings
from sparkrec.metrics.business import MEASURES
from sparkrec.records import distinct, having
from sparkrec.report.figures import figure, lift_range, p_value, percent
from sparkrec.report.glossary import business_terms
from sparkrec.report.html.blocks import Block, Heading, note, term
from sparkrec.report.html.charts import figures
from sparkrec.report.parts import Part, Place, TaskReport
from sparkrec.report.section import Section
from sparkrec.tasks.impact.charts import business_charts
from sparkrec.tasks.impact.rows import IMPACT, ImpactDetails, ImpactRow, details_of, settings_of

_LAST_PERIODS = 6
_KEY = "lift: the change as a share of the second value. p: the chance of such a change without any real one."
_CHECKS = {
    "events_outside_period": "events that are not from `start` on and before `end`, left out",
    "return": "returns, which lower revenue and are no purchases",
    "returns_without_revenue": "returns without an amount, which lower no revenue",
    "events_without_user": "events without a user, left out",
    "events_unmapped": "events with an unknown name, which only show that a user or a visit was there",
    "events_without_placement": "events that do not say whether they were recommended, taken as not",
    "events_without_time": "events without a time, left out of periods and the launch",
    "events_without_visit": "events without a visit, left out of items per visit",
    "purchases_without_order": "purchases without an order, left out of items per order",
    "purchases_without_revenue": "purchases without a revenue, which add none",
    "users_in_several_arms": "users in more than one arm, left out of the arms",
    "users_without_arm": "users in no arm, left out of the arms",
}


def _shown(row: ImpactRow) -> Callable[[float | None], str]:
    is_share = row["measure"] in MEASURES and MEASURES[row["measure"]].is_share
    return (lambda value: percent(value, decimals=2)) if is_share else figure


def _with_range(row: ImpactRow) -> str:
    show = _shown(row)
    return show(row["value"]) + ("" if row["ci_low"] is None else f" ({show(row['ci_low'])} to {show(row['ci_high'])})")


def _all_tables(findings: Findings) -> list[Section]:
    rows = [row for row in findings.rows(IMPACT) if row["measure"] in MEASURES]
    overall = [[row["measure"], _with_range(row), f"{row['users']:,}"] for row in having(rows, comparison="overall")]
    period = [f"Events {when}." for row in having(rows, comparison="overall")[:1] if (when := _period(row))]
    sections = [Section("Business measures", ["measure", "value (95% interval)", "users"], overall, period)]
    for comparison in ("arms", "launch", "placement"):
        for variant in distinct(having(rows, comparison=comparison), "variant"):
            sections.append(_compared(having(rows, comparison=comparison, variant=variant), details_of(findings)))
    return [*sections, _over_time(findings), _money(findings), _checks(details_of(findings))]


def _main_tables(findings: Findings) -> list[Section]:
    """The strongest evidence that the log has, what it projects, and what was left out. Beside scores, none."""
    if findings.rows(SUMMARY):
        return []
    rows, checks = [row for row in findings.rows(IMPACT) if row["measure"] in MEASURES], details_of(findings)
    for comparison in ("arms", "launch", "placement"):
        if found := having(rows, comparison=comparison):
            compared = [_compared(having(found, variant=variant), checks) for variant in distinct(found, "variant")]
            return [*compared, _money(findings), _checks(checks)]
    return _all_tables(findings)


def _compared(rows: list[ImpactRow], checks: ImpactDetails) -> Section:
    variant, control = rows[0]["variant"], str(rows[0]["control"])
    title = {
        "arms": f"Effect of {variant} against {control}, two arms (groups) of the A/B test",
        "launch": f"The {checks.get('launch_window_days', 0):g} days after the launch against before (observational)",
        "placement": "Recommended against other placements (observational)",
    }[rows[0]["comparison"]]
    cells = [
        [
            row["measure"],
            _shown(row)(row["value"]),
            _shown(row)(row["control_value"]),
            lift_range(row),
            p_value(row["p_value"]),
        ]
        for row in rows
    ]
    return Section(title, ["measure", variant, control, "lift (95% interval)", "p"], cells, [*_basis(rows[0]), _KEY])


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
        return [f"After: {_period(row)}. Before: from {row['control_first_day']} to {row['control_last_day']}."]
    return [f"Both arms ran {_period(row)}." if row["comparison"] == "arms" else f"Events {_period(row)}."]


def _over_time(findings: Findings) -> Section:
    rows = findings.rows(IMPACT, comparison="period")
    periods, measures = distinct(rows, "variant"), distinct(rows, "measure")
    cells = [
        [period, *("".join(map(_with_range, having(rows, variant=period, measure=measure))) for measure in measures)]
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


def _money(findings: Findings) -> Section:
    rows, notes = [], []
    for extra in findings.rows(IMPACT, measure="extra_revenue_per_day"):
        about = f"{extra['variant']} against {extra['control']} ({extra['evidence']})"
        rows.append([about, "extra revenue per day", _with_range(extra)])
        if _period(extra):
            notes.append(f"Projected for {extra['variant']} from {extra['users']:,} users' events {_period(extra)}.")
        for row in findings.rows(IMPACT, measure="break_even_days", variant=extra["variant"]):
            on, *ends = (
                str(day or "never") for day in (row["break_even_date"], row["earliest_date"], row["latest_date"])
            )
            rows.append([about, "break-even", on if extra["ci_low"] is None else f"{on} ({' to '.join(ends)})"])
            notes.append(f"Break-even of {row['variant']}: {row['note']}.")
    if rows and (costs := settings_of(findings)["costs"]):
        notes.append(
            f"Costs: {costs['setup']:,.10g} to set up and {costs['per_day']:,.10g} a day, with "
            f"{100 * costs['margin']:g}% of revenue as profit. The projection assumes that the extra revenue lasts."
        )
    return Section("Projected gain if every user got the variant", ["", "", "value (95% interval)"], rows, notes, 2)


def _checks(checks: ImpactDetails) -> Section:
    notes = [f"{count:,} {meaning}." for name, meaning in _CHECKS.items() if (count := checks.get(name))]
    if checks["unmapped_names"]:
        notes.append(
            f"Unknown event names: {', '.join(map(repr, checks['unmapped_names']))}. Map them with event_names."
        )
    if "arm_sizes" in checks:
        sizes = ", ".join(f"{arm} {users:,}" for arm, users in checks["arm_sizes"].items())
        doubt = (
            f" These sizes are implausible (p {p_value(checks['arm_sizes_p_value'])}): check the assignment, "
            "or give arm_shares, before trusting an effect."
        )
        notes.append(f"Users per arm: {sizes}.{doubt if checks['arm_sizes_implausible'] else ''}")
    notes += [f"Not measured: {what}, which needs {need}." for what, need in checks["not_measured"].items()]
    return Section(f"The event log's {checks['events']:,} rows", notes=notes)


def _opening(findings: Findings) -> str:
    """The strongest evidence in a sentence."""
    settings = {
        "arms": "In the A/B test, {} against {}",
        "launch": "After the launch",
        "placement": "Where recommended",
    }
    for comparison, setting in settings.items():
        for measure in ("revenue_per_user", "click_through_rate"):
            for row in findings.rows(IMPACT, comparison=comparison, measure=measure):
                change = lift_range(row) if row["lift"] is not None else figure(row["difference"], "+")
                doubt = "" if row["evidence"] == "effect" else " That is observed, and may have other causes."
                subject = setting.format(row["variant"], row["control"])
                return f"{subject}: {measure.replace('_', ' ')} {change}.{doubt}"
    return "" if findings.rows(SUMMARY) else "The event log has nothing to compare."


def _page(findings: Findings) -> list[Block]:
    key = "Only a comparison of the {} of an A/B test shows an effect. What is {} may have other causes."
    return [
        Heading("business", "Business effect"),
        note(key, term("arm", "arms"), term("observational")),
        figures(business_charts(findings)),
        *_all_tables(findings),
    ]


def _terms(findings: Findings) -> dict[str, str]:
    return {name: business_terms()[name][0] for name in distinct(findings.rows(IMPACT), "measure")}


REPORT = TaskReport([Part(Place.OTHER_RESULTS, _all_tables, _main_tables, _page)], opening=_opening, terms=_terms)
