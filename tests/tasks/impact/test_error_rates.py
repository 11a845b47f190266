"""How often an A/B test's findings, verdicts and projections are wrong. docs/business.md states these rates."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

from sparkrec import Costs, Rule
from sparkrec.metrics.business import MEASURES
from sparkrec.stats.distribution import chi_square_p
from sparkrec.stats.estimates import ConfidenceSequence
from sparkrec.stats.two_sample import Side, against_half, overlapping
from sparkrec.tasks.impact.arms import IMPLAUSIBLE
from sparkrec.tasks.impact.config import ImpactConfig
from sparkrec.tasks.impact.effects import judge_effects, projected_rows
from sparkrec.tasks.impact.observational import with_drift
from tests.stats.samples import moments_of
from tests.tasks.impact.arms import ABOUT, REVENUE, effect_on_revenue, effects, rate, rows_of, side_of, totals_of


def spending(draw, users, buyers=0.3):
    return (draw.random(users) < buyers) * draw.lognormal(3, 1.2, users)


def is_significant(sides):
    return (sides.margin().p_value or 0) < 0.05


@pytest.mark.slow
@pytest.mark.parametrize("share", [0.5, 0.1])
def test_a_job_that_looks_every_night(share):
    """Under default settings a job learns that it is running only on its second night."""
    draw, nights, daily = np.random.default_rng(1), 28, 400

    def alarms():
        new, control = (spending(draw, int(nights * daily * part)).reshape(nights, -1) for part in (share, 1 - share))
        so_far = [(new[: night + 1].ravel(), control[: night + 1].ravel()) for night in range(nights)]
        running = [is_significant(effect_on_revenue(*arms, 10_000).sides) for arms in so_far]
        return any(running), is_significant(effect_on_revenue(*so_far[0]).sides) or any(running[1:])

    told, by_default = zip(*(alarms() for _ in range(1000)), strict=True)
    assert rate("running from the start", told) <= 0.03
    assert rate("running from the second night", by_default) <= 0.065


@pytest.mark.parametrize(("share", "spread"), [(0.5, 1), (0.45, 1), (0.1, 1), (0.9, 1), (0.1, 3), (0.9, 3)])
def test_one_look_at_skewed_revenue(share, spread):
    """With a `spread`, the new arm has the same mean, from fewer and larger orders."""
    draw, users = np.random.default_rng(2), 4000
    tests = (
        effect_on_revenue(
            spread * spending(draw, int(users * share), 0.3 / spread), spending(draw, int(users * (1 - share)))
        )
        for _ in range(1000)
    )
    assert rate(f"{share} {spread}", (is_significant(test.sides) for test in tests)) <= (0.065 if spread == 1 else 0.1)


@pytest.mark.slow
def test_the_check_of_the_arms_sizes_over_nightly_looks():
    """Only each test's most lopsided night is checked, and only if its z is over 3, since a p-value is slow."""
    new, users = np.random.default_rng(13).binomial(400, 0.5, (100_000, 28)).cumsum(axis=1), 400 * np.arange(1, 29)
    z = abs(2 * new - users) / np.sqrt(users)

    def objects(test, night):
        sizes = [int(new[test, night]), int(users[night] - new[test, night])]
        return z[test, night] > 3 and chi_square_p(sizes, [1, 1]) < IMPLAUSIBLE

    assert 0.007 <= rate("sizes", (objects(*each) for each in enumerate(z.argmax(axis=1)))) <= 0.011


def test_any_of_several_measures():
    draw = np.random.default_rng(3)

    def arm(users=500):
        shown = 1.0 + draw.poisson(20, users)
        clicks = draw.binomial(shown.astype(int), draw.beta(1, 6, users))
        bought = draw.binomial(clicks, 0.15)
        visits = 1.0 + draw.poisson(2, users)
        return {
            "revenue_per_user": side_of(bought * draw.lognormal(3, 0.8, users)),
            "click_through_rate": side_of(clicks, shown),
            "interest_rate": side_of(draw.binomial(shown.astype(int), 0.05), shown),
            "conversion_rate": side_of(bought, shown),
            "purchases_per_click": side_of(bought, clicks),
            "buyer_share": side_of(np.sign(bought)),
            "items_per_visit": side_of(draw.poisson(3 * visits), visits),
        }

    def finds_something():
        new, control = arm(), arm()
        rows = rows_of(effects({MEASURES[name]: (new[name], control[name]) for name in new}))
        return any(row["finding"] != "unsettled" for row in rows)

    assert rate("any measure", (finds_something() for _ in range(1000))) <= 0.06


def test_a_break_even_date_without_an_effect():
    draw, costs = np.random.default_rng(4), Costs(setup=1000, margin=0.25)

    def has_date():
        sides = effect_on_revenue(spending(draw, 1000), spending(draw, 1000)).sides
        return any(row["break_even_date"] for row in projected_rows(ABOUT, sides, 2000, costs, date(2026, 7, 1)))

    assert rate("break-even", (has_date() for _ in range(1000))) <= 0.05


@pytest.mark.parametrize(("buyers", "share"), [(0.6, 0.5), (0.6, 0.1), (0.02, 0.5)])
def test_with_before_the_intervals_hold_the_true_lift_and_the_true_value(buyers, share):
    draw, truth = np.random.default_rng(5), buyers * np.exp(0.8**2 / 2 + 0.3**2 / 2)

    def arm(users, lift):
        habit = (draw.random(users) < buyers) * draw.lognormal(0, 0.8, users)
        now, earlier = (habit * draw.lognormal(0, 0.3, users) for _ in range(2))
        return side_of(now * (1 + lift), earlier=earlier)

    rows = [
        rows_of(effects({REVENUE: (arm(int(2000 * share), 0.1), arm(int(2000 * (1 - share)), 0))}))[0]
        for _ in range(600)
    ]
    with_lift = [row for row in rows if row["lift_ci_low"] is not None]
    assert rate("lift missed", (not row["lift_ci_low"] <= 0.1 <= row["lift_ci_high"] for row in with_lift)) <= 0.07
    assert rate("value missed", (not row["ci_low"] <= 1.1 * truth <= row["ci_high"] for row in rows)) <= 0.07


def test_a_gate_at_its_limit_and_on_a_running_test():
    """The new arm is exactly as much worse as the rule allows."""
    draw, plan = np.random.default_rng(6), ImpactConfig("log", gate=Rule(REVENUE.name, max_drop=0.05))

    def verdict(users, is_running):
        effect = effect_on_revenue(0.95 * spending(draw, users), spending(draw, users), 10_000 * is_running)
        return judge_effects(plan, plan.gate, "control", ["new"], [effect], is_running=is_running)[0]["verdict"]

    finished = [verdict(2000, False) for _ in range(1000)]
    assert max(rate(each, (found == each for found in finished)) for each in ("pass", "fail")) <= 0.04
    assert rate("stopped", (verdict(users, True) != "pass" for users in (20, 200, 2000) for _ in range(100))) <= 0.01


@pytest.mark.parametrize("planned_users", [None, 10_000])
def test_the_smallest_lift_is_found_four_times_in_five_and_so_is_a_difference_with_the_users_it_needs(planned_users):
    draw = np.random.default_rng(7)

    def row(lift, users):
        new, control = (draw.normal(10, 5, users // 2) for _ in range(2))
        return rows_of([effect_on_revenue(new + 10 * lift, control, planned_users)])[0]

    first = next(each for each in (row(0.02, 2000) for _ in range(100)) if 1 < each["z"] < 1.5)
    assert first["more_days"] == pytest.approx(first["more_users"] / 2000 * 14, abs=1)
    for lift, users in ((first["smallest_lift"], 2000), (first["difference"] / 10, 2000 + first["more_users"])):
        assert 0.72 <= rate("found", (row(lift, users)["finding"] == "higher" for _ in range(300))) <= 0.88


@pytest.mark.parametrize("users", [20, 500])
def test_interleaving_two_equal_rankers(users):
    draw = np.random.default_rng(8)

    def won():
        clicks = 1 + draw.poisson(1.5, users)
        return side_of((np.sign(2 * draw.binomial(clicks, 0.5) - clicks) + 1) / 2)

    assert rate("preference", (is_significant(against_half(won(), None)) for _ in range(2000))) <= 0.06
    assert not any(is_significant(against_half(won(), ConfidenceSequence(users, 10_000))) for _ in range(50))


@pytest.fixture(scope="module")
def invoices(real_data):
    log = pd.read_csv(real_data / "retail/online_retail.csv.gz", parse_dates=["InvoiceDate"]).dropna(
        subset="CustomerID"
    )
    return log.assign(revenue=log.Quantity * log.UnitPrice, day=(log.InvoiceDate - pd.Timestamp("2010-12-01")).dt.days)


@pytest.mark.slow
@pytest.mark.parametrize("share", [0.5, 0.1])
@pytest.mark.parametrize("narrowed", ["", "before", "before and cap"])
def test_random_arms_of_a_real_shops_customers(invoices, share, narrowed):
    draw = np.random.default_rng(9)
    halves = invoices.groupby(["CustomerID", invoices.day >= 187]).revenue.sum().unstack(fill_value=0).to_numpy().T
    earlier, now = (
        np.minimum(each, np.quantile(each[each > 0], 0.99)) if "cap" in narrowed else each for each in halves
    )

    def alarm():
        is_new = draw.random(len(now)) < share
        both = [side_of(now[arm], earlier=earlier[arm] if narrowed else None) for arm in (is_new, ~is_new)]
        return is_significant(effects({REVENUE: both})[0].sides)

    assert rate(f"retail {share} {narrowed}", (alarm() for _ in range(2000))) <= 0.065


@pytest.mark.slow
@pytest.mark.parametrize("weeks", [2, 4, 8])
def test_a_launch_on_a_day_when_nothing_happened_in_a_real_shop(invoices, weeks):
    def spent(first, days):
        return invoices[invoices.day.between(first, first + days - 1)].groupby("CustomerID").revenue.sum()

    def alarm(launch):
        starts = launch - 7 * weeks, launch
        both = pd.concat([spent(start, 7 * weeks) for start in starts], axis=1).to_numpy().T
        (control_y, y), (control_w, w) = np.nan_to_num(both), 1.0 * ~np.isnan(both)
        sums = {"y": y, "w": w, "control_y": control_y, "control_w": control_w}
        moments = moments_of(sums, **totals_of(y, w), **totals_of(control_y, control_w, "control_"))
        by_users = overlapping(Side(moments), Side(moments, "control_"), is_share=False)
        weekly = ([spent(start + 7 * week, 7).mean() for week in range(weeks)] for start in starts)
        return is_significant(with_drift(by_users, *weekly))

    # The shop was closed for the new year, up to day 34.
    assert rate(f"launch {weeks}", map(alarm, range(35 + 7 * weeks, 373 - 7 * weeks, 3))) <= 0.1
