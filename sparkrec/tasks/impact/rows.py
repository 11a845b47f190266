"""What was found in a log of business events."""

from datetime import date
from typing import Annotated, TypedDict, cast

from sparkrec.findings.findings import Findings
from sparkrec.findings.table import Table


class ImpactRow(TypedDict):
    comparison: Annotated[str, "overall, placement, arms, launch or period"]
    variant: Annotated[str, "all, recommended, the arm, after, or the period's first day"]
    measure: Annotated[str, "The measure's name"]
    evidence: Annotated[str, "effect for a comparison of arms, else observational"]
    control: Annotated[str | None, "What the variant is compared with"]
    value: Annotated[float | None, "The variant's value"]
    ci_low: Annotated[float | None, "The lower end of the 95% interval of the value"]
    ci_high: Annotated[float | None, "The upper end of the 95% interval of the value"]
    users: Annotated[int, "The users that the value is over"]
    control_value: Annotated[float | None, "The control's value"]
    control_users: Annotated[int | None, "The users that the control's value is over"]
    difference: Annotated[float | None, "The variant's value less the control's"]
    difference_ci_low: Annotated[float | None, "The lower end of the 95% interval of the difference"]
    difference_ci_high: Annotated[float | None, "The upper end of the 95% interval of the difference"]
    lift: Annotated[float | None, "The difference as a share of the control's value, if that is above 0"]
    lift_ci_low: Annotated[float | None, "The lower end of the 95% interval of the lift"]
    lift_ci_high: Annotated[float | None, "The upper end of the 95% interval of the lift"]
    z: Annotated[float | None, "The difference over its standard error"]
    p_value: Annotated[float | None, "The chance of so large a difference between equals, two-sided"]
    break_even_date: Annotated[date | None, "When the set-up is projected to be paid for; NULL for never"]
    earliest_date: Annotated[date | None, "The early end of that date's 95% interval"]
    latest_date: Annotated[date | None, "The late end of it; NULL for perhaps never"]
    note: Annotated[str | None, "How to read the break-even"]
    line: Annotated[int, "The row's place in the printed result", "INT"]
    first_day: Annotated[date | None, "The first day of the period that the value rests on"]
    last_day: Annotated[date | None, "Its last day"]
    days: Annotated[float | None, "Its length, in which a partly logged day counts by its part"]
    control_first_day: Annotated[date | None, "The first day of the period that the control's value rests on"]
    control_last_day: Annotated[date | None, "Its last day"]
    standard_error: Annotated[float | None, "A measured value's standard error, raised where its interval is widened"]
    difference_standard_error: Annotated[float | None, "The difference's standard error, which z is measured in"]


IMPACT = Table(
    "impact", "Clicks, sales and break-even, from an event log", ImpactRow, ("comparison", "variant", "measure")
)


class StoredCosts(TypedDict):
    setup: float
    margin: float
    per_day: float


class ImpactSettings(TypedDict):
    """Those of the stored settings that a report mentions."""

    period: str
    costs: StoredCosts | None


class ImpactDetails(TypedDict, total=False):
    """The checks of the log. The arms' and the launch's are there only where it has those.

    Further keys count the events and users that were left out or are doubtful, each for one reason.
    """

    events: int
    unmapped_names: list[str]
    not_measured: dict[str, str]
    arm_sizes: dict[str, int]
    arm_sizes_p_value: float
    arm_sizes_implausible: bool
    launch_window_days: float


def settings_of(findings: Findings) -> ImpactSettings:
    return cast(ImpactSettings, findings.config["impact"])


def details_of(findings: Findings) -> ImpactDetails:
    return cast(ImpactDetails, findings.details["impact"])
