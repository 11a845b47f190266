"""A/B tests from their logs, with tea-tasting, statsmodels and NumPy as judges."""

import json
import math
import re
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest
import tea_tasting
from scipy import stats
from statsmodels.stats.multitest import multipletests

import sparkrec
from sparkrec import Columns, Costs, InputError, Rule
from sparkrec.findings.rows import GATES
from sparkrec.stats.query import quantiles_above_zero
from sparkrec.tasks.impact.config import ImpactConfig
from sparkrec.tasks.impact.rows import IMPACT
from tests.report.terms import unexplained
from tests.support import frame, row_of, stored
from tests.tasks.impact.arms import REVENUE, arm_row, effects, printed, rows_of, side_of

START, DAY = datetime(2026, 6, 1), 86_400_000_000
SUMS = ("impressions", "clicks", "revenue", "Minutes")


@pytest.fixture(scope="module")
def users():
    """What each user did in the week after entering, and in the week before. The last twenty enter too late."""
    draw, count = np.random.default_rng(0), 700
    found = pd.DataFrame({"user_id": range(count), "arm": np.resize(["control", "new"] * 3 + ["small"], count)})
    found["entry"] = [START + timedelta(days=12 if user >= 680 else user % 5, hours=9) for user in found.user_id]
    found["tier"] = np.where(found.user_id % 3, "basic", "plus")
    habit = draw.lognormal(0, 0.8, count)
    for prefix, lift in (("earlier_", 1), ("", np.where(found.arm == "new", 1.6, 1))):
        found[f"{prefix}impressions"] = draw.poisson(3, count)
        found[f"{prefix}clicks"] = draw.binomial(found[f"{prefix}impressions"], np.minimum(0.2 * habit, 1))
        found[f"{prefix}revenue"] = (draw.random(count) < 0.7) * (20 * habit * lift * draw.lognormal(0, 0.3, count))
        found[f"{prefix}Minutes"] = draw.poisson(10 * habit) * (found[f"{prefix}impressions"] > 0)
        found[f"{prefix}buyer"] = np.sign(found[f"{prefix}revenue"])
    return found


@pytest.fixture(scope="module")
def result(spark, users):
    rows = [(9999, "impression", str(START + timedelta(days=day, hours=23)), None, 0) for day in range(14)]
    for user in users.to_dict("records"):
        for prefix, days in (("earlier_", -2), ("", 1)):
            when, (shown, clicks, spent, minutes) = (
                str(user["entry"] + timedelta(days)),
                (user[prefix + s] for s in SUMS),
            )
            events = [("impression", None, minutes * (i == 0)) for i in range(shown)] + [("click", None, 0)] * clicks
            events += [("purchase", spent, 0)] * (spent > 0)
            rows += [(user["user_id"], event, when, revenue, time) for event, revenue, time in events]
        if user["user_id"] % 10 == 0:
            rows += [(user["user_id"], "purchase", str(user["entry"] + timedelta(days)), 1e4, 0) for days in (-8, 7)]
    assigned = [
        (user.user_id, user.arm, str(user.entry + timedelta(days)), user.tier)
        for user in users.itertuples()
        for days in (0, 1)
    ]
    return sparkrec.impact(
        frame(spark, "user_id int, event string, timestamp string, revenue double, minutes int", rows),
        assignments=frame(spark, "user_id string, arm string, timestamp string, tier string", assigned),
        arm_shares={"control": 3, "new": 3, "small": 1},
        end="2026-06-15",
        outcomes="Minutes",
        window="7d",
        before="7d",
        cap=0.95,
        segment_by="tier",
        costs=Costs(setup=1000, margin=0.5),
        gate=[
            Rule("revenue_per_user", max_drop=0.01, model="new", segments=["all", "tier"]),
            Rule("Minutes", at_least=100, model="small"),
        ],
    )


def judged(users, variant, columns, *, cap=0.95, before=True, pooled=False):
    counted = users[users.user_id < 680].copy()
    for column in ("revenue", "Minutes", "earlier_revenue", "earlier_Minutes") if cap else ():
        counted[column] = np.minimum(counted[column], np.quantile(counted[column][counted[column] > 0], cap))
    covariates = [(column and before and f"earlier_{column}") or None for column in columns]
    metric = tea_tasting.RatioOfMeans(*columns, *covariates, equal_var=pooled)
    return metric.analyze(counted.drop(columns="entry"), "control", variant, "arm")


@pytest.mark.portable
@pytest.mark.parametrize("variant", ["new", "small"])
@pytest.mark.parametrize(
    ("measure", "columns"),
    [
        ("revenue_per_user", ("revenue", None)),
        ("Minutes", ("Minutes", None)),
        ("click_through_rate", ("clicks", "impressions")),
        ("buyer_share", ("buyer", None)),
    ],
)
def test_effects_are_tea_tastings(result, users, variant, measure, columns):
    """A small arm gets the wider of Welch's and the pooled interval."""
    tests = [judged(users, variant, columns, pooled=pooled) for pooled in (False, variant == "small")]
    expected, row = max(tests, key=lambda test: test.effect_size_ci_upper), arm_row(result, measure, variant)
    values = expected.treatment, expected.control, expected.rel_effect_size
    assert (row["value"], row["control_value"], row["lift"]) == pytest.approx(values, rel=1e-9)
    # Under 30 of the small arm's users bought nothing, so that interval is widened.
    if (variant, measure) != ("small", "buyer_share"):
        test = expected.effect_size_ci_lower, expected.effect_size_ci_upper, max(test.pvalue for test in tests)
        assert (row["difference_ci_low"], row["difference_ci_high"], row["p_value"]) == pytest.approx(test, rel=1e-9)


def test_the_uncut_effect_gives_the_break_even_and_each_saving_is_told(result, users):
    def variance(**how):
        test = judged(users, "new", ("revenue", None), **how)
        return (test.effect_size / test.statistic) ** 2

    row, uncut = arm_row(result), judged(users, "new", ("revenue", None), cap=None)
    assert (row["uncut_difference"], row["uncut_lift"]) == pytest.approx((uncut.effect_size, uncut.rel_effect_size))
    extra = row_of(result, "impact", measure="extra_revenue_per_day", variant="new")
    # The projection also has the users who entered late, and the purchases after the window.
    whole = users.assign(revenue=users.revenue + 1e4 * ((users.user_id % 10 == 0) & (users.user_id < 680)))
    gain = tea_tasting.Mean("revenue", "earlier_revenue").analyze(whole.drop(columns="entry"), "control", "new", "arm")
    assert extra["value"] == pytest.approx(gain.effect_size * 700 / extra["days"])
    left = np.array([variance(cap=None), variance(before=False), variance()]) / variance(cap=None, before=False)
    assert [row[f"saved_by_{name}"] for name in ("before", "cap", "both")] == pytest.approx(1 - left)
    assert f"`before` took away {1 - left[0]:.0%} of the variance, `cap` {1 - left[1]:.0%}" in printed(result)


def test_the_other_measures_are_adjusted_by_holm(result):
    rows = [row for row in result.findings.rows(IMPACT, comparison="arms", segment="all") if row["p_value"]]
    for is_primary in (False, True):
        family = [row for row in rows if (row["measure"] == "revenue_per_user") == is_primary]
        expected = multipletests([row["p_value"] for row in family], method="holm")[1]
        assert [row["p_adjusted"] for row in family] == pytest.approx(expected)


def test_a_segment_is_a_test_of_its_own_users_as_the_simulations_have_it(result, users):
    plus = users[(users.tier == "plus") & (users.user_id < 680)]
    arms = [plus[plus.arm == arm] for arm in ("new", "control")]
    both = [side_of(arm.buyer.to_numpy(), earlier=arm.earlier_buyer.to_numpy()) for arm in arms]
    [expected], row = rows_of(effects({REVENUE: both})), arm_row(result, "buyer_share", segment_value="plus")
    columns = ("users", "value", "ci_low", "lift_ci_low", "lift_ci_high", "p_value")
    assert [row[name] for name in columns] == pytest.approx([expected[name] for name in columns])


def test_the_gate_and_what_was_left_out(result):
    verdicts = {(row["model"], row["segment_value"]): row["verdict"] for row in result.findings.rows(GATES)}
    assert verdicts == {
        ("new", "all"): "pass",
        ("new", "basic"): "pass",
        ("new", "plus"): "pass",
        ("small", "all"): "fail",
    }
    assert printed(result).startswith("The A/B test's gate fails small, so it may not ship.")
    for words in ("20 users who entered too late", "1 users in no arm", "68 events outside", "small: Minutes >= 100"):
        assert words in printed(result)
    assert "The A/B test</h2>" in result.to_html()
    assert unexplained(result.to_html(), result.findings) == []


def test_orders_alone_need_assignments_and_then_everyone_counts(spark):
    """The new arm loses the smallest tenth of its buyers."""
    everyone = spark.range(200).selectExpr("id AS user_id", "if(id < 100, 'control', 'new') AS arm")
    orders = everyone.selectExpr("*", "'purchase' AS event", "10 + 10 * (user_id % 10) AS revenue")
    orders = orders.where("arm = 'control' OR revenue > 10")
    with pytest.raises(InputError, match="`assignments`"):
        sparkrec.impact(orders)
    result = sparkrec.impact(orders, assignments=everyone, gate=Rule("revenue_per_user", max_drop=0.1))
    assert (arm_row(result)["lift"], arm_row(result, "buyer_share")["value"]) == pytest.approx((-1 / 55, 0.9))
    assert "would probably find a true change of" in printed(result)
    assert "Checked, and all held: the arms' sizes fit the split, no user is in two arms" in printed(result)
    # The gate's table counts the users of one arm, and the report those that both arms lack.
    [gate], [more] = result.findings.rows(GATES), re.findall(r"about ([\d,]+) [a-z ]*would settle", printed(result))
    assert int(more.replace(",", "")) == pytest.approx(2 * gate["users_needed"] - 200, rel=0.1)
    with pytest.raises(InputError, match="leading zeros"):
        sparkrec.impact(orders, assignments=everyone.selectExpr("lpad(user_id, 5, '0') AS user_id", "arm"))


@pytest.fixture(scope="module")
def reloaded(spark):
    """Each user buys for 50 before entering, and then for 20, in two equal lines for every fiftieth user.

    The new arm's page sends the order again, and each user returns 1 twice.
    """
    rows = []
    for user in range(100):
        arm, day = ("control", "new")[user % 2], f"2026-06-0{2 + user // 2 % 5}"
        rows += [(user, "impression", f"{day} {hour}:00:00", arm, None, None, "EUR") for hour in (10, 23)]
        rows += [(user, "purchase", f"{day} 09:00:00", None, "early", 50, "EUR")]
        rows += [(user, "purchase", f"{day} 11:00:00", None, "o", 20, "eur")] * (1 + (user < 2))
        rows += [(user, "purchase", f"{day} 11:00:09", None, "o", 20, None)] * (arm == "new")
        rows += [(user, "return", f"{day} {hour}:00:00", None, "o", 1, "EUR") for hour in (12, 13)]
    columns = (
        "user_id int, event string, timestamp string, arm string, order_id string, revenue double, currency string"
    )
    return frame(spark, columns, rows)


@pytest.mark.portable
@pytest.mark.parametrize(("repeats", "new", "control"), [(None, 18.4, 18.4), ("keep", 38.4, 18.4), ("drop", 18, 18)])
def test_events_count_from_entering_and_an_order_counts_once(reloaded, repeats, new, control):
    result = sparkrec.impact(reloaded, repeats=repeats)
    assert (arm_row(result)["value"], arm_row(result)["control_value"]) == pytest.approx((new, control))
    assert "100 events from before their user entered" in printed(result)
    assert 'before="14d"' in printed(result)


def test_events_with_only_a_date_count_on_the_day_of_entering_even_if_one_has_a_time(reloaded):
    assigned = reloaded.where("arm IS NOT NULL").select("user_id", "arm", "timestamp")
    dated = reloaded.where("order_id = 'early'").selectExpr(
        "user_id",
        "event",
        "revenue",
        "if(user_id = 0, replace(timestamp, '09:', '14:'), left(timestamp, 10)) AS timestamp",
    )
    assert arm_row(sparkrec.impact(dated, assignments=assigned))["value"] == 50


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (lambda log: log.union(log), {}, 'repeats="drop"'),
        (lambda log: log.replace("eur", "JPY"), {}, "'currency' has several currencies, such as 'EUR' and 'JPY'"),
        (lambda log: log.select("user_id", "arm", "revenue"), {}, "`outcomes`"),
        (
            lambda log: log.selectExpr("user_id", "'click' AS event", "coalesce(arm, 'both') AS team"),
            {"control_arm": "control"},
            "exactly two teams. The teams are 'both', 'control', 'new'",
        ),
        (lambda log: log, {"outcomes": "minutes"}, "no column 'minutes'"),
        (lambda log: log.drop("arm"), {"gate": Rule("buyer_share", max_drop=0)}, "`gate` is about the arms"),
        (lambda log: log.drop("timestamp", "order_id"), {"before": "7d"}, "`before` needs each event's time"),
        (lambda log: log, {"assignments": "exposed_at"}, "may say when each user entered"),
    ],
)
def test_what_would_give_a_wrong_effect_is_refused(reloaded, change, settings, message):
    if "assignments" in settings:
        settings = {"assignments": reloaded.selectExpr("user_id", "arm", "timestamp AS exposed_at")}
    with pytest.raises(InputError, match=message):
        sparkrec.impact(change(reloaded), **settings)


@pytest.fixture(scope="module")
def row_per_user(spark):
    converted = "if(id DIV 2 % (5 - id % 2) = 0, 'Yes', 'no') AS converted"
    return spark.range(4000).selectExpr("id AS user_id", "if(id % 2 = 0, 'control', 'new') AS bucket", converted)


def test_a_row_per_user_in_a_running_test(row_per_user):
    rule = Rule("converted", max_drop=-0.2)
    settings = {"outcomes": "converted", "columns": Columns(arm="bucket"), "running": True, "planned_users": 8000}
    result = sparkrec.impact(
        row_per_user, **settings, gate=[rule, Rule("converted", at_least=0.25, if_unsure="inconclusive")]
    )
    row, error = arm_row(result, "converted"), math.sqrt((0.25 * 0.75 + 0.2 * 0.8) / 1999)
    r = 4000 / 8000 * (-2 * math.log(0.05) + math.log(1 - 2 * math.log(0.05)))
    reach = error * math.sqrt(2 * (1 + 1 / r) * math.log(math.sqrt(1 + r) / 0.05))
    p_value = math.sqrt(1 + r) * math.exp(-((0.05 / error) ** 2) * r / (2 * (1 + r)))
    found = row["value"], row["control_value"], row["difference_ci_low"], row["p_value"]
    assert found == pytest.approx((0.25, 0.2, 0.05 - reach, p_value), rel=1e-9)
    assert {row["bound"]: row["verdict"] for row in result.findings.rows(GATES)} == {0: "pass", 0.25: "inconclusive"}
    text = printed(result)
    assert text.startswith("Too early to ship new: the test is still running, and has 4,000 of its 8,000")
    assert ("25.0% 20.0%" in text, "rules for shipping" in text) == (True, False)


def test_arms_that_lack_users_show_no_effect_and_pass_no_gate(row_per_user):
    log = row_per_user.where("bucket = 'control' OR converted = 'Yes' OR user_id % 3 > 0").selectExpr(
        "user_id",
        "bucket AS arm",
        "if(converted = 'Yes', 'purchase', 'view') AS event",
        "20 AS revenue",
        "'2026-06-01' AS timestamp",
    )
    result = sparkrec.impact(log, costs=Costs(1, 1), gate=Rule("buyer_share", max_drop=0.1), running=True)
    assert "`arm_shares`" in printed(result).split(". ")[0]
    rows = result.findings.rows(IMPACT, comparison="arms")
    assert {(row["evidence"], row["lift"], row["p_value"], row["break_even_date"]) for row in rows} == {
        ("observational", None, None, None)
    }
    assert result.verdict == "inconclusive"


@pytest.mark.portable
def test_interleaving(spark):
    """Of 200 users, 100 click more of the new ranker's items, 40 as many of each, and 60 more of the old one's."""
    clicked = [["fresh"]] * 99 + [["fresh"] * 50 + ["live"]] + [["fresh", "live"]] * 40 + [["live", None]] * 60
    rows = [(user, "click", team) for user, teams in enumerate(clicked) for team in teams] + [
        (999, "impression", "live")
    ]
    log = frame(spark, "user_id int, event string, team string", rows)
    result = sparkrec.impact(log, control_arm="live", gate=Rule("preference", at_least=0.5))
    row, test = (
        row_of(result, "impact", comparison="interleaving"),
        stats.ttest_1samp([1] * 100 + [0.5] * 40 + [0] * 60, 0.5),
    )
    assert (row["value"], row["p_value"], row["ci_low"]) == pytest.approx(
        (0.6, test.pvalue, test.confidence_interval().low)
    )
    assert (result.verdict, "users prefer fresh to live" in printed(result)) == ("pass", True)


@pytest.mark.portable
def test_a_cap_is_the_exact_quantile_of_many_users(spark):
    ids = np.arange(60_000)
    columns = {"spread": ids * ids % 99_991 - 5000.0, "tied": ids % 4 * 1.0}
    rows = spark.range(60_000).selectExpr("id * id % 99991 - 5000D AS spread", "id % 4 * 1D AS tied", "0D AS none")
    expected = {name: np.quantile(values[values > 0], 0.99) for name, values in columns.items()}
    assert quantiles_above_zero(rows, ["spread", "tied", "none"], 0.99) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("settings", "earlier", "expected"),
    [
        ({"end": "2020-02-01"}, [], False),
        ({"end": "2999-01-01"}, [], True),
        ({"end": "2999-01-01", "running": False}, [], False),
        ({"end": "{as_of-1d}", "as_of": "2020-01-20"}, [], True),
        ({"end": "2020-02-01", "as_of": "2020-01-20"}, [], True),
        ({"end": "2020-02-01"}, [{"events": 500, "running": True}], False),
        ({"end": "2020-02-01", "running": True}, [], True),
        ({}, [{"events": 1000, "last_time": 7 * DAY}], False),
        ({}, [{"events": 999, "last_time": 7 * DAY}], False),
        ({}, [{"events": 970}], True),
        ({}, [{"events": 1000, "last_time": 6 * DAY}], True),
        ({}, [{"events": 1000, "running": True}], True),
        ({"running": False}, [{"events": 500}], False),
    ],
)
def test_when_a_test_is_running(settings, earlier, expected):
    plan = ImpactConfig("log", **settings).after_runs(lambda: [{}, *({"impact": each} for each in earlier)])
    assert plan.is_running({"events": 1000, "last_time": 7 * DAY}) is expected


@pytest.mark.slow
def test_saving_a_second_and_longer_look_asks_whether_the_test_is_running(spark, row_per_user, tmp_path):
    def save(users, day, **settings):
        rows = row_per_user.where(f"user_id < {users}")
        result = sparkrec.impact(rows, outcomes="converted", columns=Columns(arm="bucket"), **settings)
        return result.save(tmp_path, name="test", as_of=f"2026-06-0{day}")

    save(2000, 1)
    with pytest.raises(sparkrec.ConfigError, match="running=True"):
        save(4000, 2)
    save(4000, 2, running=True)
    assert len(stored(tmp_path, "runs")) == 2


@pytest.mark.slow
def test_a_job_with_two_gates_on_its_second_night(spark, cli, tmp_path, monkeypatch):
    """The evaluation passes. The test's rule is unsure at first, and by the second night it has a proven loss."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "job.yaml").write_text(
        "recs: {als: {data: lists.csv}}\ntruth: lists.csv\nmetrics: served_share\nper_user_k: none\noutput: ./out\n"
        "gate: [{metric: served_share, at_least: 0.5}]\n"
        "impact: {events: log.csv, outcomes: minutes, gate: [{metric: minutes, max_drop: 1%}]}"
    )
    (tmp_path / "lists.csv").write_text("\n".join(["user_id,items", *(f"{user},a" for user in range(40))]))
    for users, loss, verdict, is_running in ((100, 0, "inconclusive", False), (2000, 3, "fail", True)):
        rows = (f"{user},{'AB'[user % 2]},{10 + user // 2 % 9 - loss * (user % 2)}" for user in range(users))
        (tmp_path / "log.csv").write_text("\n".join(["user_id,arm,minutes", *rows]))
        status, out, _ = cli("run", "job.yaml", "--json")
        found = json.loads(out)
        assert (status, found["verdict"], found["details"]["impact"]["running"]) == (3, verdict, is_running)
    assert {(row["model"], row["verdict"]) for row in stored(tmp_path / "out", "gates") if row["users"] != 50} == {
        ("als", "pass"),
        ("B", "fail"),
    }
    assert printed(sparkrec.load_run(spark, "./out")).startswith("The A/B test's gate fails B")


def test_an_arm_that_joins_later_is_asked_about(spark):
    """Each day has its own visitors, and everyone spends 10 more in the second week, when `late` runs too."""
    visitors = spark.range(14 * 90).selectExpr(
        "id AS user_id", "int(id DIV 90) AS day", "array('control', 'new', 'late')[int(id % 3)] AS arm"
    )
    log = visitors.where("day >= 7 OR arm != 'late'").selectExpr(
        "user_id",
        "arm",
        "date_add(DATE '2026-06-01', day) AS timestamp",
        "8 + user_id % 5 + 10 * (day DIV 7) AS minutes",
        "if(user_id IN (630, 631), 'tiny', 'large') AS country",
    )
    with pytest.raises(InputError, match=r"almost no user is in the arm 'late'.*start=\"2026-06-08\""):
        sparkrec.impact(log, outcomes="minutes")
    rule = Rule("minutes", max_drop=0.1, segments="country", model="new")
    result = sparkrec.impact(log, outcomes="minutes", start="2026-06-08", segment_by="country", gate=rule)
    rows = [arm_row(result, "minutes", arm) for arm in ("new", "late")]
    assert [row[name] for row in rows for name in ("control_value", "control_users", "lift")] == pytest.approx(
        2 * [20, 210, 0]
    )
    assert [row["verdict"] for row in result.findings.rows(GATES)] == ["pass", "skipped"]


def test_flags_and_a_window_that_nobody_has_finished(spark, cli, tmp_path):
    rows = (f"{user},{'AB'[user % 2]},2026-06-0{1 + user % 3},{user % 7}" for user in range(60))
    (tmp_path / "log.csv").write_text("\n".join(["user_id,arm,timestamp,minutes", *rows]))
    flags = "--outcomes minutes --window 7d --before 7d --cap 0.9 --running --gate metric=minutes,max_drop=1%"
    status, out, _ = cli("impact", tmp_path / "log.csv", *flags.split())
    assert (status, "for the whole `window` of 7d yet" in " ".join(out.split())) == (3, True)
