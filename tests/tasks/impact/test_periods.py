"""Which days a launch and a test are measured over, and which arm is the control."""

from datetime import date, timedelta

import numpy as np
import pytest

from sparkrec import SparkrecError
from sparkrec.data.log_end import Day
from sparkrec.tasks.impact.arms import choose_control
from sparkrec.tasks.impact.config import ImpactPlan
from sparkrec.tasks.impact.observational import around_launch
from sparkrec.tasks.impact.periods import period_of_test, period_questions
from tests.tasks.impact.arms import rate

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


def both(numbers, users=100, **more):
    return days(numbers, users, "new", **more) + days(numbers, users, "old", **more)


def rolled_out(number, from_hour):
    return days([number], 200, "new", hours=(from_hour, 24))


def orders(numbers, events=20):
    return [Day(LAUNCH + timedelta(n), None, events, events, events, 0, 86_399) for n in numbers]


def asked(log, assigned=None, shares=(1, 1), **settings):
    shares = dict(zip(("new", "old"), shares, strict=True))
    return " ".join(period_questions(log, assigned, shares, ImpactPlan(**settings), may_end=True))


def one_row(number, arm):
    return [Day(LAUNCH + timedelta(number), arm, 1, 1, 0, 40_000, 40_000)]


STRAYS = [[], *(one_row(day, arm) for day in (-400, -1, 3, 7, 9, 400) for arm in ("new", None)), days([-1], 2, "new")]


@pytest.mark.parametrize(
    ("log", "assigned", "name", "day"),
    [
        (both(range(7)) + days(range(7, 30), 198, "new") + days(range(7, 30), 2, "old"), None, "end", "06-15"),
        (both(range(7)) + days(range(7, 9), 200, "new"), both([0]), "end", "06-15"),
        (both(range(-30, 7)) + both([7], hours=(0, 12)) + rolled_out(7, 12) + rolled_out(8, 0), None, "end", "06-15"),
        (both(range(7)) + days(range(-9, 0), 200, "old"), None, "start", "06-08"),
        (both(range(7)) + orders(range(21)), None, "end", "06-15"),
        (both([0]) + orders(range(7)), None, "end", "06-09"),
        (orders(range(-63, 7)), [], "start", "04-06"),
        (orders(range(-7, 7)), [], "start", "06-01"),
        (both(range(7)) + orders(range(-7, 7)), [], "start", "06-08"),
    ],
    ids=[
        *("roll-out", "short roll-out", "roll-out from noon", "old for all", "arms end", "a mailing"),
        *("history", "a week of history", "history before the arms"),
    ],
)
def test_a_log_that_contradicts_the_period_is_asked_about_but_never_for_a_given_date(log, assigned, name, day):
    for stray in STRAYS[:-1]:
        assert f'{name}="2026-{day}"' in asked(log + stray, assigned)
    assert asked(log, assigned, **{name: f"2026-{day}"}) == ""


@pytest.mark.parametrize("stray", [*STRAYS, days([6], 10_000, "new")])
def test_a_stray_row_or_day_or_a_bot_asks_nothing_and_leaves_the_period(stray):
    log = both(range(7)) + orders(range(7)) + stray
    period = period_of_test(log, [], ImpactPlan(), to_end=False)
    assert (asked(log), period.first_day, period.days) == ("", LAUNCH, 7)


def test_a_partial_day_counts_by_its_part_and_given_dates_are_final():
    log = both(range(7)) + both([7], hours=(0, 12))
    assert period_of_test(log, [], ImpactPlan(), to_end=False).days == 7.5
    assert period_of_test(log, [], ImpactPlan(start="2026-06-09", end="2026-06-19"), to_end=True).days == 10


@pytest.mark.parametrize(("daily", "share"), [(6, 0.5), (60, 0.1), (600, 0.5), (600, 0.02)])
def test_how_often_a_sound_test_is_asked_about(daily, share):
    """Traffic differs by half from day to day."""
    draw = np.random.default_rng(15)

    def is_asked():
        traffic = daily * draw.lognormal(0, 0.5, 14)
        rows = {arm: draw.poisson(traffic * part).tolist() for arm, part in (("new", share), ("old", 1 - share))}
        log = [Day(LAUNCH + timedelta(n), arm, k, k, 0, 0, 0) for arm in rows for n, k in enumerate(rows[arm]) if k]
        return asked(log, shares=(share, 1 - share)) != ""

    assert rate(f"asked {daily} {share}", (is_asked() for _ in range(500))) <= 0.002


def test_the_control_is_never_a_guess_between_two():
    for arms, control in ((["A", "B", "Control"], "Control"), (["0", "1"], "0"), (["A", "B"], "A")):
        assert choose_control(arms, None, "log") == control
    for arms in (["A", "B", "holdout"], ["0", "A"], ["Control", "control"], ["A", "B", "control_group"]):
        with pytest.raises(SparkrecError, match="control_arm"):
            choose_control(arms, None, "log")
