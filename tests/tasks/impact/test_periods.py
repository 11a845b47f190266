"""Which days a launch and a test are measured over, and which arm is the control."""

from datetime import date, timedelta

import pytest

from sparkrec import SparkrecError
from sparkrec.tasks.impact.arms import choose_control
from sparkrec.tasks.impact.config import ImpactPlan
from sparkrec.tasks.impact.days import Day
from sparkrec.tasks.impact.periods import around_launch, days_of_test, period_of

LAUNCH = date(2026, 6, 8)


def days(numbers, users=100, arm=None, hours=(0, 24)):
    """Counted from the launch, with an event per user and hour."""
    events = users * (hours[1] - hours[0])
    return [Day(LAUNCH + timedelta(n), arm, users, events, 0, hours[0] * 3600, hours[1] * 3600 - 1) for n in numbers]


def windows(log, **settings):
    found = around_launch(log, ImpactPlan(launch=LAUNCH, **settings), "log")
    return [((side.first_day - LAUNCH).days, (side.last_day - LAUNCH).days) for side in found]


@pytest.mark.parametrize(
    "strays",
    [[], days([-68], 1), days([-20_000, 365], 1), days(range(-40, -7), 2), days([-68]), days([-8], 1)],
    ids=["none", "one old", "wrong clocks", "a trickle", "a far-off day", "the day before"],
)
def test_stray_days_do_not_move_a_launchs_window(strays):
    assert windows(strays + days(range(-7, 28))) == [(-7, -1), (0, 6)]


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (days(range(-7, 6)) + days([6], hours=(0, 6)), [(-7, -2), (0, 5)]),
        (days(range(-7, 6)) + days([6], hours=(0, 23)), [(-7, -2), (0, 5)]),
        (days(range(-7, 6)) + days([6], users=30), [(-7, -2), (0, 5)]),
        (days([-7], hours=(15, 24)) + days(range(-6, 7)), [(-6, -1), (1, 6)]),
        (days(range(-14, 0)) + days(range(14), users=300), [(-14, -1), (0, 13)]),
    ],
)
def test_a_launch_compares_whole_days_on_the_same_weekdays(log, expected):
    assert windows(log) == expected


@pytest.mark.parametrize("log", [days([*range(-60, -55), *range(-7, 28)]), days([*range(-7, 3), *range(4, 7)])])
def test_a_period_in_doubt_is_asked_for(log):
    with pytest.raises(SparkrecError, match="`start` and `end`"):
        windows(log)
    assert windows(log, start="2026-06-01", end="2026-06-15") == [(-7, -1), (0, 6)]


def test_a_test_runs_while_both_arms_do_and_a_partial_day_counts_by_its_part():
    both = days(range(7), arm="new") + days(range(-9, 7), arm="old")
    half_day = days([7], arm="new", hours=(0, 12)) + days([7], arm="old", hours=(0, 12))
    roll_out = days(range(7, 30), 198, "new") + days(range(7, 30), 2, "old")
    periods = [period_of(days_of_test(both + rest, "new", "old"), ImpactPlan()) for rest in (half_day, roll_out)]
    assert [(period.first_day, period.days) for period in periods] == [(LAUNCH, 7.5), (LAUNCH, 7)]


def test_the_control_is_never_a_guess_between_two():
    for arms, control in ((["A", "B", "Control"], "Control"), (["0", "1"], "0"), (["A", "B"], "A")):
        assert choose_control(arms, None, "log") == control
    for arms in (["A", "B", "holdout"], ["0", "A"], ["Control", "control"], ["A", "B", "control_group"]):
        with pytest.raises(SparkrecError, match="control_arm"):
            choose_control(arms, None, "log")
