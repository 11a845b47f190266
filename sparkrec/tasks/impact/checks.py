"""What a report says of the log itself: what was left out, and what could not be measured."""

from sparkrec.report.figures import p_value
from sparkrec.report.section import Section
from sparkrec.tasks.impact.rows import ImpactDetails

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
    "purchases_without_revenue": "purchases without an amount, which add no revenue",
    "events_without_outcome": "rows that lack the value of an outcome, which add nothing to it",
    "clicks_without_team": "clicks without a team, left out of the interleaving",
    "repeats_left_out": "copies of a purchase with the same user, order, item and amount, left out (see `repeats`)",
    "repeats_kept": "copies of a purchase with the same user, order, item and amount, kept (see `repeats`)",
    "same_rows_left_out": "copies of another row of the same user, left out (see `repeats`)",
    "users_with_several_rows": "users with several rows, whose outcomes are added up",
    "assignments_incomplete": "assignments without a user or an arm, left out",
    "assignments_after_end": "assignments at or after `end`, left out",
    "assignments_without_time": "assignments without a time, taken to be at the test's start",
    "events_before_entering": "events from before their user entered the test, which do not count towards its outcome",
    "events_after_test": "events outside their user's `window` or after the test, left out of the arms",
    "users_entered_late": "users who entered too late to have a whole `window`, left out of the arms",
    "users_in_several_arms": "users in more than one arm, left out of the arms",
    "users_without_arm": "users in no arm, left out of the arms",
}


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
