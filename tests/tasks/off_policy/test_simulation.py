"""The intervals and the checks, on seeded shops with a known true rate. Spark's part is held to the same sums in
test_estimates.py."""

import numpy as np
import pytest

from sparkrec import Rule
from sparkrec.config.source import Source
from sparkrec.stats.evidence import judge
from sparkrec.tasks.off_policy.config import OffPolicyConfig
from tests.tasks.off_policy.shop import ITEMS, LOGGING, NEW, RATES, estimate, simulate

TRUTH = NEW @ RATES
UNIFORM = np.full(ITEMS, 1 / ITEMS)
SHOPS = 400


def holds(found, truth):
    low, high = found.interval()
    return low <= truth <= high


@pytest.fixture(scope="module")
def shops():
    return [simulate(seed, users=400) for seed in range(SHOPS)]


def test_the_intervals_hold_about_95_times_in_100(shops):
    found = [estimate(visits) for visits in shops]
    for metric in ("ips", "snips", "doubly_robust"):
        shown = [each[metric] for each in found if not each[metric].measured.why_unreliable]
        assert len(shown) > 0.98 * SHOPS
        assert 0.925 < np.mean([holds(each.measured.estimate, TRUTH) for each in shown]) < 0.975
        gain = TRUTH - LOGGING @ RATES
        assert 0.925 < np.mean([holds(each.compared.contrast.margin(), gain) for each in shown]) < 0.975


@pytest.mark.parametrize("wrong", [{"predicted": RATES[::-1] * 2}, {"propensities": LOGGING * 2}])
def test_doubly_robust_is_right_when_either_input_is(shops, wrong):
    found = [estimate(visits, **wrong)["doubly_robust"] for visits in shops]
    assert np.mean([each.measured.estimate.value for each in found]) == pytest.approx(TRUTH, rel=0.01)
    shown = [each.measured.estimate for each in found if not each.measured.why_unreliable]
    assert len(shown) > 0.98 * SHOPS
    assert np.mean([holds(each, TRUTH) for each in shown]) > 0.92


def test_heavy_rows_that_have_earned_nothing_yet_give_no_false_interval():
    # Half the policy's weight lies on one item that the log shows once in 250 rows. The rest is well covered.
    logging = np.array([0.996 / 9] * 9 + [0.004])
    policy, rates = np.array([0.5 / 9] * 9 + [0.5]), np.full(ITEMS, 0.02)
    found = [estimate(simulate(seed, 1000, rates, logging), policy, logging, rates)["snips"] for seed in range(100)]
    assert sum(not each.measured.why_unreliable and not holds(each.measured.estimate, 0.02) for each in found) <= 5


NEVER_LOGGED = np.append(UNIFORM[:-2] * 1.25, [0, 0])


@pytest.mark.parametrize(
    ("visits", "changes", "reason"),
    [
        (simulate(1, users=10), {}, "few effective rows"),
        (simulate(1, users=45), {}, "few effective users"),
        (simulate(1, 400, RATES / 50), {}, "few rewarded rows"),
        (simulate(1, 400, RATES * 0 + 5), {}, "reward differs from the rest"),
        (simulate(1, 400), {"propensities": LOGGING / 2, "predicted": RATES * 2}, "far from 1: the propensities"),
        (simulate(1, 400), {"max_weight": 1.5, "predicted": RATES * 2}, "the cap cuts the mean weight"),
        (simulate(1, 400, logging=NEVER_LOGGED), {"propensities": UNIFORM * 1.25}, "logging policy never would"),
    ],
)
def test_a_doubtful_estimate_says_why_has_no_interval_and_passes_no_gate(visits, changes, reason):
    found = estimate(visits, **changes)
    limits = ({"at_least": -1}, {"max_drop": 0.99})
    rules = [Rule(metric, **limit, if_unsure="pass", min_users=1) for metric in found for limit in limits]
    anywhere = Source("anywhere")
    settings = OffPolicyConfig(anywhere, {"new": anywhere}, predicted_reward=anywhere, gate=rules)
    for each in found.values():
        assert each.measured.estimate.value is not None
        assert each.measured.estimate.interval() == each.compared.contrast.margin().interval() == (None, None)
    gates = judge(
        settings,
        ["logged", "new"],
        [each.measured for each in found.values()],
        [each.compared for each in found.values()],
    )
    assert [(row["verdict"], row["reason_code"]) for row in gates] == [("inconclusive", "unreliable")] * 6
    assert all(reason in row["reason"] for row in gates)
