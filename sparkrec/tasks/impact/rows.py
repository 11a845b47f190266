"""The rows of the table `impact`, and the settings and the details that a run stores beside them."""

from datetime import date
from typing import Annotated, TypedDict, cast

from sparkrec.findings.findings import Findings
from sparkrec.findings.table import Table


class ImpactRow(TypedDict):
    comparison: Annotated[str, "overall, placement, arms, interleaving, launch or period"]
    variant: Annotated[str, "all, recommended, the arm, after, or the period's first day"]
    measure: Annotated[str, "The measure's name"]
    evidence: Annotated[str, "effect for a sound experiment, else observational"]
    control: Annotated[str | None, "What the variant is compared with"]
    value: Annotated[float | None, "The variant's value"]
    ci_low: Annotated[float | None, "The lower end of the 95% interval of the value"]
    ci_high: Annotated[float | None, "The upper end of the 95% interval of the value"]
    users: Annotated[int, "The number of users that the value is computed from"]
    control_value: Annotated[float | None, "The control's value"]
    control_users: Annotated[int | None, "The number of users that the control's value is computed from"]
    difference: Annotated[float | None, "The variant's value minus the control's"]
    difference_ci_low: Annotated[float | None, "The lower end of the 95% interval of the difference"]
    difference_ci_high: Annotated[float | None, "The upper end of the 95% interval of the difference"]
    lift: Annotated[float | None, "The difference as a share of the control's value, if that is above 0"]
    lift_ci_low: Annotated[float | None, "The lower end of the 95% interval of the lift"]
    lift_ci_high: Annotated[float | None, "The upper end of the 95% interval of the lift"]
    z: Annotated[float | None, "The difference divided by its standard error"]
    p_value: Annotated[
        float | None, "The two-sided p-value: the chance of a difference this large if there were no true difference"
    ]
    break_even_date: Annotated[date | None, "When the set-up is projected to be paid for; NULL unless that is proven"]
    earliest_date: Annotated[date | None, "The early end of that date's 95% interval"]
    latest_date: Annotated[date | None, "The late end of that date's 95% interval"]
    note: Annotated[str | None, "How to read the break-even"]
    line: Annotated[int, "The row's place in the printed result", "INT"]
    first_day: Annotated[date | None, "The first day of the period that the value rests on"]
    last_day: Annotated[date | None, "Its last day"]
    days: Annotated[float | None, "Its length, in which a partly logged day counts by its part"]
    control_first_day: Annotated[date | None, "The first day of the period that the control's value rests on"]
    control_last_day: Annotated[date | None, "Its last day"]
    standard_error: Annotated[float | None, "A measured value's standard error, raised where its interval is widened"]
    difference_standard_error: Annotated[float | None, "The difference's standard error, which z is measured in"]
    segment: Annotated[str, "The column that defines the segment; all in the rows for all of an arm's users"]
    segment_value: Annotated[str, "The segment's value; all in the rows for all users"]
    p_adjusted: Annotated[
        float | None, "The p-value, Holm-adjusted over the arms and the measures other than the primary one"
    ]
    finding: Annotated[str | None, "In an experiment: higher, lower or unsettled, allowing for all that was tested"]
    smallest_lift: Annotated[
        float | None, "The minimum detectable lift: the smallest true lift that this much data finds with 80% power"
    ]
    more_users: Annotated[int | None, "If unsettled: about how many more users would settle the difference seen"]
    more_days: Annotated[
        int | None, "The days that they would take to enter, at the recent pace; NULL if nobody enters any more"
    ]
    uncut_difference: Annotated[float | None, "Where `cap` cut the values: the difference without it"]
    uncut_lift: Annotated[float | None, "Where `cap` cut the values: the lift without it"]
    uncut_lift_ci_low: Annotated[float | None, "The lower end of the 95% interval of that lift"]
    uncut_lift_ci_high: Annotated[float | None, "The upper end of the 95% interval of that lift"]
    saved_by_before: Annotated[float | None, "The share of the difference's variance that `before` alone takes away"]
    saved_by_cap: Annotated[float | None, "The share of it that `cap` alone takes away"]
    saved_by_both: Annotated[float | None, "The share of it that the two take away together"]


HIGHER, LOWER, UNSETTLED = "higher", "lower", "unsettled"
EXTRA_REVENUE, BREAK_EVEN = PROJECTIONS = "extra_revenue_per_day", "break_even_days"

IMPACT = Table(
    "impact", "Clicks, sales and break-even, from an event log", ImpactRow, ("comparison", "variant", "measure")
)


class Flaw(TypedDict):
    """A reason to claim no effect. What was `found` is a clause about the test, and the `advice` is whole sentences."""

    found: str
    advice: str


class ImpactSettings(TypedDict):
    """The stored settings that a report mentions."""

    period: str
    costs: dict[str, float] | None
    arm_shares: dict[str, float]
    outcomes: list[str]
    ratios: dict[str, list[str]]
    primary: str | None
    window: str | None
    planned_users: int


class ImpactDetails(TypedDict, total=False):
    """The checks of the log. The arms' and the launch's are there only where it has those.

    `last_time` is when the last day begins, in microseconds. `yes_or_no` names the outcomes that are 0 or 1 for every
    user, `caps` has the values at which `cap` cut, and `could_help` the settings that would narrow the intervals.
    `flaws` has the reasons, beside the arms' sizes, for which no effect is claimed, and `checked` the checks made.
    Further keys count the events and users that were left out or read in a special way, each for one reason.
    """

    events: int
    unmapped_names: list[str]
    not_measured: dict[str, str]
    arm_sizes: dict[str, int]
    arm_sizes_p_value: float
    arm_sizes_implausible: bool
    flaws: list[Flaw]
    checked: list[str]
    has_assignments: bool
    launch_window_days: float
    last_time: int | None
    running: bool
    primary: str
    yes_or_no: list[str]
    caps: dict[str, float]
    could_help: list[str]


def settings_of(findings: Findings) -> ImpactSettings:
    return cast(ImpactSettings, findings.config["impact"])


def details_of(findings: Findings) -> ImpactDetails:
    return cast(ImpactDetails, findings.details["impact"])
